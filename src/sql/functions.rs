//! The SQL functions. They translate arguments for the kernels of `unpack` and `pack`.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, DictionaryArray, Int8Array};
use arrow_cast::cast;
use arrow_schema::{DataType, Field, FieldRef};
use datafusion::common::{ScalarValue, internal_err, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

use super::accessor::Accessor;
use super::{Shared, SqlResult};
use crate::column::nested::{is_binary, object_column};
use crate::error::Result;
use crate::pack::Packer;
use crate::unpack::{Report, ValuePath};
use crate::{PickledObjectArray, PickledObjectType};

const LOCAL_TIME: &str = "pickle_get_local_time";

/// The functions of `(obj, step, ..)`.
const ACCESSORS: [(&str, Accessor); 11] = [
    ("pickle_get", Accessor::Object),
    ("pickle_get_int", Accessor::Int),
    ("pickle_get_float", Accessor::Float),
    ("pickle_get_str", Accessor::Str),
    ("pickle_get_bool", Accessor::Bool),
    (LOCAL_TIME, Accessor::LocalTime),
    ("pickle_get_json", Accessor::Json),
    ("pickle_contains", Accessor::Contains),
    ("pickle_length", Accessor::Length),
    ("pickle_class", Accessor::Class),
    ("pickle_repr", Accessor::Repr),
];

pub(super) fn all(shared: &Arc<Shared>) -> impl Iterator<Item = ScalarUDF> {
    let accessors = ACCESSORS.map(|(name, accessor)| (name, Job::Get(accessor)));
    let jobs = accessors.into_iter().chain([("to_pickle", Job::Pack)]);
    jobs.map(|(name, job)| function(name, job, shared))
}

#[cfg(feature = "cli")]
pub(super) fn local_time(shared: &Arc<Shared>) -> ScalarUDF {
    function(LOCAL_TIME, Job::Get(Accessor::LocalTime), shared)
}

fn function(name: &'static str, job: Job, shared: &Arc<Shared>) -> ScalarUDF {
    let signature = match job {
        Job::Get(_) => Signature::variadic_any(Volatility::Immutable),
        Job::Pack => Signature::any(1, Volatility::Immutable),
    };
    ScalarUDF::from(Function {
        name,
        job,
        signature,
        shared: shared.clone(),
    })
}

#[derive(Debug)]
struct Function {
    name: &'static str,
    job: Job,
    signature: Signature,
    shared: Arc<Shared>,
}

#[derive(Clone, Copy, Debug)]
enum Job {
    Get(Accessor),
    Pack,
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> SqlResult<DataType> {
        Ok(self.field().data_type().clone())
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> SqlResult<FieldRef> {
        let mut steps = args.arg_fields.iter().skip(1).map(|step| step.data_type());
        match steps.find(|found| step_type(found).is_none()) {
            Some(found) => plan_err!(
                "a step of {} is a string or an integer, found {found}",
                self.name
            ),
            None => Ok(self.field().into()),
        }
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> SqlResult<ColumnarValue> {
        let ([value, steps @ ..], [field, ..]) = (&args.args[..], &args.arg_fields[..]) else {
            return internal_err!("{} was called without arguments", self.name);
        };
        let (values, mut report) = (value.to_array(1)?, Report::default());
        let answers = match self.job {
            Job::Pack => self.pack(field, &values, &mut report),
            Job::Get(accessor) => {
                let steps = steps.iter().map(Step::try_new);
                let steps = steps.collect::<SqlResult<Vec<_>>>()?;
                let rows = match value {
                    ColumnarValue::Scalar(_) if steps.iter().all(|step| step.is_constant) => 1,
                    _ => args.number_rows,
                };
                (self.objects(field, values, rows, &mut report))
                    .and_then(|objects| self.get(accessor, &objects, &steps, &mut report))
            }
        };
        // The rows of a batch in the middle of a query are those of no file.
        report.map_error(|error| error.without_row());
        self.shared.note(&report);
        let answers = answers.map_err(|error| error.without_row())?;
        let is_constant = |arg| matches!(arg, &ColumnarValue::Scalar(_));
        Ok(match args.args.iter().all(is_constant) {
            true => ColumnarValue::Scalar(ScalarValue::try_from_array(&answers, 0)?),
            false => ColumnarValue::Array(answers),
        })
    }
}

impl Function {
    fn field(&self) -> Field {
        match self.job {
            Job::Get(accessor) => accessor.field(self.name),
            Job::Pack => PickledObjectType::field(self.name),
        }
    }

    fn pack(&self, field: &Field, values: &ArrayRef, report: &mut Report) -> Result<ArrayRef> {
        let options = &self.shared.options;
        let mut packer = Packer::new().with_policy(options.policy);
        let (_, cells) = packer.pack(field, values)?;
        for error in packer.take_errors() {
            report.note_bad_cell(field.name(), error);
        }
        Ok(cells)
    }

    /// The first argument as `rows` cells. Binary is taken to be pickled, since SQL drops the tag
    /// in many places. Anything else is packed, since Ray stores a column natively when it can.
    fn objects(
        &self,
        field: &Field,
        values: ArrayRef,
        rows: usize,
        report: &mut Report,
    ) -> Result<PickledObjectArray> {
        let is_untyped = field.extension_type_name().is_none() || PickledObjectType::tags(field);
        let mut cells = match is_untyped && is_binary(values.data_type()) {
            true if PickledObjectArray::try_from_storage(&values).is_ok() => values,
            true => object_column(field, &values)?.1,
            false => self.pack(field, &values, report)?,
        };
        if cells.len() != rows {
            let constant = cast(&cells, &DataType::LargeBinary)?;
            let repeated = DictionaryArray::try_new(Int8Array::from_value(0, rows), constant);
            cells = Arc::new(repeated?);
        }
        Ok(PickledObjectArray::try_from_storage(&cells)?.with_name(field.name()))
    }

    fn get(
        &self,
        accessor: Accessor,
        objects: &PickledObjectArray,
        steps: &[Step],
        report: &mut Report,
    ) -> Result<ArrayRef> {
        let options = &self.shared.options;
        let path = |row| (steps.iter()).try_fold(ValuePath::new(), |path, s| s.extend(path, row));
        if steps.iter().all(|step| step.is_constant)
            && let Some(path) = path(0)
        {
            return accessor.apply(objects, &path, options, report);
        }
        accessor.apply_each(objects, (0..objects.len()).map(path), options, report)
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && Arc::ptr_eq(&self.shared, &other.shared)
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// An argument that is a step: keys as `Utf8` or indices as `Int64`, for each row or for all.
struct Step {
    values: ArrayRef,
    is_constant: bool,
}

impl Step {
    fn try_new(argument: &ColumnarValue) -> SqlResult<Self> {
        let values = argument.to_array(1)?;
        let Some(data_type) = step_type(values.data_type()) else {
            return internal_err!("a step of type {} was planned", values.data_type());
        };
        Ok(Self {
            values: cast(&values, &data_type)?,
            is_constant: matches!(argument, ColumnarValue::Scalar(_)),
        })
    }

    /// `path` and the step of this row, unless that is null.
    fn extend(&self, path: ValuePath, row: usize) -> Option<ValuePath> {
        let row = if self.is_constant { 0 } else { row };
        (self.values.is_valid(row)).then(|| match self.values.as_string_opt::<i32>() {
            Some(keys) => path.key(keys.value(row)),
            None => path.index(self.values.as_primitive::<Int64Type>().value(row)),
        })
    }
}

/// What a step of this type is read as, if it can be one.
fn step_type(data_type: &DataType) -> Option<DataType> {
    match data_type {
        DataType::Dictionary(_, values) => step_type(values),
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Some(DataType::Utf8),
        other => (other.is_integer() || other.is_null()).then_some(DataType::Int64),
    }
}
