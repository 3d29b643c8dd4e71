//! `Debug` for values: the literal structure, cut off at a fixed depth and size.

use std::fmt::{self, Debug, Formatter};

use super::arena::{Slot, Tag};
use super::graph::Graph;
use super::value::{Kind, Value};

const MOST_LEVELS: usize = 16;
const MOST_VALUES: usize = 1000;
const MOST_BYTES: usize = 200;

impl Debug for Value<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Printer::new(f, self.graph).value(self.slot, 0)
    }
}

pub(super) fn slots(
    f: &mut Formatter<'_>,
    graph: &Graph<'_>,
    slots: &[Slot],
    paired: bool,
) -> fmt::Result {
    let (open, close) = if paired { ("{", "}") } else { ("[", "]") };
    Printer::new(f, graph).group(open, slots, close, 0)
}

struct Printer<'a, 'f> {
    f: &'a mut Formatter<'f>,
    graph: &'a Graph<'a>,
    values_left: usize,
}

impl<'a, 'f> Printer<'a, 'f> {
    fn new(f: &'a mut Formatter<'f>, graph: &'a Graph<'a>) -> Self {
        Self {
            f,
            graph,
            values_left: MOST_VALUES,
        }
    }

    fn value(&mut self, slot: Slot, level: usize) -> fmt::Result {
        if level > MOST_LEVELS {
            return self.f.write_str("..");
        }
        let arena = self.graph.arena();
        let (open, close) = match Value::new(self.graph, slot).kind() {
            _ if slot.is_bytes()
                && !slot.is(Tag::BigInt)
                && self.graph.bytes(slot).len() > MOST_BYTES =>
            {
                let (name, len) = (slot.tag().type_name(), self.graph.bytes(slot).len());
                return write!(self.f, "<{name} of {len} bytes>");
            }
            Kind::None => return self.f.write_str("None"),
            Kind::Bool(value) => return self.f.write_str(if value { "True" } else { "False" }),
            Kind::Int(value) => return value.fmt(self.f),
            Kind::BigInt(value) => return value.fmt(self.f),
            Kind::Float(value) => return value.fmt(self.f),
            Kind::Str(text) => return text.fmt(self.f),
            Kind::SurrogateStr(text) => return text.fmt(self.f),
            Kind::Py2Str(bytes) => return write!(self.f, "py2\"{}\"", bytes.escape_ascii()),
            Kind::Bytes(bytes) => return write!(self.f, "b\"{}\"", bytes.escape_ascii()),
            Kind::ByteArray(bytes) => {
                return write!(self.f, "bytearray(b\"{}\")", bytes.escape_ascii());
            }
            Kind::Global(global) => return write!(self.f, "{}", global.to_string().escape_debug()),
            Kind::Extension(code) => return write!(self.f, "extension({code})"),
            Kind::Tuple(_) => ("(", ")"),
            Kind::List(_) => ("[", "]"),
            Kind::Dict(_) => ("{", "}"),
            Kind::Set(_) => ("set(", ")"),
            Kind::FrozenSet(_) => ("frozenset(", ")"),
            Kind::PersistentId(_) => ("persistent(", ")"),
            Kind::Object(_) => return self.object(slot, level),
        };
        self.group(open, arena.elements(slot), close, level)
    }

    fn object(&mut self, slot: Slot, level: usize) -> fmt::Result {
        let arena = self.graph.arena();
        let call = &arena.calls[slot.index()];
        self.value(call.callable, level + 1)?;
        self.group("(", arena.elements(call.args), ")", level)?;
        let states = arena.run(call.states);
        for (open, slots, close) in [
            (" kwargs {", arena.elements(call.kwargs), "}"),
            (" items [", arena.elements(call.items), "]"),
            (" entries {", arena.elements(call.entries), "}"),
            (" members [", arena.elements(call.members), "]"),
            (" state ", &states[states.len().saturating_sub(1)..], ""),
        ] {
            if !slots.is_empty() {
                self.group(open, slots, close, level)?;
            }
        }
        Ok(())
    }

    fn group(&mut self, open: &str, slots: &[Slot], close: &str, level: usize) -> fmt::Result {
        self.f.write_str(open)?;
        for (index, &slot) in slots.iter().enumerate() {
            match index {
                0 => {}
                _ if close == "}" && index % 2 == 1 => self.f.write_str(": ")?,
                _ => self.f.write_str(", ")?,
            }
            if self.values_left == 0 {
                self.f.write_str("..")?;
                break;
            }
            self.values_left -= 1;
            self.value(slot, level + 1)?;
        }
        self.f.write_str(close)
    }
}
