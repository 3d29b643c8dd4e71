//! Values of a graph as the constants of a recipe: labels, names, categories and settings.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::Recipe;
use crate::pickle::{Items, Kind, Value};
use crate::python::lowered::Meter;
use crate::python::{Data, Leaf, Missing, TimeZone};
use crate::tensor::{DType, Scalar};

/// How deeply a constant may nest.
const MOST_LEVELS: usize = 6;

impl Recipe {
    pub(in crate::python) fn float(float: f64) -> Self {
        Self::Float(format!("{float:?}"))
    }

    /// A `tzinfo` of the standard library.
    pub(in crate::python) fn zone(zone: TimeZone<'_>) -> Self {
        match zone {
            TimeZone::Named(name) => Self::call("zoneinfo:ZoneInfo", [name.into()]),
            TimeZone::Fixed { seconds, label } => {
                let offset =
                    Self::call("datetime:timedelta", [0, seconds.into(), 0].map(Self::Int));
                Self::call(
                    "datetime:timezone",
                    std::iter::once(offset).chain(label.map(Self::from)),
                )
            }
        }
    }

    /// What makes a value equal to `value`, if that is plain data. It calls nothing but what the table of types knows.
    pub(in crate::python) fn literal(value: Value<'_>, meter: &mut Meter) -> Option<Self> {
        Literals { meter, level: 0 }.of(value)
    }
}

struct Literals<'a> {
    meter: &'a mut Meter,
    level: usize,
}

impl Literals<'_> {
    fn of(&mut self, value: Value<'_>) -> Option<Recipe> {
        self.level += 1;
        let literal = (self.level <= MOST_LEVELS).then(|| self.any(value));
        self.level -= 1;
        literal?
    }

    fn all(&mut self, items: Items<'_>) -> Option<Vec<Recipe>> {
        items.iter().map(|item| self.of(item)).collect()
    }

    fn any(&mut self, value: Value<'_>) -> Option<Recipe> {
        self.meter.spend(size_of::<Recipe>())?;
        let data = self.meter.budget.visit(value);
        let leaf = match (value.kind(), self.meter.ok(data)?) {
            (Kind::Tuple(items), _) => return self.all(items).map(Recipe::Tuple),
            (Kind::List(items), _) => return self.all(items).map(Recipe::List),
            (Kind::Dict(entries), _) => {
                let entries = entries
                    .iter()
                    .map(|(key, item)| Some((self.of(key)?, self.of(item)?)));
                return entries.collect::<Option<_>>().map(Recipe::Dict);
            }
            (_, Data::Lowered(lowered))
                if matches!(lowered.class.parts(), ("pandas", "Period" | "Interval"))
                    && !lowered.is_users_class =>
            {
                return Some(lowered.recipes.exact.clone().given(self.of(lowered.value)?));
            }
            (_, Data::Leaf(leaf)) => leaf,
            _ => return None,
        };
        let zone = match &leaf {
            Leaf::None => return Some(Recipe::None),
            Leaf::Missing(Missing::NA) => return Some(Recipe::Global("pandas:NA".to_owned())),
            Leaf::Missing(Missing::NaT) => return Some(Recipe::Global("pandas:NaT".to_owned())),
            Leaf::Bool(value) => return Some(Recipe::Bool(*value)),
            Leaf::Int(int) => return Some(Recipe::Int(*int)),
            Leaf::BigInt(int) => return int.to_u128()?.try_into().ok().map(Recipe::UInt),
            Leaf::Float(float) => return Some(Recipe::float(*float)),
            Leaf::Str(text) => return Some((*text).into()),
            Leaf::Bytes(bytes) => return Some(Recipe::Bytes(BASE64_STANDARD.encode(bytes))),
            Leaf::Packed(scalar) => return of_scalar(scalar.item()?, scalar.dtype()),
            Leaf::DateTime(moment) if !moment.is_on_the_clock() => {
                moment.utc_offset().map(|seconds| TimeZone::Fixed {
                    seconds,
                    label: None,
                })
            }
            Leaf::DateTime(moment) => moment.time().zone(),
            Leaf::Time(time) => time.zone(),
            Leaf::Complex(..) | Leaf::Date(_) | Leaf::TimeDelta(_) | Leaf::Decimal(_) => None,
            Leaf::SurrogateStr(_) | Leaf::Uuid(_) | Leaf::Global(_) | Leaf::Formatted(_) => {
                return None;
            }
        };
        // Such a leaf is one call of a name in the table. Its only objects are a zone, and before that pandas 1's frequency.
        let (function, args) = value.as_object()?.as_plain_call()?;
        let zone_index = if function.module() == "datetime" {
            1
        } else {
            2
        };
        let args = args
            .iter()
            .enumerate()
            .map(|(index, arg)| match (arg.as_object(), zone) {
                (None, _) => self.of(arg),
                (Some(_), Some(zone)) if index == zone_index => Some(Recipe::zone(zone)),
                (Some(_), _) => Some(Recipe::None),
            });
        Some(Recipe::call(
            format!("{}:{}", function.module(), function.name()),
            args.collect::<Option<Vec<_>>>()?,
        ))
    }
}

/// Python's own value where one is equal to the scalar.
fn of_scalar(scalar: Scalar<'_>, dtype: &DType) -> Option<Recipe> {
    Some(match scalar {
        Scalar::Bool(value) => Recipe::Bool(value),
        Scalar::Int(int) => Recipe::Int(int),
        Scalar::UInt(int) => int.try_into().map_or(Recipe::UInt(int), Recipe::Int),
        Scalar::Float(float) => Recipe::float(float),
        Scalar::Text(text) => Recipe::Str(
            text.code_points()
                .map(char::from_u32)
                .collect::<Option<_>>()?,
        ),
        Scalar::DateTime(Some(count), step) | Scalar::TimeDelta(Some(count), step)
            if step.multiple() == 1 =>
        {
            let class = if matches!(dtype, DType::DateTime64(_)) {
                "numpy:datetime64"
            } else {
                "numpy:timedelta64"
            };
            Recipe::call(class, [Recipe::Int(count), step.unit().symbol().into()])
        }
        _ => return None,
    })
}
