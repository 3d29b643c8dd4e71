//! The pickle files of a directory or a glob. They are its data only if it has no other.

use std::path::PathBuf;

use super::Listing;
use super::listing::is_leftover;
use crate::error::Result;
use crate::io::pickled::sniff::{has_telling_name, starts_like_input};
use crate::io::store::{Storage, concurrently};

impl Listing {
    /// Takes the pickle files among the others if there are no data files, and notes them if there are.
    pub(super) fn consider_pickle_files(&mut self, storage: &Storage) -> Result<()> {
        let others = self
            .others
            .iter()
            .cloned()
            .zip(self.other_sizes.iter().copied());
        let others = Vec::from_iter(others.filter(|(file, _)| !is_leftover(file)));
        if !self.files.is_empty() || self.declared.tables > 0 {
            let named = others
                .into_iter()
                .filter(|(file, _)| has_telling_name(file));
            self.passed_over = named.map(|(file, _)| self.root.join(file)).collect();
            return Ok(());
        }
        // A file whose name tells counts whatever it holds, so that a broken one is reported.
        let is_input = |(file, size): &(PathBuf, u64)| {
            let path = self.root.join(file);
            let starts_so = || starts_like_input(&path, &*storage.open(&path, Some(*size))?);
            Ok(has_telling_name(file)
                || (*size > 0 && starts_so().map_err(|e| e.in_file(&path))?))
        };
        let taken = concurrently(&others, storage.concurrency(&self.root), is_input)?;
        let taken = others
            .into_iter()
            .zip(taken)
            .filter(|(_, is_taken)| *is_taken);
        (self.files, self.sizes) = taken.map(|(file, _)| file).unzip();
        Ok(())
    }
}
