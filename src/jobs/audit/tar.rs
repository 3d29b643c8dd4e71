//! Tar archives, which an audit does not read.

use crate::error::{Error, Result};

/// Refuses a file that is also a tar archive. `torch.load` tries that first, and would unpickle
/// its members.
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
