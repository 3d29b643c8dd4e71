//! numpy's `.npy` format, for dtypes that a code describes.
//!
//! The `npyz` crate is not safe on a stranger's file. Its header parser takes twice as long for each
//! nested bracket, over 5 s on a file of 126 bytes, and it allocates the declared length of the
//! header, up to 4 GiB, before it reads any.

use crate::error::{Error, Result};
use crate::tensor::{DType, Tensor};

const MAGIC: &[u8] = b"\x93NUMPY";
const ALIGNMENT: usize = 64;

/// What comes before the elements of an array in C order.
pub(super) fn header(code: &str, shape: &[usize]) -> Vec<u8> {
    let shape = String::from_iter(shape.iter().map(|len| format!("{len}, ")));
    let text = format!("{{'descr': '{code}', 'fortran_order': False, 'shape': ({shape}), }}");
    let before = MAGIC.len() + 4;
    let len = (before + text.len() + 1).next_multiple_of(ALIGNMENT) - before;
    let text = format!("{text:0$}\n", len - 1);
    [MAGIC, &[1, 0], &(len as u16).to_le_bytes(), text.as_bytes()].concat()
}

pub(super) fn read(mut file: Vec<u8>) -> Result<Tensor<'static>> {
    let damaged = || Error::malformed("not a .npy file, or one of a structured dtype");
    let (text, start) = split(&file).ok_or_else(damaged)?;
    let (code, fortran, shape) = fields(text).ok_or_else(damaged)?;
    let (dtype, order) = DType::parse(code)?;
    file.drain(..start);
    let tensor = match fortran {
        true => Tensor::try_new_fortran(dtype, &shape, file),
        false => Tensor::try_new(dtype, &shape, file),
    };
    Ok(tensor?.with_byte_order(order))
}

/// The header's text, and the offset of the elements.
fn split(file: &[u8]) -> Option<(&str, usize)> {
    let (len, rest) = match *file.strip_prefix(MAGIC)? {
        [1, _, a, b, ref rest @ ..] => (u32::from_le_bytes([a, b, 0, 0]), rest),
        [2 | 3, _, a, b, c, d, ref rest @ ..] => (u32::from_le_bytes([a, b, c, d]), rest),
        _ => return None,
    };
    let (text, elements) = rest.split_at_checked(len.try_into().ok()?)?;
    Some((str::from_utf8(text).ok()?, file.len() - elements.len()))
}

fn fields(text: &str) -> Option<(&str, bool, Vec<usize>)> {
    let after = |key| Some(text.split_once(key)?.1.trim_start());
    let (code, _) = after("'descr':")?.strip_prefix('\'')?.split_once('\'')?;
    let fortran = after("'fortran_order':")?.starts_with("True");
    let (shape, _) = after("'shape':")?.strip_prefix('(')?.split_once(')')?;
    let lengths = shape
        .split(',')
        .map(str::trim)
        .filter(|len| !len.is_empty());
    let shape = lengths.map(|len| len.parse().ok()).collect::<Option<_>>()?;
    Some((code, fortran, shape))
}
