//! What is known about dicts and instances, by their keys.

use serde::{Deserialize, Serialize};

use super::node::{Entries, Node, Shape, Variant};
use crate::python::blueprint::Blueprint;
use crate::unpack::kind::Kind;
use crate::unpack::types::Keyed;

/// With more classes than this at one path, a plan does not tell how each is made.
pub(crate) const MOST_CLASSES: usize = u64::BITS as usize;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) owner: Owner,
    pub(crate) fields: Keyed<Member>,
}

/// What kind of value has the fields of a [`Record`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Owner {
    Dict,
    /// Dicts, some of them `Counter`s.
    Counter,
    /// Instances of these classes. A class has no blueprint if none describes any of its instances.
    Classes(Keyed<Option<Blueprint>>),
    /// Instances of over [`MOST_CLASSES`] classes.
    ManyClasses,
    /// Elements of structured arrays, or rich records.
    Packed,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Member {
    /// The latest place at which the key came. Sorting by it restores the order of keys, also
    /// where some are optional, without regard to which row came first.
    pub(crate) position: usize,
    /// A bit for each of [`Owner::Classes`] that has the key.
    pub(crate) owners: u64,
    pub(crate) node: Node,
}

impl Record {
    pub(crate) fn new(owner: Owner) -> Self {
        Self {
            owner,
            fields: Keyed::default(),
        }
    }

    /// The class, if all values are instances of one.
    pub(crate) fn only_class(&self) -> Option<&String> {
        match &self.owner {
            Owner::Classes(classes) if classes.len() == 1 => classes.keys().next(),
            _ => None,
        }
    }

    /// The members in the order of their keys.
    pub(crate) fn members(&self) -> Vec<(&String, &Member)> {
        let mut members = Vec::from_iter(&self.fields);
        members.sort_by_key(|(key, member)| (member.position, *key));
        members
    }

    /// Takes in a class, and gives its bit.
    pub(crate) fn add_class(&mut self, class: String, blueprint: Option<Blueprint>) -> u64 {
        let Owner::Classes(classes) = &mut self.owner else {
            return 0;
        };
        let entry = classes.entry(class);
        let index = entry.index();
        match (entry.or_default(), blueprint) {
            (Some(ours), Some(theirs)) => ours.merge(theirs),
            (ours, theirs) => *ours = ours.take().or(theirs),
        }
        if index == MOST_CLASSES {
            self.owner = Owner::ManyClasses;
            return 0;
        }
        1 << index
    }

    pub(crate) fn merge(&mut self, other: Self) {
        let mut bits = Vec::new();
        match other.owner {
            Owner::Classes(classes) => {
                bits.extend(
                    classes
                        .into_iter()
                        .map(|(class, made)| self.add_class(class, made)),
                );
            }
            Owner::Counter | Owner::ManyClasses => self.owner = other.owner,
            Owner::Dict | Owner::Packed => {}
        }
        for (key, member) in other.fields {
            let ours = self.fields.entry(key).or_default();
            ours.position = ours.position.max(member.position);
            let theirs = (0..)
                .zip(&bits)
                .filter(|(at, _)| member.owners >> at & 1 == 1_u64);
            ours.owners = theirs.fold(ours.owners, |all, (_, bit)| all | bit);
            ours.node.merge(member.node);
        }
    }

    /// The keys and the values, as those of a map.
    pub(crate) fn into_entries(self) -> Entries {
        let value = Node::merged(self.fields.into_values().map(|member| member.node));
        let mut key = Node::default();
        if value.len() > 0 {
            key.add(Variant::builtin(Kind::Str, value.len(), Shape::Plain));
        }
        Entries {
            key,
            value,
            collide: false,
        }
    }
}
