//! A WebDataset shard: a tar archive in which neighbouring members with one key are a sample.

use std::iter::Peekable;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use indexmap::IndexSet;

use super::archive::{TarMember, TarMembers};
use super::cells::Cells;
use crate::PickledObjectType;
use crate::column::nested::batch_of;
use crate::error::{Error, Result};
use crate::io::read::BATCH_ROWS;
use crate::io::store::Whole;
use crate::limits::Limits;

const KEY: &str = "__key__";

pub(super) struct Shard {
    pub(super) archive: Whole,
    /// The names of the columns, the first of which is [`KEY`].
    columns: IndexSet<String>,
    pub(super) rows: usize,
    /// Whether some member belongs to no sample.
    pub(super) has_strays: bool,
}

impl Shard {
    /// Reads the headers of all members.
    pub(super) fn open(archive: Whole, limits: &Limits) -> Result<Self> {
        let (mut columns, mut rows) = (IndexSet::from([KEY.to_owned()]), 0);
        let (mut samples, mut last_rows) = (Samples::new(&archive), vec![0]);
        while let Some((key, members)) = samples.next()? {
            last_rows[0] = rows + 1;
            for (suffix, _) in members {
                let (column, _) = columns.insert_full(suffix);
                last_rows.resize(columns.len(), 0);
                if std::mem::replace(&mut last_rows[column], rows + 1) == rows + 1 {
                    let message =
                        format_args!("the sample {key:?} has {:?} twice", columns[column]);
                    return Err(Error::malformed(message).at_row(rows));
                }
            }
            rows += 1;
        }
        // Every column takes room in every row.
        let paid = limits
            .budget(archive.len())
            .spend_values(rows.saturating_mul(columns.len()));
        paid.map_err(|error| {
            error.context(format_args!("{} different suffixes", columns.len() - 1))
        })?;
        Ok(Self {
            archive,
            columns,
            rows,
            has_strays: samples.has_strays,
        })
    }

    pub(super) fn schema(&self) -> SchemaRef {
        let field = |name: &String| match name.rsplit('.').next() {
            _ if name == KEY => Field::new(name, DataType::Utf8, true),
            Some("pyd" | "pkl" | "pickle") => PickledObjectType::field(name),
            _ => Field::new(name, DataType::LargeBinary, true),
        };
        Arc::new(Schema::new(Vec::from_iter(self.columns.iter().map(field))))
    }

    /// The next samples, with about `bytes` in the columns at these positions.
    pub(super) fn batch(
        &self,
        samples: &mut Samples,
        schema: &SchemaRef,
        columns: &[usize],
        bytes: usize,
    ) -> Result<Option<RecordBatch>> {
        let (mut keys, mut rows, mut size) = (StringBuilder::new(), 0, 0);
        let mut cells = Vec::from_iter(self.columns.iter().map(|_| None));
        for &column in columns {
            cells[column] = Some(Cells::with_capacity(0));
        }
        while rows < BATCH_ROWS
            && size < bytes
            && let Some((key, members)) = samples.next()?
        {
            size += key.len() + 8 * columns.len();
            keys.append_value(key);
            rows += 1;
            for (suffix, member) in members {
                let column = self.columns.get_index_of(&suffix);
                if let Some(cells) = column.and_then(|column| cells[column].as_mut()) {
                    cells.push(Some(&member));
                    size += member.len();
                }
            }
            let lacking = cells
                .iter_mut()
                .flatten()
                .filter(|cells| cells.len() < rows);
            lacking.for_each(|cells| cells.push(None));
        }
        let arrays = columns.iter().filter_map(|&column| match column {
            0 => Some(Arc::new(keys.finish()) as ArrayRef),
            _ => cells[column].take().map(Cells::finish),
        });
        let batch = batch_of(schema.clone(), arrays.collect(), rows)?;
        Ok((rows > 0).then_some(batch))
    }
}

/// A key, and each member's suffix and bytes.
type Sample = (String, Vec<(String, Whole)>);

pub(super) struct Samples {
    members: Peekable<TarMembers>,
    has_strays: bool,
}

impl Samples {
    pub(super) fn new(archive: &Whole) -> Self {
        Self {
            members: TarMembers::new(archive).peekable(),
            has_strays: false,
        }
    }

    fn next(&mut self) -> Result<Option<Sample>> {
        let mut sample: Option<Sample> = None;
        loop {
            let key = sample.as_ref().map(|(key, _)| key.as_str());
            let goes_on = |member: &Result<TarMember>| {
                let next = member.as_ref().ok().and_then(key_and_suffix);
                key.zip(next).is_none_or(|(key, (next, _))| key == next)
            };
            let Some(member) = self.members.next_if(goes_on).transpose()? else {
                return Ok(sample);
            };
            match key_and_suffix(&member) {
                Some((key, suffix)) => {
                    let (_, members) = sample.get_or_insert_with(|| (key.to_owned(), Vec::new()));
                    members.push((suffix.to_lowercase(), member.bytes));
                }
                None => self.has_strays = true,
            }
        }
    }
}

/// A name is cut at the first dot of its last part. WebDataset passes over links, names without a
/// suffix, and what is under a name such as `__meta__`.
fn key_and_suffix(member: &TarMember) -> Option<(&str, &str)> {
    let name = &member.name;
    let top = name.split('/').next()?;
    let is_metadata = top.len() >= 4 && top.starts_with("__") && top.ends_with("__");
    let last = name.rfind('/').map_or(0, |slash| slash + 1);
    let dot = last + name[last..].find('.').filter(|&dot| dot > 0)?;
    (member.is_file && !is_metadata).then(|| (&name[..dot], &name[dot + 1..]))
}
