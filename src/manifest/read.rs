//! Reading the elements that a virtual array refers to.

use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::Path;

use foldhash::HashMap;
use smallvec::smallvec;

use super::array::ManifestArray;
use super::element::{self, zeroed};
use super::grid::{Entry, Source, advance};
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::tensor::{DType, Dims, Offsets, Scalar, Tensor, c_strides, element_count};

/// The most files that one read keeps open.
const OPEN_FILES: usize = 64;

impl ManifestArray {
    /// Reads the whole array into memory, in its own byte order.
    ///
    /// # Errors
    ///
    /// If a file has gone, is not local, is too short for a chunk or has changed in size since it
    /// was indexed; if a chunk is missing and there is no [value](Self::with_fill_value) for it; or
    /// if the memory cannot be had.
    pub fn read(&self) -> Result<Tensor<'static>> {
        let bytes = self.assemble(self.dtype.width(), |stored, out| {
            out.copy_from_slice(stored);
            Ok(())
        })?;
        self.tensor(&self.shape, bytes)
    }

    /// Reads the chunk at `index` in the grid, without the part that lies past the array's edge.
    ///
    /// # Errors
    ///
    /// If `index` is outside the grid, and as for [`read`](Self::read).
    pub fn read_chunk(&self, index: &[usize]) -> Result<Tensor<'static>> {
        let entry = self.grid.get(index).ok_or_else(|| {
            let grid = self.grid_shape();
            Error::invalid_argument(format_args!("no chunk {index:?} in a grid of {grid:?}"))
        })?;
        let (extent, width) = (self.extent(index), self.dtype.width());
        let mut reader = ChunkReader::new(self);
        let Some(stored) = reader.read(entry, index)? else {
            let mut bytes = zeroed(extent.iter().product::<usize>() * width)?;
            repeat(&self.stored_filler()?, &mut bytes);
            return self.tensor(&extent, bytes);
        };
        let strides = c_strides(&self.chunk_shape, width);
        // Taken as little-endian, so that packing swaps nothing.
        let chunk = Tensor::try_new_strided(self.dtype.clone(), &extent, &strides, 0, stored)?;
        self.tensor(&extent, chunk.to_packed_bytes()?.into_owned())
    }

    /// Which elements are NaN or NaT, as an ordinary array of bools. It reads a chunk at a time,
    /// and nothing if the dtype is an integer or bool.
    ///
    /// # Errors
    ///
    /// If the dtype is not a number or a time, and as for [`read`](Self::read).
    pub fn isnan(&self) -> Result<Tensor<'static>> {
        let dtype = &self.dtype;
        let flags = if dtype.is_integer() || *dtype == DType::Bool {
            zeroed(self.shape.iter().product())?
        } else if element::nan(dtype).is_some() {
            self.assemble(1, |stored, flags| {
                let run = Tensor::try_new(dtype.clone(), &[flags.len()], stored)?;
                let run = run.with_byte_order(self.byte_order);
                for (flag, value) in flags.iter_mut().zip(run.prepaid_scalars()) {
                    *flag = element::is_nan(value).into();
                }
                Ok(())
            })?
        } else {
            let message = format_args!("isnan needs numbers or times, found {dtype}");
            return Err(Error::mismatch(message));
        };
        Tensor::try_new(DType::Bool, &self.shape, flags)
    }

    /// An ordinary little-endian array of this shape whose elements are all `value`. Its dtype is
    /// this array's unless one is given.
    ///
    /// # Errors
    ///
    /// If the dtype cannot hold the value, or the memory cannot be had.
    pub fn full_like(&self, value: Scalar<'_>, dtype: Option<DType>) -> Result<Tensor<'static>> {
        let dtype = dtype.unwrap_or_else(|| self.dtype.clone());
        let element = element::encode(value, &dtype)?;
        let mut bytes = zeroed(element_count(&self.shape, dtype.width())? * dtype.width())?;
        repeat(element.data(), &mut bytes);
        Tensor::try_new(dtype, &self.shape, bytes)
    }

    fn tensor(&self, shape: &[usize], bytes: Vec<u8>) -> Result<Tensor<'static>> {
        Ok(Tensor::try_new(self.dtype.clone(), shape, bytes)?.with_byte_order(self.byte_order))
    }

    /// The element of a missing chunk, in the array's byte order.
    pub(super) fn stored_filler(&self) -> Result<Vec<u8>> {
        let (filler, mut bytes) = (self.filler()?, Vec::new());
        let mut budget = Limits::new().budget(self.dtype.width());
        filler.append_packed_as(self.byte_order, &mut bytes, &mut budget)?;
        Ok(bytes)
    }

    /// The shape of the part of a chunk that lies inside the array.
    fn extent(&self, index: &[usize]) -> Dims {
        let axes = index.iter().zip(&self.chunk_shape).zip(&self.shape);
        axes.map(|((at, &chunk), len)| chunk.min(len - at * chunk))
            .collect()
    }

    /// Makes an array with `width` bytes for each element. `convert` fills a run of it from a run
    /// of stored elements.
    fn assemble(
        &self,
        width: usize,
        convert: impl Fn(&[u8], &mut [u8]) -> Result<()>,
    ) -> Result<Vec<u8>> {
        let mut filler = Vec::new();
        if self.has_missing_chunks() {
            filler = zeroed(width)?;
            convert(&self.stored_filler()?, &mut filler)?;
        }
        let mut out = zeroed(self.shape.iter().product::<usize>() * width)?;
        let (rank, stored_width) = (self.shape.len(), self.dtype.width());
        let out_strides = c_strides(&self.shape, width);
        let chunk_strides = c_strides(&self.chunk_shape, stored_width);
        // The last axis along which a chunk is not the whole array. From it on, runs are unbroken.
        let split = (0..rank).rfind(|&axis| self.chunk_shape[axis] != self.shape[axis]);
        let split = split.unwrap_or(0);
        let (mut reader, mut index): (_, Dims) = (ChunkReader::new(self), smallvec![0; rank]);
        for entry in self.grid.entries() {
            let extent = self.extent(&index);
            let (outer, run) = (&extent[..split], extent[split..].iter().product::<usize>());
            let corner = (0..rank).map(|a| index[a] * self.chunk_shape[a] * out_strides[a]);
            let targets = Offsets::new(outer, &out_strides[..split], corner.sum());
            let stored = reader.read(entry, &index)?;
            for (to, from) in targets.zip(Offsets::new(outer, &chunk_strides[..split], 0)) {
                let target = &mut out[to..][..run * width];
                match stored {
                    Some(stored) => convert(&stored[from..][..run * stored_width], target)?,
                    None => repeat(&filler, target),
                }
            }
            advance(&mut index, self.grid_shape());
        }
        Ok(out)
    }
}

fn repeat(element: &[u8], out: &mut [u8]) {
    for slot in out.chunks_exact_mut(element.len().max(1)) {
        slot.copy_from_slice(element);
    }
}

/// The file that a reference names, unless it is a remote URL.
pub(super) fn local_path(reference: &str) -> Option<&Path> {
    let is_scheme = |text: &str| !text.is_empty() && !text.contains(['/', '\\']);
    match reference.split_once("://") {
        Some(("file", path)) => Some(Path::new(path)),
        Some((scheme, _)) if is_scheme(scheme) => None,
        _ => Some(Path::new(reference)),
    }
}

/// Fetches chunks into one buffer, and keeps their files open.
struct ChunkReader<'a> {
    array: &'a ManifestArray,
    /// Each with its size, and the position that it has been read to.
    files: HashMap<&'a str, (BufReader<File>, u64, u64)>,
    buffer: Vec<u8>,
}

impl<'a> ChunkReader<'a> {
    fn new(array: &'a ManifestArray) -> Self {
        Self {
            array,
            files: HashMap::default(),
            buffer: Vec::new(),
        }
    }

    /// `None` for a missing chunk.
    fn read(&mut self, entry: Entry, index: &[usize]) -> Result<Option<&[u8]>> {
        match self.array.grid.source(entry) {
            None => Ok(None),
            Some(Source::Inline(bytes)) => Ok(Some(bytes)),
            Some(Source::File(path, size)) => match self.fetch(path, *size, entry.offset) {
                Ok(()) => Ok(Some(&self.buffer)),
                Err(error) => Err(error
                    .context(format_args!("chunk {index:?}"))
                    .in_file(&**path)),
            },
        }
    }

    fn fetch(&mut self, path: &'a str, indexed_size: Option<u64>, offset: u64) -> Result<()> {
        if !self.files.contains_key(path) {
            if self.files.len() == OPEN_FILES {
                self.files.clear();
            }
            let remote = || Error::unsupported("only local files are read here; zarr reads URLs");
            let (file, size) = open_regular(local_path(path).ok_or_else(remote)?)?;
            self.files.insert(path, (BufReader::new(file), size, 0));
        }
        let (file, size, position) = self.files.get_mut(path).expect("it was just opened");
        let (size, len) = (*size, self.array.chunk_bytes());
        let end = offset + len as u64;
        if let Some(before) = indexed_size.filter(|&before| before != size) {
            let change = if size < before { "shrunk" } else { "grown" };
            return Err(Error::malformed(format_args!(
                "the file has {change} from {before} to {size} bytes since it was indexed; \
                 make the manifest again"
            )));
        }
        if end > size {
            return Err(Error::malformed(format_args!(
                "the chunk ends at byte {end} and the file has {size}, so it may have shrunk; \
                 make the manifest again"
            )));
        }
        if self.buffer.len() != len {
            self.buffer = zeroed(len)?;
        }
        file.seek_relative(offset as i64 - *position as i64)?;
        file.read_exact(&mut self.buffer)?;
        *position = end;
        Ok(())
    }
}

/// A regular file and its size.
pub(super) fn open_regular(path: &Path) -> Result<(File, u64)> {
    // Asked before opening, because opening a pipe waits for its writer.
    let metadata = fs::metadata(path)?;
    match metadata.is_file() {
        true => Ok((File::open(path)?, metadata.len())),
        false => Err(Error::invalid_argument("not a regular file")),
    }
}
