//! The SQL functions. They translate arguments for the kernels of `unpack` and `pack`.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, DictionaryArray, Int8Array};
use arrow_cast::cast;
use arrow_schema::{DataType, Field, FieldRef};
use datafusion::common::{ScalarValue, internal_err, plan_err};
use datafusion::logical_expr::ptr_eq::PtrEq;
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

use super::{Shared, SqlResult};
use crate::column::nested::{is_binary, object_column};
use crate::error::{Error, Result};
use crate::pack::Packer;
use crate::unpack::accessor::Query;
use crate::unpack::{Accessor, Report, ValuePath};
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
    let accessors = ACCESSORS.map(|(name, accessor)| function(name, Some(accessor), shared));
    (accessors.into_iter()).chain([function("to_pickle", None, shared)])
}

#[cfg(feature = "cli")]
pub(super) fn local_time(shared: &Arc<Shared>) -> ScalarUDF {
    function(LOCAL_TIME, Some(Accessor::LocalTime), shared)
}

fn function(name: &'static str, accessor: Option<Accessor>, shared: &Arc<Shared>) -> ScalarUDF {
    let signature = match accessor {
        Some(_) => Signature::variadic_any(Volatility::Immutable),
        None => Signature::any(1, Volatility::Immutable),
    };
    ScalarUDF::from(Function {
        name,
        accessor,
        signature,
        shared: shared.clone().into(),
    })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    name: &'static str,
    /// `None` for `to_pickle`.
    accessor: Option<Accessor>,
    signature: Signature,
    shared: PtrEq<Arc<Shared>>,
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
        let is_constant = (args.args.iter()).all(|arg| matches!(arg, ColumnarValue::Scalar(_)));
        let rows = if is_constant { 1 } else { args.number_rows };
        let answers = match self.accessor {
            None => self.pack(field, &values, &mut report),
            Some(accessor) => (self.objects(field, values, rows, &mut report))
                .and_then(|objects| self.get(accessor, &objects, steps, &mut report)),
        };
        // The rows of a batch in the middle of a query are those of no file.
        report.map_error(|error| error.without_row());
        self.shared.note(&report);
        let answers = answers.map_err(|error| error.without_row())?;
        Ok(match is_constant {
            true => ColumnarValue::Scalar(ScalarValue::try_from_array(&answers, 0)?),
            false => ColumnarValue::Array(answers),
        })
    }
}

impl Function {
    fn field(&self) -> Field {
        self.accessor.unwrap_or(Accessor::Object).field(self.name)
    }

    fn pack(&self, field: &Field, values: &ArrayRef, report: &mut Report) -> Result<ArrayRef> {
        let mut packer = Packer::new().with_policy(self.shared.options.policy);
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
        steps: &[ColumnarValue],
        report: &mut Report,
    ) -> Result<ArrayRef> {
        let mut query = Query {
            options: &self.shared.options,
            report,
        };
        let is_constant = (steps.iter()).all(|step| matches!(step, ColumnarValue::Scalar(_)));
        let rows = if is_constant { 1 } else { objects.len() };
        // A row with a null step has no path.
        let mut paths = vec![Some(ValuePath::new()); rows];
        for step in steps {
            let step = step.to_array(rows).map_err(Error::unsupported)?;
            let step = cast(
                &step,
                &step_type(step.data_type()).unwrap_or(DataType::Int64),
            )?;
            for (row, path) in paths.iter_mut().enumerate() {
                let extend = |path: ValuePath| match step.as_string_opt::<i32>() {
                    Some(keys) => path.key(keys.value(row)),
                    None => path.index(step.as_primitive::<Int64Type>().value(row)),
                };
                *path = path.take().filter(|_| step.is_valid(row)).map(extend);
            }
        }
        match &paths[..] {
            [Some(path)] if is_constant => query.apply(accessor, objects, path),
            _ => query.apply_each(accessor, objects, paths.iter().cycle().take(objects.len())),
        }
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
