//! Widens a plan just as far as new rows need, and keeps all else as it is.

use super::choose::{self, Chosen, Room};
use super::node::{Agreed, Node, Shape, Variant};
use super::record::{Owner, Record};
use super::settle::Settled;
use super::{Summary, records};
use crate::error::key_step;
use crate::python::CLASS;
use crate::python::original::Original;
use crate::unpack::kind::Kind;
use crate::unpack::options::Mixed;
use crate::unpack::plan::{ColumnPlan, Plan};
use crate::unpack::provenance::{DICT, ITEM, KEY, Null, Provenance, VALUE};
use crate::unpack::types::{StructType, Type};

impl Summary {
    /// `plan`, widened so that it holds the rows of this summary too, and a line for each change.
    /// Whatever fits already stays as it is, with any edits.
    ///
    /// ```
    /// use arrow_array::RecordBatch;
    /// use arrow_pickle::PickledObjectArray;
    /// use arrow_pickle::unpack::{Options, Plan, Summary};
    /// use arrow_schema::Schema;
    ///
    /// let plan = Plan::from_json(r#"{"arrow_pickle_plan": 2, "columns": [{"column": ["n"], "type": "uint8"}]}"#)?;
    /// let (field, array) = PickledObjectArray::try_from_serialize([Some(300)])?.with_name("n").to_arrow()?;
    /// let mut summary = Summary::new();
    /// summary.update(&RecordBatch::try_new(Schema::new(vec![field]).into(), vec![array])?, &Options::new())?;
    /// let (_wider, changes) = summary.extend_plan(&plan);
    /// assert_eq!(changes, ["n: uint8 -> int16"]);
    /// # Ok::<(), arrow_schema::ArrowError>(())
    /// ```
    pub fn extend_plan(&self, plan: &Plan) -> (Plan, Vec<String>) {
        let (mut columns, mut changes) = (plan.columns().to_vec(), Vec::new());
        for (path, seen) in &self.columns {
            let Some(old) = columns.iter_mut().find(|old| old.column == *path) else {
                let Chosen { target, python } = choose::column(&seen.root, seen.style);
                changes.push(format!("{}: added as {target}", path.join(".")));
                let column = path.clone();
                columns.push(ColumnPlan {
                    column,
                    target,
                    python,
                });
                continue;
            };
            let mut widener = Widener {
                changes: &mut changes,
            };
            let place = Place {
                path: path.join("."),
                room: Room::of(&seen.root, seen.style),
            };
            widener.widen((&mut old.target, &mut old.python), &seen.root, &place);
        }
        let mut irregular = plan.irregular().to_vec();
        for path in self
            .irregular
            .iter()
            .filter(|path| !plan.irregular().contains(path))
        {
            changes.push(format!("{}: tensors are irregular", path.join(".")));
            irregular.push(path.clone());
        }
        // A plan of types alone stays one while nothing changes.
        match changes.is_empty() && !plan.has_provenance() && self.plan_fits_types_alone(plan) {
            true => (plan.clone(), changes),
            false => (
                Plan::new(columns.into_iter()).with_irregular(irregular.into_iter()),
                changes,
            ),
        }
    }

    /// Whether no NaN has to become a null, which a plan of types alone does not allow.
    fn plan_fits_types_alone(&self, plan: &Plan) -> bool {
        fn has_nan(node: &mut Node) -> bool {
            let mut variants = node.variants.iter_mut();
            variants.any(|found| {
                found.kind == Kind::Nan || found.shape.nodes_mut().into_iter().any(has_nan)
            })
        }
        let mut planned = self
            .columns
            .iter()
            .filter(|(path, _)| plan.column(path).is_some());
        !planned.any(|(_, seen)| has_nan(&mut seen.root.clone()))
    }
}

type Planned<'a> = (&'a mut Type, &'a mut Provenance);

struct Place {
    path: String,
    room: Room,
}

impl Place {
    fn field(&self, step: &str) -> Self {
        Self {
            path: format!("{}{step}", self.path),
            room: self.room.for_field().unwrap_or(self.room),
        }
    }

    fn items(&self, step: &str, items: &Node) -> Self {
        Self {
            path: format!("{}{step}", self.path),
            room: self.room.for_items(items, 1).unwrap_or(self.room),
        }
    }
}

struct Widener<'a> {
    changes: &'a mut Vec<String>,
}

impl Widener<'_> {
    fn replace(&mut self, (target, python): Planned<'_>, new: Chosen, place: &Place) {
        if *target != new.target {
            self.changes
                .push(format!("{}: {target} -> {}", place.path, new.target));
        }
        (*target, *python) = (new.target, new.python);
    }

    fn part(&mut self, (target, python): Planned<'_>, key: &str, node: &Node, place: &Place) {
        let mut part = python.parts.remove(key).unwrap_or_default();
        self.widen((target, &mut part), node, place);
        python.set_part(key, part);
    }

    fn widen(&mut self, (target, python): Planned<'_>, node: &Node, place: &Place) {
        let mut settled = Settled::of(node, place.room.style);
        // A NaN fits any type: it is a float where there are floats, and a null elsewhere.
        let has_only_nan = node.variants.iter().all(|found| found.kind == Kind::Nan);
        match target {
            Type::Json | Type::Pickle => return,
            Type::Null if !node.variants.is_empty() => {
                let mut new = choose::choose(node, place.room.beside_nulls());
                new.python.null = python.null;
                return self.replace((target, python), new, place);
            }
            _ if has_only_nan => settled.variants.clear(),
            // Ints and floats were apart in the plan, so they stay apart.
            Type::Kinds(_) if settled.variants.len() == 1 => {
                let all = node.variants.iter().filter(|found| found.kind != Kind::Nan);
                settled.variants = all.map(std::borrow::Cow::Borrowed).collect();
            }
            _ => {}
        }
        let had_kinds = matches!(target, Type::Kinds(_));
        for variant in &settled.variants {
            if variant.kind == Kind::Any {
                return self.replace((target, python), Type::Json.into(), place);
            }
            if matches!(target, Type::Kinds(_)) || !self.widen_for((target, python), variant, place)
            {
                self.add_kind((target, python), variant, place);
            }
        }
        // A value that the one type took may find no child among the kinds that it has become.
        if !had_kinds && matches!(target, Type::Kinds(_)) {
            return self.widen((target, python), node, place);
        }
        if place.room.slots > node.values() {
            self.allow_nulls((target, python), place);
        }
    }

    /// pyarrow before 26 cannot read a fixed shape beside a null.
    fn allow_nulls(&mut self, (target, python): Planned<'_>, place: &Place) {
        if let Some(new) = as_lists(target) {
            let python_before = python.clone();
            self.replace(
                (target, python),
                Chosen {
                    target: new,
                    python: python_before,
                },
                place,
            );
        }
    }

    /// Makes `target` a struct of kinds if it is none yet, with a child that takes `variant`.
    fn add_kind(&mut self, (target, python): Planned<'_>, variant: &Variant, place: &Place) {
        if !matches!(target, Type::Kinds(_)) {
            let name = kind_name(target, python).filter(|name| *name != variant.kind.full_name());
            let Some(name) = name.filter(|_| place.room.style.mixed == Mixed::Kinds) else {
                return self.replace((target, python), Type::Json.into(), place);
            };
            let mut old = Chosen {
                target: as_lists(target).unwrap_or_else(|| target.clone()),
                python: python.clone(),
            };
            let null = std::mem::take(&mut old.python.null);
            let mut new = Chosen::of_parts([(name, old)], Type::Kinds);
            new.python.null = null;
            self.replace((target, python), new, place);
        }
        let Type::Kinds(kinds) = target else {
            return;
        };
        let room = place.room.beside_nulls();
        let place = |name: &str| Place {
            room: room.for_field().unwrap_or(room),
            ..place.field(&key_step(name))
        };
        let (mut name, full_name) = (
            variant.kind.short_name().into_owned(),
            variant.kind.full_name(),
        );
        if let Some(index) = variant.kind.child(|name| kinds.get_index_of(name)) {
            let (known, child) = kinds.get_index_mut(index).expect("it was just found");
            let mut part = python.parts.remove(known).unwrap_or_default();
            let mut fits = self.widen_for((child, &mut part), variant, &place(known));
            if !fits && *known == full_name {
                self.replace((child, &mut part), Type::Json.into(), &place(known));
                fits = true;
            }
            python.set_part(known, part);
            if fits {
                return;
            }
            name = full_name.into_owned();
        }
        let new = choose::of_variant(variant, place(&name).room);
        self.changes
            .push(format!("{}: added as {}", place(&name).path, new.target));
        python.set_part(&name, new.python);
        kinds.insert(name, new.target);
    }

    /// Widens `target` for the values of `variant`, if a type of its kind can hold them too.
    fn widen_for(
        &mut self,
        (target, python): Planned<'_>,
        variant: &Variant,
        place: &Place,
    ) -> bool {
        let fits = self.widen_type((target, python), variant, place);
        // The type that the old rows had may refuse the new values, as an address does, or drop some, as a set does.
        let is_other = |old: &mut Original<'_>| match &variant.original {
            Agreed::Unknown => false,
            new => new.get() != Some(old),
        };
        if fits && python.original.take_if(is_other).is_some() {
            let path = &place.path;
            self.changes
                .push(format!("{path}: the Python type now varies"));
        }
        fits
    }

    fn widen_type(
        &mut self,
        (target, python): Planned<'_>,
        variant: &Variant,
        place: &Place,
    ) -> bool {
        match (&mut *target, &variant.shape) {
            (Type::Json, _) => {}
            (Type::List(item), Shape::List(items)) => {
                self.part((item, python), ITEM, items, &place.items("[]", items));
            }
            (Type::Tuple(parts), Shape::Tuple(nodes)) if parts.len() == nodes.len() => {
                for (index, (part, node)) in parts.iter_mut().zip(nodes).enumerate() {
                    self.part(
                        (part, python),
                        &index.to_string(),
                        node,
                        &place.field(&format!("[{index}]")),
                    );
                }
            }
            (Type::List(item), Shape::Tuple(nodes)) => {
                let items = Node::merged(nodes.iter().cloned());
                self.part((item, python), ITEM, &items, &place.items("[]", &items));
            }
            (Type::Tuple(parts), Shape::List(_) | Shape::Tuple(_)) => {
                let Some(item) = common_type(parts) else {
                    return false;
                };
                let new = Type::List(item.into()).into();
                self.replace((target, python), new, place);
                return self.widen_for((target, python), variant, place);
            }
            (Type::Struct(record), Shape::Record(seen))
                if matches!(variant.kind, Kind::Dict | Kind::Object | Kind::Record) =>
            {
                return self.widen_struct((record, python), variant, seen, place);
            }
            (Type::Struct(record), Shape::Map(_))
                if record.class.is_none() && python.classes.is_empty() =>
            {
                let Some(value) = common_type(&Vec::from_iter(record.fields.values().cloned()))
                else {
                    return false;
                };
                let (key, value, class) = (Type::Utf8.into(), value.into(), None);
                self.replace(
                    (target, python),
                    Type::Map { key, value, class }.into(),
                    place,
                );
                return self.widen_for((target, python), variant, place);
            }
            (Type::Map { .. } | Type::Pairs { .. }, Shape::Map(_) | Shape::Record(_)) => {
                return self.widen_map((target, python), variant, place);
            }
            (Type::Object { class, value }, Shape::Lowered(wrapped)) if matches!(&variant.kind, Kind::Lowered(module, name) if *class == format!("{module}.{name}")) =>
            {
                let known = self.changes.len();
                self.part((value, python), VALUE, &wrapped.value, place);
                if self.changes.len() > known && python.recipe.as_ref() != wrapped.exact.get() {
                    python.recipe = wrapped.loose.get().cloned();
                }
            }
            (Type::Object { class, value }, Shape::Record(seen))
                if seen.only_class() == Some(class)
                    && let Some((_, [argument])) = records::unnamed(seen, variant.count)
                    && argument.nulls == 0 =>
            {
                self.part((value, python), VALUE, argument, place);
            }
            // Arrays of objects can have any type inside their lists.
            (Type::Array(item) | Type::List(item), Shape::Array(arrays))
                if arrays.shape.len() == 1 && !arrays.packed =>
            {
                self.part(
                    (item, python),
                    ITEM,
                    &arrays.elements,
                    &place.items("[]", &arrays.elements),
                );
            }
            _ => {
                let new = choose::of_variant(variant, place.room).target;
                let Some(wider) = super::widen::holding(target, &new, variant) else {
                    return false;
                };
                let mut kept = python.clone();
                let keeps_original = wider.implied() == target.implied()
                    || matches!(variant.original.get(), found if found == kept.original.as_ref());
                kept.original = kept
                    .original
                    .filter(|_| keeps_original && wider.dtype() == target.dtype());
                if let (Type::Enum { members, .. }, Type::Enum { members: all, .. }) =
                    (&*target, &wider)
                {
                    let added = all[members.len()..].iter();
                    self.changes.extend(
                        added.map(|name| format!("{}: added the member {name}", place.path)),
                    );
                    *target = wider;
                } else if wider != *target {
                    self.replace(
                        (target, python),
                        Chosen {
                            target: wider,
                            python: kept,
                        },
                        place,
                    );
                }
            }
        }
        true
    }

    fn widen_map(
        &mut self,
        (target, python): Planned<'_>,
        variant: &Variant,
        place: &Place,
    ) -> bool {
        let (owner, entries) = match &variant.shape {
            Shape::Record(seen) if variant.kind == Kind::Dict => {
                (None, seen.clone().into_entries())
            }
            Shape::Record(seen) if seen.only_class().is_some() => {
                (seen.only_class(), seen.clone().into_entries())
            }
            Shape::Map(entries) => (None, (**entries).clone()),
            _ => return false,
        };
        let (key, value) = match target {
            Type::Map { key, value, class } if class.as_ref() == owner => (key, value),
            Type::Pairs { key, value } if owner.is_none() => (key, value),
            _ => return false,
        };
        // Dicts that were always empty tell nothing of their keys.
        if **value == Type::Null
            && **key == Type::Utf8
            && !entries
                .key
                .variants
                .iter()
                .all(|found| found.kind == Kind::Str)
        {
            **key = Type::Null;
        }
        self.part(
            (key, python),
            KEY,
            &entries.key,
            &place.items("[key]", &entries.key),
        );
        self.part(
            (value, python),
            VALUE,
            &entries.value,
            &place.items("[]", &entries.value),
        );
        if let Type::Map { key, value, .. } = target
            && (entries.collide || entries.key.nulls > 0 || !key.can_be_key())
        {
            let (key, value) = (key.clone(), value.clone());
            let new = Chosen {
                target: Type::Pairs { key, value },
                python: python.clone(),
            };
            self.replace((target, python), new, place);
        }
        true
    }

    fn widen_struct(
        &mut self,
        (record, python): (&mut StructType, &mut Provenance),
        variant: &Variant,
        seen: &Record,
        place: &Place,
    ) -> bool {
        let mut seen = seen.clone();
        if let Some((unnamed, values)) = records::unnamed(&seen, variant.count)
            && !record.fields.contains_key(unnamed.key())
        {
            let fitted = python
                .fitted_to(&Type::Struct(record.clone().into()))
                .into_owned();
            let names = seen
                .only_class()
                .and_then(|class| fitted.classes.get(class));
            let names = names
                .map(|known| known.names(unnamed))
                .filter(|names| names.len() == values.len());
            let mut named = records::with_positions(&seen, unnamed, values);
            if let Some(names) = names {
                named.fields = names
                    .iter()
                    .cloned()
                    .zip(named.fields.into_values())
                    .collect();
            }
            seen = named;
        }
        self.widen_classes((record, python), variant, &seen, place);
        for (key, member) in seen.members() {
            let mut inner = place.field(&key_step(key));
            inner.room.slots = inner.room.slots.max(variant.count);
            if let Some(field) = record.fields.get_mut(key) {
                self.part((field, python), key, &member.node, &inner);
            } else if !record.drop_other_keys {
                let mut new = choose::choose(&member.node, inner.room.beside_nulls());
                new.python.null = if member.node.nulls == 0 {
                    Null::Missing
                } else {
                    new.python.null
                };
                self.changes
                    .push(format!("{}: added as {}", inner.path, new.target));
                python.set_part(key, new.python);
                record.fields.insert(key.clone(), new.target);
            }
        }
        for (key, name) in records::distinct_names(&record.fields) {
            if !record.rename.contains_key(&key) && seen.fields.contains_key(&key) {
                record.rename.insert(key, name);
            }
        }
        true
    }

    /// Lets the struct of one class, or of dicts, take other classes too.
    fn widen_classes(
        &mut self,
        (record, python): (&mut StructType, &mut Provenance),
        variant: &Variant,
        seen: &Record,
        place: &Place,
    ) {
        let has_instances = matches!(seen.owner, Owner::Classes(_) | Owner::ManyClasses);
        let had_dicts = record.class.is_none()
            && python.classes.is_empty()
            && !record.fields.contains_key(CLASS);
        let needs_names = match &record.class {
            Some(class) => seen.only_class() != Some(class),
            None => had_dicts && has_instances,
        };
        let own_fields = Vec::from_iter(record.fields.keys().cloned());
        let dicts = |fields| crate::python::blueprint::Blueprint {
            fields: Some(fields),
            ..crate::python::blueprint::Blueprint::assumed(DICT, Default::default())
        };
        if needs_names {
            self.changes.push(format!(
                "{}: added {CLASS}, for several classes",
                place.path
            ));
            python
                .classes
                .values_mut()
                .for_each(|known| known.fields = Some(own_fields.clone()));
            if had_dicts {
                python.classes.insert(DICT.to_owned(), dicts(own_fields));
            }
            record.class = None;
            record.fields.shift_insert(0, CLASS.to_owned(), Type::Utf8);
        }
        let has_names =
            record.fields.contains_key(CLASS) && (has_instances || !python.classes.is_empty());
        let keys = || Vec::from_iter(seen.members().into_iter().map(|(key, _)| key.clone()));
        let new_dicts = (has_names && variant.kind == Kind::Dict && !has_instances)
            .then(|| (DICT.to_owned(), dicts(keys())));
        for (class, mut blueprint) in records::blueprints(seen).chain(new_dicts) {
            blueprint.fields = has_names.then(|| blueprint.fields.take().unwrap_or_else(keys));
            let new_fields = blueprint.fields.clone().unwrap_or_default();
            if let Some(fields) = &mut python.classes.entry(class).or_insert(blueprint).fields {
                let added =
                    Vec::from_iter(new_fields.into_iter().filter(|key| !fields.contains(key)));
                fields.extend(added);
            }
        }
    }
}

/// The type of all of `types`, if they have only one beside the Null type.
fn common_type(types: &[Type]) -> Option<Type> {
    let mut known = types.iter().filter(|found| **found != Type::Null);
    let first = known.next().unwrap_or(&Type::Null);
    known.all(|found| found == first).then(|| first.clone())
}

/// The form of an array type that can have nulls, unless `target` has it.
fn as_lists(target: &Type) -> Option<Type> {
    let mut tensor = match target {
        Type::FixedSizeList { .. } => return super::widen::ragged(target),
        Type::Tensor(tensor) if tensor.fixed_shape().is_some() => {
            return super::widen::ragged(target);
        }
        Type::Tensor(tensor) | Type::Image(tensor) if !tensor.as_lists => tensor.clone(),
        _ => return None,
    };
    tensor.as_lists = true;
    Some(if matches!(target, Type::Image(_)) {
        Type::Image(tensor)
    } else {
        Type::Tensor(tensor)
    })
}

/// The name of the child that the values of `target` would have in a struct of kinds.
fn kind_name(target: &Type, python: &Provenance) -> Option<String> {
    let kind = match target {
        _ if python.original == Some(Original::Decimal) => Kind::Decimal,
        _ if python.original == Some(Original::Uuid) => Kind::Uuid,
        Type::Bool => Kind::Bool,
        Type::Float16 | Type::Float32 | Type::Float64 => Kind::Float,
        _ if target.as_number().is_some() => Kind::Int,
        Type::Decimal { .. } if python.original.is_some() => Kind::Int,
        Type::Decimal { .. } => Kind::Decimal,
        Type::Complex64 | Type::Complex128 => Kind::Complex,
        Type::Utf8 => Kind::Str,
        Type::StrBytes => Kind::StrBytes,
        Type::Binary => Kind::Bytes,
        Type::Uuid => Kind::Uuid,
        Type::Date => Kind::Date,
        Type::Time(_) => Kind::Time,
        Type::Duration(_) => Kind::Timedelta,
        Type::Timestamp { zone: None, .. } => Kind::Datetime,
        Type::Timestamp { .. } => Kind::DatetimeTz,
        Type::List(_) | Type::Tuple(_) => Kind::List,
        Type::Struct(record) if record.class.is_some() => Kind::Object,
        Type::Struct(_) if !python.classes.is_empty() && !python.classes.contains_key(DICT) => {
            Kind::Object
        }
        Type::Map { class: Some(_), .. } => Kind::Object,
        Type::Struct(_) | Type::Map { .. } | Type::Pairs { .. } => Kind::Dict,
        Type::Object { .. } if python.recipe.is_none() => Kind::Object,
        Type::Object { class, .. } => Kind::Lowered("".into(), class.into()),
        Type::Enum { .. } => return Some("enum".to_owned()),
        Type::Array(_) | Type::FixedSizeList { .. } | Type::Tensor(_) => {
            return Some("array".to_owned());
        }
        Type::Image(_) | Type::Png => return Some("image".to_owned()),
        Type::Fraction => return Some("fraction".to_owned()),
        _ => return None,
    };
    Some(kind.short_name().into_owned())
}
