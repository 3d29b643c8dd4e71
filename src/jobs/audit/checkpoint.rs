//! Auditing torch checkpoints.

use std::path::Path;

use crate::audit::Auditor;
use crate::audit::containers::refuse_tar;
use crate::audit::outline::legacy_pickles;
use crate::checkpoint::{Archive, CheckpointOptions, Contents};
use crate::error::Result;

/// The members of an archive that are pickles, by name, and whether it has code as well.
type Parts = (Vec<(Option<String>, Vec<u8>)>, bool);

impl Auditor {
    /// Audits a file written by `torch.save`: the five pickles of the legacy layout, or each
    /// member of the archive that is a pickle.
    ///
    /// # Errors
    ///
    /// If the file or one of its pickles cannot be parsed, or is past a limit.
    pub fn add_checkpoint(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        self.start_file(path);
        match Contents::map(path) {
            Ok(file) => self.add_checkpoint_contents(file),
            Err(error) => self.add_error(error),
        }
    }

    /// Audits the checkpoint that is the current file.
    pub(super) fn add_checkpoint_contents(&mut self, file: Contents) -> Result<()> {
        let (pickles, has_code) = match self.parts(&file) {
            Ok(parts) => parts,
            Err(error) => return self.add_error(error),
        };
        // A damaged file is not clean. The format's rules come last so that they hide no finding.
        if self.add_torch_pickles(pickles, has_code)?
            && let Err(error) = CheckpointOptions::new()
                .with_limits(self.limits())
                .load(file, None)
        {
            self.enter_member(None);
            return self.add_error(error);
        }
        Ok(())
    }

    fn parts(&self, file: &Contents) -> Result<Parts> {
        if !file.as_ref().starts_with(b"PK") {
            refuse_tar(file.as_ref())?;
            let pickles = legacy_pickles(file.as_ref())?.into_iter();
            return Ok((pickles.map(|pickle| (None, pickle)).collect(), false));
        }
        let mut archive = Archive::try_new(file, false, &self.limits())?;
        let (mut pickles, mut has_code) = (Vec::new(), false);
        for path in archive.unambiguous_names()? {
            // torch finds members whatever their case, and hands an archive that has a
            // constants.pkl to TorchScript.
            let (name, lower) = (String::from_utf8_lossy(&path), path.to_ascii_lowercase());
            has_code |= lower.ends_with(b".py") || lower.ends_with(b"/constants.pkl");
            if lower.ends_with(b".pkl")
                && let Some(member) = archive.member_at(&path, &name, 1)?
            {
                pickles.push((Some(name.to_string()), archive.pickle_in(&member)?));
            }
        }
        Ok((pickles, has_code))
    }
}
