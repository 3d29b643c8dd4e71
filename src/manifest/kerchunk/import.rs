//! Reading Kerchunk references: the metadata in one pass, since it may come last, then the chunks.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::metadata::Description;
use super::{ARRAY, ATTRIBUTES, BASE64, GROUP, refs};
use crate::error::{Error, ErrorKind, Result};
use crate::limits::MAX_UNLISTED_CHUNKS;
use crate::manifest::grid::{Entry, TableBuilder};
use crate::manifest::read::{local_path, open_regular};
use crate::manifest::{Chunk, ManifestGroup};

/// The longest path that templates may expand to.
const MAX_PATH: usize = 8192;

impl ManifestGroup {
    /// Reads a file of Kerchunk references, of version 0 or 1, without holding it in memory.
    ///
    /// Attributes are kept, and written again by [`write_kerchunk`](Self::write_kerchunk). The
    /// references may name any file, which [`read`](crate::manifest::ManifestArray::read) will then
    /// open.
    ///
    /// # Errors
    ///
    /// If the file cannot be read or is not Kerchunk's JSON; if an array is compressed, filtered,
    /// in Fortran order or not of Zarr format 2; if a chunk lies outside its grid or has the wrong
    /// length; or if more than 2^24 chunks are missing.
    pub fn read_kerchunk(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        import(|| Ok(open_regular(path)?.0)).map_err(|error| error.in_file(path))
    }

    /// As [`read_kerchunk`](Self::read_kerchunk), from text in memory.
    ///
    /// # Errors
    ///
    /// As for [`read_kerchunk`](Self::read_kerchunk).
    pub fn from_kerchunk(json: impl AsRef<[u8]>) -> Result<Self> {
        import(|| Ok(json.as_ref()))
    }
}

fn import<R: Read>(open: impl Fn() -> Result<R>) -> Result<ManifestGroup> {
    let mut first_pass = FirstPass::default();
    let templates = refs::for_each(open()?, &mut |key, value| {
        first_pass
            .add(key, value)
            .map_err(|error| in_key(error, key))
    })?;
    let (mut arrays, mut attributes) = first_pass.allocate()?;
    refs::for_each(open()?, &mut |key, value| {
        add_chunk(&mut arrays, key, &value, &templates).map_err(|error| in_key(error, key))
    })?;
    let mut group = ManifestGroup::new();
    for (name, (description, builder)) in arrays {
        let own = attributes.remove(&name).unwrap_or_default();
        let array = description.into_array(builder.table, own);
        let array = array.map_err(|error| error.context(format_args!("array {name:?}")))?;
        group.add(name, array)?;
    }
    group.attributes = attributes;
    Ok(group)
}

fn in_key(error: Error, key: &str) -> Error {
    error.context(format_args!("key {key:?}"))
}

type Arrays = IndexMap<String, (Description, TableBuilder)>;
type Attributes = BTreeMap<String, Map<String, Value>>;

/// What the first pass finds.
#[derive(Default)]
struct FirstPass {
    arrays: Arrays,
    attributes: Attributes,
    has_group: bool,
    other_keys: usize,
}

impl FirstPass {
    fn add(&mut self, key: &str, value: Value) -> Result<()> {
        match key.rsplit_once('/').unwrap_or(("", key)) {
            ("", ARRAY) => {
                return Err(Error::unsupported("an array must be in a group, by a name"));
            }
            (name, ARRAY) => {
                let description = Description::try_new(document(value)?.into())?;
                (self.arrays).insert(name.to_owned(), (description, TableBuilder::default()));
            }
            (name, ATTRIBUTES) => drop(self.attributes.insert(name.to_owned(), document(value)?)),
            (_, GROUP) => self.has_group = true,
            (_, "zarr.json") => return Err(Error::unsupported("Zarr format 3 is not supported")),
            _ => self.other_keys += 1,
        }
        Ok(())
    }

    /// Makes the grids, with every chunk missing.
    fn allocate(mut self) -> Result<(Arrays, Attributes)> {
        if self.arrays.is_empty() && !self.has_group {
            let message = "not Kerchunk's JSON: there is no Zarr group or array in it";
            return Err(Error::malformed(message));
        }
        let mut left = self.other_keys + MAX_UNLISTED_CHUNKS;
        for (description, builder) in self.arrays.values_mut() {
            let count = description.grid.iter().product();
            left = left.checked_sub(count).ok_or_else(|| {
                let message = format_args!("more than {MAX_UNLISTED_CHUNKS} chunks are missing");
                Error::new(ErrorKind::Limit, message)
            })?;
            builder.table.entries = vec![Entry::MISSING; count];
        }
        Ok((self.arrays, self.attributes))
    }
}

/// The bytes that a string stands for.
fn inline(text: &str) -> Result<Cow<'_, [u8]>> {
    match text.strip_prefix(BASE64) {
        Some(digits) => Ok(BASE64_STANDARD
            .decode(digits)
            .map_err(|error| Error::malformed(error).context("bad base64"))?
            .into()),
        None => Ok(text.as_bytes().into()),
    }
}

/// A metadata document, which is an object or the text of one.
fn document(value: Value) -> Result<Map<String, Value>> {
    match value {
        Value::Object(document) => Ok(document),
        Value::String(text) => {
            serde_json::from_slice(&quote_non_finite(&inline(&text)?)).map_err(Error::malformed)
        }
        _ => Err(Error::unsupported("metadata must be inline")),
    }
}

/// Puts in quotes the bare `NaN` and `Infinity` that Python writes and JSON lacks.
fn quote_non_finite(mut json: &[u8]) -> Vec<u8> {
    const WORDS: [&[u8]; 3] = [b"NaN", b"Infinity", b"-Infinity"];
    let (mut out, mut in_string) = (Vec::with_capacity(json.len()), false);
    while let Some(&first) = json.first() {
        let word = WORDS.iter().find(|w| !in_string && json.starts_with(w));
        let len = word.map_or(if first == b'\\' { 2 } else { 1 }, |word| word.len());
        let (token, rest) = json.split_at(len.min(json.len()));
        let quote = word.map(|_| b'"');
        out.extend(quote.iter().chain(token).chain(&quote));
        in_string ^= first == b'"';
        json = rest;
    }
    out
}

fn add_chunk(
    arrays: &mut Arrays,
    key: &str,
    value: &Value,
    templates: &HashMap<String, String>,
) -> Result<()> {
    let is_metadata = |(_, file): (&str, &str)| file.starts_with('.');
    if key.rsplit_once('/').is_none_or(is_metadata) {
        return Ok(());
    }
    // A chunk's own key has a slash for each axis at most.
    let mut slashes = key.rmatch_indices('/').take(crate::limits::MAX_RANK);
    let found = slashes.find_map(|(end, _)| Some((arrays.get_index_of(&key[..end])?, end)));
    let (array, end) = found.ok_or_else(|| Error::malformed("it belongs to no array"))?;
    let (description, builder) = &mut arrays[array];
    let position = description.position(&key[end + 1..]).ok_or_else(|| {
        let grid = &description.grid;
        Error::malformed(format_args!("no such chunk in a grid of {grid:?}"))
    })?;
    let mut entry = |chunk: Chunk<'_>| builder.entry(chunk, description.chunk_bytes);
    builder.table.entries[position] = match value {
        Value::String(text) => entry(Chunk::Inline(&inline(text)?))?,
        _ => {
            let (path, range) = reference(value).ok_or_else(|| {
                Error::malformed("expected text, [path] or [path, offset, length]")
            })?;
            let path = &*expand(path, templates)?;
            let (offset, length) = match (range, local_path(path).map(std::fs::metadata)) {
                (Some(range), _) => range,
                (None, Some(Ok(whole))) => (0, whole.len()),
                (None, _) => (0, description.chunk_bytes as u64),
            };
            entry(Chunk::Reference {
                path,
                offset,
                length,
            })?
        }
    };
    Ok(())
}

/// A path, with an offset and a length unless the chunk is the whole file.
fn reference(value: &Value) -> Option<(&str, Option<(u64, u64)>)> {
    match &value.as_array()?[..] {
        [path] => Some((path.as_str()?, None)),
        [path, offset, length] => {
            Some((path.as_str()?, Some((offset.as_u64()?, length.as_u64()?))))
        }
        _ => None,
    }
}

/// Replaces each `{{name}}`. In a file without templates, braces are part of the path.
fn expand<'a>(path: &'a str, templates: &HashMap<String, String>) -> Result<Cow<'a, str>> {
    if templates.is_empty() {
        return Ok(path.into());
    }
    let (mut out, mut rest) = (String::new(), path);
    while let Some((before, after)) = rest.split_once("{{") {
        let known = after.split_once("}}").and_then(|(name, after)| {
            let text = templates.get(name.trim())?;
            (out.len() + text.len() <= MAX_PATH && !text.contains("{{")).then_some((text, after))
        });
        let (text, after) = known.ok_or_else(|| {
            Error::unsupported(format_args!("cannot fill in the templates of {path:?}"))
        })?;
        out.extend([before, text]);
        rest = after;
    }
    Ok((out + rest).into())
}
