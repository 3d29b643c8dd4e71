//! The type of dicts and instances: a struct, a map, or the one value that each stands for.

use super::choose::{self, Chosen, Room, choose_item};
use super::node::{Agreed, Node, Shape, Variant};
use super::record::{Member, Owner, Record};
use super::settle::Settled;
use crate::python::CLASS;
use crate::python::blueprint::{Blueprint, MadeBy, Unnamed};
use crate::python::original::Original;
use crate::python::types::{fractions, pillow};
use crate::unpack::kind::Kind;
use crate::unpack::options::Images;
use crate::unpack::provenance::{Null, VALUE};
use crate::unpack::types::{Keyed, StructType, TensorType, Type};

/// Records with more keys or columns than this are maps if a row has under a tenth of them.
const MANY_KEYS: usize = 32;
/// Past this, sparse records are maps even if their values are mixed.
const VERY_MANY_KEYS: usize = 256;

pub(super) fn choose(variant: &Variant, record: &Record, room: Room) -> Option<Chosen> {
    let rows = variant.count;
    // A plan has a word of its own for two rich records.
    let rich = match &variant.kind {
        Kind::Rich(class, _) if class == fractions::CLASS => return Some(Type::Fraction.into()),
        Kind::Rich(class, _) if class == pillow::CLASS => return image(record, rows, room),
        Kind::Rich(class, _) => Some(class.to_string()),
        _ => None,
    };
    if let Some(chosen) =
        by_position(record, rows, room).or_else(|| keys_as_data(record, rows, room))
    {
        return Some(chosen);
    }
    let chosen = as_struct(record, rich, rows, room)?;
    // Keys that are few at each level can still multiply to many columns, nearly all null. A map
    // helps if the fields are alike, which shows in its having far fewer columns.
    // It cannot if one field has most of them, and not trying then keeps the time from doubling at each level.
    let columns = chosen.target.leaves();
    if (chosen.target.children().into_iter()).all(|field| field.leaves() * 2 <= columns)
        && is_sparse(columns, filled_cells(record, &chosen.target), rows)
        && let Some(map) = as_map(record, room)
        && !map.target.is_mixed()
        && map.target.leaves() * 2 <= columns
    {
        return Some(map);
    }
    // JSON is written from values of the graph, which the fields of these records are not.
    (!matches!(record.owner, Owner::Packed) || !chosen.target.has_json()).then_some(chosen)
}

fn as_struct(record: &Record, rich: Option<String>, rows: u64, room: Room) -> Option<Chosen> {
    let (inner, members) = (room.for_field()?, record.members());
    let class = rich
        .or_else(|| record.only_class().cloned())
        .filter(|_| !members.is_empty());
    let has_class_field =
        class.is_none() && matches!(record.owner, Owner::Classes(_) | Owner::ManyClasses);
    if members.is_empty() && !has_class_field {
        return None;
    }
    let class_field = has_class_field.then(|| (CLASS.to_owned(), Type::Utf8.into()));
    let fields =
        (members.iter()).map(|(key, member)| ((*key).clone(), field(&member.node, rows, inner)));
    let mut chosen = Chosen::of_parts(class_field.into_iter().chain(fields), |fields| {
        Type::Struct(Box::new(StructType {
            class,
            rename: distinct_names(&fields),
            fields,
            drop_other_keys: false,
        }))
    });
    chosen.python.classes = blueprints(record).collect();
    chosen.python.is_dict = record.fields.contains_key(CLASS);
    Some(chosen)
}

/// The type of a field of `rows` records.
fn field(node: &Node, rows: u64, room: Room) -> Chosen {
    let mut chosen = choose::choose(node, room);
    if node.len() < rows {
        let has_nulls = node.nulls > 0 || chosen.python.null != Null::None;
        chosen.python.null = if has_nulls {
            chosen.python.null
        } else {
            Null::Missing
        };
    }
    chosen
}

/// The blueprint of each class that has one.
pub(super) fn blueprints(record: &Record) -> impl Iterator<Item = (String, Blueprint)> {
    let classes = match &record.owner {
        Owner::Classes(classes) => Some(classes),
        _ => None,
    };
    let members = (classes.filter(|classes| classes.len() > 1)).map(|_| record.members());
    (classes.into_iter().flatten().enumerate()).filter_map(move |(index, (class, blueprint))| {
        let fields = members.as_ref().map(|members| {
            let own = members
                .iter()
                .filter(|(_, member)| member.owners >> index & 1 == 1);
            own.map(|(key, _)| (*key).clone()).collect()
        });
        let blueprint = blueprint.clone()?;
        Some((
            class.clone(),
            Blueprint {
                fields,
                ..blueprint
            },
        ))
    })
}

/// The values of `rows` instances, if each has nothing but the same number of values without names.
pub(super) fn unnamed(record: &Record, rows: u64) -> Option<(Unnamed, &[Node])> {
    let (key, member) = record.fields.first().filter(|_| record.fields.len() == 1)?;
    let is_instance = matches!(record.owner, Owner::Classes(_) | Owner::ManyClasses);
    let [only] = &member.node.variants[..] else {
        return None;
    };
    let place = match &only.original {
        Agreed::On(Original::Tuple) if key == Unnamed::Args.key() => Unnamed::Args,
        Agreed::On(Original::Builtin) if key == Unnamed::State.key() => Unnamed::State,
        _ => return None,
    };
    match &only.shape {
        Shape::Tuple(values) if is_instance && only.count == rows && !values.is_empty() => {
            Some((place, values))
        }
        _ => None,
    }
}

/// One scalar argument as that value, and the values of a named tuple or of a frozen dataclass
/// with slots as the fields `0`, `1` and so on.
fn by_position(record: &Record, rows: u64, room: Room) -> Option<Chosen> {
    let (place, values) = unnamed(record, rows)?;
    let is_value = matches!(values, [only] if place == Unnamed::Args && is_scalar(only, room));
    if is_value && let Some(class) = record.only_class().cloned() {
        let value =
            Some(choose::choose(&values[0], room)).filter(|value| !value.target.has_json())?;
        let mut chosen = value.inside(VALUE, |value| Type::Object { class, value });
        chosen.python.classes = blueprints(record).collect();
        return Some(chosen);
    }
    // The arguments of any other call, such as that of an exception, are not its fields.
    let is_call = |(_, blueprint): (_, Blueprint)| blueprint.made_by == MadeBy::Call;
    if !is_value && place == Unnamed::Args && blueprints(record).any(is_call) {
        return None;
    }
    as_struct(&with_positions(record, place, values), None, rows, room)
}

/// `record` with a field for each of its `values`.
pub(super) fn with_positions(record: &Record, place: Unnamed, values: &[Node]) -> Record {
    let mut named = Record::new(record.owner.clone());
    for (position, node) in values.iter().cloned().enumerate() {
        let member = Member {
            position,
            owners: u64::MAX,
            node,
        };
        named.fields.insert(position.to_string(), member);
    }
    if let Owner::Classes(classes) = &mut named.owner {
        for blueprint in classes.values_mut().flatten() {
            blueprint.name(place, named.fields.keys().cloned().collect());
        }
    }
    named
}

fn is_scalar(node: &Node, room: Room) -> bool {
    let settled = Settled::of(node, room.style);
    let has_no_parts =
        |kind: &Kind<'_>| *kind <= Kind::Bytes || (Kind::Datetime..=Kind::Uuid).contains(kind);
    settled.nulls == 0
        && settled
            .variants
            .iter()
            .all(|found| has_no_parts(&found.kind))
}

fn image(record: &Record, rows: u64, room: Room) -> Option<Chosen> {
    if room.style.images == Images::Png {
        return Some(Type::Png.into());
    }
    let mut pixels = record
        .fields
        .get("pixels")?
        .node
        .variants
        .iter()
        .map(|found| &found.shape);
    let mut all = pixels.next()?.clone();
    pixels.for_each(|other| all.merge(other.clone()));
    let Shape::Array(pixels) = all else {
        return None;
    };
    let element = choose_item(&pixels.elements, room, 1)?.target;
    let tensor = TensorType {
        element: Box::new(Some(element).filter(Type::can_be_element)?),
        shape: pixels.storable_shape(),
        as_lists: room.slots > rows,
    };
    Some(Type::Image(tensor).into())
}

/// Whether the keys of `rows` records are data, and not the names of fields.
pub(super) fn has_data_keys(record: &Record, rows: u64) -> bool {
    let has_odd_keys = || {
        record.fields.keys().all(|key| is_identifier(key))
            || !distinct_names(&record.fields).is_empty()
    };
    match record.owner {
        Owner::Counter => true,
        Owner::Dict if has_odd_keys() => true,
        _ => has_sparse_keys(record, rows),
    }
}

fn has_sparse_keys(record: &Record, rows: u64) -> bool {
    let entries = record
        .fields
        .values()
        .map(|member| u128::from(member.node.len()));
    is_sparse(record.fields.len(), entries.sum(), rows)
}

/// The map that records should be because their keys are data.
fn keys_as_data(record: &Record, rows: u64, room: Room) -> Option<Chosen> {
    let chosen = as_map(
        Some(record).filter(|record| has_data_keys(record, rows))?,
        room,
    )?;
    let has_very_many = record.fields.len() > VERY_MANY_KEYS && has_sparse_keys(record, rows);
    (has_very_many || !chosen.target.is_mixed()).then_some(chosen)
}

/// The map of dicts, or of the attributes of instances of one class.
fn as_map(record: &Record, room: Room) -> Option<Chosen> {
    let owner = match &record.owner {
        Owner::Dict | Owner::Counter => None,
        // A map tells nothing of where in the state an attribute goes.
        _ if record.fields.keys().any(|key| key.starts_with("__")) => return None,
        _ if blueprints(record).any(|(_, made)| !made.has_one_dict()) => return None,
        _ => Some(record.only_class()?.clone()),
    };
    let mut chosen = choose::map(&record.clone().into_entries(), room)?;
    if let Type::Map { class, .. } = &mut chosen.target {
        *class = owner;
    }
    chosen.python.classes = blueprints(record).collect();
    Some(chosen)
}

/// Whether there are many columns, and the rows fill under a tenth of their cells.
fn is_sparse(columns: usize, filled: u128, rows: u64) -> bool {
    columns > MANY_KEYS && filled.saturating_mul(10) < columns as u128 * u128::from(rows)
}

/// How many cells of the columns of the struct `chosen` are not null for lack of their key.
fn filled_cells(record: &Record, chosen: &Type) -> u128 {
    let Type::Struct(chosen) = chosen else {
        return 0;
    };
    let filled = |(key, field): (&String, &Type)| {
        let node = &record.fields.get(key)?.node;
        let columns = field.leaves() as u128;
        Some(match (&node.variants[..], field) {
            ([only], Type::Struct(_))
                if let Shape::Record(inner) = &only.shape
                    && unnamed(inner, only.count).is_none() =>
            {
                filled_cells(inner, field) + u128::from(node.nulls) * columns
            }
            _ => u128::from(node.len()) * columns,
        })
    };
    chosen.fields.iter().filter_map(filled).sum()
}

/// Whether a key is a number, a date, a UUID or a hash.
fn is_identifier(key: &str) -> bool {
    let only =
        |extra: &str, digit: fn(&char) -> bool| key.chars().all(|c| digit(&c) || extra.contains(c));
    key.contains(|c: char| c.is_ascii_digit())
        && (only("+-.:/ TZ", char::is_ascii_digit)
            || (key.len() >= 16 && only("-", char::is_ascii_hexdigit)))
}

/// New names for keys that differ from an earlier one only in case. DuckDB and Spark ignore case,
/// so they would read one field for the other. Also for a key with a NUL, where a C string ends, and
/// for the empty key, which DuckDB takes for no name.
pub(super) fn distinct_names<T>(fields: &Keyed<T>) -> Keyed<String> {
    let mut taken = foldhash::HashSet::from_iter(fields.keys().map(|key| key.to_lowercase()));
    let mut seen = foldhash::HashSet::default();
    let unfit =
        |key: &&String| key.is_empty() || key.contains('\0') || !seen.insert(key.to_lowercase());
    let renamed = fields.keys().filter(unfit).filter_map(|key| {
        let stem = key.replace('\0', "_");
        let mut names = (1..).map(|suffix| format!("{stem}_{suffix}"));
        Some((
            key.clone(),
            names.find(|name| taken.insert(name.to_lowercase()))?,
        ))
    });
    renamed.collect()
}
