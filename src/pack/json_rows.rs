//! Where rows of JSON come from: the lines of a text, or the tree of a ZANJ archive.

use std::io::{self, Read, Seek};
use std::sync::{Arc, Mutex, PoisonError};

use super::lines::Lines;
use crate::error::{Error, Result};
use crate::json::{Form, Tape};
use crate::limits::{Budget, Limits};

/// A batch ends with the line that takes its text past this.
const BATCH_BYTES: usize = 4 << 20;

/// Whether a file starts like JSON or a ZANJ archive, or is named so and does not start like data.
#[cfg(feature = "cli")]
pub(crate) fn is_json(path: &std::path::Path) -> bool {
    const SUFFIXES: [&str; 5] = ["json", "jsonl", "ndjson", "zanj", "gz"];
    let mut head = Vec::new();
    if std::fs::File::open(path)
        .and_then(|file| file.take(4096).read_to_end(&mut head))
        .is_err()
    {
        return false;
    }
    let is_padding = |byte: &&u8| byte.is_ascii_whitespace() || !matches!(byte, 1..0x80);
    let suffix = path.extension().unwrap_or_default();
    match head[..] {
        [b'P', b'A', b'R', b'1', ..] | [b'A', b'R', b'R', b'O', b'W', ..] | [0xff, 0xff, ..] => {
            false
        }
        _ if SUFFIXES
            .iter()
            .any(|known| suffix.eq_ignore_ascii_case(known)) =>
        {
            true
        }
        _ => matches!(
            head.iter().find(|byte| !is_padding(byte)),
            Some(b'{' | b'[')
        ),
    }
}

trait Seekable: Read + Seek + Send {}

impl<T: Read + Seek + Send> Seekable for T {}

/// The input, which each pass over it gets a clone of.
#[derive(Clone)]
struct SharedInput(Arc<Mutex<dyn Seekable>>);

impl Read for SharedInput {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        (self.0.lock().unwrap_or_else(PoisonError::into_inner)).read(out)
    }
}

impl Seek for SharedInput {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        (self.0.lock().unwrap_or_else(PoisonError::into_inner)).seek(to)
    }
}

/// What is left of the input in the current pass.
enum Rest {
    Lines(Lines<'static>),
    /// Rows that are on the tape already, and the budget of each batch.
    #[cfg(feature = "zanj")]
    Parsed(std::iter::Enumerate<std::vec::IntoIter<usize>>, Budget),
}

/// The place of a row in the input.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Line(u64),
    #[cfg(feature = "zanj")]
    Row(usize),
}

impl Place {
    pub(super) fn locate(self, error: Error) -> Error {
        match self {
            Self::Line(line) => error.at_line(line),
            #[cfg(feature = "zanj")]
            Self::Row(row) => error.at_row(row),
        }
    }
}

/// The rows of one batch. Each is the index of an object on the tape, or why it could not be parsed.
pub(super) struct Chunk {
    pub(super) rows: Vec<(Place, Result<usize>)>,
    pub(super) budget: Budget,
}

pub(super) struct JsonRows {
    input: SharedInput,
    limits: Limits,
    /// `None` before a pass has begun.
    rest: Option<Rest>,
    pub(super) tape: Tape,
}

impl JsonRows {
    pub(super) fn new(input: impl Read + Seek + Send + 'static, limits: Limits) -> Self {
        Self {
            input: SharedInput(Arc::new(Mutex::new(input))),
            limits,
            rest: None,
            tape: Tape::default(),
        }
    }

    pub(super) fn rewind(&mut self) {
        self.rest = None;
    }

    pub(super) fn next(&mut self, most_rows: usize) -> Result<Option<Chunk>> {
        let rest = match self.rest.take() {
            Some(rest) => rest,
            None => self.open()?,
        };
        let chunk = match self.rest.insert(rest) {
            Rest::Lines(lines) => parse(lines, &mut self.tape, &self.limits, most_rows)?,
            #[cfg(feature = "zanj")]
            Rest::Parsed(rows, budget) => Chunk {
                rows: (rows.take(most_rows))
                    .map(|(row, index)| (Place::Row(row), as_row(&self.tape, index)))
                    .collect(),
                budget: budget.clone(),
            },
        };
        Ok((!chunk.rows.is_empty()).then_some(chunk))
    }

    fn open(&mut self) -> Result<Rest> {
        let mut input = Box::new(self.input.clone());
        let mut head = Vec::new();
        input.rewind()?;
        input.by_ref().take(2).read_to_end(&mut head)?;
        input.rewind()?;
        match head[..] {
            #[cfg(feature = "zanj")]
            [b'P', b'K'] => self.open_archive(input),
            [0x1f, 0x8b] => Err(Error::unsupported(
                "the text is gzipped; decompress it first",
            )),
            _ => Ok(Rest::Lines(Lines::try_new(input)?)),
        }
    }

    /// The rows of an archive are the items of its tree if that is a list, else the tree itself.
    #[cfg(feature = "zanj")]
    fn open_archive(&mut self, input: Box<SharedInput>) -> Result<Rest> {
        let budget;
        self.tape = Tape::default();
        (self.tape, budget) = crate::json::parse_archive(input, &self.limits)?;
        let tree = self.tape.get(0);
        let rows = match tree.attached_items().or_else(|| tree.items().ok()) {
            Some(items) => items.map(|row| row.index()).collect(),
            None => vec![tree.index()],
        };
        Ok(Rest::Parsed(rows.into_iter().enumerate(), budget))
    }
}

fn parse(lines: &mut Lines<'_>, tape: &mut Tape, limits: &Limits, most: usize) -> Result<Chunk> {
    let (mut rows, mut bytes) = (Vec::new(), 0);
    tape.clear();
    while rows.len() < most
        && bytes < BATCH_BYTES
        && let Some((number, line)) = lines.next()?
    {
        bytes += line.len();
        let row = match tape.parse(line, limits) {
            Ok(index) => as_row(tape, index),
            Err(error) => Err(match tape.failed_member() {
                Some(column) => error.in_column(&column),
                None if matches!(line.trim_ascii(), b"{" | b"[") => Error::malformed(ONE_A_LINE),
                None => error,
            }),
        };
        rows.push((Place::Line(number), row));
    }
    let budget = limits.budget(bytes);
    Ok(Chunk { rows, budget })
}

const ONE_A_LINE: &str = "JSON Lines has a whole object on each line; `jq -c .` writes that, \
    or `jq -c '.[]'` from an array of rows";

fn as_row(tape: &Tape, index: usize) -> Result<usize> {
    let json = tape.get(index);
    match json.form() {
        Form::Object(_) => Ok(index),
        _ => Err(json.expected("a row, which is an object with a member for each column")),
    }
}
