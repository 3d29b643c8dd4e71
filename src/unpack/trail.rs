//! The containers that enclose the value being unpacked, kept on the call stack.

use super::block::Block;
use crate::error::Error;
use crate::json::Enclosing;
use crate::pickle::{Entries, Id};

/// The way from a container to one of its parts.
#[derive(Clone, Copy)]
pub(super) enum Step<'a> {
    Key(&'a str),
    Index(usize),
    /// To the value of the entry at this position.
    Entry(Entries<'a>, usize),
    /// To the element at this position.
    Element(&'a Block<'a>, usize),
}

/// A container, the step that was taken from it, and the containers around it.
#[derive(Clone, Copy)]
pub(super) struct Trail<'a> {
    pub(super) outer: Option<&'a Trail<'a>>,
    /// `None` for a part of an array, which nothing can refer to.
    pub(super) container: Option<Id>,
    pub(super) step: Step<'a>,
}

impl Step<'_> {
    /// Puts this step in front of the error's path.
    #[cold]
    pub(super) fn locate(&self, error: Error) -> Error {
        match *self {
            Self::Key(key) => error.under_key(key),
            Self::Index(index) => error.under_index(index),
            Self::Entry(entries, index) => match entry_key(entries, index) {
                Some(key) => error.under_key(key),
                None => error.under_index(1).under_index(index),
            },
            Self::Element(block, position) => block
                .indices(position)
                .into_iter()
                .rfold(error, Error::under_index),
        }
    }

    /// This step in the plain JSON form of the cell.
    fn pointer(&self) -> String {
        let escaped = |key: &str| format!("/{}", key.replace('~', "~0").replace('/', "~1"));
        match *self {
            Self::Key(key) => escaped(key),
            Self::Index(index) => format!("/{index}"),
            Self::Entry(entries, index) => {
                entry_key(entries, index).map_or_else(|| format!("/{index}/1"), escaped)
            }
            Self::Element(block, position) => {
                let indices = block
                    .indices(position)
                    .into_iter()
                    .map(|index| format!("/{index}"));
                format!("/data{}", String::from_iter(indices))
            }
        }
    }
}

/// The entry's key, if the dict is a JSON object.
fn entry_key(entries: Entries<'_>, index: usize) -> Option<&str> {
    let all_text = entries.iter().all(|(key, _)| key.as_str().is_some());
    entries.iter().nth(index).filter(|_| all_text)?.0.as_str()
}

fn pointer(trail: Option<&Trail<'_>>) -> String {
    trail.map_or_else(String::new, |trail| {
        pointer(trail.outer) + &trail.step.pointer()
    })
}

impl Enclosing for Option<&Trail<'_>> {
    fn pointer(&self) -> String {
        pointer(*self)
    }

    fn pointer_to(&self, id: Id) -> Option<String> {
        let mut trails = std::iter::successors(*self, |trail| trail.outer);
        trails
            .find(|trail| trail.container == Some(id))
            .map(|trail| pointer(trail.outer))
    }
}
