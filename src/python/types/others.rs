//! Names that the audit allows, and whose objects are generic records.

use super::{Entry, Form};

#[rustfmt::skip]
pub(super) const ENTRIES: &[Entry] = &[
    Entry::new("types", "SimpleNamespace").allowed_as(Form::Instance),
    Entry::new("argparse", "Namespace").allowed_as(Form::Instance),
    Entry::new("time", "struct_time").allowed_as(Form::Value),
];
