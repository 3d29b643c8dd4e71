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
pub(super) fn legacy_pickles(mut file: &[u8]) -> Result<Vec<Vec<u8>>> {
    let next = |number| {
        let outline = Outline::of(file)
            .map_err(|error| error.context(format_args!("pickle {number} of torch's 5")))?;
        let pickle;
        (pickle, file) = file.split_at(outline.len);
        Ok(pickle.to_vec())
    };
    (1..=5).map(next).collect()
}

/// Refuses a file that is also a tar archive. `torch.load` tries that first, and would unpickle
/// its members.
#[cfg(any(feature = "checkpoint", feature = "parquet"))]
pub(super) fn refuse_tar(file: &[u8]) -> Result<()> {
    let Some(header) = file.first_chunk::<512>() else {
        return Ok(());
    };
    let field = &header[148..156];
    let stated = match field {
        [0x80, digits @ ..] => digits.iter().fold(0, |n, &byte| n << 8 | i64::from(byte)),
        [0xff, digits @ ..] => digits.iter().fold(-1, |n, &byte| n << 8 | i64::from(byte)),
        _ => {
            // As leniently as Python's `int`, which takes signs, spaces and underscores.
            let text = field.iter().take_while(|&&byte| byte != 0);
            let sign = if text.clone().any(|&b| b == b'-') {
                -1
            } else {
                1
            };
            let digits = text.filter(|byte| matches!(byte, b'0'..=b'7'));
            sign * digits.fold(0, |n, &byte| n << 3 | i64::from(byte - b'0'))
        }
    };
    let rest = || header[..148].iter().chain(&header[156..]);
    let unsigned: i64 = rest().map(|&byte| i64::from(byte)).sum();
    let signed: i64 = rest().map(|&byte| i64::from(byte as i8)).sum();
    match [unsigned, signed].contains(&(stated - 256)) {
        true => Err(Error::unsupported(
            "the file starts with a tar header, and tar archives cannot be audited",
        )),
        false => Ok(()),
    }
}
