//! The storages of a checkpoint, in the form that torch gives them in a pickle of its own.

use crate::pickle::{Collection, Kind, Value, Writer, opcode as op};

const MAGIC: u128 = 0x1950a86a20f9469cfc6c;
const FORMAT_VERSION: i64 = 1001;
const KEY: &str = "0";

/// The argument of `torch.storage._load_from_bytes` for a persistent id whose bytes are known.
pub(super) fn blob(value: Value<'_>) -> Option<Vec<u8>> {
    let (Kind::PersistentId(id), bytes) = (value.kind(), value.external()?) else {
        return None;
    };
    let id = id.as_tuple()?;
    let (class, count) = (id.get(1)?.as_global()?, id.get(4)?.as_i64()?);
    // torch cannot load an untyped storage in this form, and its tensors take one of bytes as well.
    let (module, name) = match class.parts() {
        (_, "UntypedStorage") => ("torch", "ByteStorage"),
        parts => parts,
    };
    // The header is five pickles. Readers know it by its first bytes, which name protocol 2.
    let (mut blob, next) = (vec![op::PROTO, 2], &[op::STOP, op::PROTO, 2]);
    let mut w = Writer::fragment(&mut blob);
    w.u128(MAGIC);
    w.raw(next);
    w.int(FORMAT_VERSION);
    w.raw(next);
    w.begin(Collection::Dict);
    w.str("little_endian");
    w.bool(true);
    w.end(Collection::Dict);
    w.raw(next);
    w.begin_tuple(6);
    w.str("storage");
    w.global(module, name);
    w.str(KEY);
    w.str("cpu");
    w.int(count);
    w.none();
    w.end_tuple(6);
    w.op(op::BINPERSID);
    w.raw(next);
    w.begin(Collection::List);
    w.str(KEY);
    w.end(Collection::List);
    w.op(op::STOP);
    blob.extend(count.to_le_bytes());
    blob.extend_from_slice(bytes);
    Some(blob)
}
