//! What unpacking made of each column, and what it lost.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::Options;
pub(crate) use super::loss::LossKind;
use crate::error::{Error, Printable, Result, pretty_json};

const VERSION: u32 = 1;
/// The kinds up to this one change a value, or how a column is to be read.
const LAST_GRAVE_KIND: LossKind = LossKind::Metadata;
/// A displayed report has a line for this many paths of each of those.
const SHOWN_GRAVE_PATHS: usize = 20;
/// Any other kind of loss is only summed up if it is at more paths than this.
const FEW_PATHS: usize = 3;
/// A type or a path is cut to this many characters when it is displayed.
const LONGEST_TYPE: usize = 400;

/// One kind of loss at one path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loss<'a> {
    path: &'a str,
    kind: LossKind,
    count: u64,
}

impl<'a> Loss<'a> {
    /// The column and the way into it, such as `obj.tags[]`.
    pub fn path(&self) -> &'a str {
        self.path
    }

    /// What was lost.
    pub fn kind(&self) -> LossKind {
        self.kind
    }

    /// How many values lost it.
    pub fn count(&self) -> u64 {
        self.count
    }
}

impl fmt::Display for Loss<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, kind, count } = self;
        write!(f, "{}: {kind} ({count})", Printable(&shortened(path)))
    }
}

/// What each column became and what was lost, by path and count.
///
/// It displays as a few lines that name every kind of loss: first the losses of values, and last a
/// line that sums up what is at many paths.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub(crate) rows: u64,
    /// The name and the short type of each column that changed.
    pub(crate) columns: Vec<(String, String)>,
    pub(crate) losses: BTreeMap<(LossKind, String), u64>,
    /// By path and name, the kinds among mixed values.
    pub(crate) kinds: BTreeMap<(String, String), Occurrence>,
    /// The path and the class of values that are only a library's internals.
    pub(crate) opaque: Vec<(String, String)>,
    /// Why the first bad cell was bad.
    pub(crate) first_error: Option<Error>,
}

/// How often a kind of value has come, and where first.
#[derive(Clone, Debug)]
pub(crate) struct Occurrence {
    count: u64,
    /// It has only a position, which it gets as any error does.
    first: Error,
}

impl Occurrence {
    fn place(&self) -> String {
        let row = format!("row {}", self.first.row().unwrap_or(0));
        match self.first.file() {
            Some(file) => format!("{row} of {}", file.display()),
            None => row,
        }
    }
}

impl Report {
    /// The number of rows that were unpacked.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// What was lost, the gravest kind first.
    pub fn losses(&self) -> impl ExactSizeIterator<Item = Loss<'_>> {
        self.losses.iter().map(|((kind, path), &count)| Loss {
            path,
            kind: *kind,
            count,
        })
    }

    /// Why a cell became null, for the first that did.
    pub fn first_error(&self) -> Option<&Error> {
        self.first_error.as_ref()
    }

    /// All of the report, as indented JSON with a version. `docs/unpack.md` lists its keys.
    pub fn to_json(&self) -> String {
        #[derive(Serialize)]
        struct ReportFile<'a> {
            arrow_pickle_report: u32,
            rows: u64,
            columns: Vec<Column<'a>>,
            losses: Vec<Entry<'a>>,
            #[serde(skip_serializing_if = "Vec::is_empty")]
            mixed: Vec<Kind<'a>>,
            #[serde(skip_serializing_if = "Vec::is_empty")]
            opaque: Vec<Opaque<'a>>,
            first_bad_cell: Option<String>,
        }
        #[derive(Serialize)]
        struct Kind<'a> {
            path: &'a str,
            kind: &'a str,
            count: u64,
            first_row: Option<u64>,
            first_file: Option<Cow<'a, str>>,
        }
        #[derive(Serialize)]
        struct Opaque<'a> {
            path: &'a str,
            class: &'a str,
        }
        #[derive(Serialize)]
        struct Column<'a> {
            column: &'a str,
            unpacks_to: &'a str,
        }
        #[derive(Serialize)]
        struct Entry<'a> {
            path: &'a str,
            kind: LossKind,
            count: u64,
            is_value_loss: bool,
            description: String,
        }
        let columns = self
            .columns
            .iter()
            .map(|(column, unpacks_to)| Column { column, unpacks_to });
        let losses = self.losses().map(|Loss { path, kind, count }| Entry {
            path,
            kind,
            count,
            is_value_loss: kind.is_value_loss(),
            description: kind.to_string(),
        });
        let mixed = self.kinds.iter().map(|((path, kind), seen)| Kind {
            path,
            kind,
            count: seen.count,
            first_row: seen.first.row(),
            first_file: seen.first.file().map(|file| file.to_string_lossy()),
        });
        let opaque = self
            .opaque
            .iter()
            .map(|(path, class)| Opaque { path, class });
        pretty_json(&ReportFile {
            mixed: mixed.collect(),
            opaque: opaque.collect(),
            arrow_pickle_report: VERSION,
            rows: self.rows,
            columns: columns.collect(),
            losses: losses.collect(),
            first_bad_cell: self.first_error().map(Error::to_string),
        })
    }

    /// Adds the report of later rows under the same plan.
    pub fn merge(&mut self, later: Self) {
        self.rows += later.rows;
        if self.columns.is_empty() {
            (self.columns, self.opaque) = (later.columns, later.opaque);
        }
        for (key, seen) in later.kinds {
            let count = seen.count;
            (self.kinds.entry(key).and_modify(|ours| ours.count += count)).or_insert(seen);
        }
        for (key, count) in later.losses {
            *self.losses.entry(key).or_default() += count;
        }
        self.first_error = self.first_error.take().or(later.first_error);
    }

    /// Tells whether the report is good enough for `options`.
    ///
    /// # Errors
    ///
    /// If they are [strict](Options::with_strict) and anything was lost. The error has the gravest loss.
    pub fn check_strict(&self, options: &Options) -> Result<()> {
        let Some(gravest) = self.losses().next().filter(|_| options.strict) else {
            return Ok(());
        };
        let more = match self.losses.len() - 1 {
            0 => String::new(),
            more => format!(", and {more} more"),
        };
        Err(Error::mismatch(format_args!(
            "strict (--strict) allows no loss: {gravest}{more}"
        )))
    }

    /// Keeps `error` if it is the first.
    pub(crate) fn note_error(&mut self, error: Option<Error>) {
        self.first_error = self.first_error.take().or(error);
    }

    pub(crate) fn note(&mut self, kind: LossKind, path: &str, count: u64) {
        if count > 0 {
            *self.losses.entry((kind, path.to_owned())).or_default() += count;
        }
    }

    pub(crate) fn note_kind(&mut self, path: &str, name: &str, count: u64, first_row: usize) {
        if count > 0 {
            let first = Error::mismatch("").at_row(first_row);
            (self.kinds).insert(
                (path.to_owned(), name.to_owned()),
                Occurrence { count, first },
            );
        }
    }

    pub(crate) fn note_bad_cell(&mut self, path: &str, error: Error) {
        self.note(LossKind::BadCell, path, 1);
        self.note_error(Some(error));
    }

    /// Adds to each position: that of the first error, and that of the first value of each kind.
    pub(crate) fn map_error(&mut self, locate: impl Fn(Error) -> Error) {
        self.first_error = self.first_error.take().map(&locate);
        for seen in self.kinds.values_mut() {
            seen.first = locate(seen.first.clone());
        }
    }

    /// A line for each path with mixed values: the commonest kind first, and where each other starts.
    fn write_kinds(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = Vec::from_iter(&self.kinds);
        let paths = all
            .chunk_by(|a, b| a.0.0 == b.0.0)
            .filter(|kinds| kinds.len() > 1);
        let lines = paths.map(|kinds| {
            let mut kinds = kinds.to_vec();
            kinds.sort_by_key(|(_, seen)| std::cmp::Reverse(seen.count));
            let parts = kinds
                .iter()
                .enumerate()
                .map(|(rank, ((_, name), seen))| match rank {
                    0 => format!("{} {name}", seen.count),
                    _ => format!("{} {name}, first in {}", seen.count, seen.place()),
                });
            format!(
                "{}: {}",
                shortened(&kinds[0].0.0),
                Vec::from_iter(parts).join("; ")
            )
        });
        write_section(f, "mixed", lines.collect())
    }
}

fn write_section(f: &mut fmt::Formatter<'_>, title: &str, lines: Vec<String>) -> fmt::Result {
    if !lines.is_empty() {
        writeln!(f, "{title}:")?;
    }
    for line in lines.iter().take(SHOWN_GRAVE_PATHS) {
        writeln!(f, "  {}", Printable(line))?;
    }
    match lines.len().saturating_sub(SHOWN_GRAVE_PATHS) {
        0 => Ok(()),
        more => writeln!(f, "  and {more} more"),
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, became) in &self.columns {
            writeln!(
                f,
                "{} -> {}",
                Printable(name),
                Printable(&shortened(became))
            )?;
        }
        self.write_kinds(f)?;
        let opaque =
            (self.opaque.iter()).map(|(path, class)| shortened(&format!("{path}: {class}")).into());
        write_section(f, "opaque, kept as the class's internals", opaque.collect())?;
        writeln!(
            f,
            "{}",
            if self.losses.is_empty() {
                "nothing was lost"
            } else {
                "lost:"
            }
        )?;
        let (losses, mut sums) = (Vec::from_iter(self.losses()), Vec::new());
        for alike in losses.chunk_by(|a, b| a.kind == b.kind) {
            let kind = alike[0].kind;
            let shown = if kind <= LAST_GRAVE_KIND {
                alike.len().min(SHOWN_GRAVE_PATHS)
            } else if alike.len() <= FEW_PATHS {
                alike.len()
            } else {
                0
            };
            let (shown, rest) = alike.split_at(shown);
            for loss in shown {
                writeln!(f, "  {loss}")?;
            }
            if !rest.is_empty() {
                let count: u64 = rest.iter().map(Loss::count).sum();
                let more = if shown.is_empty() { "" } else { "more " };
                let plural = if rest.len() == 1 { "" } else { "s" };
                sums.push(format!(
                    "at {} {more}path{plural}: {kind} ({count})",
                    rest.len()
                ));
            }
        }
        if !sums.is_empty() {
            writeln!(f, "  {}", sums.join("; "))?;
        }
        self.first_error()
            .map_or(Ok(()), |error| writeln!(f, "first bad cell: {error}"))
    }
}

/// `text`, cut to a length that suits a screen.
pub(crate) fn shortened(text: &str) -> Cow<'_, str> {
    match text.char_indices().nth(LONGEST_TYPE) {
        Some((end, _)) => format!("{}...", &text[..end]).into(),
        None => text.into(),
    }
}
