//! Images and prompts to the inputs of PaliGemma, equal to those of transformers' processor.
//!
//! A [`Processor`] replaces a column of pickled Pillow images or `uint8` arrays, and a column of
//! prompts, with these. Other columns pass through.
//!
//! | Column | Type |
//! |---|---|
//! | `pixel_values` | `arrow.fixed_shape_tensor` of `Float32`: 3 by height by width |
//! | `input_ids`, `attention_mask` | `FixedSizeList` of `Int64`; `List` without padding |
//! | `token_type_ids`, `labels` | the same, if there is a column of suffixes |
//!
//! ```
//! use arrow_pickle::io::{Dataset, ReadOptions};
//! use arrow_pickle::vision::{Processor, ProcessorOptions};
//!
//! let options = ProcessorOptions::new("image", "prompt");
//! let processor = Processor::load("tests/data/vision/model", &options)?;
//! let dataset = Dataset::open("tests/data/vision/photos.parquet", &ReadOptions::new())?;
//! let batches = dataset.reader().collect::<Result<Vec<_>, _>>()?;
//!
//! let inputs = processor.process(&batches)?.batches;
//! let schema = inputs[0].schema();
//! let names = Vec::from_iter(schema.fields().iter().map(|field| field.name()));
//! assert_eq!(names, ["name", "answer", "pixel_values", "input_ids", "attention_mask"]);
//! # Ok::<(), arrow_pickle::Error>(())
//! ```

mod cells;
mod model;
mod options;
mod pixels;
mod processor;
mod resize;
mod rgb;
mod text;
mod tokenizer;

pub use options::{Padding, PaddingSide, ProcessorOptions};
pub(crate) use processor::ROWS_AT_ONCE;
pub use processor::{Processed, Processor};
pub use resize::PassOrder;

impl Processor {
    pub(crate) fn threads(&self) -> Option<usize> {
        self.options.threads
    }

    /// About how much output a row makes, if its tokens are padded to `length` or not at all.
    pub(crate) fn row_bytes(&self, length: Option<usize>) -> usize {
        // Four columns of `i64`, of which the image tokens are most if there is no padding.
        self.pixels.row_bytes() + 4 * 8 * length.unwrap_or(self.tokenizer.image_tokens)
    }
}
