//! Object columns: the extension type and its adapters.

mod array;
mod builder;
mod deserialize;
mod extension;
pub(crate) mod hugging_face;
pub(crate) mod nested;
mod policy;
mod scalar;
pub(crate) mod schema_metadata;
pub(crate) mod size;
mod tensor_array;
pub(crate) mod tensor_elements;
pub(crate) mod tensor_type;

pub use array::PickledObjectArray;
pub use builder::PickledObjectBuilder;
pub use extension::PickledObjectType;
pub use nested::{holds_objects, map_object_fields, object_columns, tag_objects};
pub(crate) use policy::BadCells;
pub use policy::{Cell, CellPolicy, CellReader};
pub use scalar::PickledObjectScalar;
pub use tensor_array::TensorArray;
