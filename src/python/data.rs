//! The few shapes that every Python value is lowered to.
//!
//! Inference, filling, JSON, serde and display know these shapes, and not the types that have them.
//! Each matches them without a wildcard, so a new shape does not compile until all of them handle it.

use std::fmt::{self, Display};

use super::{
    Date, DateTime, Decimal, Enum, Instance, Lowered, Mapping, MappingKind, Missing, Name, NdArray,
    Sequence, SequenceKind, Time, TimeDelta, Uuid, types,
};
use crate::error::Result;
use crate::pickle::{BigInt, Kind, Text, Value};
use crate::tensor::Tensor;

/// What data a value is.
pub(crate) enum Data<'g> {
    Leaf(Leaf<'g>),
    List(Sequence<'g>),
    Map(Mapping<'g>),
    /// A record of the attributes and arguments that the pickle gives an object.
    Record(Instance<'g>),
    /// A record that a library's type has been lowered to.
    Rich(Box<dyn RichRecord<'g> + 'g>),
    /// A record of a name and a value, of which a column keeps the name.
    Enum(Enum<'g>),
    Tensor(NdArray<'g>),
    /// An object of a library, whose data is another value.
    Lowered(Lowered<'g>),
}

/// Data with no other value of the graph inside it: a scalar, or packed elements.
pub(crate) enum Leaf<'g> {
    None,
    Missing(Missing),
    Bool(bool),
    Int(i64),
    BigInt(BigInt<'g>),
    Float(f64),
    Complex(f64, f64),
    Str(&'g str),
    SurrogateStr(Text<'g>),
    Bytes(&'g [u8]),
    DateTime(DateTime<'g>),
    Date(Date),
    Time(Time<'g>),
    TimeDelta(TimeDelta),
    Decimal(Decimal<'g>),
    Uuid(Uuid),
    Global(Name<'g>),
    Formatted(Formatted<'g>),
    /// A numpy scalar, which has no axes, or an array inside a [`RichRecord`].
    Packed(Tensor<'g>),
}

/// A value whose data is its text, such as a path.
pub(crate) struct Formatted<'g> {
    /// The name of the class in a display, which is `Name('text')`.
    pub(crate) name: &'g str,
    /// What formatting the text costs, in bytes of budget. It is at least the text's length.
    pub(crate) cost: usize,
    pub(crate) text: Box<dyn Display + 'g>,
}

/// The names and values of a [`RichRecord`], in order.
pub(crate) type Leaves<'g> = Vec<(&'static str, Leaf<'g>)>;

/// A value whose data is a few named leaves, such as a fraction or an image.
pub(crate) trait RichRecord<'g> {
    /// The module and name of the type, which a column of such records has in its metadata.
    fn class(&self) -> &'static str;

    /// What reading the fields costs, in bytes of budget. It is at least their size.
    fn cost(&self) -> usize;

    /// The fields of its column. `None` if this value is too large for them, and has to be JSON.
    fn fields(&self) -> Option<Leaves<'g>>;

    /// Its form in JSON and serde. By default that is an object with the class and the fields.
    fn plain(&self) -> Result<Plain<'g>> {
        let (module, name) = self.class().rsplit_once('.').unwrap_or_default();
        let fields = self.fields().unwrap_or_default();
        Ok(Plain::Object(Name::new(module, name), fields))
    }

    /// What a display shows between the brackets, if not the fields.
    fn summary(&self) -> Option<String> {
        None
    }

    /// What fills a Rust sequence, if not the fields in order.
    fn elements(&self) -> Option<Tensor<'g>> {
        None
    }

    /// The dtype of the [`elements`](Self::elements). Records that differ in it get separate columns.
    fn element_type(&self) -> Option<crate::tensor::DType> {
        None
    }

    /// Whether the value is of a subclass of [`class`](Self::class). A report counts those.
    fn is_subclass(&self) -> bool {
        false
    }

    /// Whether the value has attributes that the fields leave out. A report counts those too.
    fn has_attributes(&self) -> bool {
        false
    }
}

/// The form of a [`RichRecord`] in JSON and serde.
pub(crate) enum Plain<'g> {
    Text(String),
    Object(Name<'g>, Leaves<'g>),
}

impl<'g> Value<'g> {
    /// What data this value is. Whatever no type of the table claims is a [`Data::Record`].
    ///
    /// A walk calls [`Budget::visit`](crate::limits::Budget::visit) instead, which pays for this.
    #[inline(always)]
    pub(crate) fn data(&self) -> Data<'g> {
        let list = |kind, items| Data::List(Sequence::new(kind, items));
        Data::Leaf(match self.kind() {
            Kind::None => Leaf::None,
            Kind::Bool(value) => Leaf::Bool(value),
            Kind::Int(value) => Leaf::Int(value),
            Kind::BigInt(value) => Leaf::BigInt(value),
            Kind::Float(value) => Leaf::Float(value),
            Kind::Str(text) => Leaf::Str(text),
            Kind::SurrogateStr(text) => Leaf::SurrogateStr(text),
            Kind::Py2Str(bytes) => self.as_str().map_or(Leaf::Bytes(bytes), Leaf::Str),
            Kind::Bytes(bytes) | Kind::ByteArray(bytes) => Leaf::Bytes(bytes),
            Kind::Global(global) if types::pandas::is_na(global) => Leaf::Missing(Missing::NA),
            Kind::Global(global) => Leaf::Global(global.into()),
            Kind::Extension(code) => Leaf::Global(Name::extension(code)),
            Kind::Tuple(items) => return list(SequenceKind::Tuple, items),
            Kind::List(items) => return list(SequenceKind::List, items),
            Kind::Set(items) => return list(SequenceKind::Set, items),
            Kind::FrozenSet(items) => return list(SequenceKind::FrozenSet, items),
            Kind::Dict(entries) => return Data::Map(Mapping::new(MappingKind::Dict, entries)),
            Kind::PersistentId(_) => return Data::Record(Instance::persistent(*self)),
            Kind::Object(object) => return types::recognise(object),
        })
    }

    /// The values inside this one, if any others in their places would leave the rest of its data as
    /// it is. So a recogniser that gives a list or a map must not look at its items or its values.
    pub(crate) fn free_parts(&self) -> Option<Vec<Self>> {
        Some(match self.data() {
            Data::List(sequence) => sequence.items().iter().collect(),
            Data::Map(mapping) => mapping.entries().iter().map(|(_, value)| value).collect(),
            // One argument may be the value of an enum's member.
            Data::Record(instance)
                if types::is_always_record(self.as_object()?) && instance.only_arg().is_none() =>
            {
                match instance.unnamed_values() {
                    Some((_, values)) => values.iter().collect(),
                    None => instance.fields().map(|(_, value)| value).collect(),
                }
            }
            _ => return None,
        })
    }
}

impl Data<'_> {
    /// Whether a dict, an array or a rich record has attributes beside its contents.
    #[inline]
    pub(crate) fn has_attributes(&self) -> bool {
        match self {
            Self::Map(mapping) => mapping.attributes().is_some_and(|all| !all.is_empty()),
            Self::Tensor(array) => array.attributes().is_some(),
            Self::Rich(record) => record.has_attributes(),
            Self::Leaf(_) | Self::List(_) | Self::Record(_) | Self::Enum(_) | Self::Lowered(_) => {
                false
            }
        }
    }
}

impl<'g> From<Leaf<'g>> for Data<'g> {
    #[inline]
    fn from(leaf: Leaf<'g>) -> Self {
        Self::Leaf(leaf)
    }
}

impl Display for Formatted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}
