//! Teaches the readers the values of a cell that they have failed on.

use super::Output;
use super::reader::{Entries, FirstTry, Items, Reader, Role};
use super::summary::Tally;
use crate::limits::Limits;
use crate::pickle::opcode as op;
use crate::pickle::{Atom, Constants, Sample, Template, Written};
use crate::python::original::Original;
use crate::unpack::fill::append::Scratch;
use crate::unpack::fill::column::Column;
use crate::unpack::fill::store::Layout;
use crate::unpack::fill::tally::Usual;
use crate::unpack::path::ValuePath;

/// The most bytes in all literals and templates, and the most tallies.
pub(super) const MOST_LITERAL: usize = 1 << 17;
const MOST_TALLIES: usize = 1 << 12;
/// Deeper values are left to the general path, well before inference makes them JSON.
const DEEPEST: usize = 14;
/// The most keys of a skipped dict that get a reader of their own.
const MOST_KEYS: usize = 64;
pub(super) const LONGEST_KEY: usize = 255;
/// After so much [work](Lesson::work), a lesson looks only where the cell failed.
const MOST_WORK: usize = 1 << 15;
/// Of a long list, only this many items are looked at, and the one at which the cell failed.
const FIRST_ITEMS: usize = 4;

/// What the readers refer to by index.
pub(super) struct Learnt {
    pub(super) tallies: Vec<Tally>,
    pub(super) templates: Vec<Template>,
    pub(super) constants: Constants,
    /// What is left of [`MOST_LITERAL`].
    pub(super) room: usize,
    limits: Limits,
}

/// The look at one cell.
pub(super) struct Lesson<'l, 'a> {
    pub(super) sample: Sample<'a>,
    pub(super) learnt: &'l mut Learnt,
    pub(super) path: &'l ValuePath,
    pub(super) scratch: &'l mut Scratch,
    /// About where the readers failed.
    reached: usize,
    pub(super) has_added: bool,
    /// About how many opcodes and values have been looked at.
    pub(super) work: usize,
}

impl Learnt {
    pub(super) fn new(limits: Limits) -> Self {
        Self {
            tallies: Vec::new(),
            templates: vec![Template::of_atom(limits)],
            constants: Constants::default(),
            room: MOST_LITERAL,
            limits,
        }
    }

    pub(super) fn tally(&mut self) -> usize {
        self.tallies.push(Tally::default());
        self.tallies.len() - 1
    }

    pub(super) fn has_room_for(&self, readers: usize) -> bool {
        self.tallies.len() + readers < MOST_TALLIES
    }

    /// A reader of atoms alone.
    pub(super) fn reader(&mut self, role: Role, column: &Column, depth: usize) -> Reader {
        Reader {
            role,
            first_try: match (role, column.usual) {
                (Role::Fill, Usual::Int) => FirstTry::Int,
                (Role::Fill, Usual::Float) => FirstTry::Float,
                (Role::Fill, Usual::Bool) => FirstTry::Bool,
                (Role::Fill, Usual::Str) => FirstTry::Text,
                (Role::Fill, _) => FirstTry::Nothing,
                _ => FirstTry::Skip,
            },
            depth,
            tally: self.tally(),
            items: None,
            entries: None,
            steps: Vec::new(),
            holes: Vec::new(),
            forms: Vec::new(),
        }
    }

    /// Whether `root` or a reader below it has learnt anything from `cell`, and the work that it took.
    #[cold]
    pub(super) fn learn(
        &mut self,
        root: &mut Reader,
        (cell, reached): (&[u8], usize),
        output: &mut Output<'_>,
    ) -> (bool, usize) {
        let Some(sample) = Sample::new(cell, self.limits) else {
            return (false, cell.len().min(Sample::MOST_OPCODES));
        };
        let mut lesson = Lesson {
            sample,
            learnt: self,
            path: output.path,
            scratch: output.scratch,
            reached,
            has_added: false,
            work: 0,
        };
        lesson.value(root, output.root, lesson.sample.root());
        (lesson.has_added, lesson.work + lesson.sample.values())
    }
}

impl ValuePath {
    /// The role of the value that so many steps lead to.
    pub(super) fn role_at(&self, steps: usize) -> Role {
        match self.keys().nth(steps) {
            Some(_) => Role::Follow(steps),
            None => Role::Fill,
        }
    }
}

impl Lesson<'_, '_> {
    pub(super) fn value(&mut self, reader: &mut Reader, column: &mut Column, written: Written) {
        let is_known = self.sample.atom(written).is_some()
            || (reader.role == Role::Skip && self.sample.is_fetched(written));
        let is_left = self.work > MOST_WORK && !self.has_failed_in(written);
        if is_known || is_left || reader.depth > DEEPEST {
            return;
        }
        match self.sample.opener(written) {
            Some(op::EMPTY_DICT) if self.add_entries(reader, column) => {
                self.entries(reader, column, written);
            }
            Some(opener) if self.add_items(reader, column, opener) => {
                self.items(reader, column, written);
            }
            _ => self.form(reader, column, written),
        }
    }

    fn items(&mut self, reader: &mut Reader, column: &mut Column, written: Written) {
        let Items {
            reader, followed, ..
        } = &mut **reader.items.as_mut().expect("it has them");
        let column = match reader.role {
            Role::Fill => &mut column.children[0],
            _ => column,
        };
        for (position, item) in self
            .sample
            .operands(written)
            .to_vec()
            .into_iter()
            .enumerate()
        {
            match followed {
                Some((at, reader)) if *at == position => self.value(reader, column, item),
                _ if position < FIRST_ITEMS || self.has_failed_in(item) => {
                    self.value(reader, column, item)
                }
                _ => {}
            }
        }
    }

    fn has_failed_in(&self, written: Written) -> bool {
        self.sample.span(written).contains(&self.reached)
    }

    /// Whether `reader` reads the containers that start with `opener` by their items, now or from before.
    fn add_items(&mut self, reader: &mut Reader, column: &Column, opener: u8) -> bool {
        let original = match opener {
            op::EMPTY_LIST => Original::Builtin,
            op::EMPTY_SET => Original::Set,
            _ => return false,
        };
        if let Some(items) = &reader.items {
            return items.opener == opener;
        }
        let is_its_list =
            column.target.is_list() && column.wrapper.is_none() && column.original == original;
        let (mut followed, depth) = (None, reader.depth + 1);
        let (role, column) = match reader.role {
            _ if !self.learnt.has_room_for(2) => return false,
            Role::Fill if is_its_list => (Role::Fill, &column.children[0]),
            Role::Fill => return false,
            Role::Follow(step)
                if opener == op::EMPTY_LIST
                    && let Some(index) = self.path.index_at(step) =>
            {
                // An index from the end needs a form for each length.
                let Ok(position) = index.try_into() else {
                    return false;
                };
                let role = self.path.role_at(step + 1);
                followed = Some((position, self.learnt.reader(role, column, depth)));
                (Role::Skip, column)
            }
            Role::Follow(_) | Role::Skip => (Role::Skip, column),
        };
        reader.items = Some(Box::new(Items {
            opener,
            reader: self.learnt.reader(role, column, depth),
            followed,
        }));
        self.has_added = true;
        true
    }

    /// Whether `reader` reads dicts by their keys, now or from before.
    fn add_entries(&mut self, reader: &mut Reader, column: &Column) -> bool {
        if reader.entries.is_some() || !self.learnt.has_room_for(2 + column.children.len()) {
            return reader.entries.is_some();
        }
        let mut entries = Entries {
            keys: Default::default(),
            others: None,
            fixed: 0,
        };
        let depth = reader.depth + 1;
        match reader.role {
            Role::Fill if column.usual == Usual::Dict => {
                let fields = column.keys().fields.keys().zip(&column.children);
                for ((key, child), index) in fields.zip(0..) {
                    let field = self.learnt.reader(Role::Fill, child, depth);
                    entries.keys.insert(usize::MAX, key, field);
                    let is_fixed = matches!(child.store.layout, Layout::Fixed(_));
                    entries.fixed |= u64::from(is_fixed).unbounded_shl(index);
                }
            }
            Role::Follow(step) if let Some(Some(key)) = self.path.keys().nth(step) => {
                let next = (self.learnt).reader(self.path.role_at(step + 1), column, depth);
                entries.keys.insert(usize::MAX, key, next);
            }
            Role::Skip => {}
            _ => return false,
        }
        entries.others =
            (reader.role != Role::Fill).then(|| self.learnt.reader(Role::Skip, column, depth));
        reader.entries = Some(entries.into());
        self.has_added = true;
        true
    }

    fn entries(&mut self, reader: &mut Reader, column: &mut Column, written: Written) {
        let Entries { keys, others, .. } = &mut **reader.entries.as_mut().expect("it has them");
        let (input, is_new) = (self.sample.input(), keys.all.len() <= 1);
        let pairs = self.sample.operands(written).as_chunks::<2>().0.to_vec();
        for (position, [key, value]) in pairs.into_iter().enumerate() {
            let key = self.sample.atom(key).and_then(Atom::text);
            let key = key.and_then(|key| str::from_utf8(&input[key]).ok());
            let mut index = key.and_then(|key| Some(keys.find(key.as_bytes(), key.len(), 0)?.0));
            let Some(others) = others else {
                if let Some(index) = index {
                    self.value(
                        &mut keys.all[index].reader,
                        &mut column.children[index],
                        value,
                    );
                }
                continue;
            };
            if let Some(key) = key.filter(|key| index.is_none() && key.len() <= LONGEST_KEY)
                && (keys.all.len() < MOST_KEYS && self.learnt.has_room_for(1))
            {
                let skip = self.learnt.reader(Role::Skip, column, others.depth);
                // The first dict gives the order in which the keys are expected.
                index = Some(keys.insert(if is_new { position } else { usize::MAX }, key, skip));
                self.has_added = true;
            }
            match index {
                Some(index) => self.value(&mut keys.all[index].reader, column, value),
                None if position < MOST_KEYS + FIRST_ITEMS || self.has_failed_in(value) => {
                    self.value(others, column, value);
                }
                None => {}
            }
        }
    }
}
