//! Which of the kinds at one path share a column after all.

use std::borrow::Cow;

use super::node::{Agreed, MOST_KEYS, Node, Shape, Variant};
use super::record::{Owner, Record};
use super::records::{has_data_keys, unnamed};
use crate::python::CLASS;
use crate::python::blueprint::Blueprint;
use crate::python::types::pillow;
use crate::unpack::kind::{Elements, Kind};
use crate::unpack::options::{Images, Mixed, Style};
use crate::unpack::provenance::{DICT, Null};
use crate::unpack::types::Type;

/// The variants of a node that each need a type of their own, in order, and its nulls.
pub(super) struct Settled<'n> {
    pub(super) variants: Vec<Cow<'n, Variant>>,
    pub(super) nulls: u64,
    pub(super) null: Agreed<Null>,
}

impl<'n> Settled<'n> {
    pub(super) fn of(node: &'n Node, style: Style) -> Self {
        let mut all = Self {
            variants: node.variants.iter().map(Cow::Borrowed).collect(),
            nulls: node.nulls,
            null: node.null.clone(),
        };
        all.variants.sort_by(|a, b| a.kind.cmp(&b.kind));
        let is_json = style.mixed == Mixed::Json;
        all.settle_numbers(is_json);
        all.settle_arrays(is_json);
        if is_json || style.images == Images::Png {
            all.join(|kind| matches!(kind, Kind::Rich(class, _) if class == pillow::CLASS));
        }
        match is_json {
            true => all.join_text(),
            false => all.join_dicts_to_instances(),
        }
        all
    }

    fn find(&self, kind: &Kind<'_>) -> Option<usize> {
        self.variants.iter().position(|found| found.kind == *kind)
    }

    /// Merges the variants that `belongs` chooses into the first of them.
    fn join(&mut self, belongs: impl Fn(&Kind<'_>) -> bool) {
        let Some(first) = self.variants.iter().position(|found| belongs(&found.kind)) else {
            return;
        };
        let later = (self.variants).extract_if(first + 1.., |found| belongs(&found.kind));
        for variant in Vec::from_iter(later) {
            self.variants[first].to_mut().merge(variant.into_owned());
        }
    }

    /// Makes one column of all text, which is of bytes if any has a lone surrogate.
    pub(super) fn join_text(&mut self) {
        if let (Some(text), Some(_)) = (self.find(&Kind::Str), self.find(&Kind::StrBytes)) {
            self.join(|kind| matches!(kind, Kind::Str | Kind::StrBytes));
            self.variants[text].to_mut().kind = Kind::StrBytes;
        }
    }

    fn settle_numbers(&mut self, is_json: bool) {
        if let Some(nan) = self.find(&Kind::Nan) {
            let numbers = [Kind::Int, Kind::Float, Kind::Decimal, Kind::Complex];
            let has_numbers = numbers.iter().any(|kind| self.find(kind).is_some());
            if has_numbers || is_json || self.variants.len() == 1 {
                self.variants[nan].to_mut().kind = Kind::Float;
                self.join(|kind| *kind == Kind::Float);
            } else {
                self.nulls = self.nulls.saturating_add(self.variants.remove(nan).count);
                self.null.merge(Agreed::On(Null::Nan));
            }
        }
        if let [ints, floats] = &self.variants[..]
            && (&ints.kind, &floats.kind) == (&Kind::Int, &Kind::Float)
        {
            let mut both = Variant::clone(floats);
            both.merge(Variant::clone(ints));
            if matches!(both.shape, Shape::Number(numbers) if numbers.choose() != Type::Json) {
                self.variants = vec![Cow::Owned(both)];
            }
        }
    }

    fn settle_arrays(&mut self, is_json: bool) {
        let ranks = Vec::from_iter(self.variants.iter().filter_map(|found| match found.kind {
            Kind::Array(rank, _) => Some(rank),
            _ => None,
        }));
        for rank in ranks {
            let has_rank = |kind: &Kind<'_>| matches!(kind, Kind::Array(own, _) if *own == rank);
            let first = self.variants.iter().position(|found| has_rank(&found.kind));
            if let Some((first, empty)) =
                first.zip(self.find(&Kind::Array(rank, Elements::Nothing)))
                && first != empty
            {
                let mut empty = self.variants.remove(empty).into_owned();
                empty.original = Agreed::Unknown;
                if let Shape::Array(arrays) = &mut empty.shape {
                    (arrays.elements, arrays.packed) = (Node::default(), false);
                }
                self.variants[first].to_mut().merge(empty);
            }
            if is_json {
                self.join(has_rank);
            }
        }
    }

    /// Makes dicts one more class of the instances, if both have fields with names.
    fn join_dicts_to_instances(&mut self) {
        let Some((dict, object)) = self.find(&Kind::Dict).zip(self.find(&Kind::Object)) else {
            return;
        };
        let (dicts, objects) = (&self.variants[dict], &self.variants[object]);
        let (Shape::Record(keys), Shape::Record(attributes)) = (&dicts.shape, &objects.shape)
        else {
            return;
        };
        if keys.fields.contains_key(CLASS)
            || keys.fields.len() + attributes.fields.len() > MOST_KEYS
            || (!keys.fields.is_empty() && has_data_keys(keys, dicts.count))
            || unnamed(attributes, objects.count).is_some()
        {
            return;
        }
        let mut both = Record {
            owner: Owner::Classes(Default::default()),
            fields: keys.fields.clone(),
        };
        let owner = both.add_class(
            DICT.to_owned(),
            Some(Blueprint::assumed(DICT, Default::default())),
        );
        both.fields.values_mut().for_each(|key| key.owners = owner);
        both.merge(Record::clone(attributes));
        // Without a list of the classes, a plan could not tell that dicts are among them.
        if matches!(both.owner, Owner::Classes(_)) {
            let count = self.variants.remove(object).count;
            let dicts = self.variants[dict].to_mut();
            dicts.count = dicts.count.saturating_add(count);
            dicts.shape = Shape::Record(Box::new(both));
        }
    }
}
