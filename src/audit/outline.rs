//! What a pickle's opcodes show and its graph does not.

use crate::error::{Error, Result};
use crate::pickle::opcode::{self as op, Cursor};

/// The extent of one pickle, and how many persistent ids it would look up.
pub(super) struct Outline {
    pub(super) len: usize,
    pub(super) persistent_ids: usize,
}

impl Outline {
    /// Steps through the pickle at the start of `bytes`.
    ///
    /// Frames must hold whole opcodes, and end by STOP. `pickle.loads` ignores them as we do, but
    /// `pickle.load` drops the rest of a frame that is too short for a read, and so would go on
    /// to run other opcodes than those audited.
    pub(super) fn of(bytes: &[u8]) -> Result<Self> {
        let mut cursor = Cursor::new(bytes);
        let (mut frame_end, mut persistent_ids) = (0, 0);
        loop {
            let start = cursor.position();
            let opcode = cursor.skip_instruction()?;
            let end = cursor.position();
            let fits = match opcode {
                op::FRAME => frame_end <= start,
                op::STOP => frame_end <= end,
                _ => frame_end <= start || end <= frame_end,
            };
            if !fits {
                let message = "a frame does not fit its opcodes, so readers would disagree on them";
                return Err(Error::malformed(message).at_offset(start));
            }
            match opcode {
                op::FRAME => {
                    let digits = bytes[start + 1..end].iter().rev();
                    let len = digits.fold(0, |len, &byte| len << 8 | u64::from(byte));
                    frame_end = end.saturating_add(len.try_into().unwrap_or(usize::MAX));
                }
                op::PERSID | op::BINPERSID => persistent_ids += 1,
                op::STOP => {
                    return Ok(Self {
                        len: end,
                        persistent_ids,
                    });
                }
                _ => {}
            }
        }
    }
}

/// Copies of the five pickles with which torch's legacy layout starts. Raw storages follow them.
pub(crate) fn legacy_pickles(mut file: &[u8]) -> Result<Vec<Vec<u8>>> {
    let next = |number| {
        let outline = Outline::of(file)
            .map_err(|error| error.context(format_args!("pickle {number} of torch's 5")))?;
        let pickle;
        (pickle, file) = file.split_at(outline.len);
        Ok(pickle.to_vec())
    };
    (1..=5).map(next).collect()
}
