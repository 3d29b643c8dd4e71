//! The metadata of a C schema that arrow-rs has no form for.
//!
//! arrow-rs refuses metadata that is not UTF-8, and drops that of a dictionary's values, which is
//! where their extension type is. On the way in, both become text in the field's own metadata. On
//! the way out they are put back.

#![expect(unsafe_code, reason = "the Arrow C data interface is raw pointers")]

use std::ffi::c_char;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use arrow_pickle::{ErrorKind, PickledObjectType};
use arrow_schema::extension::{
    EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY, ExtensionType,
};
use arrow_schema::ffi::{FFI_ArrowSchema, Flags};
use arrow_schema::{ArrowError, Field};

type Entries = Vec<(Vec<u8>, Vec<u8>)>;

/// Changes the metadata of one field and, if it is a dictionary, that of its values.
type Rewrite = fn(&mut Entries, Option<&mut Entries>) -> arrow_pickle::Result<()>;

/// Starts a text that stands for bytes, as Latin-1.
static BYTES: LazyLock<String> = LazyLock::new(|| prefix("bytes"));
/// Starts a key that belongs to a dictionary's values.
static VALUES: LazyLock<String> = LazyLock::new(|| prefix("values"));

/// A prefix that no file can contain, since it differs in each process.
fn prefix(meaning: &str) -> String {
    let random = RandomState::new().hash_one(meaning);
    format!("arrow_pickle:{meaning}:{random:x}:")
}

/// The field that a producer's schema describes.
pub(super) fn import_field(schema: &FFI_ArrowSchema) -> Result<Field, ArrowError> {
    Field::try_from(&Rewritten::try_new(schema, escape)?.schema)
}

pub(super) fn export_field(field: &Field) -> Result<Rewritten, ArrowError> {
    Rewritten::try_new(&FFI_ArrowSchema::try_from(field)?, unescape)
}

/// A copy of a C schema, followed by the metadata that it points to. A consumer must have finished
/// with the schema before this is dropped, as pyarrow has when its import returns.
#[repr(C)]
pub(super) struct Rewritten {
    schema: FFI_ArrowSchema,
    metadata: Vec<Vec<u8>>,
}

impl Rewritten {
    fn try_new(original: &FFI_ArrowSchema, rewrite: Rewrite) -> Result<Self, ArrowError> {
        let mut metadata = Vec::new();
        let schema = copy(original, decode(original), rewrite, &mut metadata)?;
        Ok(Self { schema, metadata })
    }
}

/// Copies a node whose metadata is `entries`. The copy's metadata points into `buffers`.
fn copy(
    node: &FFI_ArrowSchema,
    mut entries: Entries,
    rewrite: Rewrite,
    buffers: &mut Vec<Vec<u8>>,
) -> Result<FFI_ArrowSchema, ArrowError> {
    let mut of_values = node.dictionary().map(decode);
    rewrite(&mut entries, of_values.as_mut())?;
    let values = node.dictionary().zip(of_values);
    let values = values.map(|(values, entries)| copy(values, entries, rewrite, buffers));
    let children = node
        .children()
        .map(|c| copy(c, decode(c), rewrite, buffers));
    let children = children.collect::<Result<_, _>>()?;
    let mut copied = FFI_ArrowSchema::try_new(node.format(), children, values.transpose()?)?
        .with_name(node.name().unwrap_or_default())?
        .with_flags(node.flags().unwrap_or(Flags::empty()))?;
    if !entries.is_empty() {
        let encoded = encode(&entries);
        // SAFETY: `Header` is how every schema starts. arrow-rs does not free through this pointer.
        unsafe { (*(&raw mut copied).cast::<Header>()).metadata = encoded.as_ptr() };
        buffers.push(encoded);
    }
    Ok(copied)
}

fn escape(entries: &mut Entries, values: Option<&mut Entries>) -> arrow_pickle::Result<()> {
    // Other parameters stay as they are, for the audit to judge.
    tensor_parameters_as_json(entries).ok();
    let mut hoisted = Entries::new();
    if let Some(values) = values {
        if get(values, EXTENSION_TYPE_NAME_KEY) == Some(PickledObjectType::NAME.as_bytes()) {
            // The library looks for the tag of an encoded object column on its field.
            entries.append(values);
        }
        hoisted.append(values);
    }
    for (key, value) in hoisted {
        entries.push(([VALUES.as_bytes(), &key].concat(), value));
    }
    for text in entries.iter_mut().flat_map(|(key, value)| [key, value]) {
        if str::from_utf8(text).is_err() {
            let characters = text.iter().map(|&byte| char::from(byte));
            *text = String::from_iter(BYTES.chars().chain(characters)).into_bytes();
        }
    }
    Ok(())
}

fn unescape(entries: &mut Entries, values: Option<&mut Entries>) -> arrow_pickle::Result<()> {
    for text in entries.iter_mut().flat_map(|(key, value)| [key, value]) {
        if let Some(escaped) = text.strip_prefix(BYTES.as_bytes()) {
            let escaped = String::from_utf8_lossy(escaped);
            *text = escaped.chars().map(|character| character as u8).collect();
        }
    }
    let hoisted = entries.extract_if(.., |(key, _)| key.starts_with(VALUES.as_bytes()));
    let hoisted = Vec::from_iter(hoisted.map(|(key, value)| (key[VALUES.len()..].to_vec(), value)));
    if let Some(values) = values {
        *values = hoisted;
    }
    tensor_parameters_as_json(entries)
}

const RAY_TENSORS: [&[u8]; 3] = [
    b"ray.data.arrow_tensor",
    b"ray.data.arrow_tensor_v2",
    b"ray.data.arrow_variable_shaped_tensor",
];

/// `parameters` as JSON, if they are that already or are a pickle of plain data.
fn as_json(parameters: &[u8]) -> Option<String> {
    if serde_json::from_slice::<serde_json::Value>(parameters).is_ok() {
        return String::from_utf8(parameters.to_vec()).ok();
    }
    let mut auditor = arrow_pickle::audit::Auditor::new();
    auditor.add_pickle(parameters).ok()?;
    let graph = arrow_pickle::pickle::Graph::decode(parameters).ok()?;
    let json = arrow_pickle::json::to_string(graph.root()).ok();
    json.filter(|_| auditor.finish().is_clean())
}

/// Ray 2.49 to 2.54 pickle the parameters of a tensor type, and unpickle whatever pyarrow hands
/// them. Every version reads JSON, and so does the library.
fn tensor_parameters_as_json(entries: &mut Entries) -> arrow_pickle::Result<()> {
    let name = get(entries, EXTENSION_TYPE_NAME_KEY).unwrap_or_default();
    if !RAY_TENSORS.contains(&name) {
        return Ok(());
    }
    for (key, value) in entries {
        if key == EXTENSION_TYPE_METADATA_KEY.as_bytes() {
            let message = "the tensor metadata is neither JSON nor a pickle of plain data";
            let json = as_json(value);
            *value = json
                .ok_or_else(|| arrow_pickle::Error::new(ErrorKind::Malformed, message))?
                .into();
        }
    }
    Ok(())
}

fn get<'a>(entries: &'a Entries, wanted: &str) -> Option<&'a [u8]> {
    let (_, value) = entries.iter().find(|(key, _)| key == wanted.as_bytes())?;
    Some(value)
}

/// The start of the C data interface's `ArrowSchema`.
#[repr(C)]
struct Header {
    format: *const c_char,
    name: *const c_char,
    metadata: *const u8,
}

fn decode(schema: &FFI_ArrowSchema) -> Entries {
    // SAFETY: `Header` is how every schema starts.
    let metadata = unsafe { (*std::ptr::from_ref(schema).cast::<Header>()).metadata };
    if metadata.is_null() {
        return Entries::new();
    }
    // SAFETY: a schema's metadata is a count and that many keys and values, each after its length.
    unsafe {
        let number = |at: *const u8| at.cast::<i32>().read_unaligned().max(0) as usize;
        let mut at = metadata.add(4);
        let mut text = || {
            let bytes = std::slice::from_raw_parts(at.add(4), number(at));
            at = at.add(4 + bytes.len());
            bytes.to_vec()
        };
        (0..number(metadata)).map(|_| (text(), text())).collect()
    }
}

fn encode(entries: &Entries) -> Vec<u8> {
    let mut encoded = Vec::from((entries.len() as i32).to_ne_bytes());
    for text in entries.iter().flat_map(|(key, value)| [key, value]) {
        encoded.extend((text.len() as i32).to_ne_bytes());
        encoded.extend(text);
    }
    encoded
}
