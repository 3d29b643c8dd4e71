//! Writing the tagged form.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::{MARKER, VERSION, storage};
use crate::error::Result;
use crate::json::array::FORMAT;
use crate::json::sink::Sink;
use crate::limits::Budget;
use crate::pickle::{Construction, EntriesIter, Id, ItemsIter, Kind, Object, Text, Value};
use crate::python::has_repeats;

/// Immutable text up to this long is repeated, not shared, which reads better.
const SHORT: usize = 64;

/// When a value is marked as tagged.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::json) enum Envelope {
    Always,
    /// Only if plain JSON would not read back the same.
    IfNeeded,
}

pub(in crate::json) fn write(
    sink: &mut Sink<'_>,
    root: Value<'_>,
    envelope: Envelope,
) -> Result<()> {
    let start = sink.out.len();
    sink.byte(b'{');
    sink.str(MARKER);
    sink.byte(b':');
    sink.int(VERSION);
    sink.raw(r#","value":"#);
    let head = start..sink.out.len();
    let mut walk = Walk {
        uses: count_uses(root, sink.budget)?,
        tasks: vec![Task::Value(root)],
        labels: 0,
        has_tags: false,
    };
    while let Some(task) = walk.tasks.pop() {
        walk.step(sink, task)?;
    }
    match walk.has_tags || envelope == Envelope::Always {
        true => sink.byte(b'}'),
        false => _ = sink.out.drain(head),
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Identity {
    Value(Id),
    /// A checkpoint names a storage anew for each tensor on it, so its address stands for it.
    Storage(usize),
}

#[derive(Clone, Copy)]
enum Uses {
    One,
    Many,
    Labelled(usize),
}

/// The identity of a value whose sharing is kept.
fn identity(value: Value<'_>) -> Option<Identity> {
    if let Some(bytes @ [_, ..]) = value.external() {
        return Some(Identity::Storage(bytes.as_ptr().addr()));
    }
    let kept = match value.kind() {
        Kind::None | Kind::Bool(_) | Kind::Int(_) | Kind::Float(_) | Kind::Extension(_) => false,
        Kind::BigInt(big) => big.as_le_bytes().len() > SHORT,
        Kind::Str(text) => text.len() > SHORT,
        Kind::SurrogateStr(text) => text.as_bytes().len() > SHORT,
        Kind::Py2Str(bytes) | Kind::Bytes(bytes) => bytes.len() > SHORT,
        Kind::Global(global) => global.module().len() + global.name().len() > 2 * SHORT,
        Kind::Tuple(items) | Kind::FrozenSet(items) => !items.is_empty(),
        _ => true,
    };
    kept.then(|| Identity::Value(value.id()))
}

/// What is left to write. The last is done first.
enum Task<'g> {
    Value(Value<'g>),
    Raw(&'static str),
    /// These three go on to their closing bracket, and say what comes before the next child.
    Items(ItemsIter<'g>, &'static str),
    Members(EntriesIter<'g>, &'static str),
    Pairs(EntriesIter<'g>, &'static str),
}

fn count_uses(root: Value<'_>, budget: &mut Budget) -> Result<HashMap<Identity, Uses>> {
    let (mut uses, mut unopened) = (HashMap::default(), Vec::new());
    let mut meet = |value, unopened: &mut Vec<_>| {
        match identity(value).map(|identity| uses.entry(identity)) {
            Some(Entry::Occupied(mut known)) => _ = known.insert(Uses::Many),
            Some(Entry::Vacant(new)) => {
                new.insert(Uses::One);
                unopened.push(value);
            }
            None => {}
        }
        budget.spend_values(1)
    };
    meet(root, &mut unopened)?;
    while let Some(value) = unopened.pop() {
        let mut meet = |value| meet(value, &mut unopened);
        match value.kind() {
            Kind::Tuple(items) | Kind::List(items) | Kind::Set(items) | Kind::FrozenSet(items) => {
                items.iter().try_for_each(meet)?;
            }
            Kind::Dict(entries) => entries.iter().flat_map(<[_; 2]>::from).try_for_each(meet)?,
            Kind::PersistentId(id) if value.external().is_none() => meet(id)?,
            Kind::Object(object) => {
                let pairs = object.entries().iter().chain(object.states());
                ([object.callable(), object.kwargs_value()].into_iter())
                    .chain(
                        [object.args(), object.items(), object.members()]
                            .into_iter()
                            .flatten(),
                    )
                    .chain(pairs.flat_map(<[_; 2]>::from))
                    .try_for_each(meet)?;
            }
            _ => {}
        }
    }
    Ok(uses)
}

struct Walk<'g> {
    uses: HashMap<Identity, Uses>,
    tasks: Vec<Task<'g>>,
    labels: usize,
    has_tags: bool,
}

impl<'g> Walk<'g> {
    fn step(&mut self, sink: &mut Sink<'_>, task: Task<'g>) -> Result<()> {
        match task {
            Task::Value(value) => return self.value(sink, value),
            Task::Raw(text) => sink.raw(text),
            Task::Items(mut items, before) => match items.next() {
                None => sink.byte(b']'),
                Some(item) => {
                    sink.raw(before);
                    self.then([Task::Value(item), Task::Items(items, ",")]);
                }
            },
            Task::Members(mut entries, before) => match entries.next() {
                None => sink.byte(b'}'),
                Some((key, value)) => {
                    sink.raw(before);
                    let [key, value] = [key, value].map(Task::Value);
                    self.then([key, Task::Raw(":"), value, Task::Members(entries, ",")]);
                }
            },
            Task::Pairs(mut entries, before) => match entries.next() {
                None => sink.byte(b']'),
                Some((key, value)) => {
                    sink.raw(before);
                    sink.byte(b'[');
                    let [key, value] = [key, value].map(Task::Value);
                    let rest = Task::Pairs(entries, ",");
                    self.then([key, Task::Raw(","), value, Task::Raw("]"), rest]);
                }
            },
        }
        Ok(())
    }

    /// Does these next, in order.
    fn then<const N: usize>(&mut self, tasks: [Task<'g>; N]) {
        self.tasks.extend(tasks.into_iter().rev());
    }

    /// Writes `{"name":`, and closes it after the tasks that are added next.
    fn tag(&mut self, sink: &mut Sink<'_>, name: &str) {
        self.has_tags = true;
        sink.byte(b'{');
        sink.str(name);
        sink.byte(b':');
        self.then([Task::Raw("}")]);
    }

    fn value(&mut self, sink: &mut Sink<'_>, value: Value<'g>) -> Result<()> {
        match identity(value).and_then(|identity| self.uses.get_mut(&identity)) {
            Some(&mut Uses::Labelled(label)) => {
                self.tag(sink, "$ref");
                sink.int(label);
                return Ok(());
            }
            Some(uses @ Uses::Many) => {
                self.labels += 1;
                *uses = Uses::Labelled(self.labels);
                self.tag(sink, "$id");
                sink.int(self.labels);
                sink.raw(r#","value":"#);
            }
            _ => {}
        }
        match value.kind() {
            Kind::None => sink.raw("null"),
            Kind::Bool(value) => sink.bool(value),
            Kind::Int(value) => sink.int(value),
            Kind::BigInt(big) => sink.big_int(big, value.graph().limits())?,
            Kind::Float(value) => self.float(sink, value),
            Kind::Str(text) => write_str(sink, text)?,
            Kind::SurrogateStr(text) => self.surrogate_str(sink, text)?,
            Kind::Py2Str(ascii) if ascii.is_ascii() => {
                write_str(sink, value.as_str().unwrap_or_default())?;
            }
            Kind::Py2Str(bytes) | Kind::Bytes(bytes) => self.bytes(sink, "$bytes", bytes)?,
            Kind::ByteArray(bytes) => self.bytes(sink, "$bytearray", bytes)?,
            Kind::List(items) => self.then([Task::Raw("["), Task::Items(items.iter(), "")]),
            Kind::Tuple(items) => self.items(sink, "$tuple", items.iter()),
            Kind::Set(items) => self.items(sink, "$set", items.iter()),
            Kind::FrozenSet(items) => self.items(sink, "$frozenset", items.iter()),
            Kind::Dict(entries)
                if entries.iter().all(|(key, _)| self.is_name(key))
                    && !has_repeats(entries.iter().map(|(key, _)| key.as_str())) =>
            {
                self.then([Task::Raw("{"), Task::Members(entries.iter(), "")]);
            }
            Kind::Dict(entries) => {
                self.tag(sink, "$dict");
                self.then([Task::Raw("["), Task::Pairs(entries.iter(), "")]);
            }
            Kind::Global(global) => {
                self.tag(sink, "$global");
                sink.byte(b'[');
                write_str(sink, global.module())?;
                sink.byte(b',');
                write_str(sink, global.name())?;
                sink.byte(b']');
            }
            Kind::Extension(code) => {
                self.tag(sink, "$extension");
                sink.int(code);
            }
            Kind::PersistentId(id) => match storage::blob(value) {
                Some(blob) => {
                    self.tag(sink, "$call");
                    sink.raw(r#"{"$global":["torch.storage","_load_from_bytes"]},"args":["#);
                    self.then([Task::Raw("]")]);
                    self.bytes(sink, "$bytes", &blob)?;
                }
                None => {
                    self.tag(sink, "$persistent");
                    self.then([Task::Value(id)]);
                }
            },
            Kind::Object(object) => self.object(sink, object),
        }
        Ok(())
    }

    /// Whether a key can be the name of a member, where no reader would take it for a tag.
    fn is_name(&self, key: Value<'_>) -> bool {
        let uses = identity(key).and_then(|identity| self.uses.get(&identity));
        matches!(key.kind(), Kind::Str(name) if !name.starts_with('$') && name != FORMAT)
            && matches!(uses, None | Some(Uses::One))
    }

    fn float(&mut self, sink: &mut Sink<'_>, value: f64) {
        if !value.is_finite() {
            self.tag(sink, "$float");
        }
        match value.is_nan() && value.to_bits() != f64::NAN.to_bits() {
            true => sink.hex(&value.to_be_bytes()),
            false => sink.float(value),
        }
    }

    /// Escapes would not do: a reader joins a high surrogate to a low one that follows it.
    fn surrogate_str(&mut self, sink: &mut Sink<'_>, text: Text<'_>) -> Result<()> {
        self.tag(sink, "$str");
        sink.byte(b'[');
        for (index, (piece, surrogate)) in text.pieces().enumerate() {
            sink.separate(index);
            sink.budget.spend_values(1)?;
            write_str(sink, piece)?;
            if let Some(surrogate) = surrogate {
                sink.byte(b',');
                sink.int(surrogate);
            }
        }
        sink.byte(b']');
        Ok(())
    }

    fn bytes(&mut self, sink: &mut Sink<'_>, tag: &str, bytes: &[u8]) -> Result<()> {
        sink.budget.spend(bytes.len() as u64)?;
        self.tag(sink, tag);
        sink.base64(bytes);
        Ok(())
    }

    fn items(&mut self, sink: &mut Sink<'_>, tag: &str, items: ItemsIter<'g>) {
        self.tag(sink, tag);
        self.then([Task::Raw("["), Task::Items(items, "")]);
    }

    /// Adds the parts from the last to the first.
    fn object(&mut self, sink: &mut Sink<'_>, object: Object<'g>) {
        let tag = match object.construction() {
            Construction::Call => "$call",
            Construction::New => "$new",
            Construction::Classic => "$classic",
        };
        self.tag(sink, tag);
        let states = object.states();
        match states.iter().next() {
            None => {}
            Some((setter, state)) if setter.is_none() && states.len() == 1 => {
                self.then([Task::Raw(r#","state":"#), Task::Value(state)]);
            }
            Some(_) => self.then([Task::Raw(r#","states":["#), Task::Pairs(states.iter(), "")]),
        }
        self.part(r#","members":["#, object.members().iter());
        if !object.entries().is_empty() {
            let entries = Task::Pairs(object.entries().iter(), "");
            self.then([Task::Raw(r#","entries":["#), entries]);
        }
        self.part(r#","items":["#, object.items().iter());
        if object.kwargs().is_some() {
            let kwargs = Task::Value(object.kwargs_value());
            self.then([Task::Raw(r#","kwargs":"#), kwargs]);
        }
        self.part(r#","args":["#, object.args().iter());
        self.then([Task::Value(object.callable())]);
    }

    fn part(&mut self, opening: &'static str, items: ItemsIter<'g>) {
        if items.len() > 0 {
            self.then([Task::Raw(opening), Task::Items(items, "")]);
        }
    }
}

fn write_str(sink: &mut Sink<'_>, text: &str) -> Result<()> {
    sink.budget.spend(text.len() as u64)?;
    sink.str(text);
    Ok(())
}
