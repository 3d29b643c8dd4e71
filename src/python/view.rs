//! What a value means in Python: the one classification that JSON, serde and unpacking share.

use super::class::{EmbeddedClass, Name, as_getattr};
use super::containers::{self, Mapping, MappingKind, Sequence, SequenceKind};
use super::enums::Enum;
use super::instance::Instance;
use super::numbers::{Decimal, Fraction};
use super::path::Path;
use super::pillow::Image;
use super::recipe::Recipe;
use super::temporal::{Date, DateTime, Time, TimeDelta};
use super::uuid::Uuid;
use super::{ArrayOrigin, NdArray, datetime, numpy, pandas, torch};
use crate::error::Result;
use crate::limits::Budget;
use crate::pickle::{BigInt, Global, Kind, Object, Text, Value};
use crate::tensor::Tensor;

/// What it costs to recognise a date, a time or an array and to write it out, in bytes of budget.
const CALL_COST: usize = 64;
/// A torch tensor in a cell has five more pickles to decode.
const TORCH_COST: usize = 256;

/// What a [`Value`] means in Python. See [`Value::view`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum View<'g> {
    /// `None`.
    None,
    /// One of pandas' markers for a missing value.
    Missing(Missing),
    /// `bool`.
    Bool(bool),
    /// `int`, if it fits.
    Int(i64),
    /// Any other `int`.
    BigInt(BigInt<'g>),
    /// `float`.
    Float(f64),
    /// `complex`: the real and the imaginary part.
    Complex(f64, f64),
    /// `str`, a `UserString`, or a Python 2 `str` that is UTF-8.
    Str(&'g str),
    /// A `str` with a lone surrogate.
    SurrogateStr(Text<'g>),
    /// `bytes`, `bytearray`, or any other Python 2 `str`.
    Bytes(&'g [u8]),
    /// `list`, `tuple`, `set`, `frozenset` or `deque`.
    Sequence(Sequence<'g>),
    /// `dict`, `OrderedDict`, `defaultdict` or `Counter`.
    Mapping(Mapping<'g>),
    /// `datetime.datetime` or `pandas.Timestamp`.
    DateTime(DateTime<'g>),
    /// `datetime.date`.
    Date(Date),
    /// `datetime.time`.
    Time(Time<'g>),
    /// `datetime.timedelta` or `pandas.Timedelta`.
    TimeDelta(TimeDelta),
    /// `decimal.Decimal`.
    Decimal(Decimal<'g>),
    /// `fractions.Fraction`.
    Fraction(Fraction<'g>),
    /// `uuid.UUID`.
    Uuid(Uuid),
    /// A `pathlib` path.
    Path(Path<'g>),
    /// A member of an enum that the pickle defines.
    Enum(Enum<'g>),
    /// A numpy scalar, as a tensor of rank 0. [`Tensor::item`] gives its value.
    Scalar(Tensor<'g>),
    /// A numpy array or a torch tensor.
    Array(NdArray<'g>),
    /// A Pillow image.
    Image(Image<'g>),
    /// A class, a function or a named constant, imported or embedded.
    Global(Name<'g>),
    /// Anything else.
    Instance(Instance<'g>),
}

/// pandas' markers for a missing value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Missing {
    /// `pandas.NaT`.
    NaT,
    /// `pandas.NA`.
    NA,
}

impl View<'_> {
    /// Whether a dict, an array or an image has attributes beside its elements.
    #[inline]
    pub(crate) fn has_attributes(&self) -> bool {
        match self {
            Self::Mapping(mapping) => mapping.attributes().is_some_and(|all| !all.is_empty()),
            Self::Array(array) => array.attributes().is_some(),
            Self::Image(image) => !image.info().is_empty(),
            _ => false,
        }
    }
}

impl<'g> Value<'g> {
    /// What this value means in Python.
    ///
    /// This cannot fail. An unknown class, or a known name in an unexpected shape, is a
    /// [`View::Instance`], which hides nothing.
    #[inline(always)]
    pub fn view(&self) -> View<'g> {
        match self.kind() {
            Kind::None => View::None,
            Kind::Bool(value) => View::Bool(value),
            Kind::Int(value) => View::Int(value),
            Kind::BigInt(value) => View::BigInt(value),
            Kind::Float(value) => View::Float(value),
            Kind::Str(text) => View::Str(text),
            Kind::SurrogateStr(text) => View::SurrogateStr(text),
            Kind::Py2Str(bytes) => self.as_str().map_or(View::Bytes(bytes), View::Str),
            Kind::Bytes(bytes) | Kind::ByteArray(bytes) => View::Bytes(bytes),
            Kind::Tuple(items) => Sequence::view(SequenceKind::Tuple, items),
            Kind::List(items) => Sequence::view(SequenceKind::List, items),
            Kind::Set(items) => Sequence::view(SequenceKind::Set, items),
            Kind::FrozenSet(items) => Sequence::view(SequenceKind::FrozenSet, items),
            Kind::Dict(entries) => Mapping::view(MappingKind::Dict, entries, None),
            Kind::Global(global) if pandas::is_na(global) => View::Missing(Missing::NA),
            Kind::Global(global) => View::Global(global.into()),
            Kind::Extension(code) => View::Global(Name::extension(code)),
            Kind::PersistentId(_) => View::Instance(Instance::persistent(*self)),
            Kind::Object(object) => object_view(object),
        }
    }

    /// Pays for one visit to this value, whose view is `view`: the value itself, its text or
    /// bytes, the names of its class and fields, and the work of recognising it. Every walk calls
    /// this for each value that it meets, keys included.
    ///
    /// The elements of arrays and the digits of big ints are paid for by what converts them.
    #[inline(always)]
    pub(crate) fn pay(&self, view: &View<'g>, budget: &mut Budget) -> Result<()> {
        let payload = match view {
            View::Str(text) => text.len(),
            View::Bytes(bytes) => bytes.len(),
            View::None
            | View::Bool(_)
            | View::Int(_)
            | View::Float(_)
            | View::Sequence(_)
            | View::Mapping(_) => 0,
            _ => self.payload(view, budget)?,
        };
        budget.spend(Budget::PER_VALUE + payload as u64)
    }

    fn payload(&self, view: &View<'g>, budget: &mut Budget) -> Result<usize> {
        // Comparing a name costs far less than visiting a value.
        let search = || {
            let class = self
                .as_object()
                .and_then(|object| EmbeddedClass::of(object.callable()));
            class.map_or(0, |class| class.search_len() / 4)
        };
        Ok(match view {
            View::BigInt(big) => big.as_le_bytes().len(),
            View::SurrogateStr(text) => text.as_bytes().len(),
            View::Decimal(decimal) => decimal.as_str().len(),
            View::Fraction(fraction) => fraction.pay(budget).map(|()| 0)?,
            View::Path(path) => path.cost(),
            View::Scalar(tensor) => tensor.packed_len() + tensor.dtype().footprint(),
            View::DateTime(_) | View::Date(_) | View::Time(_) | View::TimeDelta(_) => CALL_COST,
            View::Array(array) if array.origin() == ArrayOrigin::Numpy => {
                CALL_COST + array.dtype().footprint()
            }
            View::Array(_) => TORCH_COST,
            View::Image(image) => {
                image.pixels().len() + image.palette().map_or(0, |levels| levels.len())
            }
            View::Global(name) => name.len(),
            View::Enum(member) => {
                member.class().len() + member.name().map_or(0, str::len) + search()
            }
            View::Instance(instance) => instance.class().len() + instance.scanned_len() + search(),
            _ => 0,
        })
    }
}

fn object_view(object: Object<'_>) -> View<'_> {
    let recipe = Recipe::of(object);
    let mut embedded = None;
    let known = match recipe.callable.as_global() {
        Some(callable) => imported(callable, object, &recipe),
        None => {
            embedded = EmbeddedClass::of(recipe.callable);
            indirect(embedded, object, &recipe)
        }
    };
    debug_assert!(
        known.is_none()
            || recipe
                .callable
                .as_global()
                .is_none_or(|class| has_views(class.module().as_bytes()))
    );
    known.unwrap_or_else(|| View::Instance(Instance::new(object, &recipe, embedded)))
}

/// Whether anything that `module` makes can be other than the [`Instance`] that its call spells.
#[inline]
pub(crate) fn has_views(module: &[u8]) -> bool {
    const MODULES: [&[u8]; 12] = [
        b"datetime",
        b"uuid",
        b"decimal",
        b"_decimal",
        b"_pydecimal",
        b"fractions",
        b"pathlib",
        b"pathlib._local",
        b"collections",
        b"builtins",
        b"copyreg",
        b"_codecs",
    ];
    const PACKAGES: [&[u8]; 4] = [b"numpy", b"torch", b"pandas.", b"PIL."];
    MODULES.contains(&module)
        || PACKAGES.iter().any(|package| module.starts_with(package))
        || module.ends_with(b"cloudpickle")
        || module.ends_with(b"cloudpickle_fast")
}

/// An object made by a class or function that Python would import.
#[inline(always)]
fn imported<'g>(callable: Global<'g>, object: Object<'g>, recipe: &Recipe<'g>) -> Option<View<'g>> {
    let (module, name) = callable.parts();
    let is_plain = || recipe.callable.id() == object.callable().id() && object.is_plain_call();
    let plain_args = || is_plain().then(|| object.args());
    match module {
        // A view has room for one state. An embedded class or function is known by its last.
        _ if object.states().len() > 1 && !super::class::is_cloudpickle(module) => None,
        "datetime" => match name {
            "datetime" => datetime::datetime(plain_args()?).map(View::DateTime),
            "date" => datetime::date(plain_args()?).map(View::Date),
            "time" => datetime::time(plain_args()?).map(View::Time),
            "timedelta" => datetime::timedelta(plain_args()?).map(View::TimeDelta),
            _ => None,
        },
        "uuid" if name == "UUID" && recipe.is_bare() => {
            Uuid::from_state(object.state()?).map(View::Uuid)
        }
        "decimal" | "_decimal" | "_pydecimal" if name == "Decimal" => {
            let [text] = plain_args()?.exactly()?;
            Decimal::new(text.as_str()?).map(View::Decimal)
        }
        "fractions" if name == "Fraction" => Fraction::from_args(plain_args()?).map(View::Fraction),
        "pathlib" | "pathlib._local" => Path::from_args(name, plain_args()?).map(View::Path),
        "collections" => containers::collection(name, object, recipe),
        "builtins" if name == "complex" => {
            let unchanged = object.state().is_none() && !object.is_filled();
            let [real, imaginary] = object.args().exactly().filter(|_| unchanged)?;
            Some(View::Complex(real.as_f64()?, imaginary.as_f64()?))
        }
        // cloudpickle's form of a memoryview.
        "builtins" if name == "bytes" => {
            let [bytes] = plain_args()?.exactly()?;
            let Kind::Bytes(bytes) = bytes.kind() else {
                return None;
            };
            Some(View::Bytes(bytes))
        }
        "builtins" => member_by_name(object).or_else(|| Name::of(object.value()).map(View::Global)),
        _ if module.starts_with("numpy") => numpy::array(object)
            .map(View::Array)
            .or_else(|| numpy::scalar(object).map(View::Scalar)),
        _ if module.starts_with("torch") => torch::tensor(object).map(View::Array),
        _ if module.starts_with("pandas.") => pandas::scalar(callable, plain_args()?),
        _ if module.starts_with("PIL.") && recipe.is_bare() => {
            Image::new(callable, object).map(View::Image)
        }
        _ if super::class::is_cloudpickle(module) => Name::of(object.value()).map(View::Global),
        _ => None,
    }
}

/// An object made by a class that is embedded, or named by way of a call.
#[inline(always)]
fn indirect<'g>(
    embedded: Option<EmbeddedClass<'g>>,
    object: Object<'g>,
    recipe: &Recipe<'g>,
) -> Option<View<'g>> {
    let only_arg = || {
        object
            .args()
            .exactly()
            .map(|[arg]| arg)
            .filter(|_| object.is_plain_call())
    };
    match embedded {
        Some(class) if class.members.is_some() => {
            Enum::by_value(class, only_arg()?).map(View::Enum)
        }
        Some(_) => None,
        None => match Name::of(recipe.callable)?.parts() {
            ("types", "MappingProxyType") => Some(Mapping::view(
                MappingKind::MappingProxy,
                only_arg()?.as_dict()?,
                None,
            )),
            // Old versions of cloudpickle make a function by calling its type.
            ("types", "FunctionType" | "LambdaType") => Name::of(object.value()).map(View::Global),
            _ => None,
        },
    }
}

fn member_by_name(object: Object<'_>) -> Option<View<'_>> {
    let (class, name) = as_getattr(object.value())?;
    Enum::by_name(EmbeddedClass::of(class)?, name).map(View::Enum)
}
