//! Reads the opcodes of a cell into the columns, as far as they are what the readers expect.
//!
//! Each method takes the offset of a value and gives the offset after it. `None` fails the cell,
//! and leaves the columns and the tallies to be set back.

use super::reader::{Elements, FirstTry, Form, Hole, Reader, Recording, Role, Step, Then};
use super::summary::Tally;
use crate::extend::extend_by_start;
use crate::limits::Budget;
use crate::pickle::opcode as op;
use crate::pickle::{Atom, Scanner, Template};
use crate::python::walk::Walk;
use crate::unpack::fill::append::{Appender, Scratch};
use crate::unpack::fill::column::Column;
use crate::unpack::report::LossKind;
use crate::unpack::types::Number;

/// A pickler starts a second FRAME only after this many bytes.
const FRAME_BYTES: usize = 1 << 16;
/// The index of the template that is any one atom.
const ATOM: usize = 0;

pub(super) struct Reading<'r, 'a> {
    pub(super) scanner: Scanner<'a>,
    pub(super) tallies: &'r mut [Tally],
    pub(super) templates: &'r mut [Template],
    pub(super) scratch: &'r mut Scratch,
    /// The holes of the template that is being read.
    pub(super) atoms: &'r mut Vec<Atom>,
    /// The text that no column takes, with a byte after each. It is checked for UTF-8 all at once.
    pub(super) skipped: &'r mut Vec<u8>,
    /// Pays for all that can be out of proportion to the opcodes.
    pub(super) budget: Budget,
    pub(super) summarises: bool,
    /// About where a cell has failed.
    pub(super) reached: usize,
}

impl Reading<'_, '_> {
    /// Unless the reader fills, `column` is the one at the end of the path.
    #[inline(always)]
    pub(super) fn value(
        &mut self,
        reader: &Reader,
        column: &mut Column,
        at: usize,
    ) -> Option<usize> {
        use FirstTry::{Bool, Float, Int, Skip, Text};
        let first_try = reader.first_try;
        if first_try == Skip {
            return self
                .skip_atom(at)
                .or_else(|| self.any_value(reader, column, at));
        }
        // The opcode is known before the reader is, where a key has to be looked up. So a branch on
        // it that is guessed wrongly costs less.
        match self.scanner.opcode(at) {
            op::BININT1 | op::BININT2 | op::BININT | op::LONG1
                if first_try == Int
                    && let Some((int, end)) = self.scanner.int(at) =>
            {
                self.tallies[reader.tally].note_int(int);
                column.store.push(int.to_ne_bytes());
                Some(end)
            }
            op::BINFLOAT
                if first_try == Float
                    && let Some((float, end)) = self.scanner.float(at) =>
            {
                self.float(reader, column, float);
                Some(end)
            }
            op::SHORT_BINUNICODE | op::BINUNICODE | op::BINGET | op::LONG_BINGET
                if first_try == Text
                    && let Some(((rest, len), end)) = self.scanner.text(at) =>
            {
                self.budget.spend(len as u64).ok()?;
                self.tallies[reader.tally].values += 1;
                let store = &mut column.store;
                extend_by_start(&mut store.bytes, rest, len);
                store.end_value(store.bytes.len()).ok().map(|()| end)
            }
            flag @ (op::NEWTRUE | op::NEWFALSE) if first_try == Bool => {
                self.tallies[reader.tally].values += 1;
                column.store.push([(flag == op::NEWTRUE).into()]);
                Some(at + 1)
            }
            _ => self.any_value(reader, column, at),
        }
    }

    #[inline(never)]
    fn any_value(&mut self, reader: &Reader, column: &mut Column, at: usize) -> Option<usize> {
        self.reached = at;
        let opcode = self.scanner.opcode(at);
        if let Some(items) = reader.items.as_ref().filter(|items| items.opener == opcode) {
            return self.items(reader, items, column, at);
        }
        match (opcode, &reader.entries) {
            (op::EMPTY_DICT, Some(entries)) => return self.entries(reader, entries, column, at),
            (op::NONE, _) if !(reader.has_open_start() && self.starts_tuple(at)) => {
                return self.none(reader, column).map(|()| at + 1);
            }
            (op::FRAME, _) => return self.after_frame(reader, column, at),
            _ => {}
        }
        let Some((mut then, mut at)) = self.step(&reader.steps, at) else {
            return self.unusual(reader, column, at);
        };
        loop {
            let holes = match then {
                Then::Hole(index) => &reader.holes[index..],
                Then::End(form) => {
                    return self.end(reader, &reader.forms[form], column).map(|()| at);
                }
            };
            let mut hole = &holes[0];
            at = match &hole.value {
                Some((descent, _))
                    if hole.floats > 1
                        && let Some(end) =
                            self.float_holes(&holes[..hole.floats], column.below(descent), at) =>
                {
                    hole = &holes[hole.floats - 1];
                    end
                }
                Some((descent, reader)) => self.value(reader, column.below(descent), at)?,
                None => self.atom(self.scanner.frame(at))?,
            };
            (then, at) = self.step(&hole.steps, at)?;
        }
    }

    /// Reads a float for each of `holes`, or nothing.
    #[inline(always)]
    fn float_holes(&mut self, holes: &[Hole], column: &mut Column, at: usize) -> Option<usize> {
        let (floats, end) = self.scanner.floats(at, holes.len());
        (floats.len() == holes.len()).then_some(())?;
        for (float, (_, reader)) in floats.zip(holes.iter().flat_map(|hole| &hole.value)) {
            self.float(reader, column, float);
        }
        Some(end)
    }

    #[inline(always)]
    fn float(&mut self, reader: &Reader, column: &mut Column, float: f64) {
        let tally = &mut self.tallies[reader.tally];
        tally.values += 1;
        tally.has_number |= !float.is_nan();
        column.store.push(float.to_ne_bytes());
    }

    #[cold]
    fn after_frame(&mut self, reader: &Reader, column: &mut Column, at: usize) -> Option<usize> {
        let at = Some(self.scanner.frame(at)).filter(|&at| self.scanner.opcode(at) != op::FRAME)?;
        self.value(reader, column, at)
    }

    /// Whether the value at `at` is the first item of a short tuple.
    #[inline(never)]
    fn starts_tuple(&self, at: usize) -> bool {
        let mut takers = self.scanner.takers(at);
        let first = takers.find(|(_, taken, pushed)| taken >= pushed);
        matches!(first, Some((op::TUPLE1..=op::TUPLE3, taken, pushed)) if taken == pushed)
    }

    /// Takes the first of `steps` whose opcodes are at `at`.
    #[inline(always)]
    pub(super) fn step(&mut self, steps: &[Step], at: usize) -> Option<(Then, usize)> {
        for step in steps {
            if let Some(end) = self.scanner.literal(&step.literal, at) {
                return Some((step.then, end));
            }
        }
        let mut framed = steps.iter().take_while(|_| at >= FRAME_BYTES / 2);
        framed.find_map(|step| {
            Some((
                step.then,
                self.scanner.piece_by_piece::<true>(&step.literal, at)?,
            ))
        })
    }

    #[inline(always)]
    fn none(&mut self, reader: &Reader, column: &mut Column) -> Option<()> {
        if reader.role == Role::Fill {
            self.tallies[reader.tally].nones += 1;
            if !column.null.loads_as_none() {
                (self.scratch.losses).push((column.id, LossKind::MissingValue));
            }
            self.null(column)?;
        }
        Some(())
    }

    #[inline(always)]
    pub(super) fn null(&mut self, column: &mut Column) -> Option<()> {
        self.budget.spend(column.null_bytes).ok()?;
        column.push_null();
        Some(())
    }

    /// An atom of another type than its column's, or a value that is skipped and fetched.
    #[inline(never)]
    fn unusual(&mut self, reader: &Reader, column: &mut Column, at: usize) -> Option<usize> {
        match reader.role {
            Role::Fill => {
                let end = self.atom(at)?;
                self.general(reader, column, ATOM).map(|()| end)
            }
            Role::Follow(_) => self.skip_atom(at),
            Role::Skip => (self.scanner.get(at).map(|(_, end)| end)).or_else(|| self.skip_atom(at)),
        }
    }

    #[inline(always)]
    fn atom(&mut self, at: usize) -> Option<usize> {
        let (atom, end) = self.scanner.atom(at)?;
        self.atoms.push(atom);
        Some(end)
    }

    #[inline(always)]
    pub(super) fn skip_atom(&mut self, at: usize) -> Option<usize> {
        let (atom, end) = self.scanner.atom(at)?;
        // Text that is fetched lies further back, and has been seen there.
        if let Some(text) = atom.text().filter(|text| text.start > at) {
            extend_by_start(self.skipped, &self.scanner.input[text.start..], text.len());
            self.skipped.push(0);
        }
        Some(end)
    }

    #[inline(always)]
    fn end(&mut self, reader: &Reader, form: &Form, column: &mut Column) -> Option<()> {
        match form {
            Form::Skip => Some(()),
            Form::Replay(recording) => {
                self.tallies[recording.tally].values += 1;
                self.replay(recording, column, &[])
            }
            Form::General(template) => self.general(reader, column, *template),
            Form::Copy(recording, elements, template) => {
                let copied = self.copy(recording, *elements, column);
                copied.unwrap_or_else(|| self.general(reader, column, *template))
            }
        }
    }

    #[inline(always)]
    fn replay(&mut self, recording: &Recording, column: &mut Column, copied: &[u8]) -> Option<()> {
        self.budget.spend(recording.effect.cost).ok()?;
        recording.effect.count(self.scratch);
        recording.effect.add_to(column, copied)
    }

    /// Does nothing and gives `None` if the atoms are not such elements.
    #[inline(always)]
    fn copy(
        &mut self,
        recording: &Recording,
        elements: Elements,
        column: &mut Column,
    ) -> Option<Option<()>> {
        let (input, tally) = (self.scanner.input, &mut self.tallies[recording.tally]);
        let copied = match elements {
            Elements::Fixed(len) => {
                let bytes = Some(&input[self.atoms[0].bytes()?]).filter(|b| b.len() == len)?;
                tally.values += 1;
                self.replay(recording, column, bytes)
            }
            Elements::Scalar(number) => {
                let bytes = &input[self.atoms[0].bytes()?];
                tally.note_int(as_int(bytes, number)?);
                self.replay(recording, column, bytes)
            }
            Elements::Vector {
                width,
                is_count_first,
            } => {
                let bytes = &input[self.atoms[usize::from(is_count_first)].bytes()?];
                let count = self.atoms[usize::from(!is_count_first)].as_int()?;
                let len = usize::try_from(count).ok()?;
                (len > 0 && len.checked_mul(width)? == bytes.len()).then_some(())?;
                tally.note_length(len);
                self.vector(recording, column, (bytes, len))
            }
        };
        self.atoms.clear();
        Some(copied)
    }

    #[inline(always)]
    fn vector(
        &mut self,
        recording: &Recording,
        column: &mut Column,
        (bytes, len): (&[u8], usize),
    ) -> Option<()> {
        let cost = recording.effect.cost + bytes.len() as u64;
        self.budget.spend(cost).ok()?;
        recording.effect.count(self.scratch);
        column.children[0].store.copy_values(bytes, len)?;
        column.end_list().ok()
    }

    #[inline(never)]
    fn general(&mut self, reader: &Reader, column: &mut Column, template: usize) -> Option<()> {
        let graph = self.templates[template].graph(self.scanner.input, self.atoms)?;
        self.atoms.clear();
        let seen = (self.summarises).then(|| (&mut self.tallies[reader.tally].rest, reader.depth));
        let mut appender = Appender {
            walk: Walk::new(self.budget.clone()),
            scratch: self.scratch,
        };
        appender.observed(column, graph.root(), seen).ok()?;
        self.budget = appender.walk.budget.clone();
        Some(())
    }
}

/// The int that `bytes` are, or 0 for a float or a bool. A NaN is of another kind, and gives `None`.
#[inline(always)]
fn as_int(bytes: &[u8], number: Option<Number>) -> Option<i64> {
    let is_number = |is_nan: bool| (!is_nan).then_some(0);
    let Some(number) = number else {
        return (bytes.len() == 1).then_some(0);
    };
    Some(match number {
        Number::Int8 => i8::from_le_bytes(bytes.try_into().ok()?).into(),
        Number::Int16 => i16::from_le_bytes(bytes.try_into().ok()?).into(),
        Number::Int32 => i32::from_le_bytes(bytes.try_into().ok()?).into(),
        Number::Int64 => i64::from_le_bytes(bytes.try_into().ok()?),
        Number::Uint8 => u8::from_le_bytes(bytes.try_into().ok()?).into(),
        Number::Uint16 => u16::from_le_bytes(bytes.try_into().ok()?).into(),
        Number::Uint32 => u32::from_le_bytes(bytes.try_into().ok()?).into(),
        Number::Uint64 => u64::from_le_bytes(bytes.try_into().ok()?).try_into().ok()?,
        Number::Float16 => is_number(half::f16::from_le_bytes(bytes.try_into().ok()?).is_nan())?,
        Number::Float32 => is_number(f32::from_le_bytes(bytes.try_into().ok()?).is_nan())?,
        Number::Float64 => is_number(f64::from_le_bytes(bytes.try_into().ok()?).is_nan())?,
    })
}
