//! What unpacking made of each column, and what it lost.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use super::Options;
use crate::error::{Error, Printable, Result};

/// A report lists no more losses than this when it is displayed.
const MOST_LINES: usize = 30;
/// A type or a path is cut to this many characters when it is displayed.
const LONGEST_TYPE: usize = 400;

/// Something that a Python value had and its Arrow value has not. It displays as a short phrase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum LossKind {
    /// The cell was malformed, past a limit or unfit for the plan, and is null.
    BadCell,
    /// The plan leaves a key out, or two keys became one and the later counts.
    DroppedKey,
    /// A lone surrogate became U+FFFD.
    Surrogate,
    /// A float was rounded to the narrower type that the plan gives.
    Rounded,
    /// The value is JSON text, which does not keep Python's types.
    Json,
    /// A column without objects has another type, as its files disagree or the output's format lacks it.
    Type,
    /// Metadata of a column or a file is left out, as files disagree on it or it is not text.
    Metadata,
    /// A datetime is the same instant, in another zone.
    TimeZone,
    /// A function or class is only its name.
    Code,
    /// An instance's class is not recorded.
    Class,
    /// What a container, array or image held beside its elements is gone, such as a
    /// `default_factory`, a `maxlen`, an array's subclass or an image's `info`.
    Extras,
    /// The key differs from another only in case, is empty or has a NUL, or the plan renames it.
    Renamed,
    /// A `Decimal`, path, UUID, date or enum member is its text.
    Text,
    /// An int is a float of the same value.
    IntAsFloat,
    /// A tuple, set or deque is a list or a struct; a kin of dict is a struct or a map.
    Container,
    /// A missing key is null, like `None`.
    MissingKey,
}

impl LossKind {
    pub(super) const ALL: [Self; 16] = {
        use LossKind::*;
        [
            BadCell, DroppedKey, Surrogate, Rounded, Json, Type, Metadata, TimeZone, Code, Class,
            Extras, Renamed, Text, IntAsFloat, Container, MissingKey,
        ]
    };

    /// Whether a value is changed or gone, and not only its type or what describes it.
    pub fn is_value_loss(self) -> bool {
        matches!(
            self,
            Self::BadCell | Self::DroppedKey | Self::Surrogate | Self::Rounded
        )
    }
}

impl fmt::Display for LossKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::BadCell => "bad cell became null",
            Self::DroppedKey => "key left out",
            Self::Surrogate => "lone surrogate became U+FFFD",
            Self::Rounded => "float rounded",
            Self::Json => "stored as JSON",
            Self::Type => "type not kept",
            Self::Metadata => "metadata left out",
            Self::TimeZone => "time zone lost, instant kept",
            Self::Code => "function or class kept by name only",
            Self::Class => "class not recorded",
            Self::Extras => "extra attributes left out",
            Self::Renamed => "field renamed",
            Self::Text => "stored as text",
            Self::IntAsFloat => "int became an equal float",
            Self::Container => "kind of container lost (tuple, set, deque, Counter..)",
            Self::MissingKey => "missing key became null",
        })
    }
}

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

/// What each column became and what was lost, by path and count. It displays as a few lines.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub(super) rows: u64,
    /// The name and the short type of each column that changed.
    pub(super) columns: Vec<(String, String)>,
    pub(super) losses: BTreeMap<(LossKind, String), u64>,
    /// Why the first bad cell was bad.
    pub(super) first_error: Option<Error>,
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

    /// Adds the report of later rows under the same plan.
    pub fn merge(&mut self, later: Self) {
        self.rows += later.rows;
        if self.columns.is_empty() {
            self.columns = later.columns;
        }
        for (key, count) in later.losses {
            *self.losses.entry(key).or_default() += count;
        }
        self.first_error = self.first_error.take().or(later.first_error);
    }

    /// Fails if anything was lost and `options` are strict.
    pub(crate) fn check_strict(&self, options: &Options) -> Result<()> {
        match self.losses().next() {
            Some(Loss { path, kind, count }) if options.strict => Err(Error::mismatch(
                format_args!("strict (--strict) allows no loss: {path}: {kind} ({count})"),
            )),
            _ => Ok(()),
        }
    }

    /// Keeps `error` if it is the first.
    pub(super) fn note_error(&mut self, error: Option<Error>) {
        self.first_error = self.first_error.take().or(error);
    }

    pub(crate) fn note(&mut self, kind: LossKind, path: &str, count: u64) {
        if count > 0 {
            *self.losses.entry((kind, path.to_owned())).or_default() += count;
        }
    }

    pub(crate) fn note_bad_cell(&mut self, path: &str, error: Error) {
        self.note(LossKind::BadCell, path, 1);
        self.note_error(Some(error));
    }

    /// Adds to the position of the first error.
    pub(crate) fn map_error(&mut self, locate: impl FnOnce(Error) -> Error) {
        self.first_error = self.first_error.take().map(locate);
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
        writeln!(
            f,
            "{}",
            if self.losses.is_empty() {
                "nothing was lost"
            } else {
                "lost:"
            }
        )?;
        for Loss { path, kind, count } in self.losses().take(MOST_LINES) {
            writeln!(f, "  {}: {kind} ({count})", Printable(&shortened(path)))?;
        }
        if let Some(more @ 1..) = self.losses.len().checked_sub(MOST_LINES) {
            writeln!(f, "  and {more} more")?;
        }
        self.first_error()
            .map_or(Ok(()), |error| writeln!(f, "first bad cell: {error}"))
    }
}

/// `text`, cut to a length that suits a screen.
pub(super) fn shortened(text: &str) -> Cow<'_, str> {
    match text.char_indices().nth(LONGEST_TYPE) {
        Some((end, _)) => format!("{}...", &text[..end]).into(),
        None => text.into(),
    }
}
