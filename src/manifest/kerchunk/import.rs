//! Reading Kerchunk references: the metadata in one pass, since it may come last, then the chunks.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::Read;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::metadata::{read_array, with_attributes};
use super::{ARRAY, ATTRIBUTES, BASE64, GROUP, refs};
use crate::error::{Error, ErrorKind, Result};
use crate::limits::MAX_UNLISTED_CHUNKS;
use crate::manifest::grid::{Entry, Table};
use crate::manifest::read::{local_path, open_regular};
use crate::manifest::{Chunk, ManifestArray, ManifestGroup};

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

/// By name: an array without its chunks, what separates the indices in their keys, and the chunks.
type Arrays = IndexMap<String, (ManifestArray, char, Table)>;

fn import<R: Read>(open: impl Fn() -> Result<R>) -> Result<ManifestGroup> {
    let (mut group, mut arrays) = (ManifestGroup::new(), Arrays::new());
    let (mut has_group, mut allowed_chunks) = (false, MAX_UNLISTED_CHUNKS);
    let templates = refs::for_each(open()?, &mut |key, value| {
        match key.rsplit_once('/').unwrap_or(("", key)) {
            ("", ARRAY) => {
                return Err(Error::unsupported("an array must be in a group, by a name"));
            }
            (name, ARRAY) => {
                let (array, separator) = read_array(document(value)?.into())?;
                arrays.insert(name.to_owned(), (array, separator, Table::default()));
            }
            (name, ATTRIBUTES) => drop(group.attributes.insert(name.into(), document(value)?)),
            (_, GROUP) => has_group = true,
            (_, "zarr.json") => return Err(Error::unsupported("Zarr format 3 is not supported")),
            _ => allowed_chunks += 1,
        }
        Ok(())
    })?;
    if arrays.is_empty() && !has_group {
        let message = "not Kerchunk's JSON: there is no Zarr group or array in it";
        return Err(Error::malformed(message));
    }
    for (array, _, table) in arrays.values_mut() {
        allowed_chunks = allowed_chunks
            .checked_sub(array.grid.len())
            .ok_or_else(|| {
                let message = format_args!("more than {MAX_UNLISTED_CHUNKS} chunks are missing");
                Error::new(ErrorKind::Limit, message)
            })?;
        table.entries = vec![Entry::MISSING; array.grid.len()];
    }
    let add = &mut |key: &str, value| add_chunk(&mut arrays, key, &value, &templates);
    refs::for_each(open()?, add)?;
    for (name, (mut array, _, table)) in arrays {
        array.grid.fill(table);
        let array = with_attributes(array, group.attributes.remove(&name).unwrap_or_default());
        let array = array.map_err(|error| error.context(format_args!("array {name:?}")))?;
        group.add(name, array)?;
    }
    Ok(group)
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
    let (array, separator, table) = &mut arrays[array];
    let (grid, chunk_bytes) = (array.grid_shape(), array.chunk_bytes());
    let position = position(&key[end + 1..], *separator, grid);
    let position = position
        .ok_or_else(|| Error::malformed(format_args!("no such chunk in a grid of {grid:?}")))?;
    let mut entry = |chunk: Chunk<'_>| table.entry(chunk, chunk_bytes);
    table.entries[position] = match value {
        Value::String(text) => entry(Chunk::Inline(&inline(text)?))?,
        _ => {
            let (path, range) = reference(value).ok_or_else(|| {
                Error::malformed("expected text, [path] or [path, offset, length]")
            })?;
            let path = &*expand(path, templates)?;
            let (offset, length) = match (range, local_path(path).map(std::fs::metadata)) {
                (Some(range), _) => range,
                (None, Some(Ok(whole))) => (0, whole.len()),
                (None, _) => (0, chunk_bytes as u64),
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

/// The position in C order of the chunk with this key, such as `1.0`.
fn position(key: &str, separator: char, grid: &[usize]) -> Option<usize> {
    if grid.is_empty() {
        return (key == "0").then_some(0);
    }
    let mut parts = key.split(separator);
    let position = grid.iter().try_fold(0, |position, &len| {
        let at = parts.next()?.parse::<usize>().ok().filter(|&at| at < len)?;
        Some(position * len + at)
    });
    position.filter(|_| parts.next().is_none())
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
