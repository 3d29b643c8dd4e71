//! The rules that a checkpoint's pickle must follow. `docs/checkpoints.md` lists them by number.

use std::fmt::Display;

use foldhash::{HashMap, HashSet};

use crate::error::{Error, Result};
use crate::limits::MAX_STORAGE_KEY;
use crate::pickle::opcode::{self as op, Cursor};
use crate::pickle::{Graph, Kind, Object, Value};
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
            let profile = if allowed(opcode, false) {
                " in the strict profile"
            } else {
                ""
            };
            return Err(
                broken(3, format_args!("the opcode {name} is not allowed{profile}"))
                    .at_offset(offset),
            );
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

/// A storage that the pickle refers to.
#[derive(Debug)]
pub(super) struct StorageSpec {
    pub(super) key: String,
    pub(super) class: StorageType,
    pub(super) count: usize,
    /// `count` in bytes.
    pub(super) len: usize,
}

/// Checks every persistent id, and gives each storage once.
pub(super) fn storages(graph: &Graph<'_>, strict: bool, legacy: bool) -> Result<Vec<StorageSpec>> {
    let mut specs = Vec::<StorageSpec>::new();
    let mut by_key = HashMap::default();
    let mut seen = HashSet::default();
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
        let has_sixth = id.as_tuple().is_some_and(|items| items.len() == 6);
        let id = StorageId::parse(id).map_err(|error| broken(5, error))?;
        if has_sixth != legacy {
            let size = if legacy { "six" } else { "five" };
            return Err(broken(
                5,
                format_args!("a persistent id is not a tuple of {size}"),
            ));
        }
        let StorageId {
            class,
            key,
            count,
            len,
            ..
        } = id;
        if key.len() > MAX_STORAGE_KEY {
            return Err(broken(
                6,
                format_args!("a storage key is longer than {MAX_STORAGE_KEY} bytes"),
            ));
        }
        if matches!(key, "" | "." | "..") || key.contains(['/', '\\']) {
            return Err(broken(
                6,
                format_args!("the storage key {key:?} is not a plain file name"),
            ));
        }
        if strict
            && !matches!(
                class,
                StorageType::Typed(DType::Float16 | DType::Float32 | DType::Int64)
            )
        {
            return Err(broken(
                5,
                format_args!(
                    "storage {key:?} is not of Half, Float or Long, as the strict profile requires"
                ),
            ));
        }
        let index = *by_key.entry(key).or_insert(specs.len());
        match specs.get(index) {
            None => specs.push(StorageSpec {
                key: key.to_owned(),
                class,
                count,
                len,
            }),
            // torch lets tensors of different dtypes share a storage that holds nothing.
            Some(first)
                if first.count == count && (first.class == class || count == 0 && !strict) => {}
            Some(_) => {
                return Err(broken(
                    6,
                    format_args!("the storage key {key:?} repeats with another class or count"),
                ));
            }
        }
    }
    Ok(specs)
}

/// Checks every call, whether or not its result is kept.
pub(super) fn check_calls(graph: &Graph<'_>, strict: bool) -> Result<()> {
    for object in graph.calls() {
        if strict {
            check_strictly(object)?;
        }
        classify(object, strict)?;
    }
    Ok(())
}

/// Whether a call makes a tensor, and one that can be read.
pub(super) enum CallKind<'g> {
    Other,
    /// A tensor that breaks no rule and is not a view of a storage, with the reason.
    Unreadable(String),
    Tensor {
        key: &'g str,
        layout: Layout,
        attributes: Option<Value<'g>>,
    },
}

/// Applies rules 8 to 10 to one call.
pub(super) fn classify(object: Object<'_>, strict: bool) -> Result<CallKind<'_>> {
    let call = match TensorCall::parse(object) {
        Err(Refusal::NotATensor) => return Ok(CallKind::Other),
        _ if strict
            && !is_call_of(object, "_rebuild_tensor_v2")
            && !is_call_of(object, "_rebuild_parameter") =>
        {
            return Ok(CallKind::Unreadable(
                "the strict profile reads only plain tensors and parameters".to_owned(),
            ));
        }
        Err(refusal @ Refusal::BadTensor(_)) => return Err(broken(8, refusal)),
        Err(refusal @ Refusal::BadWrapper(_)) => return Err(broken(10, refusal)),
        Err(refusal) => return Ok(CallKind::Unreadable(refusal.to_string())),
        Ok(call) => call,
    };
    let id = StorageId::of(call.storage)
        .ok_or_else(|| broken(8, Refusal::BadTensor("its storage is not a persistent id")))?;
    let layout = match call.layout(&id.class) {
        Ok(layout) => layout,
        Err(reason) => return Ok(CallKind::Unreadable(reason.to_string())),
    };
    if layout.end().is_none_or(|end| end > id.len) {
        let StorageId { key, count, .. } = id;
        let shape = &layout.shape;
        return Err(broken(
            9,
            format_args!(
                "a view of shape {shape:?} reaches past the {count} elements of storage {key:?}"
            ),
        ));
    }
    Ok(CallKind::Tensor {
        key: id.key,
        layout,
        attributes: call.attributes,
    })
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

fn is_call_of(object: Object<'_>, name: &str) -> bool {
    let function = object.callable().as_global();
    function.is_some_and(|function| function.parts() == ("torch._utils", name))
}

/// What only the strict profile asks of a call.
fn check_strictly(object: Object<'_>) -> Result<()> {
    if is_call_of(object, "_rebuild_tensor_v2") {
        return match object.args().len() {
            6 => Ok(()),
            found => Err(broken(
                8,
                format_args!("a tensor has {found} arguments, and the strict profile takes 6"),
            )),
        };
    }
    if is_call_of(object, "_rebuild_parameter") {
        let tensor = object.args().get(0).and_then(|tensor| tensor.as_object());
        let decoded = |tensor| {
            is_call_of(tensor, "_rebuild_tensor_v2") || is_call_of(tensor, "_rebuild_parameter")
        };
        return match tensor.is_some_and(decoded) {
            true => Ok(()),
            false => Err(broken(
                10,
                "a parameter's first argument is not a tensor that the strict profile reads",
            )),
        };
    }
    let Some(class) = object.callable().as_global() else {
        return Err(broken(4, "the strict profile allows calls only of globals"));
    };
    let ordered_dict = class.parts() == ("collections", "OrderedDict");
    let takes_entries = ordered_dict && object.items().is_empty() && object.members().is_empty();
    if object.is_filled() && !takes_entries {
        return Err(broken(
            4,
            format_args!("a {class} is given items, which the strict profile refuses"),
        ));
    }
    if object
        .states()
        .iter()
        .any(|(_, state)| state.as_dict().is_none())
    {
        return Err(broken(
            4,
            format_args!("the state of a {class} is not a dict, as the strict profile requires"),
        ));
    }
    Ok(())
}
