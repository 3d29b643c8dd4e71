//! The unit in which INT96 timestamps are read.
//!
//! An INT96 is a day and the nanoseconds in it. Arrow's nanoseconds span only the years 1677 to
//! 2262, and its microseconds cut what Impala writes, so only the values can say which unit holds a
//! column.

use std::sync::Arc;

use arrow_schema::{DataType, Schema, TimeUnit};
use parquet::basic::Type as Physical;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{Int96, Int96Type};

use super::BATCH_ROWS;
use super::footer::Footer;
use super::pages::pages;
use crate::error::{Error, Result};
use crate::io::annotation::Annotation;
use crate::io::fields::{is_leaf, map_fields};
use crate::io::guard::from_parquet;
use crate::io::store::Source;

/// The leaves that nanoseconds do not hold, and for each whether microseconds do.
#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::io) struct Int96Units(Vec<(usize, bool)>);

impl Int96Units {
    /// Reads the INT96 leaves of the columns whose names are `wanted`.
    pub(super) fn find(
        source: &Arc<dyn Source>,
        footer: &Footer,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let (schema, mut units) = (footer.parquet_schema(), Vec::new());
        for (leaf, column) in schema.columns().iter().enumerate() {
            let name = schema.get_column_root(leaf).name();
            if column.physical_type() != Physical::INT96 || !wanted(name) {
                continue;
            }
            let (mut nanos_hold, mut micros_hold) = (true, true);
            each_value(source, footer, leaf, |value| {
                let (nanos, micros) = holds(value);
                nanos_hold &= nanos;
                micros_hold &= micros;
            })?;
            units.extend((!nanos_hold).then_some((leaf, micros_hold)));
        }
        Ok(Self(units))
    }

    /// `schema`, with microseconds where they are needed.
    pub(super) fn apply(&self, schema: &Schema) -> Schema {
        map_fields(schema, |place, field| match field.data_type().clone() {
            DataType::Timestamp(_, zone)
                if is_leaf(&field) && self.0.iter().any(|&(leaf, _)| leaf == place.leaf) =>
            {
                let micros = DataType::Timestamp(TimeUnit::Microsecond, zone);
                Annotation::Int96.mark(field.with_data_type(micros))
            }
            _ => field,
        })
    }

    /// Fails if one of these columns has a leaf that no unit holds.
    pub(super) fn check(&self, footer: &Footer, columns: &[usize]) -> Result<()> {
        let schema = footer.parquet_schema();
        for &(leaf, micros_hold) in &self.0 {
            if !micros_hold && columns.contains(&schema.get_column_root_idx(leaf)) {
                let message = "no Arrow timestamp holds these INT96 values, which have both \
                    nanoseconds and years outside 1677 to 2262; they can be copied to Parquet, \
                    or left out (--columns)";
                let column = schema.column(leaf).path().string();
                return Err(Error::unsupported(message).in_column(&column));
            }
        }
        Ok(())
    }
}

/// Whether 64 bits of nanoseconds hold a value, and whether 64 bits of microseconds do.
fn holds(value: &Int96) -> (bool, bool) {
    const JULIAN_DAY_OF_1970: i128 = 2_440_588;
    const NANOS_IN_DAY: i128 = 86_400_000_000_000;
    let words = value.data();
    let in_day = (u64::from(words[1]) << 32 | u64::from(words[0])) as i64;
    let days = i128::from(words[2] as i32) - JULIAN_DAY_OF_1970;
    let nanos = days * NANOS_IN_DAY + i128::from(in_day);
    // Spark overflows on writing its last years, which leaves a negative time of day. The crate's
    // microseconds wrap around in the same way, and so give the value back.
    let micros_fit = i64::try_from(nanos / 1000).is_ok() || in_day < 0;
    (
        i64::try_from(nanos).is_ok(),
        micros_fit && in_day % 1000 == 0,
    )
}

fn each_value(
    source: &Arc<dyn Source>,
    footer: &Footer,
    leaf: usize,
    mut visit: impl FnMut(&Int96),
) -> Result<()> {
    let (mut definitions, mut repetitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for group in footer.metadata.row_groups() {
        let chunk = group.column(leaf);
        let pages = pages(source, chunk, group.num_rows() as usize, usize::MAX)?;
        let mut reader = ColumnReaderImpl::<Int96Type>::new(chunk.column_descr_ptr(), pages);
        loop {
            let (levels, more_levels) = (Some(&mut definitions), Some(&mut repetitions));
            let read = reader.read_records(BATCH_ROWS, levels, more_levels, &mut values);
            if read.map_err(from_parquet)?.2 == 0 {
                break;
            }
            values.drain(..).for_each(|value| visit(&value));
            definitions.clear();
            repetitions.clear();
        }
    }
    Ok(())
}
