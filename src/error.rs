//! The crate's one error type: a cause, a category and a position.

use std::fmt::{self, Display, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_schema::ArrowError;

use crate::limits::MAX_ERROR_KEY_CHARS;

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Source = Box<dyn std::error::Error + Send + Sync>;

/// Anything that can go wrong, with as much of its position as is known.
///
/// The message reads from the outside in: file, column, row, the path inside the value, the byte
/// inside the cell, then the cause. It holds no control characters, so it is safe to print.
///
/// `?` converts an `Error` to an [`ArrowError`] and back without losing its position.
///
/// ```
/// use arrow_array::BinaryArray;
/// use arrow_pickle::{ErrorKind, PickledObjectArray};
///
/// let cells = BinaryArray::from_vec(vec![b"\x80\x05K\x07.", b"\x80\x05K"]);
/// let objects = PickledObjectArray::try_from_storage(&cells)?.with_name("obj");
/// let error = objects.deserialize::<u8>().unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Malformed);
/// assert_eq!((error.column(), error.row()), (Some("obj"), Some(1)));
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Clone)]
pub struct Error(Box<Inner>);

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    message: String,
    file: Option<PathBuf>,
    column: Option<String>,
    row: Option<u64>,
    line: Option<u64>,
    path: String,
    offset: Option<u64>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// The category of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input breaks the rules of its format: it is cut short, damaged or something else.
    Malformed,
    /// The input is past one of the [`Limits`](crate::Limits).
    Limit,
    /// The input is well formed, but is not of the type that was asked for.
    Mismatch,
    /// The input is well formed, but cannot be expressed in the output.
    Unsupported,
    /// An argument or option is wrong.
    InvalidArgument,
    /// The operating system or the store failed.
    Io,
}

/// What a bad cell does to the job that meets it. See [`CellPolicy`](crate::CellPolicy).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnError {
    /// Stop with an error.
    #[default]
    Fail,
    /// Give null for the cell, and count it.
    Null,
}

impl Error {
    /// The category of this error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The file that was being read or written.
    pub fn file(&self) -> Option<&Path> {
        self.0.file.as_deref()
    }

    /// The column's name. The names of nested fields are joined by dots.
    pub fn column(&self) -> Option<&str> {
        self.0.column.as_deref()
    }

    /// The row, from 0: within [`file`](Self::file) if there is one, else within the input.
    pub fn row(&self) -> Option<u64> {
        self.0.row
    }

    /// The line, from 1, if the input is text.
    pub fn line(&self) -> Option<u64> {
        self.0.line
    }

    /// The way from the top of the value to the part at fault, such as `user.tags[0]`.
    pub fn path(&self) -> Option<&str> {
        let path = &self.0.path;
        (!path.is_empty()).then(|| path.strip_prefix('.').unwrap_or(path))
    }

    /// The byte offset within the pickle or the text.
    pub fn offset(&self) -> Option<u64> {
        self.0.offset
    }
}

/// Constructors, one for each [`ErrorKind`].
impl Error {
    /// An error without a position, such as one with which a callback stops a job.
    ///
    /// ```
    /// use arrow_pickle::{Error, ErrorKind};
    ///
    /// let error = Error::new(ErrorKind::Mismatch, "no price").at_row(3).in_column("obj");
    /// assert_eq!(error.to_string(), r#"column "obj", row 3: no price"#);
    /// ```
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self(Box::new(Inner {
            kind,
            message: message.to_string(),
            file: None,
            column: None,
            row: None,
            line: None,
            path: String::new(),
            offset: None,
            source: None,
        }))
    }

    #[cold]
    pub(crate) fn malformed(message: impl Display) -> Self {
        Self::new(ErrorKind::Malformed, message)
    }

    #[cold]
    pub(crate) fn mismatch(message: impl Display) -> Self {
        Self::new(ErrorKind::Mismatch, message)
    }

    #[cold]
    pub(crate) fn unsupported(message: impl Display) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    #[cold]
    pub(crate) fn invalid_argument(message: impl Display) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    /// An error whose message is that of `source`, which it keeps.
    #[cold]
    pub(crate) fn from_source(kind: ErrorKind, source: impl Into<Source>) -> Self {
        let source = source.into();
        let mut error = Self::new(kind, &source);
        error.0.source = Some(source.into());
        error
    }
}

/// Each layer adds the part of the position that it knows, as the error travels outwards.
impl Error {
    /// Names the file, unless an inner layer has.
    pub(crate) fn in_file(mut self, file: impl AsRef<Path>) -> Self {
        self.0.file.get_or_insert_with(|| file.as_ref().to_owned());
        self
    }

    /// Names the column. A name given earlier is taken to be a field nested in this one.
    pub fn in_column(mut self, name: &str) -> Self {
        self.0.column = Some(match self.0.column.take() {
            Some(child) => format!("{name}.{child}"),
            None => name.to_owned(),
        });
        self
    }

    /// Sets the row, replacing the index within a nested array if there is one.
    pub fn at_row(mut self, row: usize) -> Self {
        self.0.row = Some(row as u64);
        self
    }

    /// Drops a row that is within a batch of no known place.
    pub(crate) fn without_row(mut self) -> Self {
        self.0.row = self.0.row.filter(|_| self.0.file.is_some());
        self
    }

    /// Whether `other` tells of the same fault at the same byte of a cell.
    #[cfg(all(feature = "cli", feature = "datafusion"))]
    pub(crate) fn has_cause_of(&self, other: &Self) -> bool {
        (&self.0.message, self.0.offset) == (&other.0.message, other.0.offset)
    }

    /// Sets the line of text, which says more than a row within a batch does.
    pub(crate) fn at_line(mut self, line: u64) -> Self {
        (self.0.row, self.0.line) = (None, Some(line));
        self
    }

    /// Turns a row within a batch into a row within what the batch is part of.
    pub fn after_rows(mut self, earlier_rows: u64) -> Self {
        if let Some(row) = &mut self.0.row {
            *row += earlier_rows;
        }
        self
    }

    /// Sets the byte offset, unless an inner layer has.
    pub(crate) fn at_offset(mut self, offset: usize) -> Self {
        self.0.offset.get_or_insert(offset as u64);
        self
    }

    /// Turns an offset within some bytes into one within what they are part of.
    pub(crate) fn after_bytes(mut self, earlier_bytes: usize) -> Self {
        self.0.offset = self.0.offset.map(|offset| offset + earlier_bytes as u64);
        self
    }

    /// Puts a key or an attribute in front of the path.
    pub(crate) fn under_key(mut self, key: &str) -> Self {
        let step = match key.char_indices().nth(MAX_ERROR_KEY_CHARS) {
            Some((end, _)) => key_step(&format!("{}...", &key[..end])),
            None => key_step(key),
        };
        self.0.path.insert_str(0, &step);
        self
    }

    /// Puts a list index in front of the path.
    pub(crate) fn under_index(self, index: usize) -> Self {
        self.under_signed_index(index as i128)
    }

    /// Puts an index that may count from the end in front of the path.
    pub(crate) fn under_signed_index(mut self, index: i128) -> Self {
        self.0.path.insert_str(0, &format!("[{index}]"));
        self
    }

    /// `cause`, in the cell that this error is about.
    pub(crate) fn with_cause(self, mut cause: Self) -> Self {
        (cause.0.file, cause.0.column) = (self.0.file, self.0.column);
        (cause.0.row, cause.0.line) = (self.0.row, self.0.line);
        cause
    }

    /// Puts what was being done in front of the cause.
    pub fn context(mut self, doing: impl Display) -> Self {
        self.0.message = format!("{doing}: {}", self.0.message);
        self
    }
}

/// One step of a path: `.name`, or `["any text"]` for a key that is not a plain word.
pub(crate) fn key_step(key: &str) -> String {
    if !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || c == '_') {
        format!(".{key}")
    } else {
        format!("[{}]", serde_json::Value::from(key))
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let inside_file = [
            self.column().map(|name| format!("column {name:?}")),
            self.row().map(|row| format!("row {row}")),
            self.line().map(|line| format!("line {line}")),
            self.path().map(|path| format!("at {path}")),
            self.offset().map(|offset| format!("byte {offset}")),
        ];
        let inside_file = Vec::from_iter(inside_file.into_iter().flatten()).join(", ");
        if let Some(file) = self.file() {
            write!(f, "{}: ", Printable(&file.to_string_lossy()))?;
        }
        if !inside_file.is_empty() {
            write!(f, "{}: ", Printable(&inside_file))?;
        }
        Printable(&self.0.message).fmt(f)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Error({:?}: {self})", self.kind())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}

/// Whether a terminal would act on `c` and not show it: C0 and C1 controls, and the marks that
/// break lines or reorder text.
pub(crate) fn steers_terminal(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Displays text with every character that could steer a terminal escaped.
pub(crate) struct Printable<'a>(pub(crate) &'a str);

impl Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match steers_terminal(c) {
            true => c.escape_default().fmt(f),
            false => f.write_char(c),
        })
    }
}

/// `value` as indented JSON and a line end, with all that could steer a terminal escaped.
pub(crate) fn pretty_json(value: &impl serde::Serialize) -> String {
    let text = serde_json::to_string_pretty(value).expect("the keys are all strings");
    let mut safe = String::with_capacity(text.len() + 1);
    for c in text.chars().chain(['\n']) {
        match c != '\n' && steers_terminal(c) {
            true => safe.push_str(&format!("\\u{:04x}", u32::from(c))),
            false => safe.push(c),
        }
    }
    safe
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        error
            .downcast()
            .unwrap_or_else(|error| Self::from_source(ErrorKind::Io, error))
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::ExternalError(source) => match source.downcast() {
                Ok(ours) => *ours,
                Err(source) => Self::from_source(ErrorKind::Malformed, source),
            },
            ArrowError::IoError(_, source) => source.into(),
            ArrowError::NotYetImplemented(_) => Self::from_source(ErrorKind::Unsupported, error),
            _ => Self::from_source(ErrorKind::Malformed, error),
        }
    }
}

impl From<Error> for ArrowError {
    fn from(error: Error) -> Self {
        Self::ExternalError(Box::new(error))
    }
}

impl serde::de::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self::mismatch(message)
    }
}

impl serde::ser::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self::unsupported(message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn is_one_pointer_wide() {
        assert_eq!(size_of::<Result<()>>(), size_of::<usize>());
    }

    #[test]
    fn message_reads_from_the_outside_in() {
        let error = Error::malformed("cut short")
            .at_offset(9)
            .under_index(0)
            .under_key("a b")
            .under_key("user")
            .at_row(2)
            .after_rows(10)
            .in_column("obj")
            .in_column("s")
            .in_file("x.parquet");
        assert_eq!(
            error.to_string(),
            r#"x.parquet: column "s.obj", row 12, at user["a b"][0], byte 9: cut short"#
        );
    }

    #[test]
    fn message_cannot_steer_a_terminal() {
        let error = Error::malformed("a\u{1b}[2J\u{202e}").in_file("b\n");
        assert_eq!(error.to_string(), r"b\n: a\u{1b}[2J\u{202e}");
    }

    #[test]
    fn position_survives_a_trip_through_arrow_error() {
        let error = Error::from(ArrowError::from(Error::mismatch("no").at_row(3)));
        assert_eq!((error.kind(), error.row()), (ErrorKind::Mismatch, Some(3)));
    }
}
