//! A shortcut that reads a cell's opcodes straight into the columns, with no graph between.
//!
//! The column's type says what must come next, so this is a parser for the few ways in which
//! CPython writes such a value at protocols 4 and 5. It has no errors: at anything else it gives
//! up, and the cell goes the plain way. It never accepts a cell that the plain way would refuse,
//! but for one thing: text is checked to be UTF-8 only when its array is finished.

mod containers;
mod definitions;
mod scanner;
mod values;

use self::definitions::Definitions;
pub(super) use self::scanner::Spelling;
use self::scanner::{Entry, Scanner};
use super::column::Column;
use super::walk::{Scratch, Walk};
use crate::limits::Limits;
use crate::pickle::Graph;
use crate::unpack::shortcut::Tries;

/// What the shortcut keeps from cell to cell.
pub(super) struct Direct {
    limits: Limits,
    memo: Vec<Entry>,
    definitions: Definitions,
    tries: Tries,
}

/// The state of the parse of one cell.
struct Parser<'a> {
    scanner: Scanner<'a>,
    /// Pays only for what can be larger than its opcodes. The rest is within any budget.
    walk: Walk<'a>,
    /// How many more bytes may be read twice.
    retries: usize,
}

impl Direct {
    /// `None` if the limits leave no room for a shortcut.
    pub(super) fn new(limits: Limits) -> Option<Self> {
        Some(Self {
            tries: Tries::new(&limits)?,
            limits,
            memo: Vec::new(),
            definitions: Definitions::default(),
        })
    }

    /// Appends the cell and gives roughly the bytes that it takes, or leaves `column` as it was.
    #[inline]
    pub(super) fn fill(
        &mut self,
        column: &mut Column,
        cell: &[u8],
        scratch: &mut Scratch,
    ) -> Option<u64> {
        if !self.tries.admits(cell) {
            return None;
        }
        let row = column.len();
        let spent = self.parse(column, cell, scratch);
        self.tries.note(spent.is_some());
        if spent.is_none() {
            column.truncate(row);
        }
        spent
    }

    #[inline(always)]
    fn parse(&mut self, column: &mut Column, cell: &[u8], scratch: &mut Scratch) -> Option<u64> {
        scratch.losses.clear();
        let mut parser = Parser {
            scanner: Scanner::start(cell, &mut self.memo, &self.definitions)?,
            walk: Walk {
                budget: self.limits.budget(0),
                scratch,
            },
            retries: cell.len(),
        };
        parser.value(column)?;
        parser.scanner.stop()?;
        Some(parser.walk.budget.spent() + 2 * cell.len() as u64)
    }

    /// Takes over the embedded classes of a cell that has gone the plain way.
    #[inline]
    pub(super) fn learn(&mut self, graph: &Graph<'_>) {
        if self.definitions.learn(graph) {
            self.tries.wake();
        }
    }
}

#[cfg(all(test, feature = "parquet"))]
mod tests {
    use super::*;
    use crate::PickledObjectArray;
    use crate::io::{ReadOptions, Reader};
    use crate::pickle::Decoder;
    use crate::unpack::{Options, Summary};

    /// The differential tests would pass too if no shortcut were ever taken.
    #[test]
    fn reads_the_shapes_that_it_is_meant_for() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/shortcuts.parquet");
        let batch = Reader::open(path, &ReadOptions::new())
            .unwrap()
            .next()
            .unwrap()
            .unwrap();
        let mut summary = Summary::new();
        summary.update(&batch, &Options::new()).unwrap();
        let (plan, mut wrong) = (summary.plan(), Vec::new());
        for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            let target = plan.target(&[field.name()]).unwrap();
            let mut column = Column::new(
                target,
                &target.to_field("").unwrap(),
                String::new(),
                &mut Vec::new(),
            );
            for cell in PickledObjectArray::try_new(array, field)
                .unwrap()
                .iter_bytes()
                .flatten()
            {
                let (mut direct, mut decoder) =
                    (Direct::new(Limits::new()).unwrap(), Decoder::new());
                (0..2).for_each(|_| direct.learn(&decoder.decode(cell).unwrap()));
                if direct
                    .fill(&mut column, cell, &mut Scratch::default())
                    .is_some()
                    == field.name().starts_with("plain_")
                {
                    wrong.push(format!(
                        "{}: {}",
                        field.name(),
                        cell[cell.len().saturating_sub(200)..].escape_ascii()
                    ));
                }
            }
        }
        assert!(wrong.is_empty(), "{wrong:#?}");
    }
}
