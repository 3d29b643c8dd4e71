//! The tagged form: a graph as JSON, with nothing lost. `docs/json.md` defines it.

mod read;
mod storage;
mod write;

use super::parsed::get;
use crate::pickle::Value;

pub(crate) use read::enveloped_float;
pub(super) use read::load;
pub(super) use write::write;

/// The member that marks a tagged value, and holds the version.
const MARKER: &str = "$arrow-pickle";
const VERSION: i64 = 1;

/// Whether `json` claims to be in the tagged form.
pub(crate) fn is_envelope(json: Value<'_>) -> bool {
    get(json, MARKER).is_some()
}
