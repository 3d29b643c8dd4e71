//! The steps by which a job takes an auditor through the files that it opens.

use std::path::Path;

use arrow_schema::Schema;

use super::auditor::{Auditor, Loader};
use super::columns::{binary_columns, has_binary};
use super::report::{Place, Verdict};
use crate::error::{Error, Result};
use crate::limits::Limits;

impl Auditor {
    pub(crate) fn limits(&self) -> Limits {
        self.policy.limits()
    }

    /// Counts a file, to which all that is added from now on belongs.
    pub(crate) fn start_file(&mut self, path: &Path) {
        self.tally.report.files += 1;
        self.tally.place = Place::default();
        self.tally.place.file = Some(path.to_owned());
    }

    pub(crate) fn skip_file(&mut self, path: &Path) {
        self.tally.report.skipped.push(path.to_owned());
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

    /// Says in which member of the current file all that is added from now on is.
    pub(crate) fn enter_member(&mut self, member: Option<&str>) {
        self.tally.place.member = member.map(str::to_owned);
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
        let outer = self.tally.place.member.clone();
        for (member, pickle) in pickles {
            self.tally.place.member = match (&outer, member) {
                (Some(outer), Some(member)) => Some(format!("{outer}/{member}")),
                (outer, member) => member.or_else(|| outer.clone()),
            };
            self.pickle(&pickle, Loader::Torch)?;
        }
        Ok(self.tally.faults == faults)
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
}
