//! What the direct path expects at each place in a cell. It only ever grows.

use super::effect::Effect;
use super::keys::Keys;
use crate::pickle::Literal;
use crate::unpack::infer::node::Node;
use crate::unpack::types::Number;

/// The indices of the children that lead from a column to one below it.
pub(super) type Descent = Vec<usize>;

/// Reads the values at one place.
pub(super) struct Reader {
    pub(super) role: Role,
    pub(super) first_try: FirstTry,
    /// How many containers inference counts around the values.
    pub(super) depth: usize,
    /// The index of its [`Tally`](super::summary::Tally).
    pub(super) tally: usize,
    pub(super) items: Option<Box<Items>>,
    pub(super) entries: Option<Box<Entries>>,
    /// How the forms begin. With `holes` they make a tree, in which forms share what they start with.
    pub(super) steps: Vec<Step>,
    pub(super) holes: Vec<Hole>,
    pub(super) forms: Vec<Form>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// The values go to a column.
    Fill,
    /// The path leads through the values, with the step at this index.
    Follow(usize),
    /// The values are only checked.
    Skip,
}

/// The atom that a reader looks for before all else.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FirstTry {
    Int,
    Float,
    Bool,
    Text,
    /// Any, to be skipped.
    Skip,
    Nothing,
}

/// Reads lists or sets of any length.
pub(super) struct Items {
    pub(super) opener: u8,
    pub(super) reader: Reader,
    /// The position and the reader of the item that the path leads through.
    pub(super) followed: Option<(usize, Reader)>,
}

/// Reads dicts with their keys in any order.
pub(super) struct Entries {
    /// For a struct, these are its fields.
    pub(super) keys: Keys,
    /// Skips the values of other keys. A struct has none.
    pub(super) others: Option<Reader>,
    /// A bit for each of the first fields whose values have a fixed width.
    pub(super) fixed: u64,
}

/// The opcodes up to the next hole of a form, or to its end.
pub(super) struct Step {
    pub(super) literal: Literal,
    pub(super) then: Then,
}

#[derive(Clone, Copy)]
pub(super) enum Then {
    /// An index into [`Reader::holes`].
    Hole(usize),
    /// An index into [`Reader::forms`].
    End(usize),
}

/// A value that differs from one use of a form to the next.
pub(super) struct Hole {
    /// Its column and its reader. Without those it is an atom for a template.
    pub(super) value: Option<(Descent, Reader)>,
    /// What may follow, the longest first.
    pub(super) steps: Vec<Step>,
    /// How many holes from this one on take a float for the same column, with nothing between them.
    pub(super) floats: usize,
}

/// What is done once all the opcodes of a form have been read.
pub(super) enum Form {
    Skip,
    /// The holes have filled their own columns, and all else is the same each time.
    Replay(Recording),
    /// The general path appends the template with this index.
    General(usize),
    /// The elements of a tensor are copied, or else the general path appends the template.
    Copy(Recording, Elements, usize),
}

/// What the general path did with the value that a form was taken from.
pub(super) struct Recording {
    pub(super) effect: Effect,
    /// What inference learnt from it, apart from its holes.
    pub(super) node: Node,
    /// The index of each hole, and the way to its node through [`Shape::nodes_mut`](crate::unpack::infer::node::Shape::nodes_mut).
    pub(super) holes: Vec<(usize, Vec<usize>)>,
    /// The index of the [`Tally`](super::summary::Tally) of its uses.
    pub(super) tally: usize,
}

/// The bytes that a column stores as the pickle has them.
#[derive(Clone, Copy)]
pub(super) enum Elements {
    /// One number, or else a bool.
    Scalar(Option<Number>),
    /// So many bytes.
    Fixed(usize),
    /// Any count of elements of this width. The count is an atom too, and may be the first.
    Vector { width: usize, is_count_first: bool },
}

impl Reader {
    /// Sets [`Hole::floats`], which a new form can change.
    pub(super) fn find_floats(&mut self) {
        for index in (0..self.holes.len()).rev() {
            let (hole, next) = (&self.holes[index], self.holes.get(index + 1));
            let is_joined = matches!(&hole.steps[..], [Step { literal, then: Then::Hole(to) }]
                if literal.is_empty() && *to == index + 1);
            let more = next.filter(|next| is_joined && next.float_column() == hole.float_column());
            let floats =
                (hole.float_column()).map_or(0, |_| 1 + more.map_or(0, |next| next.floats));
            self.holes[index].floats = floats;
        }
    }

    /// Whether a form starts with a hole, as a tuple of up to three items does.
    #[inline]
    pub(super) fn has_open_start(&self) -> bool {
        (self.steps.last()).is_some_and(|step| step.literal.is_empty())
    }
}

impl Hole {
    fn float_column(&self) -> Option<&Descent> {
        let (descent, reader) = self.value.as_ref()?;
        (reader.first_try == FirstTry::Float).then_some(descent)
    }
}

impl Items {
    #[inline(always)]
    pub(super) fn reader_at(&self, position: usize) -> &Reader {
        match &self.followed {
            Some((followed, reader)) if *followed == position => reader,
            _ => &self.reader,
        }
    }
}
