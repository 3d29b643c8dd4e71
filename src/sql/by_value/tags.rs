//! Where a value of a query holds pickles or JSON.

use std::sync::Arc;

use arrow_data::ArrayData;
use arrow_schema::extension::{
    EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY, ExtensionType, Json,
};
use arrow_schema::{DataType, Field, FieldRef};

use crate::PickledObjectType;
use crate::column::nested::{children, map_children};
use crate::error::{Error, Result};

/// An extension type whose bytes stand for a value, and do not compare as that value does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Encoding {
    Pickle,
    Json,
}

/// The encodings within a field, at any nesting.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Tags {
    /// A null, which goes with anything.
    Null,
    Plain,
    Encoded(Encoding),
    /// The items of a list, or the entries of a map.
    List(Box<Tags>),
    Struct(Vec<Tags>),
}

impl Tags {
    pub(super) fn of(field: &Field) -> Self {
        let inner = children(field.data_type());
        match (field.extension_type_name(), field.data_type(), &inner[..]) {
            (Some(PickledObjectType::NAME), ..) => Self::Encoded(Encoding::Pickle),
            (Some(Json::NAME), ..) => Self::Encoded(Encoding::Json),
            (_, DataType::Null, _) => Self::Null,
            (_, _, []) => Self::Plain,
            (_, DataType::Struct(_), _) | (_, _, [_, _, ..]) => {
                Self::Struct(inner.iter().map(|child| Self::of(child)).collect())
            }
            (_, _, [item]) => Self::of(item).in_list(),
        }
    }

    pub(super) fn in_list(self) -> Self {
        Self::List(Box::new(self))
    }

    /// The tags of a list's items, or of a struct's field at `index`.
    pub(super) fn child(&self, index: usize) -> Self {
        match self {
            Self::List(item) => Self::clone(item),
            Self::Struct(fields) => fields.get(index).cloned().unwrap_or(Self::Plain),
            Self::Null => Self::Null,
            Self::Plain | Self::Encoded(_) => Self::Plain,
        }
    }

    /// The first encoding that occurs.
    pub(super) fn encoding(&self) -> Option<Encoding> {
        match self {
            Self::Null | Self::Plain => None,
            Self::Encoded(encoding) => Some(*encoding),
            Self::List(item) => item.encoding(),
            Self::Struct(fields) => fields.iter().find_map(Self::encoding),
        }
    }

    /// The tags of a column that takes its values from each of `all`.
    ///
    /// It is an error if they disagree, since the bytes of a text would then pass for a pickle.
    pub(super) fn common(all: impl IntoIterator<Item = Self>) -> Result<Self> {
        all.into_iter().try_fold(Self::Null, Self::merge)
    }

    fn merge(self, other: Self) -> Result<Self> {
        match (self, other) {
            (Self::Null, other) | (other, Self::Null) => Ok(other),
            (Self::List(a), Self::List(b)) => Ok(a.merge(*b)?.in_list()),
            (Self::Struct(a), Self::Struct(b)) if a.len() == b.len() => {
                let fields = a.into_iter().zip(b).map(|(a, b)| a.merge(b));
                Ok(Self::Struct(fields.collect::<Result<_>>()?))
            }
            (a, b) if a == b => Ok(a),
            (a, b) if a.encoding().is_none() && b.encoding().is_none() => Ok(Self::Plain),
            _ => Err(Error::invalid_argument(
                "cannot put objects or JSON into one column with values of another type; make \
                 objects of them all with to_pickle, or take values of one type with \
                 pickle_get_str, pickle_get_int or pickle_get_float",
            )),
        }
    }

    /// `field` with these encodings and no others.
    pub(super) fn apply(&self, field: &Field) -> Result<FieldRef> {
        let mut metadata = field.metadata().clone();
        match (self, Self::of(field)) {
            (Self::Null, _) => return Ok(Arc::new(field.clone())),
            (Self::Encoded(encoding), _) => {
                let name = match encoding {
                    Encoding::Pickle => PickledObjectType::NAME,
                    Encoding::Json => Json::NAME,
                };
                metadata.insert(EXTENSION_TYPE_NAME_KEY, name);
                metadata.insert(EXTENSION_TYPE_METADATA_KEY, "");
            }
            (_, Self::Encoded(_)) => {
                metadata.remove(EXTENSION_TYPE_NAME_KEY);
                metadata.remove(EXTENSION_TYPE_METADATA_KEY);
            }
            _ => {}
        }
        let mut index = 0;
        let data_type = map_children(field.data_type(), &mut |child| {
            index += 1;
            self.child(index - 1).apply(child)
        })?;
        let field = field.clone().with_data_type(data_type);
        Ok(Arc::new(field.with_metadata(metadata)))
    }
}

/// The same buffers as `data_type`, which has the same layout.
pub(in crate::sql) fn retype(data: ArrayData, data_type: &DataType) -> Result<ArrayData> {
    if data.data_type() == data_type {
        return Ok(data);
    }
    let types = match data_type {
        DataType::Dictionary(_, values) => vec![&**values],
        DataType::RunEndEncoded(ends, values) => vec![ends.data_type(), values.data_type()],
        other => Vec::from_iter(children(other).into_iter().map(|child| child.data_type())),
    };
    let inner = data.child_data().iter().zip(types);
    let inner = inner.map(|(child, data_type)| retype(child.clone(), data_type));
    let inner = inner.collect::<Result<_>>()?;
    let builder = data.into_builder().data_type(data_type.clone());
    Ok(builder.child_data(inner).build()?)
}
