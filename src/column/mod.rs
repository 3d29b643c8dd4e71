//! Object columns: the extension type and its adapters.

mod extension;

pub use extension::PickledObjectType;
