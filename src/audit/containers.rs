//! The formats that can hold pickles, by their first bytes.

use crate::error::Error;
use crate::tensor::element_count;
use crate::tensor::npy::{self, Header};

/// The error for input that is in such a format.
pub(crate) fn not_audited(format: &str) -> Error {
    Error::unsupported(format_args!(
        "not audited: {format} can hold pickles, and this format is not read"
    ))
}

/// The format that the first bytes of a file of `len` bytes announce, if it is one that can hold pickles.
///
/// The name of the file has no say, since joblib and numpy also go by these bytes.
pub(crate) fn container(head: &[u8], len: u64) -> Option<&'static str> {
    const SIGNATURES: [(&[u8], &str); 23] = [
        (b"\x1f\x8b", "gzip-compressed data"),
        (b"\x1f\x9d", "data compressed by Unix compress"),
        (b"\xfd7zXZ", "xz-compressed data"),
        (b"\x5d\x00\x00", "lzma-compressed data"),
        (b"\x28\xb5\x2f\xfd", "zstd-compressed data"),
        (b"\x50\x2a\x4d\x18", "zstd-compressed data"),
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
    if head.starts_with(npy::MAGIC) {
        return (!is_plain_npy(head, len)).then_some("a .npy array of objects");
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

/// Whether a file of `len` bytes that starts with `head` is one `.npy` array without objects, which
/// numpy would store as a pickle, and nothing more.
fn is_plain_npy(head: &[u8], len: u64) -> bool {
    Header::parse(head).is_ok_and(|header| {
        let width = header.dtype.width();
        let count = element_count(&header.shape, width);
        !header.dtype.has_objects()
            && count.is_ok_and(|n| (n * width) as u64 + header.len as u64 >= len)
    })
}

/// Whether Python's `tarfile` would take the start of `file` for a header.
#[cfg(any(feature = "checkpoint", feature = "parquet"))]
pub(crate) fn is_tar(file: &[u8]) -> bool {
    let Some(header) = file.first_chunk::<512>() else {
        return false;
    };
    let field = &header[148..156];
    let stated = match field {
        [0x80, digits @ ..] => digits.iter().fold(0, |n, &byte| n << 8 | i64::from(byte)),
        [0xff, digits @ ..] => digits.iter().fold(-1, |n, &byte| n << 8 | i64::from(byte)),
        _ => {
            // As leniently as Python's `int`, which takes signs, spaces and underscores.
            let text = field.iter().take_while(|&&byte| byte != 0);
            let sign = if text.clone().any(|&b| b == b'-') {
                -1
            } else {
                1
            };
            let digits = text.filter(|byte| matches!(byte, b'0'..=b'7'));
            sign * digits.fold(0, |n, &byte| n << 3 | i64::from(byte - b'0'))
        }
    };
    let rest = || header[..148].iter().chain(&header[156..]);
    let unsigned: i64 = rest().map(|&byte| i64::from(byte)).sum();
    let signed: i64 = rest().map(|&byte| i64::from(byte as i8)).sum();
    [unsigned, signed].contains(&(stated - 256))
}

/// Refuses a file that is also a tar archive. `torch.load` tries that first, and would unpickle
/// its members.
#[cfg(any(feature = "checkpoint", feature = "parquet"))]
pub(crate) fn refuse_tar(file: &[u8]) -> crate::Result<()> {
    match is_tar(file) {
        true => Err(Error::unsupported(
            "the file starts with a tar header, and such tar archives cannot be audited",
        )),
        false => Ok(()),
    }
}
