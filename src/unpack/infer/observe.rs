//! Adds one value to a [`Node`].

use super::keys::collide;
use super::node::{Agreed, Arrays, LONGEST_TUPLE, MOST_KEYS, MOST_LEVELS, Node, Shape, Variant};
use super::record::{Member, Owner, Record};
use super::scalars::{Decimals, Numbers, Times, Zones};
use crate::error::Result;
use crate::limits::Budget;
use crate::pickle::{Id, Items, Value};
use crate::python::blueprint::Making;
use crate::python::original::{Class, Original};
use crate::python::walk::Walk;
use crate::python::{
    Data, Instance, Leaf, Lowered, Mapping, MappingKind, Missing, RichRecord, SequenceKind,
};
use crate::tensor::{self, DType, Tensor};
use crate::unpack::Options;
use crate::unpack::block::Block;
use crate::unpack::classes::{is_member_value, member_value};
use crate::unpack::item::{Item, Part};
use crate::unpack::kind::Kind;
use crate::unpack::provenance::Null;
use crate::unpack::types::{Keyed, Number, index_of};

/// Adds the values of one cell to their nodes. It recurses no deeper than [`MOST_LEVELS`].
pub(crate) struct Observer<'a, 'g> {
    walk: Walk<'g>,
    /// How many containers the walk may enter.
    levels: usize,
    options: &'a Options,
    /// How many nodes have been added.
    pub(super) growth: usize,
}

impl<'a, 'g> Observer<'a, 'g> {
    /// An observer of a value that lies inside `depth` containers, none of which it holds.
    #[inline]
    pub(crate) fn new(budget: Budget, depth: usize, options: &'a Options) -> Self {
        Self {
            walk: Walk::new(budget),
            levels: MOST_LEVELS.saturating_sub(depth),
            options,
            growth: 0,
        }
    }

    #[inline(always)]
    fn value(&mut self, node: &mut Node, value: Value<'g>) -> Result<()> {
        if let Some(first) = node.variants.first_mut()
            && first.takes_at_once(value)
        {
            first.count += 1;
        } else if value.is_none() {
            node.note_nulls(1, Null::None);
        } else {
            return self.any_value(node, value);
        }
        self.walk.budget.spend_values(1)
    }

    #[inline(never)]
    fn any_value(&mut self, node: &mut Node, value: Value<'g>) -> Result<()> {
        let data = value.data();
        self.walk.budget.pay(value, &data)?;
        self.data(node, value, &data, &Original::of(value, &data))
    }

    /// Takes in a value that has been paid for.
    #[inline]
    pub(crate) fn data(
        &mut self,
        node: &mut Node,
        value: Value<'g>,
        data: &Data<'g>,
        original: &Original<'g>,
    ) -> Result<()> {
        match data {
            Data::Leaf(Leaf::Missing(Missing::NA)) => node.note_nulls(1, Null::Na),
            Data::Leaf(Leaf::Missing(Missing::NaT)) => node.note_nulls(1, Null::Nat),
            Data::Enum(member)
                if self.options.members_as_values
                    && let Some(builtin) = member.as_builtin() =>
            {
                return self.any_value(node, builtin);
            }
            Data::Lowered(lowered) => return self.lowered(node, lowered),
            Data::Record(instance) if self.named_member(node, instance) => {}
            _ => return self.item(node, Item::of(data), Some((value, original))),
        }
        Ok(())
    }

    pub(super) fn part(&mut self, node: &mut Node, part: Part<'_, 'g>) -> Result<()> {
        match part {
            Part::Value(value) => self.value(node, value),
            Part::Item(item) => self.item(node, item, None),
        }
    }

    /// `source` is the value of the graph that `item` is, if it is one.
    #[inline(always)]
    fn item(
        &mut self,
        node: &mut Node,
        item: Item<'_, 'g>,
        source: Option<(Value<'g>, &Original<'g>)>,
    ) -> Result<()> {
        let value = source.map(|(value, _)| value);
        let id = value.map(|value| value.id());
        let is_container = matches!(
            item,
            Item::Sequence(_)
                | Item::Mapping(_)
                | Item::Instance(_)
                | Item::Record(_)
                | Item::Array(_)
        );
        let kind = match item {
            Item::Null => {
                node.note_nulls(1, Null::None);
                return Ok(());
            }
            _ if is_container && !self.may_enter(id) => Kind::Any,
            _ => Kind::of(&item),
        };
        let variant = node.variant(kind);
        variant.count += 1;
        if let Some((_, original)) = source {
            variant.note_original(original);
        }
        let shape = &mut variant.shape;
        match item {
            _ if matches!(shape, Shape::Json) => {}
            Item::Int(value, number) => shape.numbers().note_int(value, number),
            Item::Float(_, number) => shape.numbers().note_type(number),
            Item::Complex(_, _, part) => shape.merge(Shape::Complex {
                wide: part == Number::Float64,
            }),
            Item::Timestamp(ticks, zone) => match shape {
                Shape::Timestamp(times, zones) if zones.covers(zone) => {
                    times.merge(Times::of(ticks))
                }
                _ => shape.merge(Shape::Timestamp(Times::of(ticks), Zones::of(zone))),
            },
            Item::Time(ticks) | Item::Duration(ticks) => {
                shape.merge(Shape::Ticks(Times::of(ticks)))
            }
            Item::Decimal(decimal) => shape.merge(Shape::Decimal(Decimals::of(decimal))),
            Item::Enum(member) => shape.note_member(&member.label(), member.value()),
            Item::Null | Item::Lowered(_) | Item::Other(_) => *shape = Shape::Json,
            Item::Bool(_) | Item::Text(_) | Item::Bytes(_) | Item::Global(_) => {}
            Item::Date(_) | Item::Uuid(_) => {}
            Item::Rich(record) => return self.rich(shape, record),
            Item::Sequence(sequence) => {
                let items = sequence.items();
                let is_tuple =
                    sequence.kind() == SequenceKind::Tuple && items.len() <= LONGEST_TUPLE;
                return self.inside(shape, id, |this, shape| this.items(shape, items, is_tuple));
            }
            Item::Mapping(mapping) => {
                return self.inside(shape, id, |this, shape| this.mapping(shape, mapping));
            }
            Item::Instance(instance) => {
                return self.inside(shape, id, |this, shape| {
                    this.instance(shape, instance, value)
                });
            }
            Item::Record(fields) => {
                return self.inside(shape, id, |this, shape| this.structured(shape, fields));
            }
            Item::Array(block) => {
                return self.inside(shape, id, |this, shape| this.array(shape, block));
            }
        }
        Ok(())
    }

    /// Whether the container `id` is neither too deep nor the end of a cycle.
    #[inline]
    fn may_enter(&self, id: Option<Id>) -> bool {
        self.walk.depth() < self.levels && id.is_none_or(|id| self.walk.depth_of(id).is_none())
    }

    #[inline]
    fn inside(
        &mut self,
        shape: &mut Shape,
        id: Option<Id>,
        observe: impl FnOnce(&mut Self, &mut Shape) -> Result<()>,
    ) -> Result<()> {
        self.walk.enter(id);
        observe(self, shape)?;
        self.walk.leave();
        shape.fold_if_wide();
        Ok(())
    }

    fn lowered(&mut self, node: &mut Node, lowered: &Lowered<'g>) -> Result<()> {
        let (mut value, mut data) = (lowered.value, self.walk.budget.visit(lowered.value)?);
        while let Data::Lowered(inner) = &data {
            value = inner.value;
            data = self.walk.budget.visit(value)?;
        }
        let original = Original::of(value, &data);
        if let Item::Null = Item::of(&data) {
            return self.data(node, value, &data, &original);
        }
        let variant = node.variant(Kind::named(Kind::Lowered, &lowered.class));
        variant.count += 1;
        if let Shape::Plain = variant.shape {
            variant.shape = Shape::Lowered(Box::default());
        }
        let Shape::Lowered(wrapped) = &mut variant.shape else {
            return Ok(());
        };
        let (exact, loose) = (&lowered.recipes.exact, &lowered.recipes.loose);
        wrapped.exact.note(|known| known == exact, || exact.clone());
        wrapped.loose.note(|known| known == loose, || loose.clone());
        self.data(&mut wrapped.value, value, &data, &original)
    }

    /// Takes in `instance` if it is a member of an imported enum whose names the user has given.
    #[inline]
    fn named_member(&mut self, node: &mut Node, instance: &Instance<'g>) -> bool {
        let (classes, class) = (&self.options.classes, instance.class());
        let mut note = || {
            let value = instance.only_arg()?;
            let label = classes
                .members(&class.to_string())?
                .label(&member_value(value)?)?;
            let variant = node.variant(Kind::named(Kind::Enum, class));
            variant.count += 1;
            variant.note_original(&Original::Call(Class::of(class.clone())));
            variant.shape.note_member(&label, value);
            Some(())
        };
        !classes.is_empty() && note().is_some()
    }

    fn structured(&mut self, shape: &mut Shape, fields: tensor::Record<'_>) -> Result<()> {
        let record = shape.record(|| Owner::Packed);
        for (position, (key, tensor)) in fields.fields().enumerate() {
            let node = self.member(&mut record.fields, key, position, 0);
            self.part(node, Block::of_tensor(&tensor).part())?;
        }
        Ok(())
    }

    fn rich(&mut self, shape: &mut Shape, rich: &dyn RichRecord<'g>) -> Result<()> {
        let Some(fields) = rich.fields() else {
            *shape = Shape::Json;
            return Ok(());
        };
        let record = shape.record(|| Owner::Packed);
        for (position, (key, leaf)) in fields.iter().enumerate() {
            let node = self.member(&mut record.fields, key, position, 0);
            self.item(node, Item::of_leaf(leaf), None)?;
        }
        Ok(())
    }

    #[inline]
    fn items(&mut self, shape: &mut Shape, items: Items<'g>, is_tuple: bool) -> Result<()> {
        match shape {
            Shape::List(_) => {}
            Shape::Tuple(nodes) if is_tuple && nodes.len() == items.len() => {}
            _ if is_tuple => {
                self.growth += items.len();
                shape.merge(Shape::Tuple(vec![Node::default(); items.len()]));
            }
            _ => shape.merge(Shape::List(Box::default())),
        }
        match shape {
            Shape::List(node) => {
                // Every float tells the same, so a run of them is noted once.
                let mut run = 0;
                if let (Some(first), Some(item)) = (node.variants.first_mut(), items.get(0))
                    && first.kind == Kind::Float
                    && first.takes_at_once(item)
                {
                    run = items.iter().map_while(|item| item.as_f64()).count();
                    first.count += run as u64;
                }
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
        let keyed_by_text =
            || (entries.iter()).all(|(key, _)| key.text_len() > 0 || key.is_str(""));
        if !matches!(shape, Shape::Map(_)) {
            if entries.len() <= MOST_KEYS && keyed_by_text() {
                let record = shape.record(|| Owner::Dict);
                if mapping.kind() == MappingKind::Counter {
                    record.owner = Owner::Counter;
                }
                let fields =
                    (entries.iter()).filter_map(|(key, value)| Some((key.as_str()?, value)));
                return self.fields(record, fields, 0);
            }
            shape.merge(Shape::Map(Box::default()));
        }
        if let Shape::Map(map) = shape {
            for (key, value) in entries {
                self.value(&mut map.key, key)?;
                self.value(&mut map.value, value)?;
            }
            map.collide = map.collide || collide(entries);
        }
        Ok(())
    }

    #[inline]
    fn instance(
        &mut self,
        shape: &mut Shape,
        instance: &Instance<'g>,
        value: Option<Value<'g>>,
    ) -> Result<()> {
        let (class, unnamed) = (instance.class(), instance.unnamed_values());
        let given = &self.options.classes;
        let names = (unnamed.filter(|_| !given.is_empty()))
            .and_then(|(place, values)| Some((place, given.fields(class, values.len())?)));
        let making = value.and_then(|value| Making::of(value, instance));
        let record = shape.record(|| Owner::Classes(Keyed::default()));
        let mut owner = 0;
        if let Owner::Classes(classes) = &record.owner {
            let known = (classes.iter().zip(0..)).find(|((name, _), _)| class.is(name));
            owner = match (known, &making) {
                (Some((_, index)), None) => 1 << index,
                (Some(((_, Some(blueprint)), index)), Some(making))
                    if making.follows(blueprint)
                        && making.leaves_unset(blueprint).0
                        && names.is_none_or(|(place, names)| blueprint.names(place) == names) =>
                {
                    1 << index
                }
                _ => {
                    let mut blueprint = making.as_ref().map(Making::to_blueprint);
                    if let Some((blueprint, (place, names))) = blueprint.as_mut().zip(names) {
                        blueprint.name(place, names.to_vec());
                    }
                    record.add_class(class.to_string(), blueprint)
                }
            };
        }
        match (unnamed, names) {
            (Some((_, values)), Some((_, names))) => {
                self.fields(record, names.iter().map(String::as_str).zip(values), owner)
            }
            // Kept by position, they can become the fields of a struct.
            (Some((place, values)), None) if values.len() <= MOST_KEYS && self.may_enter(None) => {
                let (_, whole) = instance.fields().next().expect("it has the one field");
                let node = self.member(&mut record.fields, place.key(), 0, owner);
                let variant = node.variant(Kind::List);
                variant.count += 1;
                variant.note_original(&Original::of(whole, &whole.data()));
                self.inside(&mut variant.shape, Some(whole.id()), |this, shape| {
                    this.items(shape, values, true)
                })
            }
            _ => self.fields(record, instance.fields().take(MOST_KEYS + 1), owner),
        }
    }

    #[inline(always)]
    fn fields<'k>(
        &mut self,
        record: &mut Record,
        fields: impl Iterator<Item = (&'k str, Value<'g>)>,
        owner: u64,
    ) -> Result<()> {
        for (position, (key, value)) in fields.enumerate() {
            self.walk.budget.spend(key.len() as u64)?;
            let node = self.member(&mut record.fields, key, position, owner);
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
        owner: u64,
    ) -> &'n mut Node {
        let index = index_of(fields, key, position).unwrap_or_else(|| {
            self.growth += 1;
            fields.insert_full(key.to_owned(), Member::default()).0
        });
        let member = &mut fields[index];
        member.position = member.position.max(position);
        member.owners |= owner;
        &mut member.node
    }

    fn array(&mut self, shape: &mut Shape, block: Block<'_, 'g>) -> Result<()> {
        let lengths = block.shape().iter().copied().map(Some);
        if let Shape::Plain = shape {
            *shape = Shape::Array(Box::new(Arrays {
                shape: lengths.clone().collect(),
                elements: Node::default(),
                packed: false,
            }));
        }
        let Shape::Array(arrays) = shape else {
            return Ok(());
        };
        arrays.note_shape(lengths);
        arrays.packed |= block.packed_dtype().is_some();
        let (len, node) = (block.len(), &mut arrays.elements);
        match block.packed_dtype() {
            // The dtype says all, so the elements are not read.
            Some(dtype) if let Some(kind) = dtype_kind(dtype) => {
                node.note_nulls((block.is_masked() && len > 0).into(), Null::None);
                let variant = node.variant(kind);
                variant.count = variant.count.saturating_add(len as u64);
                if dtype.is_complex() {
                    let wide = *dtype == DType::Complex128;
                    variant.shape.merge(Shape::Complex { wide });
                } else if let Some(number) = Number::of(dtype).filter(|_| variant.kind != Kind::Any)
                {
                    variant.shape.numbers().note_type(number);
                }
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

impl Variant {
    /// Takes in all but the count of `value`, if it is a builtin scalar like those before it.
    #[inline(always)]
    fn takes_at_once(&mut self, value: Value<'_>) -> bool {
        if !matches!(
            self.original,
            Agreed::On(Original::Builtin) | Agreed::Various
        ) {
            return false;
        }
        match (&self.kind, &mut self.shape) {
            (Kind::Str, _) => return value.text_len() > 0,
            (Kind::Bool, _) => return value.as_bool().is_some(),
            // Beside another float, a NaN is one too.
            (Kind::Float, Shape::Number(numbers)) if value.as_f64().is_some() => {
                numbers.note_type(Number::Float64);
            }
            (Kind::Int, Shape::Number(numbers)) if let Some(int) = value.as_i64() => {
                numbers.note_int(int.into(), None);
            }
            _ => return false,
        }
        true
    }

    #[inline(always)]
    fn note_original(&mut self, original: &Original<'_>) {
        (self.original).note(|known| known == original, || original.clone().into_owned());
    }
}

impl Shape {
    #[inline(always)]
    fn numbers(&mut self) -> &mut Numbers {
        if !matches!(self, Self::Number(_)) {
            *self = Self::Number(Numbers::default());
        }
        let Self::Number(numbers) = self else {
            unreachable!("it has just been set");
        };
        numbers
    }

    #[inline(always)]
    fn record(&mut self, owner: impl FnOnce() -> Owner) -> &mut Record {
        if !matches!(self, Self::Record(_)) {
            *self = Self::Record(Box::new(Record::new(owner())));
        }
        let Self::Record(record) = self else {
            unreachable!("it has just been set");
        };
        record
    }

    #[inline]
    fn note_member(&mut self, name: &str, value: Value<'_>) {
        let is_known =
            |known: &Agreed<_>| known.get().is_none_or(|json| is_member_value(json, value));
        if !matches!(self, Self::Enum(names)
            if names.as_ref().is_none_or(|names| names.get(name).is_some_and(is_known)))
        {
            let value = member_value(value).map_or(Agreed::Various, Agreed::On);
            self.merge(Self::Enum(Some([(name.to_owned(), value)].into())));
        }
    }
}

/// The kind of any elements of `dtype`, if it does not depend on their values.
#[inline]
fn dtype_kind(dtype: &DType) -> Option<Kind<'static>> {
    Some(match dtype {
        DType::Bool => Kind::Bool,
        DType::Bytes(_) | DType::Void(_) => Kind::Bytes,
        _ if dtype.is_float() => Kind::Float,
        _ if dtype.is_integer() => Kind::Int,
        _ if dtype.is_complex() => Kind::Complex,
        _ => return None,
    })
}
