//! An object column over any binary layout.

use std::sync::Arc;

use arrow_array::builder::LargeBinaryBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, BinaryViewArray, LargeBinaryArray};
use arrow_buffer::NullBuffer;
use arrow_schema::extension::ExtensionType;
use arrow_schema::{DataType, Field, FieldRef};

use super::extension::PickledObjectType;
use super::scalar::PickledObjectScalar;
use crate::error::{Error, Result};
use crate::limits::Limits;

/// An array of pickles.
///
/// It wraps a `LargeBinary`, `Binary` or `BinaryView` array, or a dictionary of one, without
/// copying it. The layout is checked on construction, and a cell when it is decoded.
///
/// ```
/// use arrow_pickle::PickledObjectArray;
///
/// let objects = PickledObjectArray::try_from_serialize([Some("a"), None, Some("bc")])?;
/// let (field, array) = objects.with_name("obj").to_arrow()?;
///
/// let objects = PickledObjectArray::try_new(&field, &array)?;
/// assert_eq!(objects.deserialize::<&str>()?, [Some("a"), None, Some("bc")]);
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct PickledObjectArray {
    storage: ArrayRef,
    values: Values,
    /// For a dictionary, the index in `values` of each row.
    keys: Option<Arc<[usize]>>,
    nulls: Option<NullBuffer>,
    field: Option<FieldRef>,
    pub(super) limits: Limits,
}

/// The storage, or the values of its dictionary, downcast once.
#[derive(Clone, Debug)]
enum Values {
    Binary(BinaryArray),
    Large(LargeBinaryArray),
    View(BinaryViewArray),
}

impl PickledObjectArray {
    /// Wraps a column whose `field` has the extension name of [`PickledObjectType`].
    ///
    /// # Errors
    ///
    /// If the field has another extension name or none, or the array is not binary.
    pub fn try_new(field: &Field, array: &dyn Array) -> Result<Self> {
        let objects = check_tag(field).and_then(|()| Self::try_from_storage(array));
        Ok(Self {
            field: Some(Arc::new(field.clone())),
            ..objects.map_err(|error| error.in_column(field.name()))?
        })
    }

    /// Takes a binary array to hold pickles, as when another tool has dropped the extension name.
    ///
    /// # Errors
    ///
    /// If the array is not binary.
    pub fn try_from_storage(array: &dyn Array) -> Result<Self> {
        let dictionary = array.as_any_dictionary_opt();
        let values = dictionary.map_or(array, |dictionary| dictionary.values());
        // A dictionary without values has only nulls, and Arrow would panic on its keys.
        let dictionary = dictionary.filter(|_| !values.is_empty());
        let values = match values.data_type() {
            DataType::Binary => Values::Binary(values.as_binary().clone()),
            DataType::LargeBinary => Values::Large(values.as_binary().clone()),
            DataType::BinaryView => Values::View(values.as_binary_view().clone()),
            _ => {
                return Err(Error::mismatch(format_args!(
                    "pickles are stored as LargeBinary, Binary, BinaryView or a dictionary of \
                     one of these, found {}",
                    array.data_type()
                )));
            }
        };
        Ok(Self {
            storage: array.slice(0, array.len()),
            values,
            keys: dictionary.map(|dictionary| dictionary.normalized_keys().into()),
            nulls: array.logical_nulls(),
            field: None,
            limits: Limits::new(),
        })
    }

    /// Sets the column's name, for errors and for [`to_arrow`](Self::to_arrow).
    pub fn with_name(mut self, name: impl Into<String>) -> Self {
        self.field = Some(Arc::new(self.field().with_name(name)));
        self
    }

    /// Sets the limits on decoding each cell.
    pub fn with_limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// The number of rows.
    #[inline]
    pub fn len(&self) -> usize {
        self.storage.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Which rows are null. In a dictionary, those whose key or whose value is.
    pub fn nulls(&self) -> Option<&NullBuffer> {
        self.nulls.as_ref()
    }

    /// The number of null rows. A pickled `None` is not null.
    pub fn null_count(&self) -> usize {
        self.nulls().map_or(0, NullBuffer::null_count)
    }

    /// Whether a row is null.
    ///
    /// # Panics
    ///
    /// If `row` is out of bounds.
    pub fn is_null(&self, row: usize) -> bool {
        self.value(row).is_null()
    }

    /// The cell of a row.
    ///
    /// # Panics
    ///
    /// If `row` is out of bounds.
    #[inline]
    pub fn value(&self, row: usize) -> PickledObjectScalar<'_> {
        PickledObjectScalar {
            bytes: self.cell(row),
            limits: self.limits,
            column: self.field.as_ref().map(|field| field.name().as_str()),
            row: Some(row),
        }
    }

    /// The cells in order.
    pub fn iter(
        &self,
    ) -> impl DoubleEndedIterator<Item = PickledObjectScalar<'_>> + ExactSizeIterator + Clone {
        (0..self.len()).map(|row| self.value(row))
    }

    /// The pickles in order, with `None` for a null.
    pub fn iter_bytes(
        &self,
    ) -> impl DoubleEndedIterator<Item = Option<&[u8]>> + ExactSizeIterator + Clone {
        (0..self.len()).map(|row| self.cell(row))
    }

    /// `len` rows from `offset`, without copying. Rows are then counted from `offset`.
    ///
    /// # Panics
    ///
    /// If the rows are out of bounds.
    pub fn slice(&self, offset: usize, len: usize) -> Self {
        let slice = Self::try_from_storage(&self.storage.slice(offset, len));
        Self {
            field: self.field.clone(),
            limits: self.limits,
            ..slice.expect("a slice has the layout of its array")
        }
    }

    /// The wrapped array, in the layout it came in.
    pub fn storage(&self) -> &ArrayRef {
        &self.storage
    }

    /// The column as Ray needs it: a `LargeBinary` array, and the field that marks it as pickled.
    ///
    /// Cells stay byte for byte, and are copied only from another layout. The field keeps the name
    /// and metadata it came with. An array without a name is called `object`.
    ///
    /// # Errors
    ///
    /// If the cells that a dictionary or a view repeats are past [`Limits::max_expansion`].
    pub fn to_arrow(&self) -> Result<(FieldRef, ArrayRef)> {
        let field = self.field();
        let array = match self.storage().data_type() {
            DataType::LargeBinary => Arc::clone(self.storage()),
            _ => self
                .copy_cells()
                .map_err(|error| error.in_column(field.name()))?,
        };
        Ok((Arc::new(field), array))
    }

    /// Names the column in an error, if it has a name.
    pub(crate) fn locate(&self, error: Error) -> Error {
        match &self.field {
            Some(field) => error.in_column(field.name()),
            None => error,
        }
    }

    #[inline]
    pub(crate) fn cell(&self, row: usize) -> Option<&[u8]> {
        if self.nulls().is_some_and(|nulls| nulls.is_null(row)) {
            return None;
        }
        let index = self.keys.as_ref().map_or(row, |keys| keys[row]);
        Some(match &self.values {
            Values::Large(values) => values.value(index),
            Values::Binary(values) => values.value(index),
            Values::View(values) => values.value(index),
        })
    }

    fn field(&self) -> Field {
        let Some(field) = &self.field else {
            return PickledObjectType::field("object");
        };
        let nullable = field.is_nullable() || self.null_count() > 0;
        Field::new(field.name(), DataType::LargeBinary, nullable)
            .with_metadata(field.metadata().clone())
            .with_extension_type(PickledObjectType)
    }

    fn copy_cells(&self) -> Result<ArrayRef> {
        let lengths = self.iter_bytes().flatten().map(<[u8]>::len);
        let size = lengths.fold(0, usize::saturating_add);
        let stored = self.storage().get_buffer_memory_size();
        self.limits.budget(stored).spend(size as u64)?;
        let mut cells = LargeBinaryBuilder::with_capacity(self.len(), size);
        cells.extend(self.iter_bytes());
        Ok(Arc::new(cells.finish()))
    }
}

fn check_tag(field: &Field) -> Result<()> {
    if !PickledObjectType::tags(field) {
        return Err(Error::mismatch(format_args!(
            "expected the extension type {}, found {}",
            PickledObjectType::NAME,
            field.extension_type_name().unwrap_or("none")
        )));
    }
    PickledObjectType::deserialize_metadata(field.extension_type_metadata())
        .map_err(Error::mismatch)
}
