//! What a pickle's opcodes show and its graph does not.

use crate::error::{Error, Result};
use crate::pickle::Gap;
use crate::pickle::opcode::{self as op, Cursor};

/// Steps through the pickle at the start of `bytes`. Gives its length, and how many persistent ids
/// it would look up.
///
/// Frames must hold whole opcodes, and end by STOP. `pickle.loads` ignores them as we do, but
/// `pickle.load` drops the rest of a frame that is too short for a read, and so would go on to run
/// other opcodes than those audited.
///
/// Its `gaps` are stepped over. Those that are pickles are held to the same rule.
pub(super) fn outline(bytes: &[u8], mut gaps: &[Gap]) -> Result<(usize, usize)> {
    let mut cursor = Cursor::new(bytes);
    let (mut frame_end, mut persistent_ids) = (0, 0);
    loop {
        if let Some(gap) = gaps
            .first()
            .filter(|gap| gap.range.start == cursor.position())
        {
            if frame_end > gap.range.start {
                return Err(misfit(gap.range.start));
            }
            if gap.is_pickle {
                let inner = outline(&bytes[gap.range.clone()], &[]);
                persistent_ids += inner.map_err(|error| error.after_bytes(gap.range.start))?.1;
            }
            cursor.skip_bytes(gap.range.len())?;
            gaps = &gaps[1..];
        }
        let start = cursor.position();
        let opcode = cursor.skip_instruction()?;
        let end = cursor.position();
        match opcode {
            op::STOP if frame_end <= end => return Ok((end, persistent_ids)),
            op::FRAME if frame_end <= start => {
                let digits = bytes[start + 1..end].iter().rev();
                let len = digits.fold(0, |len, &byte| len << 8 | u64::from(byte));
                frame_end = end.saturating_add(len.try_into().unwrap_or(usize::MAX));
            }
            _ if matches!(opcode, op::STOP | op::FRAME)
                || (start < frame_end && frame_end < end) =>
            {
                return Err(misfit(start));
            }
            op::PERSID | op::BINPERSID => persistent_ids += 1,
            _ => {}
        }
    }
}

fn misfit(offset: usize) -> Error {
    let message = "a frame does not fit its opcodes, so readers would disagree on them";
    Error::malformed(message).at_offset(offset)
}

/// Copies of the five pickles with which torch's legacy layout starts. Raw storages follow them.
pub(crate) fn legacy_pickles(mut file: &[u8]) -> Result<Vec<Vec<u8>>> {
    let next = |number| {
        let (len, _) = outline(file, &[])
            .map_err(|error| error.context(format_args!("pickle {number} of torch's 5")))?;
        let pickle;
        (pickle, file) = file.split_at(len);
        Ok(pickle.to_vec())
    };
    (1..=5).map(next).collect()
}
