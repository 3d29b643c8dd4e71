//! Schemas that arrow-rs refuses whole for the sake of one string or one column.
//!
//! Ray 2.49 to 2.54, and Ray before 2.9, pickle the parameters of their tensor types. Arrow's schema
//! is a flatbuffer whose metadata values are strings, so they have to be UTF-8. Each string that is
//! not is overwritten with a numbered marker of the same length, which keeps every offset valid, and
//! the markers are replaced once the schema has been parsed. Polars' 128-bit integers are
//! overwritten in the same way.

use arrow_ipc::{root_as_footer, root_as_message};
use arrow_schema::extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY};
use arrow_schema::{DataType, FieldRef, Metadata, Schema};
use flatbuffers::InvalidFlatbuffer;

use crate::column::nested::{map_children, retyped};
use crate::column::tensor_type::{RAY_FIXED_V1, RAY_FIXED_V2, RAY_VARIABLE};
use crate::error::{Error, ErrorKind, Result};
use crate::io::fields::unreadable;
use crate::limits::MAX_BINARY_METADATA;
use crate::pickle::{Graph, Value};

/// The metadata that had to be converted or left out for arrow-rs to accept a schema.
#[derive(Debug, Default)]
pub(in crate::io) struct Repaired {
    pub(super) pickles: Vec<PickledMetadata>,
    /// The keys that were left out, such as those that are not text, each as `column@key`.
    pub(in crate::io) dropped: Vec<String>,
}

/// Extension metadata as a file held it, which Python would unpickle on opening the file.
#[derive(Debug)]
pub(crate) struct PickledMetadata {
    /// The field's path, joined with dots.
    pub(crate) column: String,
    pub(crate) extension: String,
    pub(crate) bytes: Vec<u8>,
    /// Why the bytes are not the parameters of the tensor type that they belong to.
    pub(super) fault: Option<Error>,
}

/// The strings that were taken out of one flatbuffer, each with the marker left in its place.
pub(super) struct Repairs(Vec<(String, Vec<u8>)>);

/// Finds the schema in a flatbuffer.
type Root = fn(&[u8]) -> Result<Option<arrow_ipc::Schema<'_>>, InvalidFlatbuffer>;

impl Repairs {
    /// The schema in the first message of a stream. `bytes` are mended in place.
    pub(super) fn schema_of_message(bytes: &mut [u8]) -> Result<(Schema, Repaired)> {
        Self::schema(
            bytes,
            |bytes| Ok(root_as_message(bytes)?.header_as_schema()),
        )
    }

    /// The schema in the footer of an IPC file. `bytes` are mended in place.
    pub(super) fn schema_of_footer(bytes: &mut [u8]) -> Result<(Schema, Repaired)> {
        Self::schema(bytes, |bytes| Ok(root_as_footer(bytes)?.schema()))
    }

    /// Whether `text` may stand for a string that was not UTF-8.
    pub(super) fn is_marker(text: &str) -> bool {
        text.starts_with('\u{1}')
    }

    /// Changes `bytes` until they verify.
    fn make(bytes: &mut [u8], root: Root) -> Result<Self> {
        let mut taken = Vec::new();
        while let Err(fault) = root(bytes) {
            let InvalidFlatbuffer::Utf8Error { range, .. } = fault else {
                return Err(damaged(fault));
            };
            if taken.len() == MAX_BINARY_METADATA {
                let message =
                    format!("more than {MAX_BINARY_METADATA} binary values in the schema");
                return Err(Error::new(ErrorKind::Limit, message));
            }
            let string = &mut bytes[range];
            let digits = [1, (taken.len() & 0x7f) as u8, (taken.len() >> 7) as u8];
            let marker = digits.into_iter().chain(std::iter::repeat(0));
            let marker = String::from_iter(marker.take(string.len()).map(char::from));
            let original = string.to_vec();
            string.copy_from_slice(marker.as_bytes());
            taken.push((marker, original));
        }
        Ok(Self(taken))
    }

    /// Converts the flatbuffer's schema, with text in place of each marker.
    fn schema(bytes: &mut [u8], root: Root) -> Result<(Schema, Repaired)> {
        fn find(bytes: &[u8], root: Root) -> Result<arrow_ipc::Schema<'_>> {
            let schema = root(bytes).map_err(damaged)?;
            schema.ok_or_else(|| Error::malformed("the Arrow schema is missing"))
        }
        let repairs = Self::make(bytes, root)?;
        let wide_integers = wide_integers(find(bytes, root)?);
        for &(_, width_at) in &wide_integers {
            // This has the same buffers, so the reader can pass over the column.
            bytes[width_at] = 64;
        }
        let schema = find(bytes, root)?;
        check_extension_keys(schema)?;
        if !schema.endianness().equals_to_target_endianness() {
            return Err(Error::unsupported("the file has the other byte order"));
        }
        let schema = arrow_ipc::convert::try_fb_to_schema(schema)?;
        let (mut fields, mut repaired) = (schema.fields().to_vec(), Repaired::default());
        if !repairs.0.is_empty() {
            for field in &mut fields {
                *field = repairs.field(field.name(), field, &mut repaired)?;
            }
        }
        for (column, _) in wide_integers {
            let reason = "Arrow has no type for 128-bit integers";
            fields[column] = unreadable(fields[column].as_ref().clone(), reason).into();
        }
        let metadata = repairs.text_only("", schema.metadata(), &mut repaired);
        Ok((Schema::new_with_metadata(fields, metadata), repaired))
    }

    fn original(&self, marker: &str) -> Option<&[u8]> {
        let found = self.0.iter().find(|(known, _)| known == marker);
        found.map(|(_, original)| original.as_slice())
    }

    /// Other binary metadata has no form in arrow-rs, and is left out.
    fn text_only(&self, path: &str, metadata: &Metadata, repaired: &mut Repaired) -> Metadata {
        let mut metadata = metadata.clone();
        metadata.retain(|key, value| {
            let binary_key = self.original(key);
            let is_text = binary_key.is_none() && self.original(value).is_none();
            if !is_text && key != EXTENSION_TYPE_METADATA_KEY {
                let key = binary_key.map_or(key.into(), String::from_utf8_lossy);
                repaired.dropped.push(format!("{path}@{key}"));
            }
            is_text
        });
        metadata
    }

    fn field(&self, path: &str, field: &FieldRef, repaired: &mut Repaired) -> Result<FieldRef> {
        if self.original(field.name()).is_some() {
            return Err(Error::malformed("a column's name is not UTF-8"));
        }
        let mut metadata = self.text_only(path, field.metadata(), repaired);
        let marker = field.extension_type_metadata();
        if let Some(bytes) = marker.and_then(|marker| self.original(marker)) {
            let name = field.extension_type_name().unwrap_or_default();
            let tensor = tensor_type(name, field.data_type(), bytes);
            if let Ok(Some((name, json))) = &tensor {
                metadata.insert(EXTENSION_TYPE_NAME_KEY, *name);
                metadata.insert(EXTENSION_TYPE_METADATA_KEY, json);
            } else {
                // An extension without its parameters would not load; its storage does.
                metadata.remove(EXTENSION_TYPE_NAME_KEY);
                (repaired.dropped).push(format!("{path}@{EXTENSION_TYPE_NAME_KEY}"));
            }
            repaired.pickles.push(PickledMetadata {
                column: path.to_owned(),
                extension: name.to_owned(),
                bytes: bytes.to_vec(),
                fault: tensor.err().map(|error| error.in_column(path)),
            });
        }
        let data_type = map_children(field.data_type(), &mut |child| {
            self.field(&format!("{path}.{}", child.name()), child, repaired)
        })?;
        let field = field.as_ref().clone().with_metadata(metadata);
        Ok(retyped(&field, data_type))
    }
}

/// The column of each 128-bit integer, and where in the flatbuffer its width lies.
fn wide_integers(schema: arrow_ipc::Schema) -> Vec<(usize, usize)> {
    let mut found = Vec::new();
    let mut pending = Vec::from_iter(schema.fields().into_iter().flatten().enumerate());
    while let Some((column, field)) = pending.pop() {
        let children = field.children().into_iter().flatten();
        pending.extend(children.map(|child| (column, child)));
        if let Some(int) = field.type_as_int().filter(|int| int.bitWidth() == 128) {
            let offset = int._tab.vtable().get(arrow_ipc::Int::VT_BITWIDTH);
            found.push((column, int._tab.loc() + usize::from(offset)));
        }
    }
    found
}

/// Refuses a field that gives its extension twice and differently. arrow-rs takes the last value
/// of a key and pyarrow the first, so an object column could be hidden from us alone.
fn check_extension_keys(schema: arrow_ipc::Schema) -> Result<()> {
    let mut pending = Vec::from_iter(schema.fields().into_iter().flatten());
    while let Some(field) = pending.pop() {
        pending.extend(field.children().into_iter().flatten());
        for key in [EXTENSION_TYPE_NAME_KEY, EXTENSION_TYPE_METADATA_KEY] {
            let pairs = field.custom_metadata().into_iter().flatten();
            let mut values = pairs
                .filter(|pair| pair.key() == Some(key))
                .map(|pair| pair.value());
            if let Some(first) = values.next()
                && values.any(|value| value != first)
            {
                let error = Error::malformed(format_args!("{key} has two different values"));
                return Err(error.in_column(field.name().unwrap_or_default()));
            }
        }
    }
    Ok(())
}

pub(super) fn damaged(fault: InvalidFlatbuffer) -> Error {
    let fault = fault.to_string();
    let cause = fault.lines().next().unwrap_or_default();
    Error::malformed(format_args!("the Arrow metadata is damaged: {cause}"))
}

/// The name and the metadata that current Ray writes for a tensor type. `None` for any other type.
fn tensor_type(
    extension: &str,
    storage: &DataType,
    pickle: &[u8],
) -> Result<Option<(&'static str, String)>> {
    if extension == "arrow.py_extension_type" {
        let graph = Graph::decode(pickle).ok();
        return Ok(graph.and_then(|graph| python_tensor_type(graph.root(), storage)));
    }
    let mut names = [RAY_FIXED_V1, RAY_FIXED_V2, RAY_VARIABLE].into_iter();
    let Some(name) = names.find(|name| *name == extension) else {
        return Ok(None);
    };
    let graph = Graph::decode(pickle).map_err(|error| error.context("tensor metadata"))?;
    let json = match name {
        RAY_VARIABLE => size_json(graph.root()),
        _ => shape_json(graph.root()),
    };
    let neither = "the pickled tensor metadata is not a shape or a number of dimensions";
    Ok(Some((name, json.ok_or_else(|| Error::malformed(neither))?)))
}

/// Old Ray pickled the whole type, as a call of its class with the shape or the rank.
fn python_tensor_type(value: Value, storage: &DataType) -> Option<(&'static str, String)> {
    let call = value.as_object()?;
    let class = call.callable().as_global()?;
    let mut args = call.args().into_iter();
    match (class.name(), storage) {
        _ if !class.module().starts_with("ray.") => None,
        ("ArrowTensorType", DataType::List(_)) => Some((RAY_FIXED_V1, shape_json(args.next()?)?)),
        ("ArrowTensorType", DataType::LargeList(_)) => {
            Some((RAY_FIXED_V2, shape_json(args.next()?)?))
        }
        ("ArrowVariableShapedTensorType", DataType::Struct(_)) => {
            // The first releases did not give the rank. Each row has its own shape in any case.
            Some((
                RAY_VARIABLE,
                args.nth(1).map_or(Some("1".into()), size_json)?,
            ))
        }
        _ => None,
    }
}

fn size_json(value: Value) -> Option<String> {
    Some(u64::try_from(value.as_i64()?).ok()?.to_string())
}

fn shape_json(value: Value) -> Option<String> {
    let sizes = Option::<Vec<_>>::from_iter(value.as_sequence()?.into_iter().map(size_json))?;
    Some(format!("[{}]", sizes.join(", ")))
}
