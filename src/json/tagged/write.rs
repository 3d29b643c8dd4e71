//! Writing the tagged form.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::{MARKER, VERSION, storage};
use crate::error::Result;
use crate::json::array::FORMAT;
use crate::json::sink::Sink;
use crate::limits::Budget;
use crate::pickle::{Construction, Entries, Id, Items, Kind, Object, Text, Value};
use crate::python::has_repeats;

/// Immutable text up to this long is repeated, not shared, which reads better.
const SHORT: usize = 64;

/// Appends `root` in an envelope. With `may_be_bare`, a value that needs no tag gets none.
pub(in crate::json) fn write(out: &mut Vec<u8>, root: Value<'_>, may_be_bare: bool) -> Result<()> {
    let sink = &mut Sink {
        out,
        budget: &mut Budget::of(root),
        scratch: &mut Vec::new(),
        splits_at_surrogates: false,
    };
    let start = sink.out.len();
    sink.byte(b'{');
    sink.str(MARKER);
    sink.byte(b':');
    sink.int(VERSION);
    sink.raw(r#","value":"#);
    let head = start..sink.out.len();
    let mut writer = TaggedWriter {
        uses: count_uses(root, sink.budget)?,
        tasks: vec![Task::Value(root)],
        labels: 0,
        has_tags: false,
    };
    while let Some(task) = writer.tasks.pop() {
        writer.step(sink, task)?;
    }
    match writer.has_tags || !may_be_bare {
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
    /// The rest of a container's children, and how many came before.
    Children(
        Box<dyn Iterator<Item = Value<'g>> + 'g>,
        &'static Punctuation,
        usize,
    ),
}

/// What comes before the first child, before an odd one, before another even one, and at the end.
type Punctuation = [&'static str; 4];

const ARRAY: &Punctuation = &["[", ",", ",", "]"];
const OBJECT: &Punctuation = &["{", ":", ",", "}"];
/// An array of `[key, value]`, which is never empty.
const PAIRS: &Punctuation = &["[[", ",", "],[", "]]"];

fn alternating(entries: Entries<'_>) -> impl Iterator<Item = Value<'_>> {
    entries.iter().flat_map(<[_; 2]>::from)
}

impl<'g> Task<'g> {
    fn array(items: Items<'g>) -> Self {
        Self::Children(Box::new(items.iter()), ARRAY, 0)
    }

    fn entries(entries: Entries<'g>, punctuation: &'static Punctuation) -> Self {
        Self::Children(Box::new(alternating(entries)), punctuation, 0)
    }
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
            Kind::Dict(entries) => alternating(entries).try_for_each(meet)?,
            Kind::PersistentId(id) if value.external().is_none() => meet(id)?,
            Kind::Object(object) => {
                let items = [object.args(), object.items(), object.members()];
                let entries = [object.entries(), object.states()];
                ([object.callable(), object.kwargs_value()].into_iter())
                    .chain(items.into_iter().flatten())
                    .chain(entries.into_iter().flat_map(alternating))
                    .try_for_each(meet)?;
            }
            _ => {}
        }
    }
    Ok(uses)
}

struct TaggedWriter<'g> {
    uses: HashMap<Identity, Uses>,
    tasks: Vec<Task<'g>>,
    labels: usize,
    has_tags: bool,
}

impl<'g> TaggedWriter<'g> {
    fn step(&mut self, sink: &mut Sink<'_>, task: Task<'g>) -> Result<()> {
        match task {
            Task::Value(value) => return self.value(sink, value),
            Task::Raw(text) => sink.raw(text),
            Task::Children(mut children, punctuation @ [open, odd, even, close], index) => {
                if index == 0 {
                    sink.raw(open);
                }
                let Some(child) = children.next() else {
                    sink.raw(close);
                    return Ok(());
                };
                if index > 0 {
                    sink.raw(if index % 2 == 1 { odd } else { even });
                }
                self.tasks
                    .push(Task::Children(children, punctuation, index + 1));
                return self.value(sink, child);
            }
        }
        Ok(())
    }

    /// Writes `{"name":`, and closes it after the tasks that are added next.
    fn tag(&mut self, sink: &mut Sink<'_>, name: &str) {
        self.has_tags = true;
        sink.byte(b'{');
        sink.str(name);
        sink.byte(b':');
        self.tasks.push(Task::Raw("}"));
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
            Kind::List(items) => self.tasks.push(Task::array(items)),
            Kind::Tuple(items) => self.wrap(sink, "$tuple", Task::array(items)),
            Kind::Set(items) => self.wrap(sink, "$set", Task::array(items)),
            Kind::FrozenSet(items) => self.wrap(sink, "$frozenset", Task::array(items)),
            Kind::Dict(entries)
                if entries.iter().all(|(key, _)| self.is_name(key))
                    && !has_repeats(entries.iter().map(|(key, _)| key.as_str())) =>
            {
                self.tasks.push(Task::entries(entries, OBJECT));
            }
            Kind::Dict(entries) => self.wrap(sink, "$dict", Task::entries(entries, PAIRS)),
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
                    self.tasks.push(Task::Raw("]"));
                    self.bytes(sink, "$bytes", &blob)?;
                }
                None => self.wrap(sink, "$persistent", Task::Value(id)),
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

    fn wrap(&mut self, sink: &mut Sink<'_>, tag: &str, content: Task<'g>) {
        self.tag(sink, tag);
        self.tasks.push(content);
    }

    fn object(&mut self, sink: &mut Sink<'_>, object: Object<'g>) {
        let tag = match object.construction() {
            Construction::Call => "$call",
            Construction::New => "$new",
            Construction::Classic => "$classic",
        };
        self.tag(sink, tag);
        let array = |items: Items<'g>| (!items.is_empty()).then(|| Task::array(items));
        let pairs = |pairs: Entries<'g>| (!pairs.is_empty()).then(|| Task::entries(pairs, PAIRS));
        let states = object.states();
        let is_one_build = states.len() == 1 && states.iter().all(|(setter, _)| setter.is_none());
        let kwargs = object.kwargs().map(|_| Task::Value(object.kwargs_value()));
        let parts = [
            ("", Some(Task::Value(object.callable()))),
            (r#","args":"#, array(object.args())),
            (r#","kwargs":"#, kwargs),
            (r#","items":"#, array(object.items())),
            (r#","entries":"#, pairs(object.entries())),
            (r#","members":"#, array(object.members())),
            match is_one_build {
                true => (r#","state":"#, object.state().map(Task::Value)),
                false => (r#","states":"#, pairs(states)),
            },
        ];
        for (name, part) in parts.into_iter().rev() {
            if let Some(part) = part {
                self.tasks.extend([part, Task::Raw(name)]);
            }
        }
    }
}

fn write_str(sink: &mut Sink<'_>, text: &str) -> Result<()> {
    sink.budget.spend(text.len() as u64)?;
    sink.str(text);
    Ok(())
}
