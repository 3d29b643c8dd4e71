//! Schemas whose metadata is not UTF-8.
//!
//! Ray 2.49 to 2.54 pickle the parameters of their tensor types. Arrow's schema is a flatbuffer
//! whose metadata values are strings, so arrow-rs refuses the whole of it. Each such string is
//! overwritten with a numbered marker of the same length, which keeps every offset valid, and the
//! markers are replaced once the schema has been parsed.

use arrow_schema::extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY};
use arrow_schema::{FieldRef, Metadata, Schema};
use flatbuffers::InvalidFlatbuffer;

use crate::column::nested::{map_children, retyped};
use crate::error::{Error, ErrorKind, Result};
use crate::limits::MAX_BINARY_METADATA;
use crate::pickle::{Graph, Value};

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

impl Repairs {
    /// Changes `bytes` until `verify` accepts them.
    pub(super) fn make(
        bytes: &mut [u8],
        verify: impl Fn(&[u8]) -> Option<InvalidFlatbuffer>,
    ) -> Result<Self> {
        let mut taken = Vec::new();
        while let Some(fault) = verify(bytes) {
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

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Converts the changed flatbuffer's schema, with text in place of each marker.
    pub(super) fn schema(
        &self,
        schema: Option<arrow_ipc::Schema>,
    ) -> Result<(Schema, Vec<PickledMetadata>)> {
        let schema = schema.ok_or_else(|| Error::malformed("the Arrow schema is missing"))?;
        check_extension_keys(schema)?;
        if !schema.endianness().equals_to_target_endianness() {
            return Err(Error::unsupported("the file has the other byte order"));
        }
        let schema = arrow_ipc::convert::try_fb_to_schema(schema)?;
        let mut pickles = Vec::new();
        if self.is_empty() {
            return Ok((schema, pickles));
        }
        let fields = schema.fields().iter();
        let fields = fields.map(|field| self.field(field.name(), field, &mut pickles));
        let fields = fields.collect::<Result<Vec<_>>>()?;
        let metadata = self.text_only(schema.metadata());
        Ok((Schema::new_with_metadata(fields, metadata), pickles))
    }

    fn original(&self, marker: &str) -> Option<&[u8]> {
        let found = self.0.iter().find(|(known, _)| known == marker);
        found.map(|(_, original)| original.as_slice())
    }

    /// Other binary metadata has no form in arrow-rs, and is left out.
    fn text_only(&self, metadata: &Metadata) -> Metadata {
        let is_text = |text: &str| self.original(text).is_none();
        let pairs = metadata.iter().filter(|(k, v)| is_text(k) && is_text(v));
        pairs.collect()
    }

    fn field(
        &self,
        path: &str,
        field: &FieldRef,
        pickles: &mut Vec<PickledMetadata>,
    ) -> Result<FieldRef> {
        if self.original(field.name()).is_some() {
            return Err(Error::malformed("a column's name is not UTF-8"));
        }
        let mut metadata = self.text_only(field.metadata());
        let marker = field.extension_type_metadata();
        if let Some(bytes) = marker.and_then(|marker| self.original(marker)) {
            let name = field.extension_type_name().unwrap_or_default();
            let json = tensor_json(name, bytes);
            match &json {
                Ok(Some(json)) => metadata.insert(EXTENSION_TYPE_METADATA_KEY, json),
                // An extension without its parameters would not load; its storage does.
                _ => metadata.remove(EXTENSION_TYPE_NAME_KEY),
            };
            pickles.push(PickledMetadata {
                column: path.to_owned(),
                extension: name.to_owned(),
                bytes: bytes.to_vec(),
                fault: json.err().map(|error| error.in_column(path)),
            });
        }
        let data_type = map_children(field.data_type(), &mut |child| {
            self.field(&format!("{path}.{}", child.name()), child, pickles)
        })?;
        let field = field.as_ref().clone().with_metadata(metadata);
        Ok(retyped(&field, data_type))
    }
}

/// Refuses a field that gives its extension twice and differently. arrow-rs takes the last value
/// of a key and pyarrow the first, so an object column could be hidden from us alone.
pub(super) fn check_extension_keys(schema: arrow_ipc::Schema) -> Result<()> {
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

/// The metadata that current Ray writes for a tensor type, or `None` for any other type.
fn tensor_json(extension: &str, pickle: &[u8]) -> Result<Option<String>> {
    let has_shape = match extension {
        "ray.data.arrow_tensor" | "ray.data.arrow_tensor_v2" => true,
        "ray.data.arrow_variable_shaped_tensor" => false,
        _ => return Ok(None),
    };
    let graph = Graph::decode(pickle).map_err(|error| error.context("tensor metadata"))?;
    let size = |value: Value| Some(u64::try_from(value.as_i64()?).ok()?.to_string());
    let json = match has_shape {
        true => graph.root().as_sequence().and_then(|shape| {
            let sizes = shape.into_iter().map(size).collect::<Option<Vec<_>>>()?;
            Some(format!("[{}]", sizes.join(", ")))
        }),
        false => size(graph.root()),
    };
    let neither = "the pickled tensor metadata is not a shape or a number of dimensions";
    json.map(Some).ok_or_else(|| Error::malformed(neither))
}
