//! The types that values have in a query, where they are compared as well as stored.

use crate::python::TimeZone;
use crate::unpack::infer::choose;
use crate::unpack::infer::node::{Node, Shape};
use crate::unpack::infer::{ColumnSummary, Zones};
use crate::unpack::kind::Kind;
use crate::unpack::types::Type;

/// The zone of instants that were written at several offsets. RFC 3339 spells a time in UTC whose
/// local offset is unknown in this way. Being part of the type, it lasts through a whole query.
pub(crate) const UNKNOWN_OFFSET: &str = "-00:00";

/// Stands for UTC while types are chosen, since that gives "UTC" for several zones too.
const TRUE_UTC: &str = "+00:00";

/// The type that unpacking would choose, except that values are JSON where their native form would
/// compare otherwise than they do, and a datetime keeps its offset or says that it has none.
pub(super) fn choose(summary: &ColumnSummary) -> Type {
    let mut root = summary.root.clone();
    adapt(&mut root);
    let mut chosen = choose::types_only(&root, summary.style);
    name_zones(&mut chosen);
    chosen
}

fn adapt(node: &mut Node) {
    for variant in &mut node.variants {
        match &mut variant.shape {
            _ if variant.kind == Kind::StrBytes => variant.shape = Shape::Json,
            Shape::Decimal(decimals) if decimals.choose() == Type::Utf8 => {
                variant.shape = Shape::Json
            }
            Shape::Timestamp(_, zones) => match *zones {
                Zones::Fixed(0) => *zones = Zones::Named(TRUE_UTC.to_owned()),
                // Arrow has no offsets with seconds.
                Zones::Fixed(seconds) if seconds % 60 == 0 => {
                    let label = None;
                    *zones = Zones::Named(TimeZone::Fixed { seconds, label }.to_string());
                }
                _ => {}
            },
            Shape::Array(arrays) if arrays.packed => {}
            shape => shape.nodes_mut().into_iter().for_each(adapt),
        }
    }
}

fn name_zones(chosen: &mut Type) {
    match chosen {
        Type::Timestamp {
            zone: Some(zone), ..
        } => match &zone[..] {
            "UTC" => *zone = UNKNOWN_OFFSET.to_owned(),
            TRUE_UTC => *zone = "UTC".to_owned(),
            _ => {}
        },
        Type::List(item) | Type::Array(item) | Type::FixedSizeList { item, .. } => name_zones(item),
        Type::Object { value, .. } => name_zones(value),
        Type::Tensor(tensor) => name_zones(&mut tensor.element),
        Type::Tuple(items) => items.iter_mut().for_each(name_zones),
        Type::Struct(record) => record.fields.values_mut().for_each(name_zones),
        Type::Map { key, value, .. } => {
            name_zones(key);
            name_zones(value);
        }
        _ => {}
    }
}
