//! `arrow-pickle preprocess`.

use std::path::PathBuf;

use crate::Limits;
use crate::vision::{Padding, PaddingSide, PassOrder, Processor, ProcessorOptions};

use super::args::{Errors, Output, Source};
use super::report::{self, BadCells, Outcome};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    input: Source,
    #[command(flatten)]
    output: Output,
    /// The column of pickled Pillow images or uint8 arrays
    #[arg(long, value_name = "C")]
    images: String,
    /// The column of prompts
    #[arg(long, value_name = "C")]
    prompts: String,
    /// A column of answers to train on; adds token_type_ids and labels
    #[arg(long, value_name = "C", alias = "suffix")]
    suffixes: Option<String>,
    /// A folder with preprocessor_config.json, tokenizer.json and tokenizer_config.json
    #[arg(long, value_name = "DIR")]
    model: PathBuf,
    /// Pad rows of tokens to the longest in the dataset, to max-length, or none
    #[arg(long, value_name = "TO", default_value = "longest")]
    padding: Padding,
    /// left or right [default: the tokenizer's]
    #[arg(long, value_name = "SIDE")]
    padding_side: Option<PaddingSide>,
    /// The most tokens in a row, image tokens included
    #[arg(long, value_name = "N")]
    max_length: Option<usize>,
    /// Cut the end of a row that is past --max-length, which is otherwise a bad cell
    #[arg(long, requires = "max_length")]
    truncate: bool,
    /// The tokens that stand for an image [default: the model's]
    #[arg(long, value_name = "N")]
    image_seq_length: Option<usize>,
    /// The token before the prompt [default: the tokenizer's]
    #[arg(long, value_name = "TOKEN")]
    bos_token: Option<String>,
    /// The token after the suffix [default: the tokenizer's]
    #[arg(long, value_name = "TOKEN")]
    eos_token: Option<String>,
    /// The token that pads [default: the tokenizer's]
    #[arg(long, value_name = "TOKEN")]
    pad_token: Option<String>,
    /// Resize tall images as Pillow did up to 12.1, not as Pillow 13
    #[arg(long)]
    horizontal_first: bool,
    #[command(flatten)]
    errors: Errors,
}

impl Args {
    fn options(&self, limits: Limits) -> ProcessorOptions {
        let order = match self.horizontal_first {
            true => PassOrder::HorizontalFirst,
            false => PassOrder::default(),
        };
        let mut options = ProcessorOptions::new(&self.images, &self.prompts)
            .with_padding(self.padding)
            .with_truncation(self.truncate)
            .with_pass_order(order)
            .with_threads(self.output.threads.count())
            .with_policy(self.errors.policy(limits));
        if let Some(column) = &self.suffixes {
            options = options.with_suffixes(column);
        }
        if let Some(side) = self.padding_side {
            options = options.with_padding_side(side);
        }
        if let Some(tokens) = self.max_length {
            options = options.with_max_length(tokens);
        }
        if let Some(tokens) = self.image_seq_length {
            options = options.with_image_seq_length(tokens);
        }
        if let Some(token) = &self.bos_token {
            options = options.with_bos_token(token);
        }
        if let Some(token) = &self.eos_token {
            options = options.with_eos_token(token);
        }
        if let Some(token) = &self.pad_token {
            options = options.with_pad_token(token);
        }
        options
    }
}

pub(crate) fn run(mut args: Args, limits: Limits) -> Outcome {
    args.output.settle(&mut args.input)?;
    let mut bad = BadCells::default();
    let dataset = args.input.dataset(limits)?;
    let processor = Processor::load(&args.model, &args.options(limits))?;
    let (out, options) = (&args.output.out, args.output.options());
    processor.process_dataset(&dataset, out, &options, bad.progress(dataset.num_rows()))?;
    report::wrote(dataset.num_rows(), out);
    bad.report();
    Ok(report::SUCCESS)
}
