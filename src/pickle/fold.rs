//! Builtins that old protocols spell as calls.
//!
//! Sets have had opcodes since protocol 4, bytes since 3 and bytearrays since 5. Folding the older
//! spellings gives a value the same [`Kind`](super::Kind) whichever protocol wrote it.

use super::arena::{Slot, Source, Tag};
use super::machine::Machine;
use super::object::Construction;
use crate::error::Result;

impl Machine<'_> {
    /// The builtin that `callable(*args)` spells, if it does.
    #[inline(never)]
    pub(super) fn fold(&mut self, callable: Slot, args: Slot) -> Result<Option<Slot>> {
        let tag = match self.spelled(callable, args) {
            Some(Tag::Dict) => return self.python2_ordered_dict(callable, args),
            Some(tag) => tag,
            None => return Ok(None),
        };
        let builtin = match (tag, self.arena.elements(args)) {
            (Tag::Set | Tag::FrozenSet, &[]) => Some(self.set(tag, Slot::EMPTY_TUPLE)?),
            (Tag::Set | Tag::FrozenSet, &[list]) if list.is(Tag::List) => {
                Some(self.set(tag, list)?)
            }
            (Tag::Bytes | Tag::ByteArray, &[]) => Some(self.arena.bytes(tag, &[])),
            (Tag::ByteArray, &[bytes])
                if bytes.is(Tag::Bytes) && bytes.source() != Source::Buffer =>
            {
                self.budget.spend(bytes.len() as u64)?;
                let copy = self.span(bytes).to_vec();
                Some(self.arena.bytes(tag, &copy))
            }
            (Tag::Bytes | Tag::ByteArray, &[text, codec])
                if text.is(Tag::Str) && matches!(self.short_str(codec), "latin1" | "latin-1") =>
            {
                self.budget.spend(text.len() as u64)?;
                latin1(self.span(text)).map(|bytes| self.arena.bytes(tag, &bytes))
            }
            _ => None,
        };
        self.arena.folded.extend(builtin.map(|_| callable));
        Ok(builtin)
    }

    /// The type that `callable(*args)` spells if the arguments are right.
    #[inline]
    fn spelled(&self, callable: Slot, args: Slot) -> Option<Tag> {
        let [module, name] =
            self.arena.globals[callable.is(Tag::Global).then(|| callable.index())?];
        Some(match (self.span(module), self.span(name)) {
            (b"builtins", b"set") => Tag::Set,
            (b"builtins", b"frozenset") => Tag::FrozenSet,
            (b"builtins", b"bytearray") => Tag::ByteArray,
            (b"builtins", b"bytes") => Tag::Bytes,
            (b"_codecs", b"encode") if args.len() == 2 => Tag::Bytes,
            (b"collections", b"OrderedDict") => Tag::Dict,
            _ => return None,
        })
    }

    /// Whether it depends on the arguments on the stack if a REDUCE is folded.
    pub(super) fn may_fold(&self) -> bool {
        matches!(self.stacks.values[..], [.., callable, args]
            if self.protocol < 5 && args.len() > 0 && self.spelled(callable, args).is_some())
    }

    fn set(&mut self, tag: Tag, list: Slot) -> Result<Slot> {
        self.budget.spend_values(self.arena.elements(list).len())?;
        let members = self.arena.elements(list).to_vec();
        self.arena
            .limits
            .check_nodes(self.arena.items.len() + members.len())?;
        if tag == Tag::FrozenSet {
            return Ok(self.arena.immutable(tag, &members));
        }
        let set = self.arena.mutable(tag);
        self.arena.extend(set, &members);
        Ok(set)
    }

    /// Python 2 gives an `OrderedDict` its entries as an argument: a list of two-item lists.
    fn python2_ordered_dict(&mut self, class: Slot, args: Slot) -> Result<Option<Slot>> {
        let arena = &mut *self.arena;
        let pairs = match *arena.elements(args) {
            [list] if list.is(Tag::List) => arena.elements(list),
            _ => return Ok(None),
        };
        self.budget.spend_values(2 * pairs.len())?;
        if !pairs
            .iter()
            .all(|&pair| pair.is(Tag::List) && arena.elements(pair).len() == 2)
        {
            return Ok(None);
        }
        let entries: Vec<Slot> = pairs
            .iter()
            .flat_map(|&pair| arena.elements(pair))
            .copied()
            .collect();
        let object = arena.call(Construction::Call, class, Slot::EMPTY_TUPLE, Slot::NONE);
        let dict = arena.contents(object, Tag::Dict);
        arena.extend(dict, &entries);
        Ok(Some(object))
    }

    pub(super) fn span(&self, slot: Slot) -> &[u8] {
        self.arena.span(self.input, slot)
    }

    /// A string that is short enough to be a name that we know; otherwise empty.
    pub(super) fn short_str(&self, slot: Slot) -> &str {
        match slot.tag() {
            Tag::Str | Tag::Py2Text if slot.len() <= 64 => {
                std::str::from_utf8(self.span(slot)).unwrap_or("")
            }
            _ => "",
        }
    }
}

fn latin1(utf8: &[u8]) -> Option<Vec<u8>> {
    std::str::from_utf8(utf8)
        .ok()?
        .chars()
        .map(|c| u8::try_from(c).ok())
        .collect()
}
