//! Parses sequences, dicts and instances.

use super::super::column::{Column, Target};
use super::super::containers::distinct;
use super::super::store::Layout;
use super::Parser;
use super::definitions::Known;
use super::scanner::{Class, is_named};
use crate::pickle::opcode as op;
use crate::python::has_views;
use crate::unpack::report::LossKind;
use crate::unpack::types::same_bytes;

/// CPython adds to a container in batches of this many.
const BATCH: usize = 1000;

/// The opcodes that add one item, and a batch of them, to a kind of container.
struct Adding(Option<u8>, u8);

const TO_LIST: Adding = Adding(Some(op::APPEND), op::APPENDS);
const TO_SET: Adding = Adding(None, op::ADDITEMS);
const TO_DICT: Adding = Adding(Some(op::SETITEM), op::SETITEMS);

/// The opcode that ends a tuple of `len` items, which is not empty.
#[inline(always)]
pub(super) fn tuple_opcode(len: usize, is_marked: bool) -> Option<u8> {
    match (len, is_marked) {
        (0, _) => None,
        (_, true) => Some(op::TUPLE),
        _ => [op::TUPLE1, op::TUPLE2, op::TUPLE3].get(len - 1).copied(),
    }
}

impl Parser<'_> {
    /// Parses what is added to a container that has just been made, and gives how many there were.
    #[inline(always)]
    fn contents(
        &mut self,
        column: &mut Column,
        Adding(one, many): Adding,
        mut item: impl FnMut(&mut Self, &mut Column) -> Option<()>,
    ) -> Option<usize> {
        let mut count = 0;
        while count % BATCH == 0 && self.scanner.eat([op::MARK]).is_some() {
            while self.scanner.eat([many]).is_none() {
                item(self, column)?;
                count += 1;
            }
        }
        let Some(one) = one.filter(|_| count == 0) else {
            return Some(count);
        };
        // What follows is either the only item or no part of an empty container. Only its end tells.
        let (rest, memo, losses) = (
            self.scanner.rest,
            self.scanner.memo.len(),
            self.walk.scratch.losses.len(),
        );
        if item(self, column).is_some() && self.scanner.eat([one]).is_some() {
            return Some(1);
        }
        self.retries = self
            .retries
            .checked_sub(1 + rest.len() - self.scanner.rest.len())?;
        self.scanner.rest = rest;
        self.scanner.memo.truncate(memo);
        self.walk.scratch.losses.truncate(losses);
        column.truncate(column.len());
        Some(0)
    }

    /// A list, a set, a tuple or an array, as a list.
    #[inline]
    pub(super) fn sequence(&mut self, column: &mut Column, opcode: u8) -> Option<()> {
        let holds_numbers = || {
            matches!(
                column.children[0].target,
                Target::Int64 | Target::Float64 | Target::Number(_) | Target::Bool | Target::List
            )
        };
        let len = match opcode {
            op::EMPTY_LIST => {
                if column.is_array {
                    self.walk.lose(column, LossKind::Container);
                }
                self.scanner.make(opcode)?;
                self.contents(column, TO_LIST, Self::item)?
            }
            op::EMPTY_SET => {
                self.walk.lose(column, LossKind::Container);
                self.scanner
                    .make(opcode)
                    .and_then(|()| self.contents(column, TO_SET, Self::item))?
            }
            op::EMPTY_TUPLE => {
                self.walk.lose(column, LossKind::Container);
                self.scanner.eat([opcode]).map(|()| 0)?
            }
            op::SHORT_BINUNICODE | op::BINGET | op::LONG_BINGET if holds_numbers() => {
                return self.ndarray(column);
            }
            _ => return self.tuple(column),
        };
        column.takes_items(len).then(|| column.end_list().ok())?
    }

    #[inline(always)]
    fn item(&mut self, list: &mut Column) -> Option<()> {
        self.value(&mut list.children[0])
    }

    /// A tuple that is not empty, as a list or as a struct.
    #[inline]
    pub(super) fn tuple(&mut self, column: &mut Column) -> Option<()> {
        let (is_list, is_marked) = (
            matches!(column.target, Target::List),
            self.scanner.eat([op::MARK]).is_some(),
        );
        let mut len = 0;
        loop {
            self.value(column.children.get_mut(if is_list { 0 } else { len })?)?;
            len += 1;
            if self.scanner.make(tuple_opcode(len, is_marked)?).is_some() {
                break;
            }
        }
        self.walk.lose(column, LossKind::Container);
        let fits = if is_list {
            column.takes_items(len)
        } else {
            len == column.children.len()
        };
        fits.then(|| column.end_list().ok())?
    }

    pub(super) fn map(&mut self, column: &mut Column) -> Option<()> {
        let start = column.children[0].len();
        self.scanner.make(op::EMPTY_DICT)?;
        self.contents(column, TO_DICT, |this, column| {
            this.value(&mut column.children[0])
                .filter(|()| !column.children[0].store.ends_with_null())?;
            this.value(&mut column.children[1])
        })?;
        debug_assert!(column.store.layout == Layout::List);
        distinct(&column.children[0], start, &mut self.walk.scratch.order)
            .is_none()
            .then(|| column.end_list().ok())?
    }

    #[inline]
    pub(super) fn dict_as_struct(&mut self, column: &mut Column) -> Option<()> {
        column.keys().class.is_none().then_some(())?;
        let filled = self.fields(column, false)?;
        self.end_row(column, filled)
    }

    /// An instance with a dict of attributes, or one of an imported class with arguments alone.
    #[inline]
    pub(super) fn instance(&mut self, column: &mut Column) -> Option<()> {
        let (expected, class_child) = match &column.target {
            Target::Struct(keys) => (keys.class.as_deref(), keys.class_child),
            _ => return None,
        };
        let class = self.scanner.class()?;
        let (parts, cost, fits): ([&[u8]; 3], _, _) = match class {
            Class::Imported(module, name) if !has_views(module) => (
                [module, b".", name],
                (module.len() + name.len()) as u64,
                expected.map(|class| is_named(module, name, class)),
            ),
            Class::Embedded(_, Known::Class { name, cost }) => (
                [name.as_bytes(), b"", b""],
                *cost,
                expected.map(|class| same_bytes(class.as_bytes(), name.as_bytes())),
            ),
            _ => return None,
        };
        // The name must end up somewhere, since nothing else would check that it is UTF-8.
        fits.unwrap_or(class_child.is_some())
            .then(|| self.walk.budget.spend(cost).ok())??;
        let mut filled = 0;
        if let Some(child) = class_child.map(|index| &mut column.children[index]) {
            matches!(child.target, Target::Utf8 if !self.walk.scratch.only_str).then_some(())?;
            parts
                .iter()
                .for_each(|part| child.store.bytes.extend_from_slice(part));
            child.store.end_value(child.store.bytes.len()).ok()?;
            filled += 1;
        }
        let is_imported = matches!(class, Class::Imported(..));
        let has_args = self.scanner.eat([op::EMPTY_TUPLE]).is_none();
        if has_args {
            let index = column.keys().args_child.filter(|_| is_imported)?;
            let args = Some(&mut column.children[index])
                .filter(|args| matches!(args.target, Target::List | Target::Tuple))?;
            filled += self.tuple(args).map(|()| 1)?;
        }
        self.scanner
            .make(op::NEWOBJ)
            .or_else(|| self.scanner.make(op::REDUCE))?;
        if !has_args {
            let has_slots = is_imported && self.scanner.eat([op::NONE]).is_some();
            filled += self.fields(column, true)?;
            if has_slots {
                self.scanner.make(op::TUPLE2)?;
            }
            self.scanner.eat([op::BUILD])?;
        }
        self.end_row(column, filled)
    }

    /// Fills the children that the keys of a dict name, and gives how many they are.
    #[inline(always)]
    fn fields(&mut self, column: &mut Column, are_attributes: bool) -> Option<usize> {
        let (mut next, mut is_reordered) = (0, false);
        self.scanner.make(op::EMPTY_DICT)?;
        let class_is_filled = are_attributes && column.keys().class_child.is_some();
        let row = column.len();
        let count = self.contents(
            column,
            TO_DICT,
            #[inline(always)]
            |this, column| {
                let is_next = column
                    .children
                    .get(next)
                    .is_some_and(|child| this.scanner.eat_key(&child.spelling));
                let index = if is_next {
                    next
                } else {
                    let index = this.key(column, next, are_attributes)?;
                    is_reordered |= index < next;
                    index
                };
                next = index + 1;
                this.value(
                    column
                        .children
                        .get_mut(index)
                        .filter(|child| child.len() == row)?,
                )
            },
        )?;
        if is_reordered && !are_attributes {
            self.walk.lose(column, LossKind::KeyOrder);
        }
        // Finding the dict empty has taken back the name of the class too.
        (count > 0 || !class_is_filled).then_some(count)
    }

    /// The child that the next key names, which is most likely the one at `guess`.
    #[inline(never)]
    fn key(&mut self, column: &Column, guess: usize, is_attribute: bool) -> Option<usize> {
        // Such names may mean that the dict is no set of attributes.
        let key = self
            .text()
            .filter(|key| !(is_attribute && key.starts_with(b"__")))?;
        let keys = &column.keys().keys;
        match keys.get_index(guess) {
            Some((expected, ())) if same_bytes(expected.as_bytes(), key) => Some(guess),
            _ => keys.get_index_of(str::from_utf8(key).ok()?),
        }
    }

    #[inline(always)]
    fn end_row(&mut self, column: &mut Column, filled: usize) -> Option<()> {
        if filled < column.children.len() {
            self.walk
                .fill_missing(&mut column.children, column.store.len)
                .ok()?;
        }
        column.store.len += 1;
        Some(())
    }
}
