//! The steps by which a job takes an auditor through the files that it opens.

use std::path::Path;

use arrow_array::RecordBatchReader;
use arrow_schema::Schema;

use super::auditor::{Auditor, Loader};
use super::columns::{binary_columns, has_binary, has_pickled_metadata};
use super::report::{Place, Verdict};
use super::sniff::{looks_pickled, starts_like_pickle};
use crate::error::{Error, Result};
use crate::limits::Limits;

impl Auditor {
    pub(crate) fn limits(&self) -> Limits {
        self.limits
    }

    /// Counts a file, to which all that is added from now on belongs.
    pub(crate) fn start_file(&mut self, path: &Path) {
        self.tally.start_file(path);
    }

    pub(crate) fn skip_file(&mut self, path: &Path) {
        self.tally.report.skipped.push(path.to_owned());
    }

    /// Counts an error of the current file, and gives it back unless the audit goes on.
    pub(crate) fn add_error(&mut self, error: Error) -> Result<()> {
        self.settle(Err(error))
    }

    /// As [`add_error`](Self::add_error), for one that belongs to no place in the current file.
    pub(crate) fn add_other_error(&mut self, error: Error) -> Result<()> {
        self.tally.place = Place::default();
        self.add_error(error)
    }

    /// Counts an error after which the audit cannot go on.
    pub(crate) fn give_up(&mut self, error: Error) -> Error {
        self.tally.place = Place::default();
        self.record(error)
    }

    /// Audits a file that is nothing but pickles.
    pub(crate) fn add_pickle_file(&mut self, bytes: &[u8]) -> Result<()> {
        self.pickle(bytes, Loader::Pickle)
    }

    /// Audits the pickles of a checkpoint, each with its name in the archive, and says whether
    /// they are without findings and errors.
    pub(crate) fn add_torch_pickles(
        &mut self,
        pickles: Vec<(Option<String>, Vec<u8>)>,
        has_code: bool,
    ) -> Result<bool> {
        let faults = self.tally.faults;
        if has_code {
            (self.tally).note(Verdict::EmbeddedCode, "(source code in the archive)", 0);
        }
        for (member, pickle) in pickles {
            self.tally.place.member = member;
            self.pickle(&pickle, Loader::Torch)?;
        }
        Ok(self.tally.faults == faults)
    }

    /// Audits the metadata of an extension type that is not text, if Python may unpickle it.
    pub(crate) fn add_metadata(
        &mut self,
        column: &str,
        extension: &str,
        bytes: &[u8],
    ) -> Result<()> {
        if has_pickled_metadata(extension)
            || starts_like_pickle(bytes)
            || looks_pickled(bytes, &mut self.decoder)
        {
            self.metadata(column.to_owned(), bytes)?;
        }
        Ok(())
    }

    /// Audits the schema of a file, and adds the names of its binary fields to `binary`. Gives the
    /// positions of the columns that have to be [read](Self::add_rows).
    pub(crate) fn add_schema(
        &mut self,
        schema: &Schema,
        binary: &mut impl Extend<String>,
    ) -> Result<Vec<usize>> {
        self.schema(schema)?;
        (self.tally.place.column, self.tally.place.row) = (None, None);
        binary.extend(binary_columns(schema));
        let fields = schema.fields();
        Ok((0..fields.len())
            .filter(|&i| has_binary(&fields[i]))
            .collect())
    }

    pub(crate) fn add_rows(&mut self, rows: impl RecordBatchReader) -> Result<()> {
        self.batches(rows)
    }

    /// Checks that each name given as pickled, here or to the auditor, is among those of `binary`.
    pub(crate) fn check_names(&mut self, pickled: &[String], binary: &[String]) -> Result<()> {
        self.tally.place = Place::default();
        self.check_pickled(pickled, binary)
    }
}
