//! The outcome of an audit.

use std::path::{Path, PathBuf};

use foldhash::HashMap;
use serde_json::json;

use crate::error::{Error, pretty_json};

/// The version of the JSON form. It changes if a key is removed or changes its meaning.
const JSON_VERSION: u32 = 1;
/// How many errors keep their message.
const KEPT_ERRORS: usize = 20;

/// What an audit makes of an [`Entry`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// A name on the allowlist. Not a finding.
    Allowed,
    /// A name that only embedded definitions use. They are the findings, and this is not one more.
    InDefinition,
    /// A name that is not on the allowlist.
    NotAllowed,
    /// A name on the allowlist that is not used in its allowed form.
    Misused,
    /// A class that is defined in the pickle, with its methods.
    EmbeddedClass,
    /// A function that is defined in the pickle.
    EmbeddedFunction,
    /// A code object on its own, or source code in a checkpoint.
    EmbeddedCode,
    /// A call of something that the pickle computes.
    ComputedCall,
    /// A global given by a number, whose meaning is up to the loading process.
    ExtensionCode,
    /// A persistent id that is not a torch storage, whose meaning is up to the loader.
    PersistentId,
    /// Bytes after a pickle's STOP.
    TrailingBytes,
    /// A binary column that holds pickles, and was not audited because nothing says so.
    UntaggedColumn,
}

impl Verdict {
    /// Whether this keeps a report from being clean.
    pub fn is_finding(self) -> bool {
        !matches!(self, Self::Allowed | Self::InDefinition)
    }

    /// The name that the JSON form uses, such as `not_allowed`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::InDefinition => "in_definition",
            Self::NotAllowed => "not_allowed",
            Self::Misused => "misused",
            Self::EmbeddedClass => "embedded_class",
            Self::EmbeddedFunction => "embedded_function",
            Self::EmbeddedCode => "embedded_code",
            Self::ComputedCall => "computed_call",
            Self::ExtensionCode => "extension_code",
            Self::PersistentId => "persistent_id",
            Self::TrailingBytes => "trailing_bytes",
            Self::UntaggedColumn => "untagged_column",
        }
    }
}

/// Where a pickle is.
#[derive(Clone, Debug, Default)]
pub(super) struct Place {
    pub(super) file: Option<PathBuf>,
    pub(super) member: Option<String>,
    pub(super) column: Option<String>,
    pub(super) row: Option<u64>,
}

impl Place {
    pub(super) fn locate(&self, mut error: Error) -> Error {
        if let Some(row) = self.row {
            error = error.at_row(0).after_rows(row);
        }
        if let Some(member) = &self.member {
            error = error.context(member);
        }
        if let Some(column) = &self.column {
            error = error.in_column(column);
        }
        match &self.file {
            Some(file) => error.in_file(file),
            None => error,
        }
    }
}

/// One name under one verdict: how often it was met, and where first.
#[derive(Clone, Debug)]
pub struct Entry {
    name: String,
    verdict: Verdict,
    count: u64,
    calls: u64,
    pub(super) first: Place,
}

impl Entry {
    /// `module.name` for a global or a definition, and a short description for anything else.
    ///
    /// It is text from the input, and may hold control characters.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the audit makes of it.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// How many times a load would import it. For what is not imported, how many times it occurs.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// How many times a load would call it.
    pub fn calls(&self) -> u64 {
        self.calls
    }

    /// The first file that has it.
    pub fn file(&self) -> Option<&Path> {
        self.first.file.as_deref()
    }

    /// The member of that file, if it is an archive.
    pub fn member(&self) -> Option<&str> {
        self.first.member.as_deref()
    }

    /// The first column that has it. The names of nested fields are joined by dots.
    pub fn column(&self) -> Option<&str> {
        self.first.column.as_deref()
    }

    /// The first row of that column, within the file. `None` for the column's metadata.
    pub fn row(&self) -> Option<u64> {
        self.first.row
    }

    fn to_json(&self) -> serde_json::Value {
        json!({
            "name": self.name,
            "verdict": self.verdict.as_str(),
            "count": self.count,
            "calls": self.calls,
            "file": self.file().map(Path::to_string_lossy),
            "member": self.member(),
            "column": self.column(),
            "row": self.row(),
        })
    }
}

/// All that an [`Auditor`](super::Auditor) met. It displays as the command prints it.
///
/// ```
/// let mut auditor = arrow_pickle::audit::Auditor::new();
/// auditor.add_pickle(b"cos\ngetcwd\n)R.")?;
/// let report = auditor.finish();
/// assert!(report.to_string().ends_with("1 pickle: 1 finding"));
/// assert!(report.to_json().contains(r#""name": "os.getcwd""#));
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Report {
    entries: Vec<Entry>,
    errors: Vec<String>,
    error_count: u64,
    pub(super) files: u64,
    pub(super) pickles: u64,
    pub(super) skipped: Vec<PathBuf>,
}

impl Report {
    /// Whether there are no findings and were no errors.
    pub fn is_clean(&self) -> bool {
        self.error_count == 0 && self.findings().next().is_none()
    }

    /// Everything, findings or not, in the order in which it was first met.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The entries that are findings.
    pub fn findings(&self) -> impl Iterator<Item = &Entry> {
        (self.entries.iter()).filter(|entry| entry.verdict.is_finding())
    }

    /// How many cells and files could not be audited.
    pub fn error_count(&self) -> u64 {
        self.error_count
    }

    /// The messages of the first 20 errors.
    pub fn errors(&self) -> &[String] {
        &self.errors
    }

    /// How many files were audited.
    pub fn num_files(&self) -> u64 {
        self.files
    }

    /// How many pickles were audited, not counting those inside others.
    pub fn num_pickles(&self) -> u64 {
        self.pickles
    }

    /// The files of a directory or a glob that are in no format that holds pickles.
    pub fn skipped(&self) -> &[PathBuf] {
        &self.skipped
    }

    /// The report as one JSON object, in the versioned form of `docs/audit.md`.
    pub fn to_json(&self) -> String {
        let with = |keep: fn(Verdict) -> bool| {
            let kept = self.entries.iter().filter(|entry| keep(entry.verdict));
            Vec::from_iter(kept.map(Entry::to_json))
        };
        let report = json!({
            "version": JSON_VERSION,
            "clean": self.is_clean(),
            "files": self.files,
            "pickles": self.pickles,
            "findings": with(Verdict::is_finding),
            "allowed": with(|verdict| verdict == Verdict::Allowed),
            "in_definitions": with(|verdict| verdict == Verdict::InDefinition),
            "skipped": Vec::from_iter(self.skipped.iter().map(|path| path.to_string_lossy())),
            "error_count": self.error_count,
            "errors": self.errors,
        });
        pretty_json(&report).trim_end().to_owned()
    }
}

/// The counts of an audit that is under way, and the place that it has reached.
#[derive(Debug, Default)]
pub(super) struct Tally {
    pub(super) report: Report,
    pub(super) place: Place,
    /// How many findings and errors have been noted, repeats included.
    pub(super) faults: u64,
    /// The position in the report of each entry.
    positions: HashMap<Verdict, HashMap<String, usize>>,
}

impl Tally {
    /// Counts one occurrence at the current place.
    pub(super) fn note(&mut self, verdict: Verdict, name: &str, calls: u64) {
        self.faults += u64::from(verdict.is_finding());
        let (known, entries) = (
            self.positions.entry(verdict).or_default(),
            &mut self.report.entries,
        );
        if let Some(&position) = known.get(name) {
            entries[position].count += 1;
            entries[position].calls += calls;
            return;
        }
        known.insert(name.to_owned(), entries.len());
        entries.push(Entry {
            name: name.to_owned(),
            verdict,
            count: 1,
            calls,
            first: self.place.clone(),
        });
    }

    pub(super) fn note_error(&mut self, error: &Error) {
        self.faults += 1;
        self.report.error_count += 1;
        if self.report.errors.len() < KEPT_ERRORS {
            self.report.errors.push(error.to_string());
        }
    }
}
