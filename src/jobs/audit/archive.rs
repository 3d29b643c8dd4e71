//! Looking for pickles in a ZIP archive that is not a torch checkpoint.

use std::io::{BufReader, Read};
use std::path::Path;

use zip::ZipArchive;

use super::path::{has_pickle_suffix, is_zarr_metadata, zarr_container};
use crate::audit::containers::{container, is_tar, not_audited};
use crate::audit::headless::{Guess, guess};
use crate::audit::sniff::starts_like_pickle;
use crate::error::Result;
use crate::io::{Format, HEAD_BYTES, Source, SourceReader};
use crate::pickle::Decoder;

/// Checks that no member can hold a pickle, as in a spreadsheet or an `.npz` file of numbers.
pub(super) fn check_no_pickles(file: &dyn Source, decoder: &mut Decoder) -> Result<()> {
    let unreadable = || not_audited("a ZIP archive");
    let mut zip =
        ZipArchive::new(BufReader::new(SourceReader::new(file))).map_err(|_| unreadable())?;
    if zip.has_duplicate_names() {
        return Err(unreadable());
    }
    for index in 0..zip.len() {
        let member = zip.by_index(index).map_err(|_| unreadable())?;
        let name = String::from_utf8_lossy(member.name_raw()).into_owned();
        let (len, mut head) = (member.size(), Vec::new());
        (member.take(HEAD_BYTES).read_to_end(&mut head)).map_err(|_| unreadable())?;
        if may_hold_pickles(Path::new(&name), &head, len, decoder) {
            let format = match name.ends_with(".npy") {
                true => "an .npz archive",
                false => "a ZIP archive",
            };
            return Err(not_audited(&format!("{format} with the member {name:?}")));
        }
    }
    Ok(())
}

/// Whether a member of `len` bytes that starts with `head` has to be read.
pub(super) fn may_hold_pickles(name: &Path, head: &[u8], len: u64, decoder: &mut Decoder) -> bool {
    container(head, len).is_some()
        || is_tar(head)
        || (is_zarr_metadata(name) && zarr_container(head).is_some())
        || name
            .extension()
            .is_some_and(|suffix| suffix == "lance" || suffix == "br")
        || Format::of_head(head).is_some()
        || has_pickle_suffix(name)
        || starts_like_pickle(head)
        || guess(head, len, decoder) != Guess::Other
}
