//! A checkpoint's bytes before the format's rules are applied, for an audit.

use std::path::Path;

use super::archive::Archive;
use super::contents::Contents;
use crate::error::Result;
use crate::limits::Limits;

pub(crate) struct Unchecked(Contents);

impl Unchecked {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Contents::map(path).map(Self)
    }

    /// The mapped file. Copy a pickle out of it before decoding it.
    pub(crate) fn bytes(&self) -> &[u8] {
        self.0.as_ref()
    }

    /// The name and the bytes of each pickle in the archive whose name `wanted` accepts.
    pub(crate) fn members(
        &self,
        limits: &Limits,
        mut wanted: impl FnMut(&[u8]) -> bool,
    ) -> Result<Vec<(String, Vec<u8>)>> {
        let mut archive = Archive::try_new(&self.0, false, limits)?;
        let mut members = Vec::new();
        for path in archive.unambiguous_names()? {
            let name = String::from_utf8_lossy(&path).into_owned();
            if wanted(&path)
                && let Some(member) = archive.member_at(&path, &name, 1)?
            {
                members.push((name, archive.pickle_in(&member)?));
            }
        }
        Ok(members)
    }
}
