//! Plans `obj.user.name` and `obj['user']` on object columns that stay pickled.
//!
//! Each path gets its type from a pass over its column, which is made when the type is first asked
//! for. A column is traced to its table by a mark in its field, which DataFusion carries through
//! aliases, joins and subqueries. A union has the marks of all its inputs.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow_schema::{DataType, Field, FieldRef};
use datafusion::common::{DFSchema, TableReference, internal_err};
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawFieldAccessExpr};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, GetFieldAccess, ReturnFieldArgs, ScalarFunctionArgs,
    ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};

use super::path_type::{InferredPart, infer_part};
use crate::error::{Error, Result};
use crate::io::Dataset;
use crate::sql::copy::SOURCE_KEY;
use crate::sql::functions;
use crate::sql::quirks::{Quirks, find_quirks};
use crate::sql::{Shared, SqlResult};
use crate::unpack::ValuePath;
use crate::{PickledObjectArray, PickledObjectType};

#[derive(Debug)]
pub(super) struct Dots {
    /// A dataset of one column for each mark.
    pub(super) sources: Vec<Dataset>,
    shared: Arc<Shared>,
    /// So that a path is inferred once, however often a query names it.
    parts: Mutex<HashMap<Place, Arc<ScalarUDF>>>,
}

/// A path within the cells of an object column.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Place {
    /// None for objects that the query computes.
    sources: Vec<usize>,
    /// The fields of the structs between a source and its object column.
    fields: Vec<String>,
    keys: Vec<String>,
}

impl Dots {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self {
            sources: Vec::new(),
            shared,
            parts: Mutex::default(),
        }
    }

    /// `field`, marked as that of the one column of `source`.
    pub(super) fn mark(&mut self, field: &Field, source: Dataset) -> FieldRef {
        let mut metadata = field.metadata().clone();
        metadata.insert(format!("{SOURCE_KEY}{}", self.sources.len()), String::new());
        self.sources.push(source);
        Arc::new(field.clone().with_metadata(metadata))
    }

    /// Where `names` lead from `top`, if that is into an object column.
    fn place(&self, top: &Field, names: &[String]) -> Option<Place> {
        let (mut field, mut depth) = (top, 0);
        while !PickledObjectType::tags(field) {
            let DataType::Struct(children) = field.data_type() else {
                return None;
            };
            field = children.find(names.get(depth)?)?.1;
            depth += 1;
        }
        let marks = top.metadata().keys();
        let sources = marks.filter_map(|key| key.strip_prefix(SOURCE_KEY)?.parse().ok());
        Some(Place {
            sources: sources.filter(|&at| at < self.sources.len()).collect(),
            fields: names[..depth].to_vec(),
            keys: names[depth..].to_vec(),
        })
    }

    fn part(&self, objects: Expr, place: Place) -> Expr {
        let mut parts = self.parts.lock().unwrap_or_else(PoisonError::into_inner);
        let part = parts.entry(place).or_insert_with_key(|place| {
            let path = place.keys.iter().fold(ValuePath::new(), ValuePath::key);
            let sources = place.sources.iter().map(|&at| self.sources[at].clone());
            Arc::new(ScalarUDF::from(Part {
                name: format!("pickle_part[{path}]"),
                place: place.clone(),
                path,
                sources: sources.collect(),
                inferred: OnceLock::new(),
                signature: Signature::any(1, Volatility::Immutable),
                shared: self.shared.clone(),
            }))
        });
        part.call(vec![objects])
    }
}

impl ExprPlanner for Dots {
    fn plan_compound_identifier(
        &self,
        field: &Field,
        table: Option<&TableReference>,
        names: &[String],
    ) -> SqlResult<PlannerResult<Vec<Expr>>> {
        let Some(place) = self.place(field, names).filter(|at| !at.keys.is_empty()) else {
            return Ok(PlannerResult::Original(Vec::new()));
        };
        let column = Expr::Column((table, field).into());
        let objects = (place.fields.iter()).fold(column, |of, name| get_field(of, name.as_str()));
        Ok(PlannerResult::Planned(self.part(objects, place)))
    }

    fn plan_field_access(
        &self,
        access: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> SqlResult<PlannerResult<RawFieldAccessExpr>> {
        let (objects, mut place) = match &access.expr {
            Expr::ScalarFunction(call)
                if let Some(part) = call.func.inner().downcast_ref::<Part>() =>
            {
                (call.args[0].clone(), part.place.clone())
            }
            other => match self.place(&other.to_field(schema)?.1, &[]) {
                Some(place) => (other.clone(), place),
                None => return Ok(PlannerResult::Original(access)),
            },
        };
        if let GetFieldAccess::NamedStructField { name } = &access.field_access
            && let Some(Some(key)) = name.try_as_str()
        {
            place.keys.push(key.to_owned());
            return Ok(PlannerResult::Planned(self.part(objects, place)));
        }
        // An index is SQL's own, into the unpacked list.
        let expr = self.part(objects, place);
        Ok(PlannerResult::Original(RawFieldAccessExpr {
            expr,
            ..access
        }))
    }
}

/// If `expr` is a dot, the call of `pickle_get_local_time` for the same path.
pub(super) fn local_time_of(expr: &Expr) -> Option<Expr> {
    let Expr::ScalarFunction(call) = expr else {
        return None;
    };
    let part = call.func.inner().downcast_ref::<Part>()?;
    let args = call
        .args
        .iter()
        .cloned()
        .chain(part.place.keys.iter().map(lit));
    Some(functions::local_time(&part.shared).call(args.collect()))
}

pub(in crate::sql) fn is_dot(function: &ScalarUDF) -> bool {
    function.inner().is::<Part>()
}

/// The quirks of the values of a dot. This may read its column.
pub(in crate::sql) fn quirks_of(dot: &ScalarUDF) -> Result<Quirks> {
    match dot.inner().downcast_ref::<Part>() {
        Some(part) if !part.inferred()?.has_only_builtin_scalars() => {
            find_quirks(&part.sources, &part.path, &part.shared.options)
        }
        _ => Ok(Quirks::default()),
    }
}

/// The function that unpacks one place.
#[derive(Debug)]
struct Part {
    name: String,
    place: Place,
    path: ValuePath,
    sources: Vec<Dataset>,
    inferred: OnceLock<Result<InferredPart>>,
    signature: Signature,
    shared: Arc<Shared>,
}

impl Part {
    fn inferred(&self) -> Result<&InferredPart> {
        let inferred = self.inferred.get_or_init(|| self.infer());
        inferred.as_ref().map_err(Error::clone)
    }

    fn field(&self) -> Result<Field> {
        self.inferred()?.field()
    }

    fn infer(&self) -> Result<InferredPart> {
        if self.sources.is_empty() {
            return Err(Error::invalid_argument(
                "a dot or a subscript needs an object column of a table; \
                 for other objects use pickle_get_int, pickle_get_str and their kin",
            ));
        }
        let (fields, options) = (&self.place.fields, &self.shared.options);
        infer_part(&self.sources, fields, &self.path, options)
    }
}

impl ScalarUDFImpl for Part {
    fn name(&self) -> &str {
        &self.name
    }

    /// The name that DataFusion gives to the field of a struct.
    fn schema_name(&self, args: &[Expr]) -> SqlResult<String> {
        let objects = args[0].schema_name().to_string();
        let keys = self.place.keys.iter();
        Ok(keys.fold(objects, |name, key| format!("{name}[{key}]")))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> SqlResult<DataType> {
        Ok(self.field()?.data_type().clone())
    }

    fn return_field_from_args(&self, _: ReturnFieldArgs) -> SqlResult<FieldRef> {
        Ok(self.field()?.with_name(self.name()).into())
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> SqlResult<ColumnarValue> {
        let ([cells], [field]) = (&args.args[..], &args.arg_fields[..]) else {
            return internal_err!("{} takes one argument", self.name());
        };
        let cells = cells.to_array(args.number_rows)?;
        let objects = PickledObjectArray::try_from_storage(&cells)?.with_name(field.name());
        let mut extractor = self.inferred()?.extractor(&self.shared.options)?;
        let parts = extractor.extract(&objects).map_err(Error::without_row)?;
        let mut report = extractor.report().clone();
        report.map_error(Error::without_row);
        self.shared.note(&report);
        Ok(parts.into())
    }
}

impl PartialEq for Part {
    fn eq(&self, other: &Self) -> bool {
        self.place == other.place
    }
}

impl Eq for Part {}

impl Hash for Part {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.place.hash(state);
    }
}
