//! What the shortcut knows of the classes that cloudpickle embeds, taken from the decoder's cache.

use super::scanner::{Entry, Scanner};
use crate::pickle::{Graph, Kind, Need, UsedDefinition, Value};
use crate::python::class::EmbeddedClass;
use crate::unpack::types::MemberValue;

/// With this many definitions, learning starts again.
const MOST_DEFINITIONS: usize = 32;

#[derive(Default)]
pub(super) struct Definitions {
    all: Vec<Definition>,
    /// What each [`Entry::Known`] stands for.
    known: Vec<Known>,
}

pub(super) struct Definition {
    serial: u64,
    pub(super) bytes: Box<[u8]>,
    protocol: u8,
    memo_start: usize,
    /// What it needs of earlier memo entries: what the decoder does, or an entry of ours.
    needs: Vec<(usize, Result<Entry, Need>)>,
    pub(super) memo: Vec<Entry>,
    pub(super) root: u32,
}

/// A value that a definition has made.
pub(super) enum Known {
    Text(Box<[u8]>),
    Global(Box<[u8]>, Box<[u8]>),
    /// `cost` is what the plain way pays for recognising an instance, beside its fields.
    Class {
        name: String,
        cost: u64,
    },
    Enum {
        name: String,
        cost: u64,
        members: Vec<(MemberValue<String>, String)>,
    },
    Other,
}

impl Definitions {
    #[inline(always)]
    pub(super) fn get(&self, id: u32) -> &Known {
        &self.known[id as usize]
    }

    /// The definition that comes next in the cell.
    #[inline(always)]
    pub(super) fn find(&self, scanner: &Scanner<'_>, protocol: u8) -> Option<&Definition> {
        self.all.iter().find(|definition| {
            definition.memo_start == scanner.memo.len()
                && definition.protocol == protocol
                && definition.comes_next(scanner)
        })
    }

    /// Adds the definitions of `graph` that the decoder knows. Gives whether any was new.
    #[inline]
    pub(super) fn learn(&mut self, graph: &Graph<'_>) -> bool {
        let is_new = graph
            .used_definitions()
            .any(|used| self.position(used).is_none());
        if is_new {
            self.add_all(graph);
        }
        is_new
    }

    fn position(&self, used: UsedDefinition<'_>) -> Option<usize> {
        self.all
            .iter()
            .position(|definition| definition.serial == used.serial())
    }

    #[cold]
    fn add_all(&mut self, graph: &Graph<'_>) {
        if self.all.len() >= MOST_DEFINITIONS {
            *self = Self::default();
        }
        for used in graph.used_definitions() {
            if self.position(used).is_some() {
                continue;
            }
            let entry_at = |index: usize| {
                let mut earlier = graph
                    .used_definitions()
                    .filter_map(|other| Some(&self.all[self.position(other)?]));
                earlier.find_map(|other| {
                    other
                        .memo
                        .get(index.checked_sub(other.memo_start)?)
                        .copied()
                })
            };
            let needs = used
                .needs()
                .iter()
                .map(|(index, need)| (*index, entry_at(*index).ok_or_else(|| need.clone())));
            let needs = needs.collect();
            let root = self.known.len() as u32;
            self.known
                .extend([used.root()].into_iter().chain(used.memo()).map(Known::of));
            self.all.push(Definition {
                serial: used.serial(),
                bytes: used.bytes().into(),
                protocol: used.protocol(),
                memo_start: used.memo_start(),
                needs,
                memo: (root + 1..self.known.len() as u32)
                    .map(Entry::Known)
                    .collect(),
                root,
            });
        }
    }
}

impl Definition {
    fn comes_next(&self, scanner: &Scanner<'_>) -> bool {
        let is_met = |(index, need): &(usize, Result<Entry, Need>)| match need {
            Ok(entry) => scanner.memo[*index] == *entry,
            Err(Need::Text(text)) => scanner.text_at(*index) == Some(text),
            Err(Need::Global(module, name)) => scanner.global_at(*index) == Some((module, name)),
            Err(Need::Node(_)) => false,
        };
        scanner.rest.starts_with(&self.bytes) && self.needs.iter().all(is_met)
    }
}

impl Known {
    fn of(value: Value<'_>) -> Self {
        let class = match value.kind() {
            Kind::Str(text) => return Self::Text(text.as_bytes().into()),
            Kind::Global(global) => {
                return Self::Global(
                    global.module().as_bytes().into(),
                    global.name().as_bytes().into(),
                );
            }
            _ => EmbeddedClass::of(value),
        };
        class.and_then(Self::of_class).unwrap_or(Self::Other)
    }

    fn of_class(class: EmbeddedClass<'_>) -> Option<Self> {
        let (name, cost) = (
            class.name().to_string(),
            (class.name().len() + class.search_len()) as u64,
        );
        let Some(members) = class.members else {
            return Some(Self::Class { name, cost });
        };
        let members = members.iter().map(|(name, value)| {
            let Some(value) = MemberValue::of(value) else {
                return Some(None);
            };
            Some(Some((value.into_owned(), name.as_str()?.to_owned())))
        });
        let members = members
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .flatten()
            .collect();
        Some(Self::Enum {
            name,
            cost,
            members,
        })
    }
}
