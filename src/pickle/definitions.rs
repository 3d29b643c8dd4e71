//! A cache of the class and function definitions that cloudpickle repeats in every cell.
//!
//! A definition is a stretch of opcodes that pushes one value and some memo entries. Its nodes stay
//! at the front of the arena, and a later pickle that has the same bytes at the same memo length
//! takes them over and skips the opcodes. Nothing may change those nodes: a pickle that tries to,
//! like one that fails in any other way, is run again without the cache.

use std::ops::Range;

use super::arena::{Arena, Extent, Slot, Source, Tag};
use super::machine::{Machine, Stacks};
use super::opcode::{self as op, Cursor};

/// When the cache has this many definitions, or [`MOST_NODES`], it starts again.
const MOST_DEFINITIONS: usize = 32;
const MOST_NODES: usize = 1 << 15;
/// Definitions that end later than this in their pickle are not looked for.
const MOST_BYTES: usize = 1 << 17;
/// How many definitions are learnt from one pickle. Each takes a run over it.
const MOST_PER_PICKLE: usize = 4;
/// Learning that has not paid off is tried again after at most this many pickles.
const LONGEST_WAIT: u32 = 1024;
/// After this many pickles without a known definition, only one in as many is searched.
const PATIENCE: u64 = 17;

#[derive(Clone, Debug, Default)]
pub(super) struct Definitions {
    known: Vec<Definition>,
    /// A bit for the memo length at which each starts, modulo 64.
    starts: u64,
    /// How many pickles with unknown definitions pass before the next attempt to learn, and how
    /// many will after that.
    wait: u32,
    next_wait: u32,
    /// The pickles with unknown definitions since a known one was last found.
    misses: u64,
    /// Whether the last pickle that was run had an unknown definition.
    pub(super) met_unknown: bool,
}

#[derive(Clone, Debug)]
struct Definition {
    bytes: Box<[u8]>,
    protocol: u8,
    memo_start: usize,
    memo: Vec<Slot>,
    root: Slot,
    /// The earlier memo entries that it reads, by index.
    needs: Vec<(usize, Need)>,
    /// Where it holds those entries that are made anew in each pickle, and their memo index.
    patches: Vec<(Site, usize)>,
    /// Where its bytes are in the current pickle.
    offset: usize,
    /// How many pickles it has been found in.
    uses: u64,
}

/// What an earlier memo entry must be for a definition to mean the same.
#[derive(Clone, Debug)]
enum Need {
    Text(Box<[u8]>),
    Global(Box<[u8]>, Box<[u8]>),
    /// The very node that another definition made.
    Node(Slot),
}

#[derive(Clone, Copy, Debug)]
enum Site {
    Item(usize),
    Global(usize, usize),
    Callable(usize),
}

impl Arena {
    fn at(&mut self, site: Site) -> &mut Slot {
        match site {
            Site::Item(index) => &mut self.items[index],
            Site::Global(index, part) => &mut self.globals[index][part],
            Site::Callable(index) => &mut self.calls[index].callable,
        }
    }

    /// Empties the cache, and the arena with it.
    pub(super) fn forget_definitions(&mut self) {
        self.definitions.known.clear();
        self.definitions.starts = 0;
        self.resident = Extent::default();
        self.clear();
    }
}

impl Definitions {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    #[inline(always)]
    pub(super) fn may_start(&self, memo_len: usize) -> bool {
        self.starts >> (memo_len % 64) & 1 != 0
    }

    /// Where the bytes of a definition are in the current pickle.
    #[inline]
    pub(super) fn offset(&self, index: u8) -> usize {
        self.known[usize::from(index)].offset
    }

    /// Whether to look for known definitions in the next pickle. While none turns up, few are tried.
    #[inline]
    pub(super) fn is_worth_a_look(&self) -> bool {
        !self.is_empty() && (self.misses < PATIENCE || self.misses.is_multiple_of(PATIENCE))
    }

    fn note_use(&mut self, index: usize, offset: usize) -> &Definition {
        self.misses = 0;
        let known = &mut self.known[index];
        (known.offset, known.uses) = (offset, known.uses + 1);
        if known.uses == 2 * MOST_PER_PICKLE as u64 {
            // That is more than the runs over the pickle that it came from: learning has paid off.
            (self.wait, self.next_wait) = (0, 0);
        }
        known
    }

    /// Whether to learn from the next pickle. The waits double while learning does not help, so a
    /// column of definitions that never repeat costs little more than it would without a cache.
    #[inline]
    pub(super) fn is_time_to_learn(&mut self) -> bool {
        if !std::mem::take(&mut self.met_unknown) {
            return false;
        }
        self.misses = self.misses.saturating_add(1);
        if self.wait > 0 {
            self.wait -= 1;
            return false;
        }
        self.wait = self.next_wait;
        self.next_wait = (4 * self.next_wait).clamp(4, LONGEST_WAIT);
        true
    }
}

impl Machine<'_> {
    /// Skips the known definition that starts at `position`, if one does. Gives where to go on.
    #[inline(never)]
    pub(super) fn skip_definition(&mut self, position: usize) -> usize {
        let (rest, memo) = (&self.input[position..], &self.stacks.memo);
        let applies = |known: &Definition| {
            known.memo_start == memo.len()
                && rest.starts_with(&known.bytes)
                && known.protocol == self.protocol
                && self.stacks.sparse_memo.is_empty()
                && self.stacks.marks.len() + known.bytes.len() <= self.arena.limits.max_depth()
                && known
                    .needs
                    .iter()
                    .all(|(index, need)| self.meets(memo[*index], need))
        };
        let Some(index) = self.arena.definitions.known.iter().position(applies) else {
            return position;
        };
        for patch in 0..self.arena.definitions.known[index].patches.len() {
            let (site, entry) = self.arena.definitions.known[index].patches[patch];
            *self.arena.at(site) = self.stacks.memo[entry];
        }
        let known = self.arena.definitions.note_use(index, position);
        self.stacks.memo.extend_from_slice(&known.memo);
        self.stacks.values.push(known.root);
        position + known.bytes.len()
    }

    fn meets(&self, slot: Slot, need: &Need) -> bool {
        match need {
            Need::Text(text) => slot.is(Tag::Str) && self.span(slot) == &**text,
            Need::Global(module, name) => {
                slot.is(Tag::Global)
                    && self.arena.globals[slot.index()].map(|part| self.span(part))
                        == [&**module, &**name]
            }
            Need::Node(node) => slot == *node,
        }
    }

    /// Runs one opcode, or skips one known definition. `None` at STOP and at a fault.
    fn advance(&mut self, position: usize) -> Option<usize> {
        let after = self.skip_definition(position);
        if after > position {
            return Some(after);
        }
        let mut cursor = Cursor {
            input: self.input,
            position,
        };
        self.step_once(&mut cursor)
            .ok()?
            .is_none()
            .then_some(cursor.position)
    }

    /// The outermost unknown definitions: each is all the opcodes that made one value of the stack,
    /// up to a POP that gives it its state.
    fn find_definitions(mut self) -> Vec<Range<usize>> {
        // For each value of the stack, where it began and how many MARKs were open then.
        let mut began: Vec<Option<(usize, usize)>> = Vec::new();
        let (mut found, mut position) = (Vec::<Range<usize>>::new(), 0);
        while position < MOST_BYTES
            && let Some(after) = self.advance(position)
        {
            let marks = self.stacks.marks.len();
            began.resize(self.stacks.values.len(), Some((position, marks)));
            if let Some(top) = began.last_mut() {
                // A value that has closed an earlier MARK does not stand alone.
                top.take_if(|&mut (_, open)| marks < open);
            }
            if std::mem::take(&mut self.arena.definitions.met_unknown)
                && let Some(&Some((start, open))) = began.last()
                && open == marks
            {
                found.truncate(found.partition_point(|inner| inner.start < start));
                found.push(start..after);
            }
            position = after;
        }
        found
    }

    /// Runs up to the end of `range`, and keeps what that makes if it can stand for the opcodes.
    fn learn(mut self, range: Range<usize>) -> Option<()> {
        let mut position = 0;
        while position < range.start {
            position = self.advance(position)?;
        }
        let (before, spent) = (self.arena.extent(), self.budget.spent());
        let (height, marks, memo_start) = (
            self.stacks.values.len(),
            self.stacks.marks.len(),
            self.stacks.memo.len(),
        );
        let mut cursor = Cursor {
            input: self.input,
            position,
        };
        let mut read = Vec::new();
        while cursor.position < range.end {
            let start = cursor.position;
            self.step_once(&mut cursor).ok()?;
            match self.input[start..] {
                [op::BINGET, index, ..] => read.push(index.into()),
                [op::LONG_BINGET, a, b, c, d, ..] => {
                    read.push(u32::from_le_bytes([a, b, c, d]) as usize)
                }
                [
                    op::DUP
                    | op::GET
                    | op::PUT
                    | op::BINPUT
                    | op::LONG_BINPUT
                    | op::NEXT_BUFFER
                    | op::FRAME
                    | op::PROTO,
                    ..,
                ] => return None,
                _ => {}
            }
            if self.stacks.values.len() <= height || self.stacks.marks.len() < marks {
                return None;
            }
        }
        let stands_alone = position == range.start
            && (self.stacks.values.len(), self.stacks.marks.len()) == (height + 1, marks)
            && self.protocol >= 4
            && self.stacks.sparse_memo.is_empty()
            && self.budget.spent() == spent
            && self.arena.extent().nodes() <= 2 * MOST_NODES;
        read.retain(|&index| index < memo_start);
        read.sort_unstable();
        read.dedup();
        let needs = read
            .iter()
            .map(|&index| Some((index, self.need(self.stacks.memo.get(index).copied()?)?)));
        let needs = needs.collect::<Option<Vec<_>>>().filter(|_| stands_alone)?;
        let mut renewed = foldhash::HashMap::default();
        for (index, _) in needs
            .iter()
            .filter(|(_, need)| !matches!(need, Need::Node(_)))
        {
            if renewed.insert(self.stacks.memo[*index], *index).is_some() {
                return None;
            }
        }
        let (root, mut memo) = (
            self.stacks.values[height],
            self.stacks.memo[memo_start..].to_vec(),
        );
        if memo.is_empty()
            || memo
                .iter()
                .chain([&root])
                .any(|slot| renewed.contains_key(slot))
        {
            return None;
        }

        let arena = &mut *self.arena;
        let (after, source) = (
            arena.extent(),
            Source::Definition(arena.definitions.known.len() as u8),
        );
        let relocate = |slot: &mut Slot| {
            if slot.is_bytes() && slot.source() == Source::Input {
                *slot = Slot::span(slot.tag(), source, slot.index() - range.start, slot.len());
            }
        };
        let sites = (before.items..after.items).map(Site::Item);
        let sites = sites.chain(
            (before.globals..after.globals)
                .flat_map(|index| [0, 1].map(|part| Site::Global(index, part))),
        );
        let mut patches = Vec::new();
        for site in sites.chain((before.calls..after.calls).map(Site::Callable)) {
            match renewed.get(arena.at(site)) {
                Some(&index) => patches.push((site, index)),
                None => relocate(arena.at(site)),
            }
        }
        memo.iter_mut().for_each(relocate);
        arena.resident = after;
        let cache = &mut arena.definitions;
        cache.starts |= 1 << (memo_start % 64);
        let (bytes, protocol) = (self.input[range].into(), self.protocol);
        cache.known.push(Definition {
            bytes,
            protocol,
            memo_start,
            memo,
            root,
            needs,
            patches,
            offset: 0,
            uses: 0,
        });
        Some(())
    }

    fn need(&self, slot: Slot) -> Option<Need> {
        let resident = self.arena.resident;
        let is_resident = match slot.tag() {
            _ if slot.is_bytes() => matches!(slot.source(), Source::Definition(_)),
            Tag::Tuple | Tag::FrozenSet => slot.index() < resident.items,
            Tag::List | Tag::Set | Tag::Dict => slot.index() < resident.runs,
            Tag::Global => slot.index() < resident.globals,
            Tag::Object => slot.index() < resident.calls,
            _ => false,
        };
        Some(match slot.tag() {
            _ if is_resident => Need::Node(slot),
            Tag::Str if slot.source() == Source::Input => Need::Text(self.span(slot).into()),
            Tag::Global => {
                let [module, name] = self.arena.globals[slot.index()];
                Need::Global(self.span(module).into(), self.span(name).into())
            }
            _ => return None,
        })
    }
}

/// Adds the definitions of `input` to the cache. It leaves the arena in no useful state.
#[cold]
pub(super) fn learn(input: &[u8], arena: &mut Arena, stacks: &mut Stacks) {
    if arena.definitions.known.len() + MOST_PER_PICKLE > MOST_DEFINITIONS
        || arena.resident.nodes() > MOST_NODES
    {
        arena.forget_definitions();
    }
    let found = Machine::new(input, &[], arena, stacks).find_definitions();
    for range in found.into_iter().take(MOST_PER_PICKLE) {
        Machine::new(input, &[], arena, stacks).learn(range);
    }
    arena.definitions.met_unknown = false;
}
