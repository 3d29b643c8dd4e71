//! Adds one value to a [`Node`].

use super::keys::collide;
use super::node::{
    Arrays, LONGEST_TUPLE, MOST_KEYS, MOST_LEVELS, Member, Node, Owner, Record, Shape,
};
use super::scalars::{Decimals, Numbers, Times, Zones};
use crate::error::Result;
use crate::pickle::{Id, Value};
use crate::python::walk::Walk;
use crate::python::{Data, Instance, Mapping, MappingKind, RichRecord, Sequence, SequenceKind};
use crate::tensor::{self, DType, Tensor};
use crate::unpack::block::Block;
use crate::unpack::item::{Item, Part};
use crate::unpack::types::{Keyed, MemberValue, Number, index_of};

/// Adds the values of one cell to their nodes. It recurses no deeper than [`MOST_LEVELS`].
pub(super) struct Observer<'a, 'g> {
    pub(super) walk: Walk<'g>,
    /// Counts the nodes that are added.
    pub(super) growth: &'a mut usize,
    pub(super) members_as_values: bool,
}

impl<'g> Observer<'_, 'g> {
    #[inline(always)]
    fn value(&mut self, node: &mut Node, value: Value<'g>) -> Result<()> {
        match &mut node.shape {
            Shape::Number(numbers) if value.as_f64().is_some() => {
                numbers.note_type(Number::Float64)
            }
            Shape::Number(numbers) if let Some(int) = value.as_i64() => {
                numbers.note_int(int.into(), None);
            }
            Shape::Text { .. } if value.text_len() > 0 => {}
            Shape::Bool if value.as_bool().is_some() => {}
            _ if value.is_none() => {
                node.nulls += 1;
                return self.walk.budget.spend_values(1);
            }
            _ => return self.any_value(node, value),
        }
        node.values += 1;
        self.walk.budget.spend_values(1)
    }

    #[inline(never)]
    fn any_value(&mut self, node: &mut Node, value: Value<'g>) -> Result<()> {
        let data = value.data();
        self.walk.budget.pay(value, &data)?;
        if let Data::Lowered(lowered) = &data {
            return self.any_value(node, lowered.value);
        }
        if self.members_as_values
            && let Data::Enum(member) = &data
            && let Some(builtin) = member.as_builtin()
        {
            return self.any_value(node, builtin);
        }
        self.item(node, Item::of(&data), Some(value.id()))
    }

    pub(super) fn part(&mut self, node: &mut Node, part: Part<'_, 'g>) -> Result<()> {
        match part {
            Part::Value(value) => self.value(node, value),
            Part::Item(item) => self.item(node, item, None),
        }
    }

    #[inline(always)]
    fn item(&mut self, node: &mut Node, item: Item<'_, 'g>, id: Option<Id>) -> Result<()> {
        if let Item::Null = item {
            node.nulls += 1;
            return Ok(());
        }
        node.values += 1;
        let shape = &mut node.shape;
        let alone = match item {
            _ if matches!(shape, Shape::Mixed) => return Ok(()),
            Item::Bool(_) if matches!(shape, Shape::Bool) => return Ok(()),
            Item::Int(value, number) if let Shape::Number(numbers) = shape => {
                numbers.note_int(value, number);
                return Ok(());
            }
            Item::Float(_, number) if let Shape::Number(numbers) = shape => {
                numbers.note_type(number);
                return Ok(());
            }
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
            Item::Rich(record) => return self.rich(shape, record),
            Item::Sequence(sequence) => {
                return self.inside(shape, id, |this, shape| this.sequence(shape, sequence));
            }
            Item::Mapping(mapping) => {
                return self.inside(shape, id, |this, shape| this.mapping(shape, mapping));
            }
            Item::Instance(instance) => {
                return self.inside(shape, id, |this, shape| this.instance(shape, instance));
            }
            Item::Record(fields) => {
                return self.inside(shape, id, |this, shape| this.structured(shape, fields));
            }
            Item::Array(block) => {
                return self.inside(shape, id, |this, shape| this.array(shape, block));
            }
        };
        shape.merge(alone);
        Ok(())
    }

    /// Calls `observe` inside the container `id`, unless that is too deep or closes a cycle.
    #[inline]
    fn inside(
        &mut self,
        shape: &mut Shape,
        id: Option<Id>,
        observe: impl FnOnce(&mut Self, &mut Shape) -> Result<()>,
    ) -> Result<()> {
        let is_cycle = id.is_some_and(|id| self.walk.depth_of(id).is_some());
        if is_cycle || self.walk.depth() >= MOST_LEVELS {
            *shape = Shape::Mixed;
            return Ok(());
        }
        self.walk.enter(id);
        observe(self, shape)?;
        self.walk.leave();
        shape.fold_if_wide();
        Ok(())
    }

    fn structured(&mut self, shape: &mut Shape, fields: tensor::Record<'_>) -> Result<()> {
        let known = |owner: &Owner| *owner == Owner::Structured;
        if let Some(record) = record(shape, known, || Owner::Structured) {
            for (position, (key, tensor)) in fields.fields().enumerate() {
                let node = self.member(&mut record.fields, key, position);
                self.part(node, Block::of_tensor(&tensor).part())?;
            }
        }
        Ok(())
    }

    fn rich(&mut self, shape: &mut Shape, rich: &dyn RichRecord<'g>) -> Result<()> {
        let Some(fields) = rich.fields() else {
            *shape = Shape::Mixed;
            return Ok(());
        };
        let known = |owner: &Owner| matches!(owner, Owner::Rich(class) if class == rich.class());
        if let Some(record) = record(shape, known, || Owner::Rich(rich.class().to_owned())) {
            for (position, (key, leaf)) in fields.iter().enumerate() {
                let node = self.member(&mut record.fields, key, position);
                self.item(node, Item::of_leaf(leaf), None)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn sequence(&mut self, shape: &mut Shape, sequence: Sequence<'g>) -> Result<()> {
        let items = sequence.items();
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
            Shape::List(node) => {
                // Every float tells the same, so a run of them is noted once.
                let mut run = 0;
                if let Shape::Number(numbers) = &mut node.shape {
                    run = items.iter().map_while(|item| item.as_f64()).count();
                    if run > 0 {
                        numbers.note_type(Number::Float64);
                    }
                }
                node.values += run as u64;
                self.walk.budget.spend_values(run)?;
                (items.iter().skip(run)).try_for_each(|item| self.value(node, item))
            }
            Shape::Tuple(nodes) => nodes
                .iter_mut()
                .zip(items)
                .try_for_each(|(node, item)| self.value(node, item)),
            _ => Ok(()),
        }
    }

    #[inline]
    fn mapping(&mut self, shape: &mut Shape, mapping: Mapping<'g>) -> Result<()> {
        let entries = mapping.entries();
        let keyed_by_text = || {
            entries
                .iter()
                .all(|(key, _)| key.text_len() > 0 || key.is_str(""))
        };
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
    fn instance(&mut self, shape: &mut Shape, instance: &Instance<'g>) -> Result<()> {
        let class = instance.class();
        let known = |owner: &Owner| match owner {
            Owner::Class(name) => class.is(name),
            other => *other == Owner::Classes,
        };
        let fields = instance.fields();
        match record(shape, known, || Owner::Class(class.to_string())) {
            Some(record) => self.fields(record, fields.take(MOST_KEYS + 1)),
            None => Ok(()),
        }
    }

    #[inline(always)]
    fn fields(
        &mut self,
        record: &mut Record,
        fields: impl Iterator<Item = (&'g str, Value<'g>)>,
    ) -> Result<()> {
        for (position, (key, value)) in fields.enumerate() {
            self.walk.budget.spend(key.len() as u64)?;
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

    fn array(&mut self, shape: &mut Shape, block: Block<'_, 'g>) -> Result<()> {
        let lengths = block.shape().iter().copied().map(Some);
        match shape {
            Shape::Array(arrays) if arrays.shape.len() == lengths.len() => {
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
                shape.merge(Shape::Array(Box::new(arrays)));
            }
        }
        let Shape::Array(arrays) = shape else {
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
                block.pay(&mut self.walk.budget)?;
                (0..len).try_for_each(|position| self.part(node, block.element(position)))
            }
        }
    }

    /// Stands in for the elements of an empty array of text, times or records.
    fn zero_element(&mut self, node: &mut Node, dtype: &DType) -> Result<()> {
        self.walk.budget.spend(dtype.width() as u64)?;
        let zero = Tensor::try_new(dtype.clone(), &[], vec![0; dtype.width()])?;
        zero.spend_as_lists(&mut self.walk.budget)?;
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
