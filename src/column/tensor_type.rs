//! The five extension types for tensors: three of Ray's and two of Arrow's.
//!
//! The canonical types' metadata is read and written here, not through `arrow_schema`, which
//! spells `permutation` in a way that the format and pyarrow do not.

use std::sync::Arc;

use arrow_schema::extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY};
use arrow_schema::{DataType, Field, FieldRef, Fields};
use serde::Deserialize;

use super::nested::with_metadata_of;
use crate::error::{Error, Result};
use crate::limits::MAX_RANK;
use crate::tensor::{Dims, element_count, is_permutation};

pub(crate) const RAY_FIXED_V1: &str = "ray.data.arrow_tensor";
pub(crate) const RAY_FIXED_V2: &str = "ray.data.arrow_tensor_v2";
pub(crate) const RAY_VARIABLE: &str = "ray.data.arrow_variable_shaped_tensor";
const FIXED: &str = "arrow.fixed_shape_tensor";
const VARIABLE: &str = "arrow.variable_shape_tensor";

/// Whether `field` has one of Ray's three tensor types.
pub(crate) fn is_ray_tensor(field: &Field) -> bool {
    matches!(
        field.extension_type_name(),
        Some(RAY_FIXED_V1 | RAY_FIXED_V2 | RAY_VARIABLE)
    )
}

/// Whether `field` has a tensor type of Ray's or of Arrow's.
pub(crate) fn is_tensor(field: &Field) -> bool {
    is_ray_tensor(field) || matches!(field.extension_type_name(), Some(FIXED | VARIABLE))
}

/// What the rows of a tensor column have in common.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum TensorShape {
    /// The whole shape, as stored.
    Fixed(Dims),
    /// The number of axes.
    Variable(usize),
}

/// What a field says about its tensors.
#[derive(Clone, Debug)]
pub(crate) struct TensorType {
    pub(crate) shape: TensorShape,
    /// The Arrow type of the stored elements.
    pub(crate) element: DataType,
    /// The stored axis of each logical one.
    pub(crate) permutation: Option<Vec<usize>>,
    /// Whether the type is Ray's, in which fixed-size binary elements are UTF-32 text.
    pub(crate) ray: bool,
}

#[derive(Default, Deserialize)]
struct CanonicalMetadata {
    shape: Option<Vec<usize>>,
    #[serde(alias = "permutations")]
    permutation: Option<Vec<usize>>,
}

impl TensorType {
    pub(crate) fn try_new(field: &Field) -> Result<Self> {
        let name = field.extension_type_name().filter(|_| is_tensor(field));
        let name = name.ok_or_else(|| Error::mismatch("the field has no tensor extension type"))?;
        Self::parse(name, field).map_err(|error| error.context(name))
    }

    fn parse(name: &str, field: &Field) -> Result<Self> {
        use TensorShape::{Fixed, Variable};
        let (storage, ray) = (field.data_type(), is_ray_tensor(field));
        let text = field.extension_type_metadata().unwrap_or_default();
        let bad_metadata = |error| Error::malformed(format_args!("bad metadata: {error}"));
        let bad_storage =
            || Error::malformed(format_args!("tensors cannot be stored as {storage}"));
        let child = |name| match storage {
            DataType::Struct(fields) => Some(fields.find(name)?.1.data_type()),
            _ => None,
        };
        let canonical = match ray || text.is_empty() {
            true => CanonicalMetadata::default(),
            false => serde_json::from_str(text).map_err(bad_metadata)?,
        };
        let shape = match (name, canonical.shape, child("shape")) {
            (RAY_VARIABLE, ..) => Variable(serde_json::from_str(text).map_err(bad_metadata)?),
            (VARIABLE, _, Some(&DataType::FixedSizeList(_, rank))) => Variable(rank as usize),
            (VARIABLE, ..) => return Err(bad_storage()),
            (FIXED, Some(shape), _) => Fixed(shape.into()),
            (FIXED, None, _) => return Err(Error::malformed("the metadata has no shape")),
            _ => Fixed(Dims::from_vec(
                serde_json::from_str(text).map_err(bad_metadata)?,
            )),
        };
        let lengths = child("shape").and_then(list_item);
        let has_shapes = lengths.is_some_and(DataType::is_integer);
        let (data, rank) = match &shape {
            Fixed(shape) => element_count(shape, 1).map(|_| (Some(storage), shape.len()))?,
            Variable(rank) => (child("data").filter(|_| has_shapes), *rank),
        };
        check_rank(rank)?;
        let permutation = canonical.permutation.filter(|axes| !axes.is_empty());
        if let Some(axes) = &permutation
            && !is_permutation(axes, rank)
        {
            return Err(Error::malformed(format_args!(
                "the permutation is not one of {rank} axes"
            )));
        }
        let element = data.and_then(list_item).ok_or_else(bad_storage)?.clone();
        Ok(Self {
            shape,
            element,
            permutation,
            ray,
        })
    }

    /// The characters in an element, if the elements are Ray's padded UTF-32.
    pub(crate) fn padded_text(&self) -> Option<u32> {
        match self.element {
            DataType::FixedSizeBinary(width) if self.ray && width % 4 == 0 => {
                u32::try_from(width / 4).ok()
            }
            _ => None,
        }
    }
}

fn check_rank(rank: usize) -> Result<()> {
    match rank <= MAX_RANK {
        true => Ok(()),
        false => Err(Error::unsupported(format_args!(
            "tensors have {rank} axes; at most {MAX_RANK} are supported"
        ))),
    }
}

fn list_item(data_type: &DataType) -> Option<&DataType> {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            Some(item.data_type())
        }
        _ => None,
    }
}

/// The field that [`TensorArray::to_canonical`](super::TensorArray::to_canonical) gives for `field`.
pub(crate) fn canonical_field(field: &Field) -> Result<Field> {
    let tensors = TensorType::try_new(field)?;
    if !tensors.ray {
        return Ok(field.clone());
    }
    let element = match tensors.padded_text() {
        Some(_) => DataType::Utf8,
        None => tensors.element,
    };
    let canonical = match &tensors.shape {
        TensorShape::Fixed(shape) => fixed_shape_field(field.name(), element, shape)?,
        TensorShape::Variable(rank) => variable_shape_field(field.name(), element, *rank)?,
    };
    Ok(with_metadata_of(field, canonical).with_nullable(field.is_nullable()))
}

/// A nullable field of the type that Ray writes by default for tensors of this shape.
#[cfg(feature = "parquet")]
pub(crate) fn ray_field(name: &str, element: DataType, shape: &TensorShape) -> Field {
    let data = DataType::LargeList(item_field(element));
    match shape {
        TensorShape::Fixed(shape) => tagged(name, data, RAY_FIXED_V2, format!("{:?}", &shape[..])),
        TensorShape::Variable(rank) => {
            let children = Fields::from(vec![
                Field::new("data", data, true),
                Field::new_list("shape", item_field(DataType::Int64), true),
            ]);
            let storage = DataType::Struct(children);
            tagged(name, storage, RAY_VARIABLE, rank.to_string())
        }
    }
}

/// A nullable `arrow.fixed_shape_tensor` field, stored as a `FixedSizeList` of [`item_field`].
pub(crate) fn fixed_shape_field(name: &str, element: DataType, shape: &[usize]) -> Result<Field> {
    let Ok(size) = i32::try_from(element_count(shape, 1)?) else {
        let message = format_args!("shape {shape:?} has too many elements for {FIXED}");
        return Err(Error::unsupported(message));
    };
    let storage = DataType::FixedSizeList(item_field(element), size);
    let metadata = serde_json::json!({ "shape": shape }).to_string();
    Ok(tagged(name, storage, FIXED, metadata))
}

/// A nullable `arrow.variable_shape_tensor` field, stored as a struct of [`variable_shape_children`].
///
/// pyarrow refuses a whole file in which that type has elements of no fixed width, such as text.
/// For those this is the same struct without the extension type.
pub(crate) fn variable_shape_field(name: &str, element: DataType, rank: usize) -> Result<Field> {
    check_rank(rank)?;
    let fixed_width = element.is_primitive()
        || matches!(element, DataType::Boolean | DataType::FixedSizeBinary(_));
    let storage = DataType::Struct(variable_shape_children(element, rank));
    Ok(match fixed_width {
        true => tagged(name, storage, VARIABLE, "{}".to_owned()),
        false => Field::new(name, storage, true),
    })
}

/// `data`, a `List` of elements, and `shape`, a `FixedSizeList` of `Int32`.
pub(crate) fn variable_shape_children(element: DataType, rank: usize) -> Fields {
    Fields::from(vec![
        Field::new_list("data", item_field(element), true),
        Field::new_fixed_size_list("shape", item_field(DataType::Int32), rank as i32, true),
    ])
}

/// The item of a canonical type's list. It is nullable, as pyarrow writes it.
pub(crate) fn item_field(element: DataType) -> FieldRef {
    Arc::new(Field::new_list_field(element, true))
}

fn tagged(name: &str, storage: DataType, extension: &str, metadata: String) -> Field {
    Field::new(name, storage, true).with_metadata(std::collections::HashMap::from([
        (EXTENSION_TYPE_NAME_KEY.to_owned(), extension.to_owned()),
        (EXTENSION_TYPE_METADATA_KEY.to_owned(), metadata),
    ]))
}
