//! Typed columns as Python values.

use arrow_schema::TimeUnit;
use foldhash::HashMap;

use super::column::{Column, Index, Labels, NAT, Table, Times, code_at, int_at, range_at};
use super::labels::level_names;
use crate::pickle::{Collection, Kind};
use crate::python::lowered::Lowering;
use crate::python::types::table::{Encode, Source, unique, write_list, write_rows};
use crate::python::{Recipes, TimeDelta, write};
use crate::tensor::{DType, Scalar, Tensor};

/// The seconds from 1970 that are within Python's years in every zone.
const SECONDS: std::ops::Range<i64> = -62_135_510_400..253_402_214_400;

impl Table<'_> {
    pub(super) fn lower(&self, out: &mut Lowering<'_, '_>) -> Option<Recipes> {
        let len = self.index.len();
        let (labels, recipe) = match &self.labels {
            Labels::Series(_) if self.index.is_default() => {
                write_list(out, len, self.columns[0].encoder()?)?;
                return self.recipes(&[], &[Source::default()], None, out);
            }
            Labels::Series(_) => (vec!["value".to_owned()], None),
            Labels::Frame(labels) => {
                let (graph, sources) = out.derive(|out| labels.lower(out))?;
                let constant = out.literal(graph.root())?;
                (
                    labels.texts(graph.root(), out.meter)?,
                    Some(labels.recipe(&sources, out)?.given(constant)),
                )
            }
        };
        let levels = if self.index.is_default() {
            &[][..]
        } else {
            &self.index.levels
        };
        // A column keeps its name before a level does.
        let mut names = level_names(levels, self.index.is_multi, &labels, out.meter)?;
        names.splice(..0, labels);
        let mut names = unique(names);
        names.rotate_right(levels.len());

        let columns = levels.iter().map(|(_, level)| level).chain(&self.columns);
        write_rows(
            out,
            len,
            names.clone(),
            columns.map(Column::encoder).collect::<Option<_>>()?,
        )?;
        let (levels, columns) = names.split_at(levels.len());
        self.recipes(
            levels,
            &Vec::from_iter(columns.iter().map(|name| Source::column(name))),
            recipe,
            out,
        )
    }
}

impl Index<'_> {
    /// Writes a list of values, or of dicts for a `MultiIndex`. Gives where each level is.
    pub(super) fn lower(&self, out: &mut Lowering<'_, '_>) -> Option<Vec<Source>> {
        if !self.is_multi {
            write_list(out, self.len(), self.values().encoder()?)?;
            return Some(vec![Source::default()]);
        }
        let names = unique(level_names(&self.levels, true, &[], out.meter)?);
        let sources = names.iter().map(|name| Source::column(name)).collect();
        let encoders = self.levels.iter().map(|(_, level)| level.encoder());
        write_rows(out, self.len(), names, encoders.collect::<Option<_>>()?)?;
        Some(sources)
    }
}

fn none(out: &mut Lowering<'_, '_>) -> Option<()> {
    out.w.none();
    Some(())
}

impl Column<'_> {
    pub(super) fn encoder(&self) -> Option<Encode<'_>> {
        Some(match self {
            Self::Range { start, step, .. } => Box::new(|row, out| {
                out.w.int(range_at(*start, *step, row));
                Some(())
            }),
            Self::Numbers(numbers) => Box::new(|row, out| number(numbers, row, out)),
            Self::Masked { values, mask } => Box::new(|row, out| match mask.nth(row)? {
                Scalar::Bool(true) => none(out),
                _ => number(values, row, out),
            }),
            Self::Objects(objects) => Box::new(|row, out| out.copy(objects.get(row))),
            Self::Strings { values, .. } => match &**values {
                Self::Objects(objects) => Box::new(|row, out| match objects.get(row).kind() {
                    Kind::Str(_) | Kind::SurrogateStr(_) => out.copy(objects.get(row)),
                    _ => none(out),
                }),
                arrow => arrow.encoder()?,
            },
            Self::Times(times) => times.encoder(),
            Self::Periods {
                ordinals,
                frequency,
            } => Box::new(|row, out| match int_at(ordinals, row) {
                NAT => none(out),
                ordinal => frequency.text(ordinal).map(|text| out.w.str(&text)),
            }),
            Self::Intervals {
                left,
                right,
                closed,
            } => {
                let mut bounds = [("left", left.encoder()?), ("right", right.encoder()?)];
                let mut shared = [None; 4];
                Box::new(move |row, out| {
                    if left.is_undefined(row) {
                        return none(out);
                    }
                    out.w.begin(Collection::Dict);
                    for ((key, encode), index) in bounds.iter_mut().zip(&mut shared) {
                        out.shared_str(index, key);
                        encode(row, out)?;
                    }
                    out.shared_str(&mut shared[2], "closed");
                    out.shared_str(&mut shared[3], closed);
                    out.w.end(Collection::Dict);
                    Some(())
                })
            }
            Self::Categorical {
                codes, categories, ..
            } => coded(codes, categories.values().encoder()?),
            Self::Level { codes, values } => coded(codes, values.encoder()?),
            Self::Sparse {
                positions,
                values,
                fill,
                ..
            } => {
                let fill = Tensor::try_new(values.dtype().clone(), &[1], &fill[..]).ok()?;
                Box::new(move |row, out| match positions.binary_search(&row) {
                    Ok(stored) => number(values, stored, out),
                    Err(_) => number(&fill, 0, out),
                })
            }
            Self::Arrow(column) => column.encoder()?,
        })
    }
}

/// Writes each of the `values` once, and refers to it from then on.
fn coded<'a>(codes: &'a Tensor<'_>, mut values: Encode<'a>) -> Encode<'a> {
    let mut written = HashMap::default();
    Box::new(move |row, out| match code_at(codes, row) {
        Some(code) => out.shared(written.entry(code).or_default(), |out| values(code, out)),
        None => none(out),
    })
}

/// Python's number if that has the element's width, and else numpy's.
fn number(tensor: &Tensor<'_>, row: usize, out: &mut Lowering<'_, '_>) -> Option<()> {
    let (dtype, width) = (tensor.dtype(), tensor.dtype().width());
    match (tensor.nth(row)?, dtype) {
        (Scalar::Bool(value), _) => out.w.bool(value),
        (Scalar::Int(int), DType::Int64) => out.w.int(int),
        (Scalar::UInt(int), DType::UInt64) => out.w.i128(int.into()),
        (Scalar::Float(float), DType::Float64) => out.w.float(float),
        (Scalar::Complex(real, imaginary), DType::Complex128) => {
            out.w.begin_call("builtins", "complex", 2);
            out.w.float(real);
            out.w.float(imaginary);
            out.w.end_call(2);
        }
        (Scalar::Int(int), _) => out.scalar(dtype, &int.to_le_bytes()[..width])?,
        (Scalar::UInt(int), _) => out.scalar(dtype, &int.to_le_bytes()[..width])?,
        (Scalar::Float(float), DType::Float32) => {
            out.scalar(dtype, &(float as f32).to_le_bytes())?
        }
        (Scalar::Float(float), DType::Float16) => {
            out.scalar(dtype, &half::f16::from_f64(float).to_le_bytes())?
        }
        (Scalar::Complex(real, imaginary), DType::Complex64) => {
            out.scalar(
                dtype,
                [real, imaginary]
                    .map(|part| (part as f32).to_le_bytes())
                    .as_flattened(),
            )?;
        }
        _ => return None,
    }
    Some(())
}

impl Times<'_> {
    /// Writes Timestamps or Timedeltas. It declines one that Python's own types could not hold.
    fn encoder(&self) -> Encode<'_> {
        // numpy's code for the unit.
        let (code, per_second) = match self.unit {
            TimeUnit::Second => (7, 1),
            TimeUnit::Millisecond => (8, 1_000),
            TimeUnit::Microsecond => (9, 1_000_000),
            TimeUnit::Nanosecond => (10, 1_000_000_000),
        };
        let (module, name, args) = match self.is_duration {
            true => ("pandas._libs.tslibs.timedeltas", "_timedelta_unpickle", 2),
            false => ("pandas._libs.tslibs.timestamps", "_unpickle_timestamp", 4),
        };
        let (mut function, mut tzinfo) = (None, None);
        Box::new(move |row, out| {
            let ticks = int_at(&self.ticks, row);
            if ticks == NAT {
                return none(out);
            }
            out.shared(&mut function, |out| {
                out.w.global(module, name);
                Some(())
            })?;
            out.w.begin_tuple(args);
            out.w.int(ticks);
            if self.is_duration {
                TimeDelta::from_nanos(i128::from(ticks) * i128::from(1_000_000_000 / per_second))?;
            } else {
                SECONDS
                    .contains(&ticks.div_euclid(per_second))
                    .then(|| out.w.none())?;
                match self.zone {
                    Some((zone, _)) => {
                        out.shared(&mut tzinfo, |out| write::zone(out.w, zone).ok())?
                    }
                    None => out.w.none(),
                }
            }
            out.w.int(code);
            out.w.end_call(args);
            Some(())
        })
    }
}
