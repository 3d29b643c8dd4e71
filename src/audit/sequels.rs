//! The ways in which Python can read on where one pickle's own opcodes stop.

use super::auditor::{Auditor, Loader};
use crate::error::{Error, Result};
use crate::pickle::opcode::{self as op, Cursor};

/// Pickles of more bytes than this are not copied to be read as one.
const MOST_JOINED: usize = 256 << 20;

impl Auditor {
    /// Whether pickles that end at these offsets of `file` are as harmless to one `Unpickler`, which
    /// keeps its memo from one to the next, as to a `pickle.load` for each.
    pub(super) fn are_clean_with_one_memo(&self, file: &[u8], ends: &[usize]) -> bool {
        if file.len() > MOST_JOINED {
            return false;
        }
        let mut joined = file.to_vec();
        for &end in &ends[..ends.len() - 1] {
            joined[end - 1] = op::POP;
        }
        let mut other = self.with_same_options();
        other.pickle(&joined, Loader::Pickle).is_ok() && other.finish().is_clean()
    }
}

/// Checks that `pickle.load`, which takes the data of joblib's first array for more opcodes, would
/// import and call nothing there. Since joblib 1.2 the data starts with a byte that is no opcode.
pub(super) fn check_not_opcodes(bytes: &[u8], data_start: usize) -> Result<()> {
    let data = &bytes[data_start..];
    let mut cursor = Cursor::new(data);
    loop {
        let start = cursor.position();
        match cursor.skip_instruction() {
            Ok(op::STOP) | Err(_) => return Ok(()),
            Ok(op::GLOBAL | op::INST)
                if str::from_utf8(&data[start..cursor.position()]).is_err() =>
            {
                return Ok(());
            }
            // The wrapper is then on top of the stack, where these need a string or arguments.
            Ok(op::STACK_GLOBAL | op::REDUCE | op::NEWOBJ | op::NEWOBJ_EX) if start == 0 => {
                return Ok(());
            }
            Ok(op::GLOBAL | op::INST | op::STACK_GLOBAL | op::EXT1 | op::EXT2 | op::EXT4)
            | Ok(op::REDUCE | op::NEWOBJ | op::NEWOBJ_EX | op::OBJ | op::BUILD) => {
                let message = "pickle.load would take the data of joblib's array for imports or \
                    calls, so readers would disagree on the file";
                return Err(Error::malformed(message).at_offset(data_start + start));
            }
            Ok(_) => {}
        }
    }
}
