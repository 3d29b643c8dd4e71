//! What a checkpoint holds.

use super::{Class, Column, Inspection, ObjectColumn, Tally, TensorEntry, VERSION};
use crate::checkpoint::{Checkpoint, NamedTensor};
use crate::error::Result;
use crate::unpack::Summary;
use crate::unpack::types::Type;

/// The one column of a checkpoint.
const COLUMN: &str = "checkpoint";

/// Tells what is in a checkpoint: the class of its object, and its tensors, none of which is read.
///
/// # Errors
///
/// As for [`Checkpoint::tensors`].
pub fn inspect_checkpoint(checkpoint: &Checkpoint) -> Result<Inspection> {
    let total = Tally::of_cell(checkpoint.file_len());
    let class = checkpoint.graph()?.root().class_name().to_string();
    let entry = |tensor: &NamedTensor| TensorEntry {
        name: tensor.name().to_owned(),
        dtype: tensor.dtype().map(ToString::to_string),
        shape: tensor.shape().map(Vec::from),
        unreadable: tensor.unreadable().map(str::to_owned),
    };
    Ok(Inspection {
        arrow_pickle_inspect: VERSION,
        files: 1,
        rows: 1,
        bytes: total.bytes,
        columns: vec![Column {
            name: COLUMN.to_owned(),
            data_type: Type::Pickle.to_string(),
            partition: false,
        }],
        object_columns: vec![ObjectColumn {
            column: vec![COLUMN.to_owned()],
            total,
            classes: vec![Class {
                class,
                tally: total,
            }],
            unpacks_to: "a row per tensor: name, dtype, shape, data".to_owned(),
            ..ObjectColumn::default()
        }],
        tensors: Some(checkpoint.tensors()?.iter().map(entry).collect()),
        counted_rows: None,
        plan: Summary::new().plan(),
    })
}
