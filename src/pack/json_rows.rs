//! Where rows of JSON come from: the lines of a text, or the tree of a ZANJ archive.

use std::io::{Read, Seek};
use std::sync::Arc;

use super::lines::Lines;
use crate::error::{Error, Result};
use crate::json::{self, Document, Parser};
use crate::limits::Limits;
use crate::pickle::Entries;

/// A batch ends with the line that takes its text past this.
const BATCH_BYTES: usize = 4 << 20;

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

/// The rows of one batch.
pub(super) struct Chunk {
    pub(super) document: Arc<Document>,
    /// The index of each row in the document, or why it could not be parsed.
    rows: Vec<(Place, Result<usize>)>,
}

impl Chunk {
    /// The members of each row, or why it has none.
    pub(super) fn rows(&self) -> impl Iterator<Item = (Place, Result<Entries<'_>>)> {
        const ROW: &str = "a row, which is an object with a member for each column";
        // The rows of an archive are the items of its tree if that is a list, else the tree itself.
        let tree = self.document.tree.root();
        let list = self.document.list(tree);
        let members = move |index| {
            let row = list.and_then(|list| list.get(index)).unwrap_or(tree);
            row.as_dict().ok_or_else(|| json::expected(row, ROW))
        };
        (self.rows.iter()).map(move |(place, index)| (*place, index.clone().and_then(members)))
    }
}

/// What is left of one pass over the input.
pub(super) enum JsonRows<'a> {
    Lines(Lines<'a>, Limits),
    #[cfg(feature = "zanj")]
    Archive(Arc<Document>, std::ops::Range<usize>),
}

impl<'a> JsonRows<'a> {
    pub(super) fn open(mut input: impl Read + Seek + Send + 'a, limits: Limits) -> Result<Self> {
        let mut head = Vec::new();
        input.rewind()?;
        input.by_ref().take(2).read_to_end(&mut head)?;
        input.rewind()?;
        match head[..] {
            #[cfg(feature = "zanj")]
            [b'P', b'K'] => {
                let document = json::parse_archive(input, limits)?;
                let rows = document
                    .list(document.tree.root())
                    .map_or(1, |rows| rows.len());
                Ok(Self::Archive(document.into(), 0..rows))
            }
            [0x1f, 0x8b] => Err(Error::unsupported(
                "the text is gzipped; decompress it first",
            )),
            _ => Ok(Self::Lines(Lines::new(input), limits)),
        }
    }

    pub(super) fn next(&mut self, most_rows: usize) -> Result<Option<Chunk>> {
        let chunk = match self {
            Self::Lines(lines, limits) => parse(lines, *limits, most_rows)?,
            #[cfg(feature = "zanj")]
            Self::Archive(document, rows) => Chunk {
                document: document.clone(),
                rows: rows
                    .take(most_rows)
                    .map(|row| (Place::Row(row), Ok(row)))
                    .collect(),
            },
        };
        Ok((!chunk.rows.is_empty()).then_some(chunk))
    }
}

fn parse(lines: &mut Lines<'_>, limits: Limits, most_rows: usize) -> Result<Chunk> {
    let (mut parser, mut rows, mut values) = (Parser::new(limits), Vec::new(), Vec::new());
    while rows.len() < most_rows
        && parser.len < BATCH_BYTES
        && let Some((number, line)) = lines.next()?
    {
        let row = match parser.parse(line) {
            Ok(value) => {
                values.push(value);
                Ok(values.len() - 1)
            }
            Err(_) if matches!(line.trim_ascii(), b"{" | b"[") => Err(Error::malformed(ONE_A_LINE)),
            Err(error) if parser.member.is_empty() => Err(error),
            Err(error) => Err(error.in_column(&String::from_utf8_lossy(&parser.member))),
        };
        rows.push((Place::Line(number), row));
    }
    let document = parser.finish(|builder| builder.list(values))?.into();
    Ok(Chunk { document, rows })
}

const ONE_A_LINE: &str = "JSON Lines has a whole object on each line; `jq -c .` writes that, \
    or `jq -c '.[]'` from an array of rows";
