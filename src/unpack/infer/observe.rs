//! Adds one value to a [`Node`].

use super::keys::collide;
use super::node::{
    Arrays, LONGEST_TUPLE, MOST_KEYS, MOST_LEVELS, Member, Node, Owner, Record, Shape,
};
use super::scalars::{Decimals, Numbers, Times, Zones};
use crate::error::Result;
use crate::limits::Budget;
use crate::pickle::{Id, Kind, Value};
use crate::python::{Instance, Mapping, MappingKind, Sequence, SequenceKind, View};
use crate::tensor::{DType, Tensor};
use crate::unpack::block::Block;
use crate::unpack::item::{Item, Part};
use crate::unpack::types::{Keyed, MemberValue, Number, index_of};

/// The state of a walk over one cell. It recurses no deeper than [`MOST_LEVELS`].
pub(super) struct Observer<'a> {
    pub(super) budget: Budget,
    /// The containers around the value being observed.
    pub(super) enclosing: &'a mut Vec<Option<Id>>,
    /// Counts the nodes that are added.
    pub(super) growth: &'a mut usize,
    pub(super) members_as_values: bool,
}

impl Observer<'_> {
    /// The caller has paid for the value itself, but not for what it holds.
    #[inline(always)]
    pub(super) fn value(&mut self, node: &mut Node, value: Value<'_>) -> Result<()> {
        match (&mut node.shape, value.kind()) {
            (_, Kind::None) => {
                node.nulls += 1;
                return Ok(());
            }
            (Shape::Number(numbers), Kind::Int(int)) => numbers.note_int(int.into(), None),
            (Shape::Number(numbers), Kind::Float(_)) => numbers.note_type(Number::Float64),
            (Shape::Text { .. }, Kind::Str(_)) | (Shape::Bool, Kind::Bool(_)) => {}
            _ => return self.any_value(node, value),
        }
        node.values += 1;
        Ok(())
    }

    #[inline(never)]
    fn any_value(&mut self, node: &mut Node, value: Value<'_>) -> Result<()> {
        let view = value.view();
        value.pay(&view, &mut self.budget)?;
        if self.members_as_values
            && let View::Enum(member) = &view
            && let Some(builtin) = member.as_builtin()
        {
            return self.any_value(node, builtin);
        }
        self.item(node, Item::of(&view), Some(value.id()))
    }

    #[inline]
    pub(super) fn part(&mut self, node: &mut Node, part: Part<'_>) -> Result<()> {
        match part {
            Part::Value(value) => self.value(node, value),
            Part::Item(item) => self.item(node, item, None),
        }
    }

    #[inline]
    fn item(&mut self, node: &mut Node, item: Item<'_>, id: Option<Id>) -> Result<()> {
        if let Item::Null = item {
            node.nulls += 1;
            return Ok(());
        }
        node.values += 1;
        let shape = &mut node.shape;
        let alone = match item {
            _ if matches!(shape, Shape::Mixed) => return Ok(()),
            Item::Bool(_) => Shape::Bool,
            Item::Int(value, number) => number_shape(|numbers| numbers.note_int(value, number)),
            Item::Float(_, number) => number_shape(|numbers| numbers.note_type(number)),
            Item::Complex(_, _, part) => Shape::Complex {
                wide: part == Number::Float64,
            },
            Item::Text(text) => Shape::Text {
                unicode: text.is_unicode(),
            },
            Item::Bytes(_) => Shape::Bytes,
            Item::Global(_) => Shape::Global,
            Item::Timestamp(ticks, zone) => match shape {
                Shape::Timestamp(times, zones) if zones.covers(zone) => {
                    times.merge(Times::of(ticks));
                    return Ok(());
                }
                _ => Shape::Timestamp(Times::of(ticks), Zones::of(zone)),
            },
            Item::Date(_) => Shape::Date,
            Item::Time(ticks) => Shape::Time(Times::of(ticks)),
            Item::Duration(ticks) => Shape::Duration(Times::of(ticks)),
            Item::Decimal(decimal) => Shape::Decimal(Decimals::of(decimal)),
            Item::Uuid(_) => Shape::Uuid,
            Item::Fraction(..) => Shape::Fraction,
            Item::Enum(member) => {
                let (name, value) = (member.label(), MemberValue::of(member.value()));
                let agrees = |known: &Option<MemberValue<String>>| {
                    known
                        .as_ref()
                        .is_none_or(|known| Some(known.as_deref()) == value)
                };
                if let Shape::Enum(class, names) = shape
                    && member.class().is(class)
                    && names
                        .as_ref()
                        .is_none_or(|names| names.get(&*name).is_some_and(agrees))
                {
                    return Ok(());
                }
                let names = [(name.into_owned(), value.map(MemberValue::into_owned))];
                Shape::Enum(member.class().to_string(), Some(names.into()))
            }
            Item::Null | Item::Other(_) => Shape::Mixed,
            _ if self.enclosing.len() >= MOST_LEVELS => Shape::Mixed,
            // A cycle's back edge.
            _ if id.is_some() && self.enclosing.contains(&id) => Shape::Mixed,
            _ => {
                self.enclosing.push(id);
                self.container(shape, item)?;
                self.enclosing.pop();
                return Ok(());
            }
        };
        shape.merge(alone);
        Ok(())
    }

    fn container(&mut self, shape: &mut Shape, item: Item<'_>) -> Result<()> {
        match item {
            Item::Sequence(sequence) => self.sequence(shape, sequence)?,
            Item::Mapping(mapping) => self.mapping(shape, mapping)?,
            Item::Instance(instance) => self.instance(shape, instance)?,
            Item::Record(fields) => {
                if let Some(record) = record(
                    shape,
                    |owner| *owner == Owner::Structured,
                    || Owner::Structured,
                ) {
                    for (position, (key, tensor)) in fields.fields().enumerate() {
                        let node = self.member(&mut record.fields, key, position);
                        self.part(node, Block::of_tensor(&tensor).part())?;
                    }
                }
            }
            Item::Array(block) => self.array(shape, block, false)?,
            Item::Image(image) => self.array(shape, Block::of_tensor(&image.to_tensor()?), true)?,
            _ => {}
        }
        shape.fold_if_wide();
        Ok(())
    }

    #[inline]
    fn sequence(&mut self, shape: &mut Shape, sequence: Sequence<'_>) -> Result<()> {
        let items = sequence.items();
        self.budget.spend_values(items.len())?;
        let is_tuple = sequence.kind() == SequenceKind::Tuple && items.len() <= LONGEST_TUPLE;
        match shape {
            Shape::List(_) => {}
            Shape::Tuple(nodes) if is_tuple && nodes.len() == items.len() => {}
            _ if is_tuple => {
                *self.growth += items.len();
                shape.merge(Shape::Tuple(vec![Node::default(); items.len()]));
            }
            _ => shape.merge(Shape::List(Box::default())),
        }
        match shape {
            Shape::List(node) => items.iter().try_for_each(|item| self.value(node, item)),
            Shape::Tuple(nodes) => nodes
                .iter_mut()
                .zip(items)
                .try_for_each(|(node, item)| self.value(node, item)),
            _ => Ok(()),
        }
    }

    #[inline]
    fn mapping(&mut self, shape: &mut Shape, mapping: Mapping<'_>) -> Result<()> {
        let entries = mapping.entries();
        self.budget.spend_values(2 * entries.len())?;
        let keyed_by_text = || entries.iter().all(|(key, _)| key.as_str().is_some());
        if !matches!(shape, Shape::Map(_)) {
            if entries.len() <= MOST_KEYS && keyed_by_text() {
                let owner = if mapping.kind() == MappingKind::Counter {
                    Owner::Counter
                } else {
                    Owner::Dict
                };
                let known = |known: &Owner| *known == Owner::Counter || *known == owner;
                if let Some(record) = record(shape, known, || owner.clone()) {
                    let fields = entries
                        .iter()
                        .filter_map(|(key, value)| Some((key.as_str()?, value)));
                    self.fields(record, fields)?;
                }
                return Ok(());
            }
            shape.merge(Shape::Map(Box::default()));
        }
        if let Shape::Map(entry) = shape {
            for (key, value) in entries {
                self.value(&mut entry[0], key)?;
                self.value(&mut entry[1], value)?;
            }
            if !matches!(entry[0].shape, Shape::Mixed) && collide(entries) {
                entry[0].shape = Shape::Mixed;
            }
        }
        Ok(())
    }

    #[inline]
    fn instance(&mut self, shape: &mut Shape, instance: &Instance<'_>) -> Result<()> {
        let class = instance.class();
        let known = |owner: &Owner| match owner {
            Owner::Class(name) => class.is(name),
            other => *other == Owner::Classes,
        };
        let fields = instance.fields();
        self.budget.spend_values(fields.len())?;
        match record(shape, known, || Owner::Class(class.to_string())) {
            Some(record) => self.fields(record, fields.take(MOST_KEYS + 1)),
            None => Ok(()),
        }
    }

    #[inline(always)]
    fn fields<'g>(
        &mut self,
        record: &mut Record,
        fields: impl Iterator<Item = (&'g str, Value<'g>)>,
    ) -> Result<()> {
        for (position, (key, value)) in fields.enumerate() {
            self.budget.spend(key.len() as u64)?;
            let node = self.member(&mut record.fields, key, position);
            self.value(node, value)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn member<'n>(
        &mut self,
        fields: &'n mut Keyed<Member>,
        key: &str,
        position: usize,
    ) -> &'n mut Node {
        let index = index_of(fields, key, position).unwrap_or_else(|| {
            *self.growth += 1;
            fields.insert_full(key.to_owned(), Member::default()).0
        });
        let member = &mut fields[index];
        member.position = member.position.max(position);
        &mut member.node
    }

    fn array(&mut self, shape: &mut Shape, block: Block<'_>, is_image: bool) -> Result<()> {
        let lengths = block.shape().iter().copied().map(Some);
        let same_kind = is_image == matches!(shape, Shape::Image(_));
        match shape {
            Shape::Array(arrays) | Shape::Image(arrays)
                if same_kind && arrays.shape.len() == lengths.len() =>
            {
                arrays.note_shape(lengths)
            }
            _ => {
                let empty = Node::default;
                let arrays = Arrays {
                    shape: lengths.collect(),
                    elements: empty(),
                    absent_elements: empty(),
                    packed: false,
                };
                let wrap = if is_image { Shape::Image } else { Shape::Array };
                shape.merge(wrap(Box::new(arrays)));
            }
        }
        let (Shape::Array(arrays) | Shape::Image(arrays)) = shape else {
            return Ok(());
        };
        arrays.packed |= block.packed_dtype().is_some();
        let len = block.len();
        let node = if len == 0 {
            &mut arrays.absent_elements
        } else {
            &mut arrays.elements
        };
        match block.packed_dtype() {
            // The dtype says all, so the elements are not read.
            Some(dtype) if let Some(alone) = dtype_shape(dtype) => {
                node.values = node.values.saturating_add(len as u64);
                node.nulls = node.nulls.saturating_add(block.is_masked().into());
                node.shape.merge(alone);
                Ok(())
            }
            Some(dtype) if len == 0 => self.zero_element(node, dtype),
            _ => {
                block.pay(&mut self.budget)?;
                (0..len).try_for_each(|position| self.part(node, block.element(position)))
            }
        }
    }

    /// Stands in for the elements of an empty array of text, times or records.
    fn zero_element(&mut self, node: &mut Node, dtype: &DType) -> Result<()> {
        self.budget.spend(dtype.width() as u64)?;
        let zero = Tensor::try_new(dtype.clone(), &[], vec![0; dtype.width()])?;
        zero.spend_as_lists(&mut self.budget)?;
        self.part(node, Block::of_tensor(&zero).part())
    }
}

/// The record of `shape`, once it has taken in `owner`, unless that makes it something else.
#[inline(always)]
fn record(
    shape: &mut Shape,
    known: impl Fn(&Owner) -> bool,
    owner: impl Fn() -> Owner,
) -> Option<&mut Record> {
    if !matches!(shape, Shape::Record(record) if known(&record.owner)) {
        shape.merge(Shape::Record(Box::new(Record {
            owner: owner(),
            fields: Keyed::default(),
        })));
    }
    match shape {
        Shape::Record(record) => Some(record),
        _ => None,
    }
}

#[inline]
fn number_shape(note: impl FnOnce(&mut Numbers)) -> Shape {
    let mut numbers = Numbers::default();
    note(&mut numbers);
    Shape::Number(numbers)
}

/// The shape of any elements of `dtype`, if it does not depend on their values.
#[inline]
fn dtype_shape(dtype: &DType) -> Option<Shape> {
    Some(match dtype {
        DType::Bool => Shape::Bool,
        DType::Bytes(_) | DType::Void(_) => Shape::Bytes,
        _ if dtype.is_complex() => Shape::Complex {
            wide: *dtype == DType::Complex128,
        },
        _ => {
            let number = Number::of(dtype)?;
            number_shape(|numbers| numbers.note_type(number))
        }
    })
}
