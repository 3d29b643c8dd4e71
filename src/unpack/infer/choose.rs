//! Turns what is known about values into the type that they unpack to.

use super::node::{Arrays, MOST_LEVELS, Member, Node, Owner, Record, Shape};
use crate::python::CLASS;
use crate::python::types::{fractions, pillow};
use crate::unpack::types::{Keyed, StructType, TensorType, Type};

/// Nesting is cut until a column has no more Parquet columns than this. It is what bounds trees.
const MOST_LEAVES: usize = 4096;
/// Records with more keys or columns than this are maps if a row has under a tenth of them.
const MANY_KEYS: usize = 32;
/// Past this, sparse records are maps even if their values have to be JSON.
const VERY_MANY_KEYS: usize = 256;

/// The type of a whole column.
pub(crate) fn column_type(node: &Node) -> Type {
    let slots = node.values.saturating_add(node.nulls);
    let within = |levels| {
        let room = Room {
            levels,
            slots,
            is_trial: false,
        };
        Some(choose(node, room)).filter(|chosen| chosen.leaves() <= MOST_LEAVES)
    };
    (1..=MOST_LEVELS)
        .rev()
        .find_map(within)
        .unwrap_or(Type::Json)
}

#[derive(Clone, Copy)]
struct Room {
    /// How much deeper Arrow types may nest.
    levels: usize,
    /// The length of the array, nulls of enclosing structs included.
    slots: u64,
    /// Whether this only tries what a map would save. A trial makes no trials of its own, which
    /// would take exponential time.
    is_trial: bool,
}

impl Room {
    fn for_field(self) -> Option<Self> {
        Some(Self {
            levels: self.levels.checked_sub(1)?,
            ..self
        })
    }

    fn for_items(self, items: &Node, levels: usize) -> Option<Self> {
        Some(Self {
            levels: self.levels.checked_sub(levels)?,
            slots: items.values.saturating_add(items.nulls),
            ..self
        })
    }
}

fn choose(node: &Node, room: Room) -> Type {
    native(node, room).unwrap_or(Type::Json)
}

fn native(node: &Node, room: Room) -> Option<Type> {
    Some(match &node.shape {
        Shape::Empty => Type::Null,
        Shape::Bool => Type::Bool,
        Shape::Number(numbers) => numbers.choose(),
        Shape::Complex { wide: false } => Type::Complex64,
        Shape::Complex { wide: true } => Type::Complex128,
        Shape::Text { unicode: true } | Shape::Global => Type::Utf8,
        Shape::Text { unicode: false } => Type::StrBytes,
        Shape::Bytes => Type::Binary,
        Shape::Timestamp(times, zones) => Type::Timestamp {
            unit: times.choose()?,
            zone: zones.choose(),
        },
        Shape::Date => Type::Date,
        Shape::Time(times) => Type::Time(times.choose()?),
        Shape::Duration(times) => Type::Duration(times.choose()?),
        Shape::Decimal(decimals) => decimals.choose(),
        Shape::Uuid => Type::Uuid,
        Shape::Enum(class, names) => Type::Enum {
            class: class.clone(),
            members: names
                .iter()
                .flatten()
                .map(|(name, _)| name.clone())
                .collect(),
            values: (names.iter().flatten())
                .filter_map(|(name, value)| Some((name.clone(), value.clone()?)))
                .collect(),
        },
        Shape::Tuple(items) => tuple(items, room)?,
        Shape::List(item) => list(item, room)?,
        Shape::Record(fields) => record(fields, node.values, room)?,
        Shape::Map(entry) => map(entry, room)?,
        Shape::Array(arrays) => array(arrays, node.values, room)?,
        Shape::Mixed => return None,
    })
}

fn list(item: &Node, room: Room) -> Option<Type> {
    Some(Type::List(Box::new(choose_item(item, room, 1)?)))
}

/// The type of the values inside this many levels of lists.
fn choose_item(item: &Node, room: Room, levels: usize) -> Option<Type> {
    Some(match choose(item, room.for_items(item, levels)?) {
        // pandas cannot read a list of `arrow.uuid`.
        Type::Uuid => Type::Utf8,
        item => item,
    })
}

/// A list if the positions hold one kind of value, and a struct otherwise.
fn tuple(items: &[Node], room: Room) -> Option<Type> {
    let inner = room.for_field()?;
    let apart = Type::Tuple(items.iter().map(|item| choose(item, inner)).collect());
    let merged = Node::merged(items.iter().cloned());
    if items.iter().all(|item| is_like(item, &merged)) {
        let together = list(&merged, room)?;
        if !together.has_json() || apart.children().into_iter().all(Type::has_json) {
            return Some(together);
        }
    }
    Some(apart)
}

/// Whether the values of `part` stay what they are among those of `all`, which includes them: no
/// int turns into a float, no array changes its dtype or rank, and no record gains a field.
fn is_like(part: &Node, all: &Node) -> bool {
    let each = |parts: &[Node], alls: &[Node]| parts.iter().zip(alls).all(|(a, b)| is_like(a, b));
    match (&part.shape, &all.shape) {
        (Shape::Empty, _) => true,
        (Shape::Number(a), Shape::Number(b)) => a.has_floats() == b.has_floats(),
        (Shape::List(a), Shape::List(b)) => is_like(a, b),
        (Shape::Tuple(a), Shape::Tuple(b)) => each(a, b),
        (Shape::Tuple(a), Shape::List(b)) => a.iter().all(|a| is_like(a, b)),
        (Shape::Map(a), Shape::Map(b)) => each(&a[..], &b[..]),
        (Shape::Record(_), Shape::Record(b)) if matches!(b.owner, Owner::Rich(_)) => true,
        (Shape::Record(a), Shape::Record(b)) => {
            let alike = |(key, member): (_, &Member)| {
                (a.fields.get::<String>(key)).is_some_and(|ours| is_like(&ours.node, &member.node))
            };
            a.owner == b.owner && b.fields.iter().all(alike)
        }
        (Shape::Array(a), Shape::Array(b)) => match (&a.elements.shape, &b.elements.shape) {
            (Shape::Number(a), Shape::Number(b)) => a.choose() == b.choose(),
            _ => is_like(&a.elements, &b.elements),
        },
        (a, b) => std::mem::discriminant(a) == std::mem::discriminant(b),
    }
}

fn map([key, value]: &[Node; 2], room: Room) -> Option<Type> {
    let inner = room.for_items(value, 2)?;
    let key_type = match key.shape {
        _ if key.nulls > 0 => return None,
        Shape::Empty => Type::Utf8,
        _ => native(key, inner).filter(Type::can_be_key)?,
    };
    Some(Type::Map {
        key: Box::new(key_type),
        value: Box::new(choose(value, inner)),
        class: None,
    })
}

fn record(record: &Record, rows: u64, room: Room) -> Option<Type> {
    if let Some(as_map) = keys_as_data(record, rows, room) {
        return Some(as_map);
    }
    // A plan has a word of its own for two rich records.
    match &record.owner {
        Owner::Rich(class) if class == fractions::CLASS => return Some(Type::Fraction),
        Owner::Rich(class) if class == pillow::CLASS => return image(record, rows, room),
        _ => {}
    }
    let inner = room.for_field()?;
    let mut members = Vec::from_iter(&record.fields);
    members.sort_by_key(|(key, member)| (member.position, *key));
    let mut chosen = StructType::default();
    match &record.owner {
        Owner::Class(class) | Owner::Rich(class) if !members.is_empty() => {
            chosen.class = Some(class.clone())
        }
        Owner::Class(_) | Owner::Classes => {
            drop(chosen.fields.insert(CLASS.to_owned(), Type::Utf8))
        }
        _ if members.is_empty() => return None,
        _ => {}
    }
    chosen.fields.extend(
        members
            .into_iter()
            .map(|(key, member)| (key.clone(), choose(&member.node, inner))),
    );
    chosen.rename = distinct_names(&chosen.fields);
    let chosen = Type::Struct(Box::new(chosen));
    // Keys that are few at each level can still multiply to many columns, nearly all null. A map
    // helps if the fields are alike, which shows in its having far fewer columns.
    let columns = chosen.leaves();
    let is_trial = true;
    if !room.is_trial
        && is_sparse(columns, filled_cells(record, &chosen), rows)
        && let Some(trial) = as_map(record, Room { is_trial, ..room })
        && !trial.has_json()
        && trial.leaves() * 2 <= columns
    {
        return as_map(record, room);
    }
    // JSON is written from values of the graph, which the fields of these records are not.
    let is_packed = matches!(record.owner, Owner::Structured | Owner::Rich(_));
    (!is_packed || !chosen.has_json()).then_some(chosen)
}

fn image(record: &Record, rows: u64, room: Room) -> Option<Type> {
    let Shape::Array(pixels) = &record.fields.get("pixels")?.node.shape else {
        return None;
    };
    let element = choose_item(pixels.typical_elements(), room, 1)?;
    Some(Type::Image(TensorType {
        element: Box::new(Some(element).filter(Type::can_be_element)?),
        shape: pixels.storable_shape(),
        as_lists: room.slots > rows,
    }))
}

/// The map that records should be because their keys are data, not the names of fields.
fn keys_as_data(record: &Record, rows: u64, room: Room) -> Option<Type> {
    let keys = record.fields.len();
    let entries = record.fields.values().map(|member| present(&member.node));
    let sparse = is_sparse(keys, entries.sum(), rows);
    let has_odd_keys = || {
        record.owner == Owner::Counter
            || record.fields.keys().all(|key| is_identifier(key))
            || !distinct_names(&record.fields).is_empty()
    };
    if !(sparse || (record.owner.is_dict() && has_odd_keys())) {
        return None;
    }
    let chosen = as_map(record, room)?;
    (!chosen.has_json() || (sparse && keys > VERY_MANY_KEYS)).then_some(chosen)
}

/// The map of dicts, or of the attributes of instances of one class.
fn as_map(record: &Record, room: Room) -> Option<Type> {
    let owner = match &record.owner {
        Owner::Dict | Owner::Counter => None,
        Owner::Class(class) => Some(class.clone()),
        Owner::Classes | Owner::Structured | Owner::Rich(_) => return None,
    };
    let mut chosen = map(&record.clone().into_entry(), room)?;
    if let Type::Map { class, .. } = &mut chosen {
        *class = owner;
    }
    Some(chosen)
}

/// Whether there are many columns, and the rows fill under a tenth of their cells.
fn is_sparse(columns: usize, filled: u128, rows: u64) -> bool {
    columns > MANY_KEYS && filled.saturating_mul(10) < columns as u128 * u128::from(rows)
}

/// How many records have the field that `node` describes, be it null or not.
fn present(node: &Node) -> u128 {
    u128::from(node.values) + u128::from(node.nulls)
}

/// How many cells of the columns of the struct `chosen` are not null for lack of their key.
fn filled_cells(record: &Record, chosen: &Type) -> u128 {
    let Type::Struct(chosen) = chosen else {
        return 0;
    };
    let filled = |(key, field): (&String, &Type)| {
        let node = &record.fields.get(key)?.node;
        let columns = field.leaves() as u128;
        Some(match (&node.shape, field) {
            (Shape::Record(inner), Type::Struct(_)) => {
                filled_cells(inner, field) + u128::from(node.nulls) * columns
            }
            _ => present(node) * columns,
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
fn distinct_names<T>(fields: &Keyed<T>) -> Keyed<String> {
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

fn array(arrays: &Arrays, count: u64, room: Room) -> Option<Type> {
    let elements = arrays.typical_elements();
    let element = Box::new(choose_item(elements, room, 1)?);
    if arrays.packed && element.has_json() {
        return None;
    }
    let shape = arrays.storable_shape();
    let is_ragged = shape.contains(&None);
    // pyarrow before 26 cannot read a FixedSizeList from Parquet if it is null, or under a null.
    let has_nulls = room.slots > count;
    // Ray makes a numpy array of a fixed shape, which fails for other elements than numbers and
    // turns nulls into zeros.
    let suits_ray = element.as_number().is_some() && elements.nulls == 0;
    if shape.len() > 1 && element.can_be_element() && (is_ragged || (suits_ray && !has_nulls)) {
        return Some(Type::Tensor(TensorType {
            element,
            shape,
            as_lists: has_nulls,
        }));
    }
    let mut lists = choose_item(elements, room, shape.len())?;
    for (axis, len) in shape.iter().enumerate().rev() {
        let item = Box::new(lists);
        lists = match *len {
            Some(size) if !is_ragged && !has_nulls => Type::FixedSizeList { item, size },
            _ if axis == 0 => Type::Array(item),
            _ => Type::List(item),
        };
    }
    Some(lists).filter(|lists| !(arrays.packed && lists.has_json()))
}

impl Arrays {
    /// The elements that decide the type.
    fn typical_elements(&self) -> &Node {
        if self.elements.values > 0 || self.elements.nulls > 0 {
            &self.elements
        } else {
            &self.absent_elements
        }
    }

    /// The shape, with `None` for an axis that varies or that Arrow cannot have as a fixed one.
    fn storable_shape(&self) -> Vec<Option<usize>> {
        let is_storable = |len: &usize| *len > 0 && i32::try_from(*len).is_ok();
        let mut shape = Vec::from_iter(self.shape.iter().map(|len| len.filter(is_storable)));
        let size = shape
            .iter()
            .try_fold(1_usize, |size, len| Some(size.saturating_mul((*len)?)));
        if size.is_some_and(|size| !is_storable(&size)) {
            shape.fill(None);
        }
        shape
    }
}
