//! Finding and naming the tensors in a checkpoint's graph.
//!
//! A container or module that is shared is listed under each of its names, as `state_dict()` lists
//! tied weights. Other objects often refer to each other in dense cycles, so each is entered once.

use std::collections::VecDeque;
use std::fmt::Write;

use foldhash::{HashMap, HashSet};

use super::rules::{self, View};
use super::{Checkpoint, NamedTensor};
use crate::error::Result;
use crate::limits::Budget;
use crate::pickle::{Entries, Id, Items, Kind, Object, Value};
use crate::python::torch::Layout;
use crate::python::torch_storage::StorageId;

/// The name of a tensor that is the whole checkpoint.
const ROOT_NAME: &str = "tensor";

/// The tensors, and how many other values lie beside them.
pub(super) fn list(
    checkpoint: &Checkpoint,
    root: Value<'_>,
    budget: Budget,
) -> Result<(Vec<NamedTensor>, u64)> {
    let mut lister = Lister {
        checkpoint,
        budget,
        path: String::new(),
        stack: Vec::new(),
        closed: HashSet::default(),
        postponed: VecDeque::new(),
        auxiliary: false,
        listed: HashSet::default(),
        tensors: Vec::new(),
        others: 0,
    };
    lister.run(Label::None, root)?;
    lister.auxiliary = true;
    while let Some((path, label, value)) = lister.postponed.pop_front() {
        lister.path = path;
        lister.run(label, value)?;
    }
    make_names_unique(&mut lister.tensors);
    Ok((lister.tensors, lister.others))
}

/// One part of a name.
#[derive(Clone, Copy)]
enum Label<'g> {
    None,
    Text(&'g str),
    Number(i64),
}

impl<'g> Label<'g> {
    /// A key that is neither text nor an integer is known by its position.
    fn of_key(key: Value<'g>, position: usize) -> Self {
        key.as_str().map_or_else(
            || Self::Number(key.as_i64().unwrap_or(position as i64)),
            Self::Text,
        )
    }
}

enum Step<'g> {
    /// A value, after the length of its parent's path and the label that leads on from there.
    Enter(usize, Label<'g>, Value<'g>),
    /// `before` is the number of tensors when `id` was entered.
    Leave { id: Id, before: usize },
}

struct Lister<'c, 'g> {
    checkpoint: &'c Checkpoint,
    budget: Budget,
    path: String,
    stack: Vec<Step<'g>>,
    /// Values that are skipped: those that enclose the current one, those found to hold no tensor,
    /// and objects that have been entered once.
    closed: HashSet<Id>,
    /// What `state_dict()` would leave out, with the path of its parent.
    postponed: VecDeque<(String, Label<'g>, Value<'g>)>,
    /// Whether the postponed values are being listed. A tensor that has a name by then gets no other.
    auxiliary: bool,
    listed: HashSet<Id>,
    tensors: Vec<NamedTensor>,
    /// The values that are no tensor and hold none, such as an epoch or a learning rate.
    others: u64,
}

impl<'g> Lister<'_, 'g> {
    fn run(&mut self, label: Label<'g>, value: Value<'g>) -> Result<()> {
        self.stack.push(Step::Enter(self.path.len(), label, value));
        while let Some(step) = self.stack.pop() {
            match step {
                Step::Enter(parent, label, value) if !self.closed.contains(&value.id()) => {
                    self.extend_path(parent, label)?;
                    let below = self.stack.len();
                    self.enter(value)?;
                    // The children were pushed in order, on top of any step that leaves `value`.
                    let leaves = matches!(self.stack.get(below), Some(Step::Leave { .. }));
                    self.stack[below + usize::from(leaves)..].reverse();
                }
                Step::Leave { id, before } if self.tensors.len() > before && !self.auxiliary => {
                    self.closed.remove(&id);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn extend_path(&mut self, parent: usize, label: Label<'_>) -> Result<()> {
        self.path.truncate(parent);
        let dot = if parent == 0 { "" } else { "." };
        match label {
            Label::None => {}
            Label::Text(text) => self.path.extend([dot, text]),
            Label::Number(number) => _ = write!(self.path, "{dot}{number}"),
        }
        self.budget.spend((self.path.len() - parent) as u64)
    }

    fn enter(&mut self, value: Value<'g>) -> Result<()> {
        match value.kind() {
            Kind::Tuple(items) | Kind::List(items) | Kind::Set(items) | Kind::FrozenSet(items) => {
                self.open(value);
                self.add_items(items)
            }
            Kind::Dict(entries) => {
                self.open(value);
                self.add_entries(entries)
            }
            Kind::PersistentId(_) => StorageId::of(value).map_or(Ok(()), |id| {
                let layout = Layout::of_storage(&id).map_err(|reason| reason.to_string());
                self.add_tensor(value, layout.map(|layout| (id.key, layout)))
            }),
            Kind::Object(object) => {
                let strict = self.checkpoint.0.options.strict;
                let Some((view, attributes)) = rules::classify(object, strict)? else {
                    return self.enter_object(object);
                };
                if let Some(attributes) = attributes.filter(|_| !self.listed.contains(&value.id()))
                {
                    self.postpone(Label::None, attributes)?;
                }
                self.add_tensor(value, view)
            }
            _ => {
                self.others += 1;
                Ok(())
            }
        }
    }

    /// Enters a value that may be entered again under another name.
    fn open(&mut self, value: Value<'g>) {
        self.closed.insert(value.id());
        self.stack.push(Step::Leave {
            id: value.id(),
            before: self.tensors.len(),
        });
    }

    fn enter_object(&mut self, object: Object<'g>) -> Result<()> {
        let attributes = object.state().and_then(|state| state.as_dict());
        self.budget
            .spend_values(attributes.map_or(0, |attributes| attributes.len()))?;
        if let Some(attributes) = attributes.filter(|&attributes| is_module(attributes)) {
            self.open(object.value());
            // A module is more than its tensors: its class and its settings.
            self.others += 1;
            return self.add_module(attributes);
        }
        if let Some(entries) = self.mapping(object.value())? {
            self.open(object.value());
            for (position, (key, value)) in entries.into_iter().enumerate() {
                self.add_entry(position, key, value)?;
            }
            if let Some(state) = object.state() {
                self.postpone(Label::None, state)?;
            }
            return Ok(());
        }
        self.closed.insert(object.value().id());
        self.add_entries(object.entries())?;
        self.add_items(object.items())?;
        self.add_items(object.members())?;
        // Arguments count from 0 like the items of the tuple that they often become.
        self.add_items(object.args())?;
        if let Some(kwargs) = object.kwargs() {
            self.add_entries(kwargs)?;
        }
        self.add(Label::None, object.callable())?;
        for (_, state) in object.states() {
            match state.as_tuple().and_then(|state| state.exactly()) {
                Some([dict, slots])
                    if slots.as_dict().is_some()
                        && (dict.is_none() || dict.as_dict().is_some()) =>
                {
                    self.add(Label::None, dict)?;
                    self.add(Label::None, slots)?;
                }
                _ => self.add(Label::None, state)?,
            }
        }
        Ok(())
    }

    /// The entries of a dict or an `OrderedDict`, which Python 2 writes as a list of pairs.
    fn mapping(&mut self, value: Value<'g>) -> Result<Option<Vec<(Value<'g>, Value<'g>)>>> {
        let pair = |pair: Value<'g>| Some(pair.as_sequence()?.exactly::<2>()?.into());
        let entries = match value.kind() {
            Kind::Dict(entries) => Some(Vec::from_iter(entries)),
            Kind::Object(object) if is_ordered_dict(object) => {
                let pairs = object
                    .args()
                    .get(0)
                    .map_or(Some(object.args()), |pairs| pairs.as_sequence());
                self.budget
                    .spend_values(pairs.map_or(0, |pairs| pairs.len()))?;
                pairs.and_then(|pairs| {
                    pairs
                        .iter()
                        .map(pair)
                        .chain(object.entries().iter().map(Some))
                        .collect()
                })
            }
            _ => None,
        };
        self.budget
            .spend_values(entries.as_ref().map_or(0, Vec::len))?;
        Ok(entries)
    }

    /// Adds what `state_dict()` has, in its order, and postpones the rest.
    fn add_module(&mut self, attributes: Entries<'g>) -> Result<()> {
        let mut transient = HashSet::default();
        if let Some(Kind::Set(names)) = attributes
            .get("_non_persistent_buffers_set")
            .map(|names| names.kind())
        {
            for name in names.iter().map(|name| name.as_str().unwrap_or_default()) {
                self.budget.spend(Budget::PER_VALUE + name.len() as u64)?;
                transient.insert(name);
            }
        }
        for part in MODULE_PARTS {
            let Some(members) = attributes.get(part) else {
                continue;
            };
            let Some(entries) = self.mapping(members)? else {
                self.add(Label::None, members)?;
                continue;
            };
            for (position, (key, value)) in entries.into_iter().enumerate() {
                let name = key.as_str().unwrap_or_default();
                self.budget.spend(name.len() as u64)?;
                match part == "_buffers" && transient.contains(name) {
                    true => self.postpone(Label::Text(name), value)?,
                    false => self.add_entry(position, key, value)?,
                }
            }
        }
        for (position, (key, value)) in attributes.iter().enumerate() {
            if !MODULE_PARTS.iter().any(|part| key.is_str(part)) && may_hold_tensors(value) {
                self.postpone(Label::of_key(key, position), value)?;
            }
        }
        Ok(())
    }

    fn add_items(&mut self, items: Items<'g>) -> Result<()> {
        (0..)
            .zip(items)
            .try_for_each(|(index, item)| self.add(Label::Number(index), item))
    }

    fn add_entries(&mut self, entries: Entries<'g>) -> Result<()> {
        let mut entries = entries.iter().enumerate();
        entries.try_for_each(|(position, (key, value))| self.add_entry(position, key, value))
    }

    fn add_entry(&mut self, position: usize, key: Value<'g>, value: Value<'g>) -> Result<()> {
        // Reading a Python 2 string as text takes time.
        self.budget
            .spend(key.as_bytes().map_or(0, <[u8]>::len) as u64)?;
        let label = Label::of_key(key, position);
        self.postpone(label, key)?;
        self.add(label, value)
    }

    fn add(&mut self, label: Label<'g>, value: Value<'g>) -> Result<()> {
        self.budget.spend_values(1)?;
        if may_hold_tensors(value) {
            self.budget.spend(size_of::<Step<'_>>() as u64)?;
            self.stack.push(Step::Enter(self.path.len(), label, value));
        } else if !self.auxiliary && value.as_global().is_none() {
            self.others += 1;
        }
        Ok(())
    }

    fn postpone(&mut self, label: Label<'g>, value: Value<'g>) -> Result<()> {
        if may_hold_tensors(value) {
            self.budget
                .spend((self.path.len() + size_of::<(String, Label<'_>, Value<'_>)>()) as u64)?;
            self.postponed.push_back((self.path.clone(), label, value));
        }
        Ok(())
    }

    fn add_tensor(&mut self, value: Value<'g>, view: View<'_>) -> Result<()> {
        if !self.listed.insert(value.id()) && self.auxiliary {
            return Ok(());
        }
        let held = view
            .as_ref()
            .map_or_else(String::len, |(_, layout)| 16 * layout.shape.len());
        self.budget
            .spend((size_of::<NamedTensor>() + self.path.len() + held) as u64)?;
        let index = |key| self.checkpoint.0.storages.get_index_of(key);
        let index = |key| index(key).expect("opening checked every persistent id");
        let name = Some(&self.path[..]).filter(|path| !path.is_empty());
        self.tensors.push(NamedTensor {
            checkpoint: self.checkpoint.clone(),
            name: name.unwrap_or(ROOT_NAME).to_owned(),
            view: view.map(|(key, layout)| (index(key), layout)),
            auxiliary: self.auxiliary,
        });
        Ok(())
    }
}

const MODULE_PARTS: [&str; 3] = ["_parameters", "_buffers", "_modules"];

fn is_module(attributes: Entries<'_>) -> bool {
    MODULE_PARTS
        .iter()
        .all(|part| attributes.get(part).is_some())
}

fn is_ordered_dict(object: Object<'_>) -> bool {
    let class = object.callable().as_global();
    class.is_some_and(|class| class.parts() == ("collections", "OrderedDict"))
        && object.args().len() <= 1
        && object.items().is_empty()
}

fn may_hold_tensors(value: Value<'_>) -> bool {
    match value.kind() {
        Kind::Tuple(items) | Kind::List(items) | Kind::Set(items) | Kind::FrozenSet(items) => {
            !items.is_empty()
        }
        Kind::Dict(entries) => !entries.is_empty(),
        Kind::Object(_) | Kind::PersistentId(_) => true,
        _ => false,
    }
}

/// Adds `#2`, `#3` and so on to a name that an earlier tensor has, as under `"a.b"` and `"a"`, `"b"`.
fn make_names_unique(tensors: &mut [NamedTensor]) {
    let mut uses = HashMap::from_iter(tensors.iter().map(|tensor| (tensor.name.clone(), 0_usize)));
    for tensor in tensors {
        let mut count = uses[&tensor.name] + 1;
        let name = tensor.name.clone();
        if count > 1 {
            while uses.contains_key(&format!("{name}#{count}")) {
                count += 1;
            }
            tensor.name = format!("{name}#{count}");
        }
        uses.insert(name, count);
    }
}
