//! Plans `obj.user.name` and `obj['user']` on object columns that stay pickled.
//!
//! Each path gets its type from a pass over its column, which is made when the type is first asked
//! for. A column is traced to its table by a mark in its field, which DataFusion carries through
//! aliases, joins and subqueries. A union has the marks of all its inputs.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow_schema::{DataType, Field, FieldRef};
use datafusion::common::{DFSchema, TableReference};
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawFieldAccessExpr};
use datafusion::logical_expr::ptr_eq::PtrEq;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, GetFieldAccess, ReturnFieldArgs, ScalarFunctionArgs,
    ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};

use crate::error::{Error, Result};
use crate::io::Dataset;
use crate::sql::copy::SOURCE_KEY;
use crate::sql::survey::{Place, Values};
use crate::sql::{Shared, SqlResult, functions, query_types};
use crate::unpack::types::Type;
use crate::unpack::{Extractor, ValuePath};
use crate::{PickledObjectArray, PickledObjectType};

#[derive(Debug)]
pub(super) struct Dots {
    /// A dataset of one column for each mark.
    pub(super) sources: Vec<Dataset>,
    shared: Arc<Shared>,
    /// So that a path is inferred once, however often a query names it.
    parts: Mutex<HashMap<Route, Arc<ScalarUDF>>>,
}

/// A path within the cells of an object column.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Route {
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
    fn route(&self, top: &Field, names: &[String]) -> Option<Route> {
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
        Some(Route {
            sources: sources.filter(|&at| at < self.sources.len()).collect(),
            fields: names[..depth].to_vec(),
            keys: names[depth..].to_vec(),
        })
    }

    fn part(&self, objects: Expr, route: Route) -> Expr {
        let mut parts = self.parts.lock().unwrap_or_else(PoisonError::into_inner);
        let part = parts.entry(route).or_insert_with_key(|route| {
            let path = route.keys.iter().fold(ValuePath::new(), ValuePath::key);
            let sources = route.sources.iter().map(|&at| self.sources[at].clone());
            let part = Part {
                name: format!("pickle_part[{path}]"),
                route: route.clone(),
                values: Values {
                    datasets: sources.collect(),
                    fields: route.fields.clone(),
                    path,
                },
                inferred: OnceLock::new(),
                shared: self.shared.clone(),
            };
            let signature = Signature::any(1, Volatility::Immutable);
            Arc::new(Dot(Arc::new(part).into(), signature).into())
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
        let Some(route) = self.route(field, names).filter(|at| !at.keys.is_empty()) else {
            return Ok(PlannerResult::Original(Vec::new()));
        };
        let column = Expr::Column((table, field).into());
        let objects = (route.fields.iter()).fold(column, |of, name| get_field(of, name.as_str()));
        Ok(PlannerResult::Planned(self.part(objects, route)))
    }

    fn plan_field_access(
        &self,
        access: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> SqlResult<PlannerResult<RawFieldAccessExpr>> {
        let (objects, mut route) = match &access.expr {
            Expr::ScalarFunction(call) if let Some(part) = Part::of(&call.func) => {
                (call.args[0].clone(), part.route.clone())
            }
            other => match self.route(&other.to_field(schema)?.1, &[]) {
                Some(route) => (other.clone(), route),
                None => return Ok(PlannerResult::Original(access)),
            },
        };
        if let GetFieldAccess::NamedStructField { name } = &access.field_access
            && let Some(Some(key)) = name.try_as_str()
        {
            route.keys.push(key.to_owned());
            return Ok(PlannerResult::Planned(self.part(objects, route)));
        }
        // An index is SQL's own, into the unpacked list.
        let expr = self.part(objects, route);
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
    let part = Part::of(&call.func)?;
    let args = call.args.iter().cloned();
    let args = args.chain(part.route.keys.iter().map(lit));
    Some(functions::local_time(&part.shared).call(args.collect()))
}

pub(in crate::sql) fn is_dot(function: &ScalarUDF) -> bool {
    Part::of(function).is_some()
}

/// What the values of a dot hold. Inference has seen only their tops, so containers are read again.
pub(in crate::sql) fn place_of(dot: &ScalarUDF) -> Result<Place> {
    match Part::of(dot) {
        Some(part) if part.field()?.data_type().is_nested() => {
            part.values.place(&part.shared.options)
        }
        Some(part) => Ok(part.inferred()?.1.clone()),
        None => Ok(Place::default()),
    }
}

/// The values at the end of one route.
#[derive(Debug)]
struct Part {
    name: String,
    route: Route,
    values: Values,
    inferred: OnceLock<Result<(Type, Place)>>,
    shared: Arc<Shared>,
}

impl Part {
    fn of(function: &ScalarUDF) -> Option<&Self> {
        Some(&function.inner().downcast_ref::<Dot>()?.0)
    }

    fn inferred(&self) -> Result<&(Type, Place)> {
        let inferred = self.inferred.get_or_init(|| self.infer());
        inferred.as_ref().map_err(Error::clone)
    }

    fn field(&self) -> Result<Field> {
        self.inferred()?.0.to_field("")
    }

    /// It is an error if there are cells and none has the path.
    fn infer(&self) -> Result<(Type, Place)> {
        let Some(source) = self.values.datasets.first() else {
            return Err(Error::invalid_argument(
                "a dot or a subscript needs an object column of a table; \
                 for other objects use pickle_get_int, pickle_get_str and their kin",
            ));
        };
        let survey = self.values.survey(0, &self.shared.options)?;
        if survey.has_cells && !survey.has_path {
            let (path, fields) = (&self.values.path, self.route.fields.iter());
            let message =
                format_args!("no cell has {path}; a name with capitals needs double quotes in SQL");
            let error = fields.rfold(Error::invalid_argument(message), |e, f| e.in_column(f));
            return Err(error.in_column(source.schema().field(0).name()));
        }
        Ok((query_types::choose(&survey.summary), survey.root))
    }
}

/// The function that unpacks a part. A session has one for each route.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Dot(PtrEq<Arc<Part>>, Signature);

impl ScalarUDFImpl for Dot {
    fn name(&self) -> &str {
        &self.0.name
    }

    /// The name that DataFusion gives to the field of a struct.
    fn schema_name(&self, args: &[Expr]) -> SqlResult<String> {
        let objects = args[0].schema_name().to_string();
        let keys = self.0.route.keys.iter();
        Ok(keys.fold(objects, |name, key| format!("{name}[{key}]")))
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, _: &[DataType]) -> SqlResult<DataType> {
        Ok(self.0.field()?.data_type().clone())
    }

    fn return_field_from_args(&self, _: ReturnFieldArgs) -> SqlResult<FieldRef> {
        Ok(self.0.field()?.with_name(self.name()).into())
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> SqlResult<ColumnarValue> {
        let (part, cells) = (&self.0, args.args[0].to_array(args.number_rows)?);
        let objects = PickledObjectArray::try_from_storage(&cells)?;
        let objects = objects.with_name(args.arg_fields[0].name());
        // With the type, a key that inference has not seen is a misfit, and not one to drop.
        let (path, target) = (part.values.path.clone(), &part.inferred()?.0);
        let mut extractor = Extractor::of_type(path, target, part.field()?, &part.shared.options)?;
        let values = extractor.extract(&objects).map_err(Error::without_row)?;
        let mut report = extractor.report().clone();
        report.map_error(Error::without_row);
        part.shared.note(&report);
        Ok(values.into())
    }
}
