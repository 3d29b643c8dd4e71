//! A pickle that is decoded together with which opcodes wrote each value.
//!
//! What a [`Scanner`](super::Scanner) should expect of later pickles is taken from such a sample.

mod literals;

use std::ops::Range;

use super::arena::{Arena, Slot, Tag};
use super::graph::Graph;
use super::machine::{Machine, Stacks};
use super::opcode::{self as op, Cursor};
use super::scanner::Atom;
use super::template::Template;
use super::value::{Id, Value};
use crate::limits::Limits;

/// One place at which a [`Sample`] writes or fetches a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Written(usize);

struct Node {
    slot: Slot,
    /// All the opcodes that make the value and fill it.
    span: Range<usize>,
    /// The values that those opcodes take from the stack.
    operands: Vec<Written>,
    /// The container that the value is put into, and its index there.
    place: Option<(Slot, usize)>,
    /// The length of the memo before its first opcode.
    memo_start: usize,
    /// Where the value was written, if it is only fetched here.
    source: Option<Written>,
    atom: Option<Atom>,
    is_memoized: bool,
    /// Its number, once that has been asked for.
    constant: Option<Option<u32>>,
}

pub(crate) struct Sample<'a> {
    input: &'a [u8],
    arena: Arena,
    protocol: u8,
    nodes: Vec<Node>,
    root: Written,
    memo: Vec<Written>,
    /// The offset of the opcode that makes each memo entry.
    puts: Vec<usize>,
    /// The offsets of the calls that their arguments can turn into a builtin (see `fold`).
    foldable: Vec<usize>,
}

impl<'a> Sample<'a> {
    /// A pickle with more opcodes than this is no sample.
    pub(crate) const MOST_OPCODES: usize = 1 << 18;

    /// `None` unless the pickle is written as picklers write trees: each value is complete before it
    /// leaves the stack, and the memo only grows.
    pub(crate) fn new(input: &'a [u8], limits: Limits) -> Option<Self> {
        let [op::PROTO, protocol @ 2..=5, ..] = *input else {
            return None;
        };
        let (mut arena, mut stacks) = (Arena::default(), Stacks::default());
        arena.limits = limits;
        let mut machine = Machine::new(input, &[], &mut arena, &mut stacks);
        machine.protocol = protocol;
        let (mut nodes, mut stack) = (Vec::<Node>::new(), Vec::<Written>::new());
        let (mut memo, mut marks, mut foldable) = (Vec::new(), Vec::new(), Vec::new());
        let mut puts = Vec::new();
        let mut cursor = Cursor { input, position: 2 };
        for _ in 0..Self::MOST_OPCODES {
            let position = cursor.position;
            let (opcode, end) = (cursor.skip_instruction().ok()?, cursor.position);
            match opcode {
                op::FRAME => continue,
                op::STOP => break,
                op::REDUCE if machine.may_fold() => foldable.push(position),
                op::PROTO | op::DUP | op::POP_MARK | op::GET | op::PUT => return None,
                op::LIST | op::DICT | op::INST | op::OBJ | op::BINPERSID => return None,
                op::READONLY_BUFFER => return None,
                _ => {}
            }
            // Without the bytes that follow, the machine runs no second opcode along with this one.
            let input = &input[..end];
            machine.step_once(&mut Cursor { input, position }).ok()?;
            if opcode == op::MARK {
                marks.push((position, memo.len()));
                continue;
            }
            let is_marked = machine.stacks.marks.len() < marks.len();
            let mark = marks.pop_if(|_| is_marked);
            let (&slot, below) = machine.stacks.values.split_last()?;
            let is_put = matches!(opcode, op::MEMOIZE | op::BINPUT | op::LONG_BINPUT);
            let filled = match opcode {
                op::APPEND | op::APPENDS => Some(Tag::List),
                op::SETITEM | op::SETITEMS => Some(Tag::Dict),
                op::ADDITEMS => Some(Tag::Set),
                _ => None,
            };
            let is_change = is_put || filled.is_some() || matches!(opcode, op::BUILD | op::POP);
            let operands = stack.split_off(below.len() + usize::from(is_change));
            let container = match filled {
                Some(tag) if slot.is(Tag::Object) => Some(machine.arena.contents(slot, tag)),
                Some(_) => Some(slot),
                None => (!is_change && opcode != op::REDUCE).then_some(slot),
            };
            if let Some(container) = container {
                let len = machine.arena.elements(container).len();
                for (operand, index) in operands.iter().rev().zip((0..len).rev()) {
                    nodes[operand.0].place = Some((container, index));
                }
            }
            if is_change {
                let top = *stack.last()?;
                let node = &mut nodes[top.0];
                // What a POP leaves on top may lie below a MARK, or it has popped that.
                let is_under_mark = marks.last().is_some_and(|mark| mark.0 > node.span.start);
                if node.source.is_some() || is_under_mark || (opcode == op::POP && is_marked) {
                    return None;
                }
                node.span.end = end;
                node.operands.extend(operands);
                node.atom = node.atom.filter(|_| is_put && slot.is_bytes());
                memo.extend(is_put.then_some(top));
                puts.extend(is_put.then_some(position));
                let is_repeat = is_put && std::mem::replace(&mut node.is_memoized, true);
                if is_repeat || machine.stacks.memo.len() != memo.len() {
                    return None;
                }
                continue;
            }
            let first = operands.first().map(|first| &nodes[first.0]);
            let (start, memo_start) = (mark.or(first.map(|n| (n.span.start, n.memo_start))))
                .unwrap_or((position, memo.len()));
            let source = fetched(&input[position..]).map(|index| memo[index]);
            let atom = match source {
                Some(source) => nodes[source.0].atom,
                None => Atom::read(input, position).map(|(atom, _)| atom),
            };
            stack.push(Written(nodes.len()));
            nodes.push(Node {
                slot,
                span: start..end,
                operands,
                place: None,
                memo_start,
                source,
                atom,
                is_memoized: false,
                constant: None,
            });
        }
        let is_whole = input[cursor.position - 1..] == [op::STOP] && marks.is_empty();
        let [root] = stack[..].try_into().ok().filter(|_| is_whole)?;
        Some(Self {
            input,
            arena,
            protocol,
            nodes,
            root,
            memo,
            puts,
            foldable,
        })
    }

    pub(crate) fn input(&self) -> &'a [u8] {
        self.input
    }

    /// How many values it writes or fetches.
    pub(crate) fn values(&self) -> usize {
        self.nodes.len()
    }

    pub(crate) fn root(&self) -> Written {
        self.root
    }

    pub(crate) fn span(&self, written: Written) -> Range<usize> {
        self.nodes[written.0].span.clone()
    }

    /// The first opcode of a list, a set or a dict that starts out empty.
    pub(crate) fn opener(&self, written: Written) -> Option<u8> {
        let node = &self.nodes[written.0];
        let opener = match node.slot.tag() {
            Tag::List => op::EMPTY_LIST,
            Tag::Set => op::EMPTY_SET,
            Tag::Dict => op::EMPTY_DICT,
            _ => return None,
        };
        (self.input[node.span.start] == opener).then_some(opener)
    }

    /// The elements of a container, or what an object is given after its callable.
    pub(crate) fn operands(&self, written: Written) -> &[Written] {
        let node = &self.nodes[written.0];
        let has_callable = node.slot.is(Tag::Object) && !node.operands.is_empty();
        &node.operands[usize::from(has_callable)..]
    }

    pub(crate) fn atom(&self, written: Written) -> Option<Atom> {
        self.nodes[written.0].atom
    }

    pub(crate) fn id(&self, written: Written) -> Id {
        Id(self.nodes[written.0].slot)
    }

    pub(crate) fn is_object(&self, written: Written) -> bool {
        self.nodes[written.0].slot.is(Tag::Object)
    }

    pub(crate) fn is_fetched(&self, written: Written) -> bool {
        self.nodes[written.0].source.is_some()
    }

    /// Whether the value is put into a container, and not as a key. Only such a one can be replaced.
    pub(crate) fn is_element(&self, written: Written) -> bool {
        let place = self.nodes[written.0].place;
        place.is_some_and(|(container, index)| !container.is(Tag::Dict) || index % 2 == 1)
    }

    /// What `look` makes of a value in which some [elements](Self::is_element) are replaced by ints.
    pub(crate) fn look<T>(
        &mut self,
        written: Written,
        replaced: impl IntoIterator<Item = (Written, i64)>,
        look: impl FnOnce(Value<'_>) -> T,
    ) -> T {
        let slots = replaced.into_iter().map(|(at, int)| (at, Slot::int(int)));
        self.with_slots(written, &Vec::from_iter(slots), look)
    }

    fn with_slots<T>(
        &mut self,
        written: Written,
        replaced: &[(Written, Slot)],
        look: impl FnOnce(Value<'_>) -> T,
    ) -> T {
        replaced.iter().for_each(|&(at, slot)| self.set(at, slot));
        let root = self.nodes[written.0].slot;
        let found = look(Graph::over(&self.arena, self.input, root, self.input.len()).root());
        for &(at, _) in replaced {
            self.set(at, self.nodes[at.0].slot);
        }
        found
    }

    fn set(&mut self, element: Written, slot: Slot) {
        let (container, index) = self.nodes[element.0].place.expect("it is an element");
        let start = match container.tag() {
            Tag::Tuple | Tag::FrozenSet => container.index(),
            _ => self.arena.runs[container.index()].range().start,
        };
        self.arena.items[start + index] = slot;
    }

    /// A copy of a value, in which the elements `holes` are left open.
    pub(crate) fn template(&mut self, written: Written, holes: &[Written]) -> Option<Template> {
        let open = Vec::from_iter((holes.iter().zip(0..)).map(|(&at, n)| (at, Template::hole(n))));
        self.with_slots(written, &open, |value| Template::new(value, holes.len()))
    }
}

/// The memo index that `opcode` fetches.
fn fetched(opcode: &[u8]) -> Option<usize> {
    match *opcode {
        [op::BINGET, index] => Some(index.into()),
        [op::LONG_BINGET, a, b, c, d] => Some(u32::from_le_bytes([a, b, c, d]) as usize),
        _ => None,
    }
}
