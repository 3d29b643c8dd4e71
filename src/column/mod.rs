//! Object columns: the extension type and its adapters.

mod extension;
pub(crate) mod nested;

pub use extension::PickledObjectType;
pub use nested::object_columns;
