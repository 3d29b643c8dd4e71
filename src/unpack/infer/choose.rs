//! Turns what is known about values into the type that they unpack to.

use super::node::{Agreed, Arrays, Entries, MOST_LEVELS, Node, Shape, Variant, Wrapped};
use super::record::{Member, Owner, Record};
use super::records;
use super::settle::Settled;
use crate::python::has_repeats;
use crate::python::original::Original;
use crate::unpack::kind::Kind;
use crate::unpack::options::{Mixed, Style};
use crate::unpack::provenance::{DATA, ITEM, KEY, Provenance, VALUE};
use crate::unpack::types::{Keyed, TensorType, Type};

/// Nesting is cut until a column has no more Parquet columns than this. It is what bounds trees.
const MOST_LEAVES: usize = 4096;

/// A type, and what its values were in Python.
#[derive(Clone)]
pub(crate) struct Chosen {
    pub(crate) target: Type,
    pub(crate) python: Provenance,
}

impl From<Type> for Chosen {
    fn from(target: Type) -> Self {
        let python = Provenance::default();
        Self { target, python }
    }
}

impl Chosen {
    /// The type that `wrap` makes of this one, whose provenance is then its part `key`.
    pub(super) fn inside(self, key: &str, wrap: impl FnOnce(Box<Type>) -> Type) -> Self {
        let mut outer = Self::from(wrap(Box::new(self.target)));
        outer.python.set_part(key, self.python);
        outer
    }

    /// The type that `wrap` makes of several named ones.
    pub(super) fn of_parts(
        parts: impl IntoIterator<Item = (String, Self)>,
        wrap: impl FnOnce(Keyed<Type>) -> Type,
    ) -> Self {
        let mut python = Provenance::default();
        let types = parts.into_iter().map(|(key, part)| {
            python.set_part(&key, part.python);
            (key, part.target)
        });
        let target = wrap(types.collect());
        Self { target, python }
    }
}

/// The type of a whole column.
pub(crate) fn column(node: &Node, style: Style) -> Chosen {
    let within = |levels| {
        let room = Room {
            levels,
            ..Room::of(node, style)
        };
        Some(choose(node, room)).filter(|chosen| chosen.target.leaves() <= MOST_LEAVES)
    };
    let fitting = (1..=MOST_LEVELS).rev().find_map(within);
    fitting.unwrap_or_else(|| Type::Json.into())
}

/// The type of a column for a plan of types alone, in which mixed values are JSON.
#[cfg(feature = "parquet")]
pub(crate) fn types_only(node: &Node, style: Style) -> Type {
    let mixed = Mixed::Json;
    column(node, Style { mixed, ..style }).target
}

#[derive(Clone, Copy)]
pub(super) struct Room {
    /// How much deeper Arrow types may nest.
    levels: usize,
    /// The length of the array, nulls of enclosing structs included.
    pub(super) slots: u64,
    pub(super) style: Style,
}

impl Room {
    pub(super) fn of(column: &Node, style: Style) -> Self {
        Self {
            levels: MOST_LEVELS,
            slots: column.len(),
            style,
        }
    }

    /// The room of values that other rows lack.
    pub(super) fn beside_nulls(self) -> Self {
        let slots = self.slots.saturating_add(1);
        Self { slots, ..self }
    }

    pub(super) fn for_field(self) -> Option<Self> {
        Some(Self {
            levels: self.levels.checked_sub(1)?,
            ..self
        })
    }

    pub(super) fn for_items(self, items: &Node, levels: usize) -> Option<Self> {
        Some(Self {
            levels: self.levels.checked_sub(levels)?,
            slots: items.len(),
            ..self
        })
    }
}

pub(super) fn choose(node: &Node, room: Room) -> Chosen {
    of_settled(&Settled::of(node, room.style), room)
}

fn of_settled(settled: &Settled<'_>, room: Room) -> Chosen {
    let mut chosen = match &settled.variants[..] {
        [] => Type::Null.into(),
        [only] => of_variant(only, room),
        _ => kinds(settled, room).unwrap_or_else(|| Type::Json.into()),
    };
    chosen.python.null = settled.null.get().copied().unwrap_or_default();
    chosen
}

fn kinds(settled: &Settled<'_>, room: Room) -> Option<Chosen> {
    let inner = room
        .for_field()
        .filter(|_| room.style.mixed == Mixed::Kinds)?;
    let short = Vec::from_iter(settled.variants.iter().map(|v| v.kind.short_name()));
    let names = Vec::from_iter(settled.variants.iter().zip(&short).map(|(variant, name)| {
        match short.iter().filter(|other| *other == name).count() {
            1 => name.to_string(),
            _ => variant.kind.full_name().into_owned(),
        }
    }));
    let is_unfit = |name: &String| name.is_empty() || name.contains('\0');
    if has_repeats(names.iter().map(|name| name.to_lowercase())) || names.iter().any(is_unfit) {
        return None;
    }
    let children = settled
        .variants
        .iter()
        .map(|variant| of_variant(variant, inner));
    Some(Chosen::of_parts(
        names.into_iter().zip(children),
        Type::Kinds,
    ))
}

pub(super) fn of_variant(variant: &Variant, room: Room) -> Chosen {
    let Some(mut chosen) = native(variant, room).filter(|chosen| chosen.target != Type::Json)
    else {
        return Type::Json.into();
    };
    let is_news = |original: &&Original<'_>| {
        **original != Original::Unrecordable && **original != chosen.target.implied()
    };
    chosen.python.original = variant.original.get().filter(is_news).cloned();
    chosen
}

fn native(variant: &Variant, room: Room) -> Option<Chosen> {
    let target = match (&variant.kind, &variant.shape) {
        (_, Shape::Json) => return None,
        (_, Shape::Tuple(items)) => return tuple(items, room),
        (_, Shape::List(item)) => return list(item, room),
        (_, Shape::Record(record)) => return records::choose(variant, record, room),
        (_, Shape::Map(entries)) => return map(entries, room),
        (_, Shape::Array(arrays)) => return array(arrays, variant.count, room),
        (Kind::Lowered(module, name), Shape::Lowered(wrapped)) => {
            return lowered(format!("{module}.{name}"), wrapped, room);
        }
        (_, Shape::Number(numbers)) => numbers.choose(),
        (_, Shape::Complex { wide: false }) => Type::Complex64,
        (_, Shape::Complex { wide: true }) => Type::Complex128,
        (_, Shape::Decimal(decimals)) => decimals.choose(),
        (_, Shape::Timestamp(times, zones)) => Type::Timestamp {
            unit: times.choose()?,
            zone: zones.choose(),
        },
        (Kind::Time, Shape::Ticks(times)) => Type::Time(times.choose()?),
        (_, Shape::Ticks(times)) => Type::Duration(times.choose()?),
        (Kind::Enum(module, name), Shape::Enum(names)) => {
            let names = names.iter().flatten();
            Type::Enum {
                class: format!("{module}.{name}"),
                members: names.clone().map(|(name, _)| name.clone()).collect(),
                values: (names
                    .filter_map(|(name, value)| Some((name.clone(), value.get()?.clone()))))
                .collect(),
            }
        }
        (Kind::Bool, _) => Type::Bool,
        (Kind::Str | Kind::Global, _) => Type::Utf8,
        (Kind::StrBytes, _) => Type::StrBytes,
        (Kind::Bytes, _) => Type::Binary,
        (Kind::Date, _) => Type::Date,
        (Kind::Uuid, _) => Type::Uuid,
        _ => return None,
    };
    Some(target.into())
}

fn lowered(class: String, wrapped: &Wrapped, room: Room) -> Option<Chosen> {
    let value = choose(&wrapped.value, room);
    if matches!(value.target, Type::Json | Type::Object { .. }) {
        return None;
    }
    let mut chosen = value.inside(VALUE, |value| Type::Object { class, value });
    chosen.python.recipe = wrapped.exact.get().or(wrapped.loose.get()).cloned();
    Some(chosen)
}

fn list(item: &Node, room: Room) -> Option<Chosen> {
    Some(choose_item(item, room, 1)?.inside(ITEM, Type::List))
}

/// The type of the values inside this many levels of lists.
pub(super) fn choose_item(item: &Node, room: Room, levels: usize) -> Option<Chosen> {
    Some(as_item(choose(item, room.for_items(item, levels)?)))
}

fn as_item(mut chosen: Chosen) -> Chosen {
    // pandas cannot read a list of `arrow.uuid`.
    if chosen.target == Type::Uuid {
        (chosen.target, chosen.python.original) = (Type::Utf8, Some(Original::Uuid));
    }
    chosen
}

/// A list if the positions hold one kind of value, and a struct otherwise.
fn tuple(items: &[Node], room: Room) -> Option<Chosen> {
    let inner = room.for_field()?;
    let apart = || {
        let items = (0..)
            .zip(items)
            .map(|(at, item): (usize, _)| (at.to_string(), choose(item, inner)));
        Chosen::of_parts(items, |items| Type::Tuple(items.into_values().collect()))
    };
    let merged = Node::merged(items.iter().cloned());
    if !items.iter().all(|item| is_like(item, &merged)) {
        return Some(apart());
    }
    let together = list(&merged, room)?;
    if !together.target.is_mixed() {
        return Some(together);
    }
    let apart = apart();
    let gains = !apart.target.children().into_iter().all(Type::is_mixed);
    Some(if gains { apart } else { together })
}

/// Whether the values of `part` stay what they are among those of `all`, which includes them: no
/// int turns into a float, no array changes its dtype or rank, and no record gains a field.
fn is_like(part: &Node, all: &Node) -> bool {
    let is_float = |variant: &&Variant| matches!(variant.kind, Kind::Float | Kind::Nan);
    let kinds = |node: &Node| {
        let floats = node.variants.iter().filter(is_float).count();
        node.variants.len() - floats.saturating_sub(1)
    };
    let is_alike = |ours: &Variant| {
        let theirs = all.variants.iter().find(|theirs| theirs.kind == ours.kind);
        theirs.is_none_or(|theirs| {
            let stays =
                matches!(ours.original, Agreed::On(_)) == matches!(theirs.original, Agreed::On(_));
            stays && has_like_shape(&ours.shape, &theirs.shape)
        })
    };
    part.variants.is_empty() || (kinds(part) == kinds(all) && part.variants.iter().all(is_alike))
}

fn has_like_shape(part: &Shape, all: &Shape) -> bool {
    match (part, all) {
        (Shape::List(a), Shape::List(b)) => is_like(a, b),
        (Shape::Tuple(a), Shape::Tuple(b)) => a.iter().zip(b).all(|(a, b)| is_like(a, b)),
        (Shape::Tuple(a), Shape::List(b)) => a.iter().all(|a| is_like(a, b)),
        (Shape::Map(a), Shape::Map(b)) => is_like(&a.key, &b.key) && is_like(&a.value, &b.value),
        (Shape::Lowered(a), Shape::Lowered(b)) => {
            a.exact.get() == b.exact.get() && is_like(&a.value, &b.value)
        }
        (Shape::Record(a), Shape::Record(b)) => {
            let alike = |(key, member): (_, &Member)| {
                (a.fields.get::<String>(key)).is_some_and(|ours| is_like(&ours.node, &member.node))
            };
            let owner = |record: &Record| std::mem::discriminant(&record.owner);
            let is_rich = matches!(b.owner, Owner::Packed) && a.fields.len() == b.fields.len();
            is_rich
                || (owner(a) == owner(b)
                    && a.only_class() == b.only_class()
                    && b.fields.iter().all(alike))
        }
        (Shape::Array(a), Shape::Array(b)) => {
            let numbers = |arrays: &Arrays| match &arrays.elements.variants.first()?.shape {
                Shape::Number(numbers) => Some(numbers.choose()),
                _ => None,
            };
            numbers(a) == numbers(b) && is_like(&a.elements, &b.elements)
        }
        (a, b) => std::mem::discriminant(a) == std::mem::discriminant(b),
    }
}

pub(super) fn map(entries: &Entries, room: Room) -> Option<Chosen> {
    let inner = room.for_items(&entries.value, 2)?;
    let mut keys = Settled::of(&entries.key, room.style);
    keys.join_text();
    let key = match keys.variants.is_empty() && keys.nulls == 0 {
        true => Type::Utf8.into(),
        false => of_settled(&keys, inner),
    };
    let is_map = keys.nulls == 0 && !entries.collide && key.target.can_be_key();
    let parts = [
        (KEY.to_owned(), key),
        (VALUE.to_owned(), choose(&entries.value, inner)),
    ];
    let chosen = Chosen::of_parts(parts, |mut parts| {
        let [key, value] =
            [KEY, VALUE].map(|name| parts.swap_remove(name).unwrap_or(Type::Null).into());
        let class = None;
        match is_map {
            true => Type::Map { key, value, class },
            false => Type::Pairs { key, value },
        }
    });
    (is_map || room.style.mixed == Mixed::Kinds).then_some(chosen)
}

fn array(arrays: &Arrays, count: u64, room: Room) -> Option<Chosen> {
    let mut elements = Settled::of(&arrays.elements, room.style);
    elements.join_text();
    let within = |levels| {
        let chosen = as_item(of_settled(
            &elements,
            room.for_items(&arrays.elements, levels)?,
        ));
        Some(chosen).filter(|chosen| !(arrays.packed && chosen.target.has_json()))
    };
    let (element, shape) = (within(1)?, arrays.storable_shape());
    let is_ragged = shape.contains(&None);
    // pyarrow before 26 cannot read a FixedSizeList from Parquet if it is null, or under a null.
    let as_lists = room.slots > count;
    // Ray makes a numpy array of a fixed shape, which fails for other elements than numbers and
    // turns nulls into zeros.
    let suits_ray = element.target.as_number().is_some() && elements.nulls == 0;
    if shape.len() > 1 && element.target.can_be_element() && (is_ragged || (suits_ray && !as_lists))
    {
        let mut chosen = element.inside(ITEM, |element| {
            Type::Tensor(TensorType {
                element,
                shape,
                as_lists,
            })
        });
        if is_ragged {
            let data = std::mem::take(&mut chosen.python);
            chosen.python.set_part(DATA, data);
        }
        return Some(chosen);
    }
    let mut lists = if shape.len() == 1 {
        element
    } else {
        within(shape.len())?
    };
    for (axis, len) in shape.iter().enumerate().rev() {
        lists = lists.inside(ITEM, |item| match *len {
            Some(size) if !is_ragged && !as_lists => Type::FixedSizeList { item, size },
            _ if axis == 0 => Type::Array(item),
            _ => Type::List(item),
        });
    }
    Some(lists)
}

impl Arrays {
    /// The shape, with `None` for an axis that varies or that Arrow cannot have as a fixed one.
    pub(super) fn storable_shape(&self) -> Vec<Option<usize>> {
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
