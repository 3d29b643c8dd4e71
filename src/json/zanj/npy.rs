//! numpy's `.npy` format, for dtypes that a code describes.

use crate::error::Result;
use crate::tensor::Tensor;
use crate::tensor::npy::{Header, MAGIC};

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
    let header = Header::parse(&file)?;
    let (dtype, shape) = (header.dtype, header.shape);
    file.drain(..header.len);
    let tensor = match header.is_fortran {
        true => Tensor::try_new_fortran(dtype, &shape, file),
        false => Tensor::try_new(dtype, &shape, file),
    };
    Ok(tensor?.with_byte_order(header.order))
}
