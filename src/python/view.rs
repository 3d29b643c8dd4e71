//! The public view of a value, which tells more Python types apart than its data does.

use super::reduction::Reduction;
use super::{
    Data, Date, DateTime, Decimal, Enum, Fraction, Image, Instance, Leaf, Mapping, Name, NdArray,
    Path, Sequence, Time, TimeDelta, Uuid,
};
use crate::pickle::{BigInt, Text, Value};
use crate::tensor::Tensor;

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

impl<'g> Value<'g> {
    /// What this value means in Python.
    ///
    /// This cannot fail. An unknown class, or a known name in an unexpected shape, is a
    /// [`View::Instance`], which hides nothing.
    ///
    /// ```
    /// use arrow_pickle::pickle::GraphBuilder;
    /// use arrow_pickle::python::View;
    ///
    /// let b = GraphBuilder::new();
    /// let price = b.decimal("19.90")?;
    /// let graph = b.finish(price)?;
    /// assert!(matches!(graph.root().view(), View::Decimal(price) if price.as_str() == "19.90"));
    /// # Ok::<(), arrow_pickle::Error>(())
    /// ```
    #[inline]
    pub fn view(&self) -> View<'g> {
        View::new(*self, self.data())
    }
}

impl<'g> View<'g> {
    /// The view of `value`, whose data is `data`.
    #[inline]
    pub(super) fn new(value: Value<'g>, data: Data<'g>) -> Self {
        match data {
            Data::Leaf(Leaf::None) => Self::None,
            Data::Leaf(Leaf::Missing(marker)) => Self::Missing(marker),
            Data::Leaf(Leaf::Bool(value)) => Self::Bool(value),
            Data::Leaf(Leaf::Int(value)) => Self::Int(value),
            Data::Leaf(Leaf::BigInt(value)) => Self::BigInt(value),
            Data::Leaf(Leaf::Float(value)) => Self::Float(value),
            Data::Leaf(Leaf::Complex(real, imaginary)) => Self::Complex(real, imaginary),
            Data::Leaf(Leaf::Str(text)) => Self::Str(text),
            Data::Leaf(Leaf::SurrogateStr(text)) => Self::SurrogateStr(text),
            Data::Leaf(Leaf::Bytes(bytes)) => Self::Bytes(bytes),
            Data::Leaf(Leaf::DateTime(moment)) => Self::DateTime(moment),
            Data::Leaf(Leaf::Date(date)) => Self::Date(date),
            Data::Leaf(Leaf::Time(time)) => Self::Time(time),
            Data::Leaf(Leaf::TimeDelta(duration)) => Self::TimeDelta(duration),
            Data::Leaf(Leaf::Decimal(decimal)) => Self::Decimal(decimal),
            Data::Leaf(Leaf::Uuid(uuid)) => Self::Uuid(uuid),
            Data::Leaf(Leaf::Global(name)) => Self::Global(name),
            Data::Leaf(Leaf::Packed(scalar)) => Self::Scalar(scalar),
            Data::List(sequence) => Self::Sequence(sequence),
            Data::Map(mapping) => Self::Mapping(mapping),
            Data::Record(instance) => Self::Instance(instance.in_full()),
            Data::Enum(member) => Self::Enum(member),
            Data::Tensor(array) => Self::Array(array),
            Data::Leaf(Leaf::Formatted(_)) | Data::Rich(_) => Self::of_lowered(value),
            Data::Lowered(_) => Self::Instance(Instance::of(
                value.as_object().expect("only an object is lowered"),
            )),
        }
    }

    /// The view of what has been lowered to text or to a rich record. Three such types have a
    /// variant of their own, and any other is an instance.
    fn of_lowered(value: Value<'g>) -> Self {
        let object = value.as_object().expect("only an object is lowered");
        let call = Reduction::of(object);
        (Path::of(&call).map(Self::Path))
            .or_else(|| Fraction::of(&call).map(Self::Fraction))
            .or_else(|| Image::of(&call).map(Self::Image))
            .unwrap_or_else(|| Self::Instance(Instance::of(object)))
    }
}
