//! Pickles that have the data of arrays between their opcodes, as joblib writes them.
//!
//! After the BUILD of a wrapper comes the array that it describes: raw bytes, or another pickle. The
//! wrapper becomes the call by which numpy pickles that array, so the graph is an ordinary one. This
//! has a loop of its own, and the machine's knows nothing of it.

use std::ops::Range;

use foldhash::HashSet;

use super::arena::{Arena, Run, Slot, Tag};
use super::graph::Graph;
use super::machine::{Machine, Stacks};
use super::object::{Construction, Global, Object};
use super::opcode::{self as op, Cursor};
use super::value::Value;
use crate::error::{Error, Result};

/// What tells the wrappers of arrays from other objects.
#[derive(Clone, Copy)]
pub(crate) struct Wrappers {
    /// Whether a pickle that imports this name has to be run with an eye on its objects.
    pub(crate) is_class: fn(Global<'_>) -> bool,
    /// The array that follows an object which has just been given a state, if one does.
    pub(crate) array_after: for<'g> fn(Object<'g>) -> Result<Option<InlineArray<'g>>>,
}

/// What a wrapper says of its array.
pub(crate) struct InlineArray<'g> {
    pub(crate) class: Value<'g>,
    pub(crate) shape: Value<'g>,
    pub(crate) dtype: Value<'g>,
    pub(crate) is_fortran: bool,
    /// The size of the elements. `None` if the array follows as a pickle.
    pub(crate) len: Option<u64>,
    /// Whether a byte before the elements gives the length of some padding.
    pub(crate) is_padded: bool,
    /// What reading the wrapper has cost, in bytes of budget.
    pub(crate) cost: usize,
}

/// Bytes of a pickle that are not its own opcodes.
pub(crate) struct Gap {
    pub(crate) range: Range<usize>,
    pub(crate) is_pickle: bool,
}

impl<'a> Machine<'a> {
    /// As [`run`](Self::run), and notes in `gaps` where the arrays are.
    pub(super) fn run_with_arrays(
        mut self,
        wrappers: Wrappers,
        gaps: &mut Vec<Gap>,
    ) -> Result<(Slot, usize)> {
        let (mut cursor, mut replaced) = (Cursor::new(self.input), HashSet::default());
        loop {
            let start = cursor.position;
            if let Some(root) = self.counted_step(&mut cursor)? {
                return Ok((root, cursor.position));
            }
            if self.input[start] != op::BUILD {
                continue;
            }
            let (wrapper, gap_start) = (self.top()?, cursor.position);
            let is_pickle = match replaced.contains(&wrapper) {
                true => Err(Error::malformed("an array's wrapper gets a second state")),
                false => self.take_array(wrapper, wrappers, &mut cursor),
            };
            if let Some(is_pickle) = is_pickle.map_err(|error| error.at_offset(gap_start))? {
                replaced.insert(wrapper);
                let range = gap_start..cursor.position;
                gaps.push(Gap { range, is_pickle });
            }
        }
    }

    fn counted_step(&mut self, cursor: &mut Cursor<'a>) -> Result<Option<Slot>> {
        let start = cursor.position;
        let root = self.step_once(cursor).map_err(|e| self.locate(e, start))?;
        self.count_nodes(start).map(|()| root)
    }

    /// If the object on top of the stack is a wrapper, reads its array and says whether that was a
    /// pickle.
    fn take_array(
        &mut self,
        wrapper: Slot,
        wrappers: Wrappers,
        cursor: &mut Cursor<'a>,
    ) -> Result<Option<bool>> {
        let graph = Graph::over(self.arena, self.input, wrapper, 0);
        let object = graph.root().as_object();
        let Some(array) = object.map_or(Ok(None), wrappers.array_after)? else {
            return Ok(None);
        };
        let [class, shape, dtype] = [array.class, array.shape, array.dtype].map(|v| v.slot);
        let (fortran, len) = (Slot::new(Tag::Bool, array.is_fortran.into()), array.len);
        let (is_padded, cost) = (array.is_padded, array.cost);
        self.budget.spend(cost as u64)?;
        self.reconstruct(wrapper, class);
        let Some(len) = len else {
            let array = self.inner_pickle(cursor)?;
            self.stacks.values.pop();
            self.stacks.values.push(array);
            return Ok(Some(true));
        };
        let mut data = || {
            if is_padded {
                let padding = cursor.u8()?;
                cursor.take(padding)?;
            }
            super::operands::span(cursor, Tag::Bytes, len)
        };
        let data = data().map_err(|error| error.context("the data of an array"))?;
        let state = [Slot::int(1), shape, dtype, fortran, data];
        let state = self.arena.immutable(Tag::Tuple, &state);
        let Arena { calls, items, .. } = &mut *self.arena;
        (calls[wrapper.index()].states).extend(items, &[Slot::NONE, state]);
        Ok(Some(false))
    }

    /// Makes `wrapper` the call `_reconstruct(class, (0,), b"b")`, without a state.
    fn reconstruct(&mut self, wrapper: Slot, class: Slot) {
        let arena = &mut *self.arena;
        let name = ["numpy.core.multiarray", "_reconstruct"].map(|part| arena.str(part));
        let callable = arena.global(Tag::Global, name);
        let empty = arena.immutable(Tag::Tuple, &[Slot::int(0)]);
        let code = arena.bytes(Tag::Bytes, b"b");
        let args = arena.immutable(Tag::Tuple, &[class, empty, code]);
        let call = &mut arena.calls[wrapper.index()];
        (call.construction, call.callable, call.args) = (Construction::Call, callable, args);
        call.states = Run::default();
    }

    /// Runs a pickle that has a stack and a memo of its own.
    fn inner_pickle(&mut self, cursor: &mut Cursor<'a>) -> Result<Slot> {
        let stacks = std::mem::take::<Stacks>(self.stacks);
        let outer = (self.floor, self.protocol);
        (self.floor, self.protocol) = (0, 0);
        let root = loop {
            if let Some(root) = self.counted_step(cursor)? {
                break root;
            }
        };
        *self.stacks = stacks;
        (self.floor, self.protocol) = outer;
        Ok(root)
    }
}
