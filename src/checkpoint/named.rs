//! One tensor of a checkpoint, not yet read.

use super::Checkpoint;
use crate::error::{Error, Result};
use crate::python::torch::Layout;
use crate::tensor::{DType, Tensor};

/// An entry of [`Checkpoint::tensors`]. It keeps the checkpoint open.
///
/// ```
/// use arrow_pickle::{checkpoint::Checkpoint, tensor::DType};
///
/// let tensors = Checkpoint::open("tests/data/manifest/step-1.pt")?.tensors()?;
/// let bias = tensors.iter().find(|named| named.name() == "bias").unwrap();
/// assert_eq!(bias.dtype(), Some(&DType::Float32));
/// assert_eq!(bias.tensor()?.to_vec::<f32>()?, [1.0, -1.0]);
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct NamedTensor {
    pub(super) checkpoint: Checkpoint,
    pub(super) name: String,
    /// The index of the storage and the view of it, or why there is none.
    pub(super) view: Result<(usize, Layout), String>,
    pub(super) auxiliary: bool,
}

impl NamedTensor {
    /// The name, which no other tensor of the checkpoint has.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of the elements; `None` if the tensor [cannot be read](Self::unreadable).
    pub fn dtype(&self) -> Option<&DType> {
        Some(&self.view.as_ref().ok()?.1.dtype)
    }

    /// The length of each axis; `None` if the tensor [cannot be read](Self::unreadable).
    pub fn shape(&self) -> Option<&[usize]> {
        Some(&self.view.as_ref().ok()?.1.shape)
    }

    /// Why the tensor cannot be read, if it is sparse, quantized, without data or the like.
    pub fn unreadable(&self) -> Option<&str> {
        self.view.as_ref().err().map(String::as_str)
    }

    /// Whether `state_dict()` would leave the tensor out: it is a module's non-persistent buffer or
    /// plain attribute, an attribute of another tensor, or only a dict's key. These are listed last.
    pub fn is_auxiliary(&self) -> bool {
        self.auxiliary
    }

    /// The tensor, over the bytes of the file. The first use of a storage checks its CRC.
    ///
    /// # Errors
    ///
    /// If the tensor [cannot be read](Self::unreadable), or its storage is damaged.
    pub fn tensor(&self) -> Result<Tensor<'_>> {
        let view = self.view.as_ref().map_err(Error::unsupported);
        let storages = &self.checkpoint.0.storages;
        let tensor = view.and_then(|(index, layout)| layout.over(storages[*index].bytes()?));
        let tensor = tensor.map_err(|error| self.locate(error))?;
        Ok(tensor.with_limits(self.checkpoint.0.options.limits))
    }

    /// The tensor with its CRC unchecked, for its layout alone, and the offset in the file of its
    /// first element. Errors do not yet have its name.
    #[cfg(feature = "manifest")]
    pub(crate) fn in_file(&self) -> Result<(Tensor<'_>, usize)> {
        use super::file::Storage;
        let (index, layout) = self.view.as_ref().map_err(Error::unsupported)?;
        let range = match &self.checkpoint.0.storages[*index] {
            Storage::Range(_, range) => range.clone(),
            Storage::Member(member) => member.range()?.ok_or_else(|| {
                Error::unsupported(
                    "its storage is deflated, so it is no range of bytes; \
                     load the checkpoint and write it again with torch.save",
                )
            })?,
        };
        let tensor = layout.over(&self.checkpoint.0.contents.as_ref()[range.clone()])?;
        let offset = range.start + tensor.span().start;
        Ok((tensor, offset))
    }

    /// Adds the names of the tensor and of the file to `error`.
    pub(crate) fn locate(&self, error: Error) -> Error {
        self.checkpoint
            .locate(error.context(format_args!("tensor {:?}", self.name)))
    }
}

#[cfg(all(test, feature = "manifest"))]
mod tests {
    use super::*;

    #[test]
    fn a_range_in_the_file_starts_at_the_first_element_and_ends_at_the_last() {
        for (name, prefix) in [("shared_storage", ""), ("legacy", "views.")] {
            let path = format!(
                "{}/tests/data/corpus/torch/{name}.pt",
                env!("CARGO_MANIFEST_DIR")
            );
            let file = std::fs::read(&path).unwrap();
            let tensors = Checkpoint::open(&path).unwrap().tensors().unwrap();
            for (name, values, axes) in [
                ("row", 4..8, Some(&[0][..])),
                ("t", 0..12, Some(&[1, 0])),
                ("step", 4..11, None),
            ] {
                let named = tensors
                    .iter()
                    .find(|named| named.name() == format!("{prefix}{name}"));
                let (tensor, start) = named.unwrap().in_file().unwrap();
                let bytes = Vec::from_iter(values.flat_map(|value| (value as f32).to_le_bytes()));
                assert_eq!(file[start..][..tensor.span().len()], bytes);
                assert_eq!(tensor.dense_axes().as_deref(), axes);
            }
        }
    }
}
