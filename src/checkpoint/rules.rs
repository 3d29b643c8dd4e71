//! The rules that a checkpoint's pickle must follow. `docs/checkpoints.md` lists them by number.

use std::fmt::Display;

use foldhash::HashSet;
use indexmap::IndexMap;

use crate::error::{Error, Result};
use crate::limits::{Limits, MAX_STORAGE_KEY};
use crate::pickle::opcode::{self as op, Cursor};
use crate::pickle::{Decoder, Graph, Kind, Object, Value};
use crate::python::torch::{Layout, Refusal, TensorCall};
use crate::python::torch_storage::{StorageId, StorageType};
use crate::tensor::{DType, Dims, element_count, view_end};

/// The error for a file that breaks a rule.
#[cold]
pub(super) fn broken(rule: u8, how: impl Display) -> Error {
    Error::malformed(format_args!("checkpoint rule {rule}: {how}"))
}

/// Steps through a pickle without evaluating it, and gives its length.
pub(super) fn scan(pickle: &[u8], strict: bool) -> Result<usize> {
    let mut cursor = Cursor::new(pickle);
    loop {
        let offset = cursor.position();
        let opcode = cursor
            .skip_instruction()
            .map_err(|error| error.context("checkpoint rule 3"))?;
        if !allowed(opcode, strict) {
            let name = op::name(opcode).unwrap_or_default();
            let mut how = format!("the opcode {name} is not allowed");
            if allowed(opcode, false) {
                how += " in the strict profile";
            }
            return Err(broken(3, how).at_offset(offset));
        }
        if opcode == op::STOP {
            return Ok(cursor.position());
        }
    }
}

fn allowed(opcode: u8, strict: bool) -> bool {
    use op::*;
    match opcode {
        PROTO | FRAME | STOP | MARK | NONE | NEWTRUE | NEWFALSE => true,
        BININT | BININT1 | BININT2 | LONG1 | LONG4 | BINFLOAT => true,
        BINUNICODE | SHORT_BINUNICODE | BINBYTES | SHORT_BINBYTES | BINBYTES8 => true,
        EMPTY_TUPLE | TUPLE | TUPLE1 | TUPLE2 | TUPLE3 | EMPTY_LIST | APPEND | APPENDS => true,
        EMPTY_DICT | SETITEM | SETITEMS | EMPTY_SET | ADDITEMS | FROZENSET => true,
        BINPUT | LONG_BINPUT | BINGET | LONG_BINGET | MEMOIZE => true,
        GLOBAL | STACK_GLOBAL | REDUCE | NEWOBJ | NEWOBJ_EX | BUILD | BINPERSID => true,
        // These need what a file cannot carry: a registry of extensions, or buffers beside it.
        EXT1 | EXT2 | EXT4 | NEXT_BUFFER | READONLY_BUFFER => false,
        _ => !strict,
    }
}

pub(super) fn decode(pickle: &[u8], limits: Limits) -> Result<Graph<'_>> {
    let graph = Decoder::new().with_limits(limits).into_graph(pickle);
    graph.map_err(|error| error.context("the checkpoint's pickle"))
}

/// Checks every persistent id and every call, whether or not its result is kept, and gives the
/// storages by key.
pub(super) fn check<'g>(
    graph: &'g Graph<'_>,
    strict: bool,
    legacy: bool,
) -> Result<IndexMap<&'g str, StorageId<'g>>> {
    let (mut storages, mut seen) = (IndexMap::new(), HashSet::default());
    let ids = graph.persistent_ids().filter_map(|id| match id.kind() {
        Kind::PersistentId(content) => Some(content),
        _ => None,
    });
    for id in ids.filter(|id| seen.insert(id.id())) {
        // The legacy layout stores each module's class this way, with its source text.
        let first = id.as_tuple().and_then(|items| items.get(0));
        if legacy && first.is_some_and(|kind| kind.is_str("module")) {
            continue;
        }
        let id = storage_id(id, strict, legacy)?;
        let (key, first) = (id.key, storages.entry(id.key).or_insert(id.clone()));
        // torch lets tensors of different dtypes share a storage that holds nothing.
        if first.count != id.count || (first.class != id.class && (id.count > 0 || strict)) {
            let how = format!("the storage key {key:?} repeats with another class or count");
            return Err(broken(6, how));
        }
    }
    for object in graph.calls() {
        if strict {
            check_strictly(object)?;
        }
        classify(object, strict)?;
    }
    Ok(storages)
}

/// Applies rules 5 and 6 to one persistent id.
fn storage_id(id: Value<'_>, strict: bool, legacy: bool) -> Result<StorageId<'_>> {
    use DType::{Float16, Float32, Int64};
    let has_sixth = id.as_tuple().is_some_and(|items| items.len() == 6);
    let id = StorageId::parse(id).map_err(|error| broken(5, error))?;
    let key = id.key;
    let (rule, how) = if has_sixth != legacy {
        let size = if legacy { "six" } else { "five" };
        (5, format!("a persistent id is not a tuple of {size}"))
    } else if key.len() > MAX_STORAGE_KEY {
        (
            6,
            format!("a storage key is longer than {MAX_STORAGE_KEY} bytes"),
        )
    } else if matches!(key, "" | "." | "..") || key.contains(['/', '\\']) {
        (
            6,
            format!("the storage key {key:?} is not a plain file name"),
        )
    } else if strict && !matches!(id.class, StorageType::Typed(Float16 | Float32 | Int64)) {
        let needed = "Half, Float or Long, as the strict profile requires";
        (5, format!("storage {key:?} is not of {needed}"))
    } else {
        return Ok(id);
    };
    Err(broken(rule, how))
}

/// The key of a tensor's storage and its view of that, or the reason why it cannot be read.
pub(super) type View<'g> = Result<(&'g str, Layout), String>;

/// Applies rules 8 to 10 to one call. If it makes a tensor, gives its view and its attributes.
pub(super) fn classify(
    object: Object<'_>,
    strict: bool,
) -> Result<Option<(View<'_>, Option<Value<'_>>)>> {
    let unreadable = |reason: String| Ok(Some((Err(reason), None)));
    let malformed = |how| broken(8, format_args!("a tensor is malformed: {how}"));
    let call = match TensorCall::parse(object) {
        Err(Refusal::NotATensor) => return Ok(None),
        _ if strict && !is_plain_tensor(object) => {
            return unreadable("the strict profile reads only plain tensors and parameters".into());
        }
        Err(Refusal::Unsupported(reason)) => return unreadable(reason),
        Err(Refusal::BadTensor(how)) => return Err(malformed(how)),
        Err(Refusal::BadWrapper(how)) => {
            let how = format!("a parameter or tensor subclass is malformed: {how}");
            return Err(broken(10, how));
        }
        Ok(call) => call,
    };
    let id = StorageId::of(call.storage);
    let id = id.ok_or_else(|| malformed("its storage is not a persistent id"))?;
    let layout = match call.layout(&id.class) {
        Ok(layout) => layout,
        Err(reason) => return unreadable(reason.to_string()),
    };
    if layout.end().is_none_or(|end| end > id.len) {
        let (shape, StorageId { key, count, .. }) = (&layout.shape, id);
        let how = format!(
            "a view of shape {shape:?} reaches past the {count} elements of storage {key:?}"
        );
        return Err(broken(9, how));
    }
    Ok(Some((Ok((id.key, layout)), call.attributes)))
}

impl Layout {
    /// All of a storage, as one axis.
    pub(super) fn of_storage(id: &StorageId<'_>) -> Result<Self> {
        let dtype = id.class.dtype()?;
        Ok(Self {
            shape: Dims::from_slice(&[id.count]),
            strides: Dims::from_slice(&[dtype.width()]),
            dtype,
            offset: 0,
            conj: false,
            neg: false,
        })
    }

    /// Where in the storage the last element ends; `None` if a size overflows.
    fn end(&self) -> Option<usize> {
        element_count(&self.shape, self.dtype.width()).ok()?;
        view_end(&self.shape, &self.strides, self.offset, self.dtype.width())
    }
}

fn is_plain_tensor(object: Object<'_>) -> bool {
    let function = object.callable().as_global().map(|name| name.parts());
    matches!(
        function,
        Some(("torch._utils", "_rebuild_tensor_v2" | "_rebuild_parameter"))
    )
}

/// What only the strict profile asks of a call.
fn check_strictly(object: Object<'_>) -> Result<()> {
    let (args, mut states) = (object.args(), object.states().iter());
    let Some(class) = object.callable().as_global() else {
        return Err(broken(4, "the strict profile allows calls only of globals"));
    };
    let takes_entries = class.parts() == ("collections", "OrderedDict")
        && object.items().is_empty()
        && object.members().is_empty();
    let (rule, how) = match class.parts() {
        ("torch._utils", "_rebuild_tensor_v2") => match args.len() {
            6 => return Ok(()),
            found => (
                8,
                format!("a tensor has {found} arguments, and the strict profile takes 6"),
            ),
        },
        ("torch._utils", "_rebuild_parameter") => match args.get(0).and_then(|a| a.as_object()) {
            Some(tensor) if is_plain_tensor(tensor) => return Ok(()),
            _ => (
                10,
                "a parameter's first argument is not a tensor that the strict profile reads".into(),
            ),
        },
        _ if object.is_filled() && !takes_entries => (
            4,
            format!("a {class} is given items, which the strict profile refuses"),
        ),
        _ if states.any(|(_, state)| state.as_dict().is_none()) => (
            4,
            format!("the state of a {class} is not a dict, as the strict profile requires"),
        ),
        _ => return Ok(()),
    };
    Err(broken(rule, how))
}
