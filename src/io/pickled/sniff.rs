//! Telling pickle files from others, and what is wrapped around their content.

use std::path::Path;

use super::compression::Codec;
use crate::audit::containers::is_tar;
use crate::audit::headless::{Guess, guess};
use crate::audit::sniff::starts_like_pickle;
use crate::error::Result;
use crate::io::is_old_pickle;
use crate::io::store::Source;
use crate::pickle::Decoder;
use crate::python::torch_storage::after_legacy_magic;
use crate::tensor::npy;

/// How much of a file is looked at.
pub(super) const HEAD_BYTES: usize = crate::io::HEAD_BYTES as usize;
/// bzip2 gives nothing before the end of its first block.
const COMPRESSED_HEAD_BYTES: u64 = 1 << 20;
/// How joblib started a compressed file before version 0.10.
pub(super) const OLD_JOBLIB: &[u8] = b"ZF0x";

/// What is around the content of a file.
#[derive(Clone, Copy)]
pub(crate) enum Wrapping {
    Compressed(Codec),
    Tar,
    Zip,
}

impl Wrapping {
    pub(crate) fn of(name: &Path, head: &[u8]) -> Option<Self> {
        // An archive starts with the name of a member, which can be anything. The oldest kind has no
        // signature, and one without members has no header.
        let is_named_tar = matches!(suffix(name).as_str(), "tar" | "tgz");
        let has_signature = head.get(257..262) == Some(b"ustar");
        if (is_tar(head) && (has_signature || is_named_tar))
            || (is_named_tar && head.starts_with(&[0; 512]))
        {
            return Some(Self::Tar);
        }
        match head {
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Some(Self::Zip),
            _ => Codec::of(head).map(Self::Compressed),
        }
    }
}

/// The suffix of a name in lower case, apart from that of a compression.
fn suffix(name: &Path) -> String {
    const COMPRESSIONS: [&str; 10] = [
        "bz2", "gz", "gzip", "lz4", "lzma", "xz", "z", "zip", "zst", "zstd",
    ];
    let name = name.file_name().unwrap_or_default().to_string_lossy();
    let mut suffixes = name.rsplit('.').take(name.matches('.').count());
    let is_compression =
        |suffix: &&str| COMPRESSIONS.iter().any(|c| suffix.eq_ignore_ascii_case(c));
    let found = suffixes.find(|suffix| !is_compression(suffix));
    found.unwrap_or_default().to_ascii_lowercase()
}

/// Whether a file's name says that it is one of those read here.
pub(crate) fn has_telling_name(name: &Path) -> bool {
    const SUFFIXES: [&str; 9] = [
        "dill", "joblib", "npy", "npz", "pck", "pickle", "pkl", "tar", "tgz",
    ];
    SUFFIXES.contains(&&*suffix(name))
}

/// Whether `head` is the start of a `.npy` array, of a pickle that has a signature, or of an older
/// one of a list or a dict.
fn has_signature(head: &[u8]) -> bool {
    let starts: [&[u8]; 5] = [npy::MAGIC, b"(lp", b"(dp", b"]q", b"}q"];
    starts_like_pickle(head) || starts.iter().any(|start| head.starts_with(start))
}

/// Whether content of `len` bytes that starts with `head` can be pickles or `.npy` arrays.
pub(super) fn may_be_values(head: &[u8], len: u64) -> bool {
    has_signature(head) || guess(head, len, &mut Decoder::new()) != Guess::Other
}

/// Whether a file that was named as an input is to be read here. If it then fails, the error is
/// about pickles and not about Parquet.
pub(in crate::io) fn is_input(name: &Path, source: &dyn Source) -> Result<bool> {
    let head = source.head(HEAD_BYTES as u64)?;
    Ok(!head.is_empty()
        && (has_telling_name(name)
            || Wrapping::of(name, &head).is_some()
            || head.starts_with(OLD_JOBLIB)
            || has_signature(&head)
            || is_old_pickle(source, &mut Decoder::new())?))
}

/// Whether a file whose name does not tell is to be taken from a directory. A checkpoint is not.
pub(in crate::io) fn starts_like_input(name: &Path, source: &dyn Source) -> Result<bool> {
    let is_known = |head: &[u8]| match Wrapping::of(name, head) {
        Some(wrapping) => Some(matches!(wrapping, Wrapping::Tar)),
        None if head.is_empty() || after_legacy_magic(head).is_some() => Some(false),
        None => has_signature(head).then_some(true),
    };
    let head = source.head(HEAD_BYTES as u64)?;
    if let Some(Wrapping::Compressed(codec)) = Wrapping::of(name, &head) {
        let head = codec
            .head(&source.head(COMPRESSED_HEAD_BYTES)?, HEAD_BYTES)
            .unwrap_or_default();
        let is_pickle = || guess(&head, head.len() as u64, &mut Decoder::new()) == Guess::Pickle;
        return Ok(is_known(&head).unwrap_or_else(is_pickle));
    }
    is_known(&head).map_or_else(|| is_old_pickle(source, &mut Decoder::new()), Ok)
}
