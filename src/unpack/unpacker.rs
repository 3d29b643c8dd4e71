//! Applies a plan to batches.

use std::fmt;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, FieldRef, Schema, SchemaRef};

use super::descriptions::describe_columns;
use super::fill::Filler;
use super::infer::Summary;
use super::options::Options;
use super::path::ValuePath;
use super::plain;
use super::plan::Plan;
use super::ray_tensors::{irregular_field, tensor_field, to_irregular, to_tensors};
use super::report::{LossKind, Report};
use super::types::Type;
use crate::column::nested::{
    self, batch_of, holds_objects, is_object, rewrite_batch, rewrite_schema, top_level_row,
    with_metadata_of,
};
use crate::column::schema_metadata::drop_stale_metadata;
use crate::column::size;
use crate::column::tensor_type::is_ray_tensor;
use crate::error::{Error, Result};
use crate::pack::Packer;
use crate::{PickledObjectArray, PickledObjectType};

/// A batch is cut where its cells have expanded to this many bytes.
const MOST_OUTPUT: u64 = 64 << 20;
/// So is one whose own size is past this.
const MOST_INPUT: usize = 32 << 20;

/// Infers the type of a column, and unpacks it. Object columns may be nested in it.
///
/// # Errors
///
/// If a cell is bad and `options` do not make it null, or the values overflow one array. An
/// [`Unpacker`] cuts such a column into batches.
pub fn unpack(field: &Field, array: &ArrayRef, options: &Options) -> Result<(FieldRef, ArrayRef)> {
    let schema = Arc::new(Schema::new(vec![field.clone()]));
    let batch = RecordBatch::try_new(schema.clone(), vec![array.clone()])
        .map_err(Error::invalid_argument)?;
    let mut summary = Summary::new();
    summary.update(&batch, options)?;
    let mut unpacker = Unpacker::try_new(&schema, &summary.plan(), options)?;
    let whole = unpacker
        .attempt(&batch, u64::MAX, 0)?
        .expect("there is no bound on the room");
    unpacker.report.check_strict(options)?;
    Ok((unpacker.schema.fields()[0].clone(), whole.column(0).clone()))
}

/// Applies a [`Plan`] to batches of one schema, in one pass.
///
/// Object columns, at any nesting, become what the plan says. Ray's tensor types become Arrow's
/// canonical ones, or lists if they have a fixed shape and hold no numbers. Other columns pass
/// through unchanged. A column that the plan names is unpacked even if Ray has stored it natively in this input.
///
/// ```
/// use arrow_array::RecordBatch;
/// use arrow_pickle::PickledObjectArray;
/// use arrow_pickle::unpack::{Options, Plan, Unpacker};
/// use arrow_schema::{DataType, Schema};
///
/// let objects = PickledObjectArray::try_from_serialize([Some(1), Some(2)])?;
/// let (field, array) = objects.with_name("n").to_arrow()?;
/// let batch = RecordBatch::try_new(Schema::new(vec![field]).into(), vec![array])?;
///
/// let plan = Plan::from_json(r#"{"arrow_pickle_plan": 1, "columns": [{"column": ["n"], "type": "uint8"}]}"#)?;
/// let mut unpacker = Unpacker::try_new(batch.schema_ref(), &plan, &Options::new())?;
/// for unpacked in unpacker.unpack(&batch) {
///     assert_eq!(unpacked?.column(0).data_type(), &DataType::UInt8);
/// }
/// assert_eq!(unpacker.report().losses().len(), 0);
/// # Ok::<(), arrow_schema::ArrowError>(())
/// ```
pub struct Unpacker {
    input: SchemaRef,
    schema: SchemaRef,
    plan: Plan,
    options: Options,
    /// For each chosen field in the order of a rewrite, what becomes of it.
    jobs: Vec<(FieldRef, Job)>,
    /// For each column of the input, whether its original follows it in the output.
    kept: Vec<bool>,
    report: Report,
    /// The summary of the rows that have been unpacked, if one is wanted.
    summary: Option<Summary>,
}

enum Job {
    Fill(Box<Filler>),
    KeepPickled,
    Canonical,
    Irregular,
}

impl Job {
    /// The field that the chosen `field` at `path` becomes, and how.
    fn try_new(
        path: &[&str],
        field: &Field,
        plan: &Plan,
        options: &Options,
    ) -> Result<(FieldRef, Self)> {
        let Some(column) = plan.column(path) else {
            let unplanned = "the plan has no type for this object column";
            return match is_ray_tensor(field) {
                true if plan.is_irregular(path) => {
                    Ok((irregular_field(field)?.into(), Self::Irregular))
                }
                true => Ok((tensor_field(field)?.into(), Self::Canonical)),
                false => Err(Error::invalid_argument(unplanned)),
            };
        };
        let output = with_metadata_of(field, plan.output(column, field.name())?).into();
        if column.target == Type::Pickle {
            return Ok((output, Self::KeepPickled));
        }
        let planned = (
            &column.target,
            plan.has_provenance().then_some(&column.python),
        );
        let filler = Filler::try_new(path.join("."), planned, ValuePath::new(), options)?;
        Ok((output, Self::Fill(Box::new(filler))))
    }
}

/// What a column of Ray's tensors has become, for the report.
fn describe(tensors: &Field) -> String {
    match (tensors.extension_type_name(), Type::from_field(tensors)) {
        (Some(name), _) if is_ray_tensor(tensors) => name.to_owned(),
        (_, Ok(known)) => known.to_string(),
        _ => tensors.data_type().to_string(),
    }
}

impl Unpacker {
    /// An unpacker for batches of `schema`. Columns of the plan that it lacks are ignored.
    ///
    /// # Errors
    ///
    /// If the plan lacks one of the schema's object columns, or a tensor type is malformed.
    pub fn try_new(schema: &Schema, plan: &Plan, options: &Options) -> Result<Self> {
        let (mut jobs, mut report) = (Vec::new(), Report::default());
        let is_chosen = |path: &[&str], field: &Field| is_chosen(plan, path, field);
        let unpacked = rewrite_schema(schema, &is_chosen, &mut |path, field| {
            let (output, job) = Job::try_new(path, field, plan, options)?;
            let became = plan.describe(path).unwrap_or_else(|| describe(&output));
            report.columns.push((path.join("."), became));
            report.opaque.extend(
                plan.column(path)
                    .into_iter()
                    .flat_map(|column| column.opaque()),
            );
            jobs.push((output.clone(), job));
            Ok(output)
        })?;
        let (mut fields, mut kept) = (Vec::new(), Vec::new());
        let originals = nested::normalize_schema(schema)?;
        for (original, field) in originals.fields().iter().zip(unpacked.fields()) {
            let is_converted = options.is_plain && !plain::is_plain(field);
            if is_converted && !plan.changes(original) {
                report.note(LossKind::Type, field.name(), 1);
            }
            fields.push(if is_converted {
                plain::field(field)?
            } else {
                field.clone()
            });
            kept.push(options.keep_pickles && holds_objects(original));
            if kept.ends_with(&[true]) {
                let mut name = format!("{}_pickle", field.name());
                let others = || schema.fields().iter().chain(&fields);
                while others().any(|other| other.name().eq_ignore_ascii_case(&name)) {
                    name.push('_');
                }
                fields.push(Arc::new(Field::clone(original).with_name(name)));
            }
        }
        let output = Schema::new_with_metadata(fields, schema.metadata().clone());
        let output = describe_columns(drop_stale_metadata(output, schema), plan);
        let (input, schema) = (Arc::new(schema.clone()), Arc::new(output));
        Ok(Self {
            input,
            schema,
            plan: plan.clone(),
            options: options.clone(),
            jobs,
            kept,
            report,
            summary: None,
        })
    }

    /// The schema of the batches that come out.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The rows of `batch`, unpacked: in one batch, or in several if they are or become large.
    ///
    /// An item is an error, and the last, if the batch has another schema, or a cell is bad or does
    /// not fit the plan and the options do not make it null. Its row counts from the batch's first.
    pub fn unpack(
        &mut self,
        batch: &RecordBatch,
    ) -> impl Iterator<Item = Result<RecordBatch>> + use<'_> {
        let mut rest = Remainder::new(batch.clone(), 0);
        std::iter::from_fn(move || self.next_piece(&mut rest))
    }

    /// What each column has become, and what has been lost so far.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// The report, which then starts again from no rows.
    pub fn take_report(&mut self) -> Report {
        let empty = Report {
            columns: self.report.columns.clone(),
            opaque: self.report.opaque.clone(),
            ..Report::default()
        };
        std::mem::replace(&mut self.report, empty)
    }

    /// Sets whether the unpacker summarises the rows that it unpacks, with no second decoding. If the
    /// summary of all rows gives the plan that they were unpacked by, a guessed plan was right.
    pub fn with_summary(mut self, summarises: bool) -> Self {
        self.summary = summarises.then(Summary::new);
        self
    }

    /// The summary of the rows that have come out since the last call. It is empty without
    /// [`with_summary`](Self::with_summary).
    pub fn take_summary(&mut self) -> Summary {
        self.summary
            .as_mut()
            .map(std::mem::take)
            .unwrap_or_default()
    }

    /// Unpacks as many of the remaining rows as make a batch of a good size.
    pub(crate) fn next_piece(&mut self, rest: &mut Remainder) -> Option<Result<RecordBatch>> {
        let batch = rest.batch.take()?;
        let mut piece = batch.slice(0, batch.num_rows().min(rest.most_rows));
        if piece.num_rows() > 1 {
            piece = size::split_off(&mut piece, MOST_INPUT);
        }
        let unpacked = loop {
            let rows = piece.num_rows();
            // A single row cannot be cut, though it may hold many cells.
            let room = if rows > 1 { MOST_OUTPUT } else { u64::MAX };
            match self.attempt(&piece, room, rest.first_row) {
                Ok(Some(unpacked)) => break unpacked,
                Ok(None) => rest.most_rows = rows.div_ceil(4),
                Err(error) => return Some(Err(error.after_rows(rest.first_row))),
            }
            piece = piece.slice(0, rest.most_rows);
        };
        let (rows, left) = (piece.num_rows(), batch.num_rows() - piece.num_rows());
        if size::batch_bytes(&unpacked, 0..rows) < MOST_OUTPUT as usize / 64 {
            rest.most_rows = rest.most_rows.saturating_mul(2);
        }
        rest.batch = (left > 0).then(|| batch.slice(rows, left));
        rest.first_row += rows as u64;
        Some(Ok(unpacked))
    }

    /// Unpacks all of `batch`, unless a column expands past `room`. Only success is reported, with
    /// rows that count from `first_row`.
    fn attempt(
        &mut self,
        batch: &RecordBatch,
        room: u64,
        first_row: u64,
    ) -> Result<Option<RecordBatch>> {
        let same = |(a, b): (&FieldRef, &FieldRef)| {
            a.name() == b.name() && a.data_type().equals_datatype(b.data_type())
        };
        let (found, expected) = (batch.schema_ref().fields(), self.input.fields());
        if found.len() != expected.len() || !found.iter().zip(expected).all(same) {
            return Err(Error::mismatch(format_args!(
                "the batch has the columns {}, and the unpacker {}",
                batch.schema_ref(),
                self.input
            )));
        }
        let (plan, mut chosen) = (&self.plan, Vec::new());
        let is_chosen = &|path: &[&str], field: &Field| is_chosen(plan, path, field);
        rewrite_batch(batch, is_chosen, &mut |path, field, array| {
            let path = Vec::from_iter(path.iter().map(|&name| name.to_owned()));
            chosen.push((path, field.clone(), array.clone()));
            Ok((field.clone(), array.clone()))
        })?;
        if chosen.len() != self.jobs.len() {
            return Err(Error::mismatch(
                "the batch has other object columns than the unpacker",
            ));
        }
        let (mut report, mut arrays) = (Report::default(), Vec::new());
        let mut summary = self.summary.as_ref().map(|_| Summary::new());
        for ((path, field, array), (output, job)) in chosen.iter().zip(&mut self.jobs) {
            let (name, options, mut own) = (path.join("."), &self.options, Report::default());
            let mut pickled = || pickled(field, array, options, &mut own, &name);
            let unpacked = match job {
                Job::Canonical => to_tensors(field, array, output).map(Some),
                Job::Irregular => to_irregular(field, array).map(Some),
                Job::KeepPickled => {
                    pickled().and_then(|cells| Ok(Some(nested::object_column(output, &cells)?.1)))
                }
                Job::Fill(filler) => {
                    let summary = summary.as_mut().map(|summary| summary.column(path));
                    let filled = pickled()
                        .and_then(|cells| PickledObjectArray::try_from_storage(&cells))
                        .and_then(|objects| filler.fill(&objects, room, summary));
                    filler.take_losses(&mut own);
                    own.note_error(filler.take_error());
                    filled
                }
            };
            let locate = |error: Error| {
                let row = (error.row()).and_then(|at| top_level_row(batch, &name, at as usize));
                let error = error.in_column(&name);
                row.map_or(error.clone(), |row| error.at_row(row))
            };
            let Some(unpacked) = unpacked.map_err(locate)? else {
                return Ok(None);
            };
            own.map_error(locate);
            report.merge(own);
            arrays.push((output.clone(), unpacked));
        }
        let mut arrays = arrays.into_iter();
        let unpacked = rewrite_batch(batch, is_chosen, &mut |_, _, _| {
            Ok(arrays.next().expect("the same fields are chosen again"))
        })?;
        let mut columns = Vec::new();
        for (index, &kept) in self.kept.iter().enumerate() {
            let (field, array) = (unpacked.schema_ref().field(index), unpacked.column(index));
            columns.push(match self.options.is_plain && !plain::is_plain(field) {
                true => {
                    plain::array(field, array).map_err(|error| error.in_column(field.name()))?
                }
                false => array.clone(),
            });
            if kept {
                let original = nested::normalize_batch(&batch.project(&[index])?)?;
                columns.push(original.column(0).clone());
            }
        }
        if let Some((all, mut summary)) = self.summary.as_mut().zip(summary) {
            summary.note_tensors(batch)?;
            all.merge(summary);
        }
        report.map_error(|error| error.after_rows(first_row));
        report.rows = batch.num_rows() as u64;
        self.report.merge(report);
        batch_of(self.schema.clone(), columns, batch.num_rows()).map(Some)
    }
}

/// The rows of a batch that are yet to be unpacked.
pub(crate) struct Remainder {
    batch: Option<RecordBatch>,
    /// What errors call the first of them.
    first_row: u64,
    /// The most rows to try at once.
    most_rows: usize,
}

impl Remainder {
    pub(crate) fn new(batch: RecordBatch, first_row: u64) -> Self {
        Self {
            batch: Some(batch),
            first_row,
            most_rows: usize::MAX,
        }
    }
}

fn is_chosen(plan: &Plan, path: &[&str], field: &Field) -> bool {
    is_object(path, field) || is_ray_tensor(field) || plan.target(path).is_some()
}

impl Options {
    /// Whether a job with these options and `plan` does anything to the top-level column `field`.
    #[cfg(feature = "parquet")]
    pub(crate) fn changes(&self, plan: &Plan, field: &Field) -> bool {
        plan.changes(field) || (self.is_plain && !plain::is_plain(field))
    }
}

impl Plan {
    /// Whether unpacking by this plan does anything to the top-level column `field`.
    pub fn changes(&self, field: &Field) -> bool {
        nested::holds_match(field, &|path, field| is_chosen(self, path, field))
    }
}

/// The cells of a column, which are made first if it is native.
fn pickled(
    field: &Field,
    array: &ArrayRef,
    options: &Options,
    report: &mut Report,
    name: &str,
) -> Result<ArrayRef> {
    if PickledObjectType::tags(field) && PickledObjectArray::try_from_storage(array).is_ok() {
        return Ok(array.clone());
    }
    let mut packer = Packer::new().with_policy(options.policy);
    let (_, cells) = packer.pack_unnamed(field, array)?;
    for error in packer.take_errors() {
        report.note_bad_cell(name, error);
    }
    Ok(cells)
}

impl fmt::Debug for Unpacker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Unpacker")
            .field("schema", &self.schema)
            .finish_non_exhaustive()
    }
}
