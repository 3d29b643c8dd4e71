//! What the caller chooses, beside the model.

use std::str::FromStr;

use crate::column::CellPolicy;
use crate::error::{Error, Result};
use crate::limits::MAX_TOKENS;

use super::resize::PassOrder;

/// The length that rows of tokens are padded to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Padding {
    /// That of the longest row in the whole input, however it is split into batches and files.
    #[default]
    Longest,
    /// That of [`ProcessorOptions::with_max_length`].
    MaxLength,
    /// Rows are not padded.
    None,
}

/// Parses `longest`, `max_length` (or `max-length`) and `none`.
impl FromStr for Padding {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "longest" => Ok(Self::Longest),
            "max_length" | "max-length" => Ok(Self::MaxLength),
            "none" => Ok(Self::None),
            _ => Err(Error::invalid_argument(format_args!(
                "expected longest, max_length or none, found {name:?}"
            ))),
        }
    }
}

/// Where a row's padding goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PaddingSide {
    /// Before the tokens.
    Left,
    /// After the tokens.
    Right,
}

/// Parses `left` and `right`.
impl FromStr for PaddingSide {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "left" => Ok(Self::Left),
            "right" => Ok(Self::Right),
            _ => Err(Error::invalid_argument(format_args!(
                "expected left or right, found {name:?}"
            ))),
        }
    }
}

/// The columns that a [`Processor`](super::Processor) reads, and how it treats them.
///
/// ```
/// use arrow_pickle::vision::{Padding, ProcessorOptions};
///
/// let training = ProcessorOptions::new("image", "question")
///     .with_suffixes("answer")
///     .with_padding(Padding::MaxLength)
///     .with_max_length(384)
///     .with_truncation(true);
/// ```
#[derive(Clone, Debug)]
pub struct ProcessorOptions {
    pub(super) images: String,
    pub(super) prompts: String,
    pub(super) suffixes: Option<String>,
    pub(super) padding: Padding,
    pub(super) padding_side: Option<PaddingSide>,
    pub(super) max_length: Option<usize>,
    pub(super) truncation: bool,
    pub(super) image_seq_length: Option<usize>,
    pub(super) bos_token: Option<String>,
    pub(super) eos_token: Option<String>,
    pub(super) pad_token: Option<String>,
    pub(super) pass_order: PassOrder,
    pub(super) policy: CellPolicy,
    pub(super) threads: Option<usize>,
}

impl ProcessorOptions {
    /// The defaults, for the top-level columns with these names.
    pub fn new(images: impl Into<String>, prompts: impl Into<String>) -> Self {
        Self {
            images: images.into(),
            prompts: prompts.into(),
            suffixes: None,
            padding: Padding::default(),
            padding_side: None,
            max_length: None,
            truncation: false,
            image_seq_length: None,
            bos_token: None,
            eos_token: None,
            pad_token: None,
            pass_order: PassOrder::default(),
            policy: CellPolicy::new(),
            threads: None,
        }
    }

    /// Names a column of answers to train on, which adds `token_type_ids` and `labels`.
    pub fn with_suffixes(mut self, column: impl Into<String>) -> Self {
        self.suffixes = Some(column.into());
        self
    }

    /// Sets the length that rows are padded to. The default is that of the longest.
    pub fn with_padding(mut self, padding: Padding) -> Self {
        self.padding = padding;
        self
    }

    /// Sets where padding goes, in place of the tokenizer's side.
    pub fn with_padding_side(mut self, side: PaddingSide) -> Self {
        self.padding_side = Some(side);
        self
    }

    /// Sets the most tokens in a row, image tokens included. A longer row is a bad cell, unless
    /// [truncation](Self::with_truncation) is on.
    pub fn with_max_length(mut self, tokens: usize) -> Self {
        self.max_length = Some(tokens);
        self
    }

    /// Sets whether a row past the [most tokens](Self::with_max_length) loses those at its end.
    /// A row that would lose an image token is still a bad cell.
    pub fn with_truncation(mut self, truncation: bool) -> Self {
        self.truncation = truncation;
        self
    }

    /// Sets how many tokens stand for an image, in place of the model's `image_seq_length`.
    pub fn with_image_seq_length(mut self, tokens: usize) -> Self {
        self.image_seq_length = Some(tokens);
        self
    }

    /// Sets the token before the prompt, in place of the tokenizer's `bos_token`.
    pub fn with_bos_token(mut self, token: impl Into<String>) -> Self {
        self.bos_token = Some(token.into());
        self
    }

    /// Sets the token after the suffix, in place of the tokenizer's `eos_token`.
    pub fn with_eos_token(mut self, token: impl Into<String>) -> Self {
        self.eos_token = Some(token.into());
        self
    }

    /// Sets the token that pads, in place of the tokenizer's `pad_token`.
    pub fn with_pad_token(mut self, token: impl Into<String>) -> Self {
        self.pad_token = Some(token.into());
        self
    }

    /// Sets which version of Pillow the resizing of tall images equals. The default is 13.
    pub fn with_pass_order(mut self, order: PassOrder) -> Self {
        self.pass_order = order;
        self
    }

    /// Sets the limits on each cell, and what a bad image, prompt or suffix does. What an image takes
    /// while it is converted and resized counts towards [`max_expansion`](crate::Limits::max_expansion).
    pub fn with_policy(mut self, policy: CellPolicy) -> Self {
        self.policy = policy;
        self
    }

    /// Sets how many threads work on a dataset. The default is the number of cores.
    pub fn with_threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads.max(1));
        self
    }

    pub(super) fn pads(&self) -> bool {
        self.padding != Padding::None
    }

    /// Checks that the options go together, for a model with this many tokens for an image.
    pub(super) fn check(&self, image_tokens: usize) -> Result<()> {
        let message = match self.max_length {
            _ if !(1..=MAX_TOKENS).contains(&image_tokens) => {
                format!("image_seq_length must be from 1 to {MAX_TOKENS}, not {image_tokens}")
            }
            None if self.truncation || self.padding == Padding::MaxLength => {
                "truncation and padding to max_length need max_length (--max-length)".to_owned()
            }
            Some(most) if most < image_tokens => {
                format!("a max_length of {most} would cut image tokens: there are {image_tokens}")
            }
            Some(most) if most > MAX_TOKENS => format!("max_length must be {MAX_TOKENS} at most"),
            _ => return Ok(()),
        };
        Err(Error::invalid_argument(message))
    }
}
