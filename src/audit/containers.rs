//! The formats that can hold pickles and that an audit does not read.

use crate::error::Error;

pub(crate) const NPY_MAGIC: &[u8] = b"\x93NUMPY";

/// The error for input that is in such a format.
pub(crate) fn not_audited(format: &str) -> Error {
    Error::unsupported(format_args!(
        "not audited: {format} can hold pickles, and this format is not read"
    ))
}

/// The format that the first bytes of a file announce, if it is one that can hold pickles.
///
/// The name of the file has no say, since joblib and numpy also go by these bytes.
pub(crate) fn container(head: &[u8]) -> Option<&'static str> {
    const SIGNATURES: [(&[u8], &str); 22] = [
        (b"\x1f\x8b", "gzip-compressed data"),
        (b"\x1f\x9d", "data compressed by Unix compress"),
        (b"\xfd7zXZ", "xz-compressed data"),
        (b"\x5d\x00\x00", "lzma-compressed data"),
        (b"\x28\xb5\x2f\xfd", "zstd-compressed data"),
        (b"\x04\x22\x4d\x18", "lz4-compressed data"),
        (b"\xff\x06\x00\x00sNaPpY", "snappy-compressed data"),
        (b"\x78\x01", ZLIB),
        (b"\x78\x5e", ZLIB),
        (b"\x78\x9c", ZLIB),
        (b"\x78\xda", ZLIB),
        (b"ZF0x", "joblib's old compressed layout"),
        (b"PK\x03\x04", "a ZIP archive"),
        (b"7z\xbc\xaf\x27\x1c", "a 7z archive"),
        (b"Rar!\x1a\x07", "a RAR archive"),
        (b"\x89HDF\r\n", "an HDF5 file"),
        (b"Obj\x01", "an Avro file"),
        (b"ORC", ORC),
        (b"SQLite format 3\0", "an SQLite database"),
        (b"\xce\x9a\x57\x13", DBM),
        (b"\xcf\x9a\x57\x13", DBM),
        (b"\x00\x06\x15\x61", DBM),
    ];
    const ZLIB: &str = "zlib-compressed data, such as joblib writes,";
    const ORC: &str = "an ORC file";
    const DBM: &str = "a dbm database, such as shelve writes,";
    let has_at = |offset, bytes| {
        head.get(offset..)
            .is_some_and(|rest: &[u8]| rest.starts_with(bytes))
    };
    if head.starts_with(NPY_MAGIC) {
        return (!is_plain_npy(head)).then_some("a .npy array of objects");
    }
    if matches!(head, [b'B', b'Z', b'h', b'1'..=b'9', ..]) {
        return Some("bzip2-compressed data");
    }
    if has_at(257, b"ustar") {
        return Some("a tar archive");
    }
    if has_at(16, b"\xde\xc0\xef\xbe") {
        return Some("an LMDB database");
    }
    let mut signatures = SIGNATURES.into_iter();
    let (_, format) = signatures.find(|(signature, _)| head.starts_with(signature))?;
    // Text can start with "x^" or "ORC".
    (!matches!(format, ZLIB | ORC) || !is_text(head)).then_some(format)
}

/// Whether the first bytes of a file are UTF-8 without control characters, but for white space.
fn is_text(head: &[u8]) -> bool {
    let is_control = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    let is_utf8 = str::from_utf8(head)
        .err()
        .is_none_or(|cut| cut.error_len().is_none());
    is_utf8 && !head.iter().any(is_control)
}

/// Whether the header of a `.npy` file rules out objects, which numpy stores as a pickle.
///
/// numpy evaluates the header as a Python literal, which can spell the object dtype in many ways.
/// So only headers in the form that numpy itself writes pass.
fn is_plain_npy(head: &[u8]) -> bool {
    let header = match head[NPY_MAGIC.len()..] {
        [1, _, a, b, ref rest @ ..] => rest.get(..usize::from(u16::from_le_bytes([a, b]))),
        [2 | 3, _, a, b, c, d, ref rest @ ..] => {
            rest.get(..u32::from_le_bytes([a, b, c, d]) as usize)
        }
        _ => None,
    };
    let Some(header) = header.and_then(|header| str::from_utf8(header).ok()) else {
        return false;
    };
    // Quotes cut the header into punctuation and strings, which take turns.
    let pieces = Vec::from_iter(header.split('\''));
    let is_punctuation = |piece: &str| {
        let rest = piece.replace("True", "").replace("False", "");
        let is_known = |c: char| c.is_ascii_digit() || "{}[](),: \n".contains(c);
        !rest.trim().is_empty() && rest.chars().all(is_known)
    };
    let is_plain_dtype = |text: &str| match text.as_bytes() {
        [b'<' | b'>' | b'|', b'M' | b'm', b'8', unit @ ..] => {
            (unit.iter()).all(|byte| b"[]0123456789YMWDhmsunpfa".contains(byte))
        }
        [b'<' | b'>' | b'|', kind, size @ ..] => {
            b"biufcSUV".contains(kind) && size.iter().all(u8::is_ascii_digit)
        }
        _ => false,
    };
    let is_plain_string = |around: &[&str]| {
        let (before, text, after) = (around[0], around[1], around[2]);
        let is_key = after.starts_with(':') && matches!(text, "descr" | "fortran_order" | "shape");
        let is_field_name = before.ends_with("[(") || before.ends_with("), (");
        !text.contains('\\') && (is_key || is_field_name || is_plain_dtype(text))
    };
    pieces.len() % 2 == 1
        && pieces.iter().step_by(2).all(|piece| is_punctuation(piece))
        && pieces.windows(3).step_by(2).all(is_plain_string)
}
