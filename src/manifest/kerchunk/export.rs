//! Writing Kerchunk references, a chunk at a time.

use std::collections::{BTreeSet, HashMap};
use std::io::{BufWriter, Write};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::json;
use smallvec::smallvec;

use super::{ARRAY, ATTRIBUTES, BASE64, GROUP, metadata};
use crate::error::{Error, Result};
use crate::io::WriteOptions;
use crate::manifest::grid::advance;
use crate::manifest::placement::default_dimensions;
use crate::manifest::read::local_path;
use crate::manifest::{Chunk, ManifestArray, ManifestGroup};
use crate::tensor::Dims;

impl ManifestGroup {
    /// Writes the group to a file as Kerchunk references, whole or not at all.
    ///
    /// # Errors
    ///
    /// If the file exists and `overwrite` is false, is one that the arrays refer to, or cannot be
    /// written; and as for [`to_kerchunk`](Self::to_kerchunk).
    pub fn write_kerchunk(&self, path: impl AsRef<Path>, overwrite: bool) -> Result<()> {
        let path = path.as_ref();
        let sources = BTreeSet::from_iter(self.iter().flat_map(|(_, array)| array.grid.paths()));
        let sources = sources.into_iter().filter_map(local_path);
        let options = sources.fold(WriteOptions::new(), WriteOptions::with_input);
        let staging = options.with_overwrite(overwrite).stage(path, false)?;
        let write = || self.to_kerchunk(staging.create(Path::new(""))?);
        write().map_err(|error| error.in_file(path))?;
        staging.commit()
    }

    /// Writes the group as Kerchunk references of version 1, over Zarr format 2.
    ///
    /// Axes without [names](ManifestArray::with_dimensions) are called `<array>_dim_<axis>`. Dtypes
    /// that Zarr lacks are written as unsigned integers, with the attribute `true_dtype`.
    ///
    /// # Errors
    ///
    /// If arrays give one dimension two lengths, an array has missing chunks and no
    /// [value](ManifestArray::with_fill_value) for them, one array is inside another, a record has
    /// gaps or nested fields, or `writer` fails. Only the last leaves anything written.
    pub fn to_kerchunk(&self, writer: impl Write) -> Result<()> {
        let documents = self.documents()?;
        let mut out = BufWriter::new(writer);
        out.write_all(br#"{"version": 1, "refs": {"#)?;
        for (position, (key, document)) in documents.iter().enumerate() {
            let comma = if position > 0 { "," } else { "" };
            write!(out, "{comma}\n{}: {}", json!(key), json!(document))?;
        }
        for (name, array) in self.iter() {
            write_chunks(&mut out, name, array)?;
        }
        out.write_all(b"\n}}\n")?;
        Ok(out.flush()?)
    }

    /// The keys and the texts of all metadata.
    fn documents(&self) -> Result<Vec<(String, String)>> {
        let mut groups = BTreeSet::from([""]);
        for (name, _) in self.iter() {
            groups.extend(name.match_indices('/').map(|(end, _)| &name[..end]));
        }
        let mut documents = Vec::new();
        for group in groups {
            if self.get(group).is_some() {
                let message = format_args!("{group:?} would be both an array and a group");
                return Err(Error::invalid_argument(message));
            }
            let attributes = self.attributes.get(group).cloned().unwrap_or_default();
            documents.push(document(group, GROUP, &json!({"zarr_format": 2})));
            documents.push(document(group, ATTRIBUTES, &attributes));
        }
        let mut lengths = HashMap::new();
        for (name, array) in self.iter() {
            let dimensions = match array.dimensions() {
                Some(names) => names.to_vec(),
                None => default_dimensions(name, array.shape.len()),
            };
            let group = name.rsplit_once('/').map_or("", |(group, _)| group);
            for (dimension, &len) in dimensions.iter().zip(array.shape()) {
                let first = lengths.entry((group, dimension.clone()));
                let (other, other_len) = *first.or_insert((name, len));
                if len != other_len {
                    return Err(Error::mismatch(format_args!(
                        "dimension {dimension:?} has length {other_len} in array {other:?} and \
                         {len} in array {name:?}; give one of them other dimensions"
                    )));
                }
            }
            let (zarray, attributes) = metadata::describe(array, &dimensions)
                .map_err(|error| error.context(format_args!("array {name:?}")))?;
            documents.push(document(name, ARRAY, &zarray));
            documents.push(document(name, ATTRIBUTES, &attributes));
        }
        Ok(documents)
    }
}

fn document(node: &str, file: &str, contents: &impl Serialize) -> (String, String) {
    let slash = if node.is_empty() { "" } else { "/" };
    let text = serde_json::to_string(contents).expect("its keys are strings");
    (format!("{node}{slash}{file}"), text)
}

fn write_chunks(out: &mut impl Write, name: &str, array: &ManifestArray) -> Result<()> {
    let quoted = json!(name).to_string();
    let open_name = &quoted[..quoted.len() - 1];
    let mut index: Dims = smallvec![0; array.shape.len().max(1)];
    for chunk in array.chunks() {
        if chunk != Chunk::Missing {
            write!(out, ",\n{open_name}/{}", index[0])?;
            index[1..].iter().try_for_each(|at| write!(out, ".{at}"))?;
        }
        match chunk {
            Chunk::Missing => {}
            Chunk::Inline(bytes) => {
                write!(out, "\": \"{BASE64}{}\"", BASE64_STANDARD.encode(bytes))?;
            }
            Chunk::Reference {
                path,
                offset,
                length,
            } => {
                out.write_all(b"\": ")?;
                serde_json::to_writer(&mut *out, &(path, offset, length))
                    .map_err(std::io::Error::from)?;
            }
        }
        advance(&mut index, array.grid_shape());
    }
    Ok(())
}
