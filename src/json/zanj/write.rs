//! Writing a ZANJ archive.

use std::fs::File;
use std::io::{self, Seek, Write};

use foldhash::HashSet;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::{META, TREE, npy, zip_error};
use crate::error::Result;
use crate::json::array::{self, FORMAT};
use crate::json::plain::{Outsourcer, PlainWriter, Step};
use crate::json::sink::Sink;
use crate::pickle::Value;
use crate::python::walk::Walk;
use crate::python::{ArrayOrigin, NdArray};

/// The fewest elements of an array that gets a member of its own, as in zanj.
const THRESHOLD: usize = 256;
const LONGEST_NAME: usize = 200;

/// Writes the plain form of `value` as a ZANJ archive, which the Python package zanj reads.
///
/// Each array of 256 or more elements becomes a `.npy` member. The archive is put together in
/// temporary files, so `out` gets nothing unless the whole value can be written.
///
/// ```
/// use arrow_pickle::json::{Reader, to_string, write_zanj};
/// use arrow_pickle::pickle::GraphBuilder;
/// use arrow_pickle::tensor::Tensor;
///
/// let b = GraphBuilder::new();
/// let weights = b.ndarray(&Tensor::from_slice(&[20, 20], &[0.5_f32; 400])?)?;
/// let model = b.dict([(b.str("weights"), weights)]);
/// let model = b.finish(model)?;
///
/// let mut archive = Vec::new();
/// write_zanj(model.root(), &mut archive)?;
/// let read = Reader::new().read_zanj(std::io::Cursor::new(archive))?;
/// assert_eq!(to_string(read.root())?, to_string(model.root())?);
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
///
/// # Errors
///
/// If the value is past its graph's [`Limits`](crate::Limits), or writing fails.
pub fn write_zanj(value: Value<'_>, mut out: impl Write) -> Result<()> {
    let (mut archive, mut tree) = (Archive::try_new()?, Vec::new());
    archive.write_value(value, None, &mut tree)?;
    archive.tree.write_all(&tree)?;
    archive.finish(&mut out)
}

/// An archive in the making.
#[derive(Debug)]
pub(crate) struct Archive {
    /// Where the text of the tree goes.
    pub(crate) tree: File,
    zip: ZipWriter<File>,
    names: HashSet<String>,
    /// The entries of `externals_info`, each after a comma.
    info: Vec<u8>,
    /// The row and the column of the value that is being written.
    cell: Option<(usize, String)>,
}

impl Archive {
    pub(crate) fn try_new() -> Result<Self> {
        Ok(Self {
            tree: tempfile::tempfile()?,
            zip: ZipWriter::new(tempfile::tempfile()?),
            names: HashSet::default(),
            info: Vec::new(),
            cell: None,
        })
    }

    /// Appends to `out` the text of a value, which is the tree or a `cell` in a tree of rows.
    pub(crate) fn write_value(
        &mut self,
        value: Value<'_>,
        cell: Option<(usize, &str)>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        self.cell = cell.map(|(row, column)| (row, column.to_owned()));
        let known = self.info.len();
        let mut scratch = Vec::new();
        let mut writer = PlainWriter::new(out, &mut scratch);
        writer.outsourcer = Some(self);
        let written = writer.write(&mut Walk::new(value.graph().budget()), value);
        written.inspect_err(|_| self.info.truncate(known))
    }

    pub(crate) fn finish(mut self, out: &mut dyn Write) -> Result<()> {
        let info = self.info.get(1..).unwrap_or_default();
        let meta = [br#"{"externals_info":{"#, info, b"}}"].concat();
        self.start(META, meta.len() as u64)?;
        self.zip.write_all(&meta)?;
        let tree_len = self.tree.stream_position()?;
        self.start(TREE, tree_len)?;
        self.tree.rewind()?;
        io::copy(&mut self.tree, &mut self.zip)?;
        let mut file = self.zip.finish().map_err(zip_error)?;
        file.rewind()?;
        io::copy(&mut file, out)?;
        Ok(out.flush()?)
    }

    fn start(&mut self, name: &str, len: u64) -> Result<()> {
        let options = SimpleFileOptions::default().large_file(len > u64::from(u32::MAX / 2));
        self.zip.start_file(name, options).map_err(zip_error)
    }

    /// The key path, as in zanj, if it is a safe file name; otherwise a number.
    fn name(&mut self, path: &[Step<'_>]) -> String {
        let is_safe = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.');
        let parts = path.iter().map(|step| match *step {
            Step::Index(index) => Some(index.to_string()),
            Step::Name(name) if name.starts_with(|c| c != '.') && name.chars().all(is_safe) => {
                Some(name.to_owned())
            }
            _ => None,
        });
        let name = (parts.collect::<Option<Vec<_>>>())
            .map(|parts| parts.join("/") + ".npy")
            .filter(|name| name.len() <= LONGEST_NAME && !self.names.contains(name))
            .unwrap_or_else(|| format!("+{}.npy", self.names.len()));
        self.names.insert(name.clone());
        name
    }

    /// Tells zanj where in the tree the member belongs.
    fn list(&mut self, sink: &mut Sink<'_>, name: &str, path: &[Step<'_>]) -> Result<()> {
        let start = sink.out.len();
        sink.byte(b',');
        sink.str(name);
        sink.raw(r#":{"item_type":"npy","path":["#);
        for (index, step) in path.iter().enumerate() {
            sink.separate(index);
            match *step {
                Step::Index(index) => sink.int(index),
                Step::Name(name) => sink.str(name),
                Step::Surrogate(name) => sink.surrogate_str(name),
            }
        }
        sink.raw("]}");
        sink.budget.spend((sink.out.len() - start) as u64)?;
        self.info.extend(sink.out.drain(start..));
        Ok(())
    }
}

impl Outsourcer for Archive {
    fn take<'g>(
        &mut self,
        sink: &mut Sink<'_>,
        array: &NdArray<'_>,
        steps: &dyn Fn() -> Vec<Step<'g>>,
    ) -> Result<bool> {
        let Some(tensor) = array.tensor().filter(|_| array.mask().is_none()) else {
            return Ok(false);
        };
        // zanj has no loader for a parameter, so even a small one is written here, as a tensor.
        if tensor.len() < THRESHOLD && array.origin() != ArrayOrigin::TorchParameter {
            return Ok(false);
        }
        let (dtype, order) = (tensor.dtype(), tensor.byte_order());
        let code = array::widened(dtype)
            .as_ref()
            .unwrap_or(dtype)
            .numpy_code(order);
        let cell = self.cell.clone();
        let cell = cell
            .iter()
            .flat_map(|(row, name)| [Step::Index(*row), Step::Name(name)]);
        let mut path: Vec<Step<'_>> = steps();
        path.splice(..0, cell);
        // zanj cannot read an archive whose whole tree is external.
        let Some(code) = code.filter(|_| !path.is_empty()) else {
            return Ok(false);
        };
        let name = self.name(&path);
        self.list(sink, &name, &path)?;
        let mut scratch = Vec::new();
        let bytes = array::numpy_bytes(sink, tensor, &mut scratch)?;
        self.start(&name, bytes.len() as u64)?;
        self.zip.write_all(&npy::header(&code, tensor.shape()))?;
        self.zip.write_all(bytes)?;

        let torch = array.origin() != ArrayOrigin::Numpy;
        let origin = if torch {
            ArrayOrigin::Torch
        } else {
            array.origin()
        };
        sink.byte(b'{');
        sink.str(FORMAT);
        sink.byte(b':');
        sink.quoted(format_args!("{}:external", origin.class_name()));
        sink.raw(r#","$ref":"#);
        sink.str(&name);
        array::metadata(sink, dtype, order, tensor.shape(), torch);
        sink.byte(b'}');
        Ok(true)
    }
}
