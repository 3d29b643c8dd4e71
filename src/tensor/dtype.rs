//! The types of array elements.

use std::sync::Arc;

use super::{Dims, element_count};
use crate::error::{Error, Result};
use crate::limits::{MAX_RECORD_DEPTH, MAX_RECORD_FIELDS};

/// The order of the bytes within a number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ByteOrder {
    /// The least significant byte comes first.
    #[default]
    Little,
    /// The most significant byte comes first.
    Big,
}

impl ByteOrder {
    /// The order of this machine.
    pub const NATIVE: Self = match cfg!(target_endian = "big") {
        true => Self::Big,
        false => Self::Little,
    };
}

/// The type of an array's elements, apart from their [`ByteOrder`].
///
/// It displays as numpy prints a little-endian dtype, and uses torch's names for the types that
/// numpy lacks.
///
/// ```
/// use arrow_pickle::tensor::{ByteOrder, DType};
///
/// assert_eq!((DType::BFloat16.to_string().as_str(), DType::BFloat16.width()), ("bfloat16", 2));
/// assert_eq!(DType::Int16.numpy_name(ByteOrder::Big), ">i2");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// One byte, false if zero.
    Bool,
    /// `i8`.
    Int8,
    /// `i16`.
    Int16,
    /// `i32`.
    Int32,
    /// `i64`.
    Int64,
    /// `u8`.
    UInt8,
    /// `u16`.
    UInt16,
    /// `u32`.
    UInt32,
    /// `u64`.
    UInt64,
    /// Eight bits, four of them exponent, without infinities.
    Float8E4M3Fn,
    /// Eight bits, four of them exponent, without infinities or negative zero.
    Float8E4M3Fnuz,
    /// The upper half of a [`Float16`](Self::Float16).
    Float8E5M2,
    /// Eight bits, five of them exponent, without infinities or negative zero.
    Float8E5M2Fnuz,
    /// A power of two in eight bits.
    Float8E8M0Fnu,
    /// The upper half of a [`Float32`](Self::Float32).
    BFloat16,
    /// IEEE 754 half precision.
    Float16,
    /// `f32`.
    Float32,
    /// `f64`.
    Float64,
    /// Two [`Float16`](Self::Float16): the real part, then the imaginary part.
    Complex32,
    /// Two `f32`.
    Complex64,
    /// Two `f64`.
    Complex128,
    /// numpy's `U`: this many UTF-32 code points, padded with NULs.
    Unicode(u32),
    /// numpy's `S`: this many bytes, padded with NULs.
    Bytes(u32),
    /// numpy's `V`: this many bytes with no meaning given.
    Void(u32),
    /// An `i64` count of steps since 1970. The least value is NaT.
    DateTime64(TimeStep),
    /// An `i64` count of steps. The least value is NaT.
    TimeDelta64(TimeStep),
    /// A structured dtype: named fields at fixed offsets.
    Record(RecordType),
    /// Python objects. They are not bytes, so no [`Tensor`](super::Tensor) has this type.
    Object,
    /// numpy's `StringDType`, text of any length. No [`Tensor`](super::Tensor) has this type.
    String,
}

impl DType {
    /// The bytes in one element, as numpy's `itemsize`.
    #[inline]
    pub fn width(&self) -> usize {
        use DType::*;
        match self {
            Bool | Int8 | UInt8 => 1,
            Float8E4M3Fn | Float8E4M3Fnuz | Float8E5M2 | Float8E5M2Fnuz | Float8E8M0Fnu => 1,
            Int16 | UInt16 | BFloat16 | Float16 => 2,
            Int32 | UInt32 | Float32 | Complex32 => 4,
            Int64 | UInt64 | Float64 | Complex64 | DateTime64(_) | TimeDelta64(_) | Object => 8,
            Complex128 | String => 16,
            Unicode(chars) => (*chars as usize).saturating_mul(4),
            Bytes(len) | Void(len) => *len as usize,
            Record(record) => record.0.width,
        }
    }

    /// Whether this is a signed or an unsigned integer.
    pub fn is_integer(&self) -> bool {
        use DType::*;
        matches!(
            self,
            Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 | UInt64
        )
    }

    /// Whether this is a real floating-point number of any width.
    pub fn is_float(&self) -> bool {
        use DType::*;
        self.is_float8() || matches!(self, BFloat16 | Float16 | Float32 | Float64)
    }

    /// Whether this is a complex number.
    pub fn is_complex(&self) -> bool {
        matches!(self, Self::Complex32 | Self::Complex64 | Self::Complex128)
    }

    pub(crate) fn is_float8(&self) -> bool {
        use DType::*;
        matches!(
            self,
            Float8E4M3Fn | Float8E4M3Fnuz | Float8E5M2 | Float8E5M2Fnuz | Float8E8M0Fnu
        )
    }

    /// Whether an element is, or holds, a pointer in numpy's memory.
    #[inline]
    pub(crate) fn has_objects(&self) -> bool {
        match self {
            Self::Object | Self::String => true,
            Self::Record(record) => record.0.has_objects,
            _ => false,
        }
    }

    /// The size of the runs of bytes that a change of byte order reverses. The fields of a record
    /// have byte orders of their own.
    #[inline]
    pub(crate) fn swap_width(&self) -> usize {
        match self {
            Self::Bytes(_) | Self::Void(_) | Self::Record(_) | Self::Object | Self::String => 1,
            Self::Unicode(_) => 4,
            complex if complex.is_complex() => complex.width() / 2,
            number => number.width(),
        }
    }

    /// About how much memory the fields of a record type take. A budget is charged this for making it.
    #[inline]
    pub(crate) fn footprint(&self) -> usize {
        match self {
            Self::Record(record) => record.0.footprint,
            _ => 0,
        }
    }

    /// What one element costs when it is written as values: `(values, payload bytes)`.
    pub(super) fn cost(&self) -> (u64, u64) {
        match self {
            Self::Record(record) => record.0.cost,
            Self::Unicode(_) | Self::Bytes(_) | Self::Void(_) => (1, self.width() as u64),
            _ => (1, 0),
        }
    }
}

/// A unit of `datetime64` and `timedelta64`, from the longest to the shortest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum TimeUnit {
    /// No unit, as in a bare `NaT`.
    Generic,
    /// `Y`.
    Year,
    /// `M`.
    Month,
    /// `W`.
    Week,
    /// `D`.
    Day,
    /// `h`.
    Hour,
    /// `m`.
    Minute,
    /// `s`.
    Second,
    /// `ms`.
    Millisecond,
    /// `us`.
    Microsecond,
    /// `ns`.
    Nanosecond,
    /// `ps`.
    Picosecond,
    /// `fs`.
    Femtosecond,
    /// `as`.
    Attosecond,
}

/// What one count of a `datetime64` or `timedelta64` stands for, such as `ns` or `15m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TimeStep {
    unit: TimeUnit,
    multiple: u32,
}

impl TimeStep {
    /// A step of `multiple` units.
    pub const fn new(unit: TimeUnit, multiple: u32) -> Self {
        Self { unit, multiple }
    }

    /// The unit.
    pub const fn unit(self) -> TimeUnit {
        self.unit
    }

    /// How many units make a step. It is nearly always 1.
    pub const fn multiple(self) -> u32 {
        self.multiple
    }
}

impl From<TimeUnit> for TimeStep {
    fn from(unit: TimeUnit) -> Self {
        Self::new(unit, 1)
    }
}

/// The fields of a structured dtype. Clones share them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RecordType(Arc<RecordLayout>);

#[derive(Debug, PartialEq, Eq, Hash)]
struct RecordLayout {
    fields: Vec<RecordField>,
    width: usize,
    depth: usize,
    /// The fields at all depths.
    size: usize,
    footprint: usize,
    has_objects: bool,
    cost: (u64, u64),
}

impl RecordType {
    /// A record of `width` bytes. Its fields may leave gaps and may overlap.
    ///
    /// # Errors
    ///
    /// If a field ends past `width`, two fields share a name, records nest more than 32 deep, or
    /// there are more than 65,536 fields in all.
    pub fn try_new(fields: Vec<RecordField>, width: usize) -> Result<Self> {
        let (mut depth, mut size, mut has_objects) = (1, fields.len(), false);
        let (mut values, mut payload) = (1_u64, 0_u64);
        let mut footprint = size_of_val(&fields[..]);
        let mut names = foldhash::HashSet::default();
        for field in &fields {
            let name = &field.name;
            let count = element_count(&field.shape, field.dtype.width())?;
            let end = field.offset.checked_add(count * field.dtype.width());
            if end.is_none_or(|end| end > width) {
                return Err(Error::malformed(format_args!(
                    "field {name:?} ends past its record of {width} bytes"
                )));
            }
            if !names.insert(name) {
                return Err(Error::malformed(format_args!(
                    "two fields are named {name:?}"
                )));
            }
            if let DType::Record(inner) = &field.dtype {
                depth = depth.max(inner.0.depth + 1);
                size = size.saturating_add(inner.0.size);
            }
            footprint = footprint
                .saturating_add(name.len())
                .saturating_add(field.dtype.footprint());
            has_objects |= field.dtype.has_objects();
            let cost = super::layout::nested_cost(&field.shape, &field.dtype);
            values = values.saturating_add(cost.0);
            payload = payload
                .saturating_add(cost.1)
                .saturating_add(name.len() as u64);
        }
        if depth > MAX_RECORD_DEPTH || size > MAX_RECORD_FIELDS {
            return Err(Error::unsupported(format_args!(
                "a record may have {MAX_RECORD_FIELDS} fields, nested {MAX_RECORD_DEPTH} deep"
            )));
        }
        let cost = (values, payload);
        Ok(Self(Arc::new(RecordLayout {
            fields,
            width,
            depth,
            size,
            footprint,
            has_objects,
            cost,
        })))
    }

    /// The fields, in the order of numpy's `names`.
    pub fn fields(&self) -> &[RecordField] {
        &self.0.fields
    }
}

/// One field of a [`RecordType`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RecordField {
    name: String,
    dtype: DType,
    byte_order: ByteOrder,
    offset: usize,
    shape: Dims,
}

impl RecordField {
    /// A field of one little-endian element, `offset` bytes into its record.
    pub fn new(name: impl Into<String>, dtype: DType, offset: usize) -> Self {
        Self {
            name: name.into(),
            dtype,
            byte_order: ByteOrder::Little,
            offset,
            shape: Dims::new(),
        }
    }

    /// Sets the byte order, if the dtype has one.
    pub fn with_byte_order(mut self, order: ByteOrder) -> Self {
        if self.dtype.swap_width() > 1 {
            self.byte_order = order;
        }
        self
    }

    /// Makes the field a subarray of this shape, in C order.
    pub(crate) fn with_shape(mut self, shape: &[usize]) -> Self {
        self.shape = Dims::from_slice(shape);
        self
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of the field's elements.
    pub fn dtype(&self) -> &DType {
        &self.dtype
    }

    /// The byte order of the field's elements.
    pub fn byte_order(&self) -> ByteOrder {
        self.byte_order
    }

    /// The bytes that come before the field in its record.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The shape of a subarray; empty for a single element.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }
}
