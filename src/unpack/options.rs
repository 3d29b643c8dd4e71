//! The options of inference, unpacking and extraction.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Classes;
use crate::{CellPolicy, CellReader};

/// What inference makes of values that share no Arrow type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Mixed {
    /// A struct with a child for each kind of value, of which one is set.
    #[default]
    Kinds,
    /// `arrow.json`.
    Json,
}

/// What inference makes of Pillow's images.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Images {
    /// A struct of `mode`, `palette` and a tensor of `pixels`.
    #[default]
    Pixels,
    /// A struct of `bytes`, a PNG file, and `path`, which Hugging Face datasets shows as an image.
    Png,
}

/// The options that decide types. A summary has those that it was made with.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Style {
    pub(crate) mixed: Mixed,
    pub(crate) images: Images,
}

impl Style {
    pub(crate) fn merge(&mut self, other: Self) {
        self.mixed = self.mixed.max(other.mixed);
        self.images = self.images.max(other.images);
    }
}

/// How to treat cells while inferring and unpacking.
///
/// ```
/// use arrow_pickle::unpack::Options;
/// use arrow_pickle::{CellPolicy, OnError};
///
/// let tolerant = CellPolicy::new().with_on_error(OnError::Null);
/// let options = Options::new().with_policy(tolerant).with_keep_pickles(true);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(crate) policy: CellPolicy,
    pub(crate) keep_pickles: bool,
    pub(crate) strict: bool,
    pub(crate) threads: Option<usize>,
    pub(crate) has_no_shortcuts: bool,
    pub(crate) style: Style,
    pub(crate) classes: Arc<Classes>,
    pub(crate) is_plain: bool,
    /// Whether a member of an enum that derives from `str`, `int` or `float` is its value.
    pub(crate) members_as_values: bool,
}

impl Options {
    /// The default limits; a bad cell is an error; no pickle is kept.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the limits on each cell, and what a cell does that is malformed, is past them or does
    /// not fit the plan.
    pub fn with_policy(mut self, policy: CellPolicy) -> Self {
        self.policy = policy;
        self
    }

    /// Sets whether each column that holds objects is followed by its original, named
    /// `<name>_pickle`.
    pub fn with_keep_pickles(mut self, keep: bool) -> Self {
        self.keep_pickles = keep;
        self
    }

    /// Sets whether any loss is an error, which leaves no output. Whoever drives an
    /// [`Unpacker`](super::Unpacker) calls [`Report::check_strict`](super::Report::check_strict).
    pub fn with_strict(mut self, strict: bool) -> Self {
        self.strict = strict;
        self
    }

    /// Sets the names for imported classes, whose pickles have only values.
    pub fn with_classes(mut self, classes: Classes) -> Self {
        self.classes = classes.into();
        self
    }

    /// Sets what inference makes of values that share no Arrow type.
    pub fn with_mixed(mut self, mixed: Mixed) -> Self {
        self.style.mixed = mixed;
        self
    }

    /// Sets what inference makes of images.
    pub fn with_images(mut self, images: Images) -> Self {
        self.style.images = images;
        self
    }

    /// Sets whether every column comes out as primitives, lists and structs alone, with text in
    /// place of the Null type.
    pub fn with_plain(mut self, plain: bool) -> Self {
        self.is_plain = plain;
        self
    }

    /// Sets how many threads work on a dataset. The default is the number of cores. The kernels
    /// over arrays and batches never start a thread.
    pub fn with_threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads.max(1));
        self
    }

    /// Sets whether decoding and filling take their shortcuts, as they do by default. Columns, plans,
    /// reports and errors are the same either way. See also
    /// [`Decoder::with_shortcuts`](crate::pickle::Decoder::with_shortcuts).
    pub fn with_shortcuts(mut self, shortcuts: bool) -> Self {
        self.has_no_shortcuts = !shortcuts;
        self
    }

    pub(crate) fn cell_reader(&self) -> CellReader {
        CellReader::new(self.policy).with_shortcuts(!self.has_no_shortcuts)
    }

    /// A reader for a job in which bad cells have no say.
    pub(crate) fn tolerant_reader(&self) -> CellReader {
        let policy = self.policy.with_on_error(crate::OnError::Null);
        CellReader::new(policy).with_shortcuts(!self.has_no_shortcuts)
    }
}
