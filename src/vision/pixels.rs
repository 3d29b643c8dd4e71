//! A column of images to `pixel_values`.

use std::path::Path;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, FixedSizeListArray, Float32Array};
use arrow_buffer::NullBufferBuilder;
use arrow_schema::{DataType, Field};
use serde::Deserialize;

use crate::column::tensor_type::{fixed_shape_field, item_field};
use crate::column::{
    BadCells, Cell, CellReader, PickledObjectArray, PickledObjectType, TensorArray,
};
use crate::error::{Error, Result};
use crate::limits::{Budget, MAX_MODEL_SIDE};
use crate::pickle::Value;
use crate::python::View;

use super::cells::{try_with_capacity, unexpected, wrong_column};
use super::model::{Settings, missing};
use super::resize::{Filter, PassOrder, Resizer, Size};
use super::rgb::{from_array, from_image};

/// The image processor's settings. transformers 5 nests them in the processor's own file.
pub(super) fn read_settings(folder: &Path) -> Result<Settings> {
    const NAME: &str = "preprocessor_config.json";
    if let Some(processor) = Settings::read(folder, "processor_config.json")?
        && let Some(settings) = processor.section("image_processor")?
    {
        return Ok(settings);
    }
    Settings::read(folder, NAME)?.ok_or_else(|| missing(folder, NAME))
}

#[derive(Deserialize)]
#[serde(expecting = "a height and a width")]
struct SizeSetting {
    height: usize,
    width: usize,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected one number, or one for each of three channels"
)]
enum PerChannel {
    Same(f64),
    Each([f64; 3]),
}

/// How an image becomes a tensor.
#[derive(Clone, Debug)]
pub(super) struct Pixels {
    size: Size,
    /// `None` if images must have the size already.
    filter: Option<Filter>,
    order: PassOrder,
    /// The value of each level in each channel.
    values: Box<[[f32; 256]; 3]>,
}

impl Pixels {
    pub(super) fn try_new(settings: &Settings, order: PassOrder) -> Result<Self> {
        let refuse = |key, why: &str| Err(settings.locate(key, Error::unsupported(why)));
        let is_on = |key| settings.get(key).map(|on| on.unwrap_or(true));
        if settings.get("do_center_crop")? == Some(true) {
            return refuse("do_center_crop", "PaliGemma's images are not cropped");
        }
        let size = settings.get::<SizeSetting>("size")?;
        let (height, width) = size.map_or((224, 224), |size| (size.height, size.width));
        if ![height, width]
            .iter()
            .all(|side| (1..=MAX_MODEL_SIDE).contains(side))
        {
            return refuse(
                "size",
                &format!("each side must be from 1 to {MAX_MODEL_SIDE}"),
            );
        }
        let code: usize = settings.get("resample")?.unwrap_or(3);
        let Some(&filter) = Filter::BY_CODE.get(code) else {
            let known = "0 (nearest), 1 (Lanczos), 2 (bilinear), 3 (bicubic) or 4 (box)";
            return refuse("resample", &format!("expected {known}, found {code}"));
        };
        let factor = match is_on("do_rescale")? {
            true => settings.get("rescale_factor")?.unwrap_or(1.0 / 255.0),
            false => 1.0,
        };
        let per_channel = |key| {
            settings.get(key).map(|setting| match setting {
                None => [0.5; 3],
                Some(PerChannel::Same(value)) => [value as f32; 3],
                Some(PerChannel::Each(values)) => values.map(|value| value as f32),
            })
        };
        let (mean, std) = match is_on("do_normalize")? {
            true => (per_channel("image_mean")?, per_channel("image_std")?),
            false => ([0.0; 3], [1.0; 3]),
        };
        if std.contains(&0.0) {
            return refuse("image_std", "cannot divide by 0");
        }
        // As in transformers, the product is taken in f64 and the rest in f32.
        let value = |c: usize, level: usize| ((level as f64 * factor) as f32 - mean[c]) / std[c];
        let values = [0, 1, 2].map(|c| std::array::from_fn(|level| value(c, level)));
        Ok(Self {
            size: Size { height, width },
            filter: is_on("do_resize")?.then_some(filter),
            order,
            values: Box::new(values),
        })
    }

    /// The output's field, if `images` is a column that can hold images.
    pub(super) fn field(&self, images: &Field) -> Result<Field> {
        if !(PickledObjectType::tags(images)
            || TensorArray::supports(images)
            || images.data_type().is_null())
        {
            return Err(wrong_column(images, "pickled images or uint8 tensors"));
        }
        let shape = [3, self.size.height, self.size.width];
        fixed_shape_field("pixel_values", DataType::Float32, &shape)
    }

    pub(super) fn row_bytes(&self) -> usize {
        self.size.samples() * size_of::<f32>()
    }

    /// Converts a column that [`field`](Self::field) has accepted.
    pub(super) fn convert(
        &self,
        field: &Field,
        images: &ArrayRef,
        bad: &mut BadCells,
    ) -> Result<ArrayRef> {
        let limits = bad.policy.limits();
        let mut builder = Builder {
            pixels: self,
            resizer: (self.filter).map(|filter| Resizer::new(self.size, filter, self.order)),
            values: try_with_capacity(images.len(), self.size.samples())?,
            nulls: NullBufferBuilder::new(images.len()),
        };
        let mut scratch = Vec::new();
        if PickledObjectType::tags(field) {
            let cells = PickledObjectArray::try_from_storage(images)?.with_name(field.name());
            let mut reader = CellReader::new(bad.policy);
            for (row, cell) in cells.iter().enumerate() {
                let budget = &mut limits.budget(cell.as_bytes().map_or(0, <[u8]>::len));
                let append = |value: Value<'_>| match &value.view() {
                    View::None | View::Missing(_) => Ok(()),
                    View::Image(image) => {
                        builder.append(from_image(image, &mut scratch, budget)?, budget)
                    }
                    View::Array(array) => {
                        let unmasked =
                            || Error::mismatch("expected an array of uint8 without a mask");
                        let tensor = array.tensor().filter(|_| array.mask().is_none());
                        let rgb = from_array(tensor.ok_or_else(unmasked)?, &mut scratch, budget)?;
                        builder.append(rgb, budget)
                    }
                    _ => Err(unexpected(value, "one Pillow image or uint8 array")),
                };
                if let Cell::Bad(error) = reader.read(cell, append)? {
                    bad.errors.push(error);
                }
                builder.fill_to(row + 1);
            }
        } else if TensorArray::supports(field) {
            let in_column = |error: Error| error.in_column(field.name());
            let tensors = TensorArray::try_new(field, images).map_err(in_column)?;
            for (row, tensor) in tensors.iter().enumerate() {
                if let Some(tensor) = tensor.transpose() {
                    let appended = tensor.and_then(|tensor| {
                        let budget = &mut limits.budget(tensor.len());
                        builder.append(from_array(&tensor, &mut scratch, budget)?, budget)
                    });
                    bad.check(appended.map_err(|error| in_column(error.at_row(row))))?;
                }
                builder.fill_to(row + 1);
            }
        }
        builder.fill_to(images.len());
        let (item, len) = (item_field(DataType::Float32), self.size.samples() as i32);
        let values = Arc::new(Float32Array::from(builder.values));
        let tensors = FixedSizeListArray::try_new(item, len, values, builder.nulls.finish());
        Ok(Arc::new(tensors?))
    }
}

/// The tensors of one batch, and the memory for making them.
struct Builder<'a> {
    pixels: &'a Pixels,
    resizer: Option<Resizer>,
    values: Vec<f32>,
    nulls: NullBufferBuilder,
}

impl Builder<'_> {
    fn append(&mut self, (rgb, size): (&[u8], Size), budget: &mut Budget) -> Result<()> {
        let rgb = match &mut self.resizer {
            Some(resizer) => (resizer.resize(rgb, size, budget))
                .map_err(|error| error.context(format_args!("resizing from {size}")))?,
            None if size == self.pixels.size => rgb,
            None => {
                return Err(Error::mismatch(format_args!(
                    "the image is {size}, but the model takes {} and do_resize is false",
                    self.pixels.size
                )));
            }
        };
        let (rgb, _) = rgb.as_chunks::<3>();
        for (channel, values) in self.pixels.values.iter().enumerate() {
            (self.values).extend(rgb.iter().map(|pixel| values[usize::from(pixel[channel])]));
        }
        self.nulls.append_non_null();
        Ok(())
    }

    /// Makes null the rows before `rows` that got no image.
    fn fill_to(&mut self, rows: usize) {
        if self.nulls.len() < rows {
            self.nulls.append_n_nulls(rows - self.nulls.len());
            self.values.resize(rows * self.pixels.size.samples(), 0.0);
        }
    }
}
