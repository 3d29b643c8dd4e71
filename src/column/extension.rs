//! The extension type `ray.data.arrow_pickled_object`.

use arrow_schema::extension::ExtensionType;
use arrow_schema::{ArrowError, DataType, Field};

/// The extension type of Ray Data's object columns: one pickle per `LargeBinary` cell.
///
/// It has no parameters. Its metadata is written empty, and accepted empty or absent.
///
/// ```
/// use arrow_pickle::PickledObjectType;
///
/// let field = PickledObjectType::field("obj");
/// assert_eq!(field.extension_type_name(), Some("ray.data.arrow_pickled_object"));
/// assert!(field.try_extension_type::<PickledObjectType>().is_ok());
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct PickledObjectType;

impl PickledObjectType {
    /// A nullable field of this type.
    pub fn field(name: impl Into<String>) -> Field {
        Field::new(name, DataType::LargeBinary, true).with_extension_type(Self)
    }

    /// Whether `field` bears this type's name, whatever its storage.
    ///
    /// Other tools keep the name but change the storage: Polars writes `BinaryView`. Such a field
    /// is not a valid instance of the type, but this crate reads it.
    pub fn tags(field: &Field) -> bool {
        field.extension_type_name() == Some(Self::NAME)
    }
}

impl ExtensionType for PickledObjectType {
    const NAME: &'static str = "ray.data.arrow_pickled_object";

    type Metadata = ();

    fn metadata(&self) -> &() {
        &()
    }

    fn serialize_metadata(&self) -> Option<String> {
        Some(String::new())
    }

    fn deserialize_metadata(metadata: Option<&str>) -> Result<(), ArrowError> {
        match metadata {
            None | Some("") => Ok(()),
            Some(found) => Err(ArrowError::InvalidArgumentError(format!(
                "{} takes no metadata, found {found:?}",
                Self::NAME
            ))),
        }
    }

    fn supports_data_type(&self, data_type: &DataType) -> Result<(), ArrowError> {
        match data_type {
            DataType::LargeBinary => Ok(()),
            found => Err(ArrowError::InvalidArgumentError(format!(
                "{} is stored as LargeBinary, found {found}",
                Self::NAME
            ))),
        }
    }

    fn try_new(data_type: &DataType, (): ()) -> Result<Self, ArrowError> {
        Self.supports_data_type(data_type).map(|()| Self)
    }
}
