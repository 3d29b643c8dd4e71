//! torch's storages: their persistent ids, and the legacy file that holds one in a cell.

use std::cell::RefCell;

use smallvec::SmallVec;

use crate::error::{Error, Result};
use crate::limits::MAX_STORAGE_HEADER;
use crate::pickle::{Collection, Decoder, Global, Kind, Value, Writer, opcode as op};
use crate::tensor::DType;

/// The class of a storage.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum StorageType {
    Typed(DType),
    /// Bytes, to which each tensor gives a dtype.
    Untyped,
    /// Quantized elements of this width.
    Quantized(usize),
}

static TYPED: [(&str, DType); 12] = [
    ("FloatStorage", DType::Float32),
    ("HalfStorage", DType::Float16),
    ("LongStorage", DType::Int64),
    ("DoubleStorage", DType::Float64),
    ("BFloat16Storage", DType::BFloat16),
    ("IntStorage", DType::Int32),
    ("ShortStorage", DType::Int16),
    ("CharStorage", DType::Int8),
    ("ByteStorage", DType::UInt8),
    ("BoolStorage", DType::Bool),
    ("ComplexFloatStorage", DType::Complex64),
    ("ComplexDoubleStorage", DType::Complex128),
];

/// The name of the class that stores `dtype`, if it has one of its own.
#[inline]
pub(crate) fn class_of(dtype: &DType) -> Option<&'static str> {
    Some(TYPED.iter().find(|row| row.1 == *dtype)?.0)
}

/// The legacy file that holds one storage of `count` elements, as a pickled tensor has it.
pub(super) fn legacy_file(class: &str, count: usize, data: &[u8]) -> Result<Vec<u8>> {
    let mut file = [b"\x80\x02", MAGIC, USUAL].concat();
    Writer::pickle(&mut file, |w| {
        w.begin_tuple(6);
        w.str("storage");
        w.global("torch", class);
        w.str("0");
        w.str("cpu");
        w.i128(count as i128);
        w.none();
        w.end_tuple(6);
        w.op(op::BINPERSID);
        Ok(())
    })?;
    Writer::pickle(&mut file, |w| {
        w.begin(Collection::List);
        w.str("0");
        w.end(Collection::List);
        Ok(())
    })?;
    file.extend((count as u64).to_le_bytes());
    file.extend(data);
    Ok(file)
}

impl StorageType {
    fn from_class(class: Global<'_>) -> Option<Self> {
        let name = match class.parts() {
            ("torch.storage", "UntypedStorage" | "_UntypedStorage") => return Some(Self::Untyped),
            ("torch" | "torch.cuda", name) => name,
            _ => return None,
        };
        match name {
            "QInt32Storage" => Some(Self::Quantized(4)),
            "QInt8Storage" | "QUInt8Storage" | "QUInt4x2Storage" | "QUInt2x4Storage" => {
                Some(Self::Quantized(1))
            }
            _ => Some(Self::Typed(
                TYPED.iter().find(|row| row.0 == name)?.1.clone(),
            )),
        }
    }

    /// The dtype of a tensor on this storage that does not name its own.
    pub(crate) fn dtype(&self) -> Result<DType> {
        match self {
            Self::Typed(dtype) => Ok(dtype.clone()),
            Self::Untyped => Ok(DType::UInt8),
            Self::Quantized(_) => Err(Error::unsupported("a quantized storage is not supported")),
        }
    }

    fn width(&self) -> usize {
        match self {
            Self::Typed(dtype) => dtype.width(),
            Self::Untyped => 1,
            Self::Quantized(width) => *width,
        }
    }
}

/// `("storage", class, key, location, count)`, and in the legacy layout a sixth item, `None`.
#[derive(Clone, Debug)]
pub(crate) struct StorageId<'g> {
    pub(crate) class: StorageType,
    pub(crate) key: &'g str,
    pub(crate) count: usize,
    /// `count` in bytes.
    pub(crate) len: usize,
}

impl<'g> StorageId<'g> {
    /// Reads the content of a persistent id.
    pub(crate) fn parse(id: Value<'g>) -> Result<Self> {
        let fault = |what: &str| Error::malformed(format_args!("a persistent id {what}"));
        let items = id.as_tuple().and_then(|items| items.split());
        let ([kind, class, key, location, count], rest) =
            items.ok_or_else(|| fault("is not a tuple of five"))?;
        if rest.len() > 1 || rest.iter().any(|view| !view.is_none()) {
            return Err(fault("is not a tuple of five"));
        }
        if !kind.is_str("storage") {
            return Err(fault("does not start with \"storage\""));
        }
        let class = class
            .as_global()
            .ok_or_else(|| fault("has no storage class"))?;
        let class = StorageType::from_class(class).ok_or_else(|| {
            fault(&format!(
                "names {class}, which is not a supported storage type"
            ))
        })?;
        let key = key
            .as_str()
            .ok_or_else(|| fault("has a key that is not a string"))?;
        if !matches!(location.kind(), Kind::Str(_) | Kind::Py2Str(_)) {
            return Err(fault("has a location that is not a string"));
        }
        let count = count
            .as_usize()
            .ok_or_else(|| fault("has a count that is not a non-negative integer"))?;
        let len = count
            .checked_mul(class.width())
            .ok_or_else(|| fault("has a count that overflows"))?;
        Ok(Self {
            class,
            key,
            count,
            len,
        })
    }

    /// The storage that `value` refers to, if it is a persistent id.
    pub(crate) fn of(value: Value<'g>) -> Option<Self> {
        match value.kind() {
            Kind::PersistentId(id) => Self::parse(id).ok(),
            _ => None,
        }
    }
}

/// The class and bytes of a storage, in a cell or in a checkpoint.
pub(super) fn storage(value: Value<'_>) -> Option<(StorageType, &[u8])> {
    thread_local! {
        static DECODER: RefCell<Decoder> = RefCell::default();
    }
    let Some(object) = value.as_object() else {
        return Some((StorageId::of(value)?.class, value.external()?));
    };
    let (function, args) = object.as_plain_call()?;
    if function.parts() != ("torch.storage", "_load_from_bytes") {
        return None;
    }
    let [file] = args.exactly()?;
    let file = file.as_bytes()?;
    DECODER
        .try_with(|decoder| only_storage(file, &mut decoder.borrow_mut()))
        .ok()?
}

/// The storage in a legacy file that holds nothing else.
fn only_storage<'a>(file: &'a [u8], decoder: &mut Decoder) -> Option<(StorageType, &'a [u8])> {
    // Many tensors can share one file, so the work for each must not grow with its size.
    let head = &file[..file.len().min(MAX_STORAGE_HEADER)];
    let graph_bytes = skip_legacy_header(head, decoder).ok()?;
    let graph = decoder.decode(graph_bytes).ok()?;
    let id = StorageId::of(graph.root())?;
    // The graph ends with the next use of the decoder.
    let key = SmallVec::<[u8; 32]>::from_slice(id.key.as_bytes());
    let (class, count, len) = (id.class, id.count, id.len);
    let rest = &head[head.len() - graph.trailing_bytes().len()..];
    let keys = decoder.decode(rest).ok()?;
    let [listed] = keys.root().as_sequence()?.exactly()?;
    let (stored_count, data) =
        file[head.len() - keys.trailing_bytes().len()..].split_first_chunk()?;
    let agrees = listed.as_str()?.as_bytes() == &key[..]
        && u64::from_le_bytes(*stored_count) == count as u64;
    Some((class, data.get(..len).filter(|_| agrees)?))
}

/// The first pickle's LONG1 and STOP.
const MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.";

/// The second and third pickle as Python 3 writes them on any little-endian machine. They are
/// two thirds of the opcodes in a cell's storage.
const USUAL: &[u8] = b"\x80\x02M\xe9\x03.\x80\x02}q\x00(X\x10\x00\x00\x00protocol_versionq\x01M\xe9\x03\
    X\r\x00\x00\x00little_endianq\x02\x88X\n\x00\x00\x00type_sizesq\x03}q\x04(X\x05\x00\x00\x00shortq\x05K\x02\
    X\x03\x00\x00\x00intq\x06K\x04X\x04\x00\x00\x00longq\x07K\x04uu.";

/// What follows the first pickle of a legacy file, in each protocol that torch can use for it.
pub(crate) fn after_legacy_magic(file: &[u8]) -> Option<&[u8]> {
    match file {
        [0x80, 2 | 3, rest @ ..] => rest.strip_prefix(MAGIC),
        [0x80, 4 | 5, 0x95, 13, 0, 0, 0, 0, 0, 0, 0, rest @ ..] => rest.strip_prefix(MAGIC),
        _ => file.strip_prefix(b"L119547037146038801333356L\n."),
    }
}

/// Checks the first three pickles of a legacy file, and gives what follows them.
pub(crate) fn skip_legacy_header<'a>(file: &'a [u8], decoder: &mut Decoder) -> Result<&'a [u8]> {
    let rest = after_legacy_magic(file)
        .ok_or_else(|| Error::malformed("torch's magic number is missing"))?;
    if let Some(rest) = rest.strip_prefix(USUAL) {
        return Ok(rest);
    }
    let version = decoder.decode(rest)?;
    if version.root().as_i64() != Some(1001) {
        return Err(Error::malformed("the legacy layout's version is not 1001"));
    }
    let rest = &file[file.len() - version.trailing_bytes().len()..];
    let system = decoder.decode(rest)?;
    let little_endian = system
        .root()
        .as_dict()
        .and_then(|system| system.get("little_endian")?.as_bool());
    if little_endian != Some(true) {
        return Err(Error::malformed(
            "the legacy layout's little_endian is not True",
        ));
    }
    Ok(&file[file.len() - system.trailing_bytes().len()..])
}
