//! Pillow images and `uint8` arrays as interleaved RGB, with transparency laid over white.

use crate::error::{Error, Result};
use crate::limits::Budget;
use crate::pickle::Value;
use crate::python::Image;
use crate::tensor::{DType, Tensor};

use super::resize::Size;

type Pixel = [u8; 3];

const WHITE: Pixel = [255; 3];

/// The image's pixels: borrowed if they are RGB already, and otherwise made in `scratch`.
pub(super) fn from_image<'a>(
    image: &Image<'a>,
    scratch: &'a mut Vec<Pixel>,
    budget: &mut Budget,
) -> Result<(&'a [u8], Size)> {
    let size = checked(image.height() as usize, image.width() as usize, budget)?;
    let bytes = image.pixels();
    let clear = image.info().get("transparency").filter(|v| !v.is_none());
    // On loading, Pillow makes a grey image that has a palette an indexed one.
    let has_palette = image.palette().is_some_and(|levels| levels.len() > 0);
    let mode = match image.mode() {
        "L" if has_palette => "P",
        "LA" if has_palette => "PA",
        mode => mode,
    };
    scratch.clear();
    match mode {
        "RGB" => match clear.map(clear_colour).transpose()? {
            None => return Ok((bytes, size)),
            Some(clear) => convert(bytes, scratch, |v| if v == clear { WHITE } else { v }),
        },
        "RGBA" => convert(bytes, scratch, from_rgba),
        "CMYK" => convert(bytes, scratch, |[c, m, y, k]| {
            [c, m, y].map(|ink| scale(255 - ink, 255 - k))
        }),
        "1" | "L" => {
            let clear = clear
                .map(clear_colour)
                .transpose()?
                .map(|[level, ..]| level);
            let grey = |[v]: [u8; 1]| if Some(v) == clear { WHITE } else { [v; 3] };
            convert(&image.to_tensor()?.to_packed_bytes()?, scratch, grey);
        }
        "LA" => convert(bytes, scratch, |[v, alpha]| over_white([v; 3], alpha)),
        "P" => {
            let palette = palette(image, clear)?;
            convert(bytes, scratch, |[index]| palette[usize::from(index)]);
        }
        "PA" => {
            let palette = palette(image, None)?;
            convert(bytes, scratch, |[index, alpha]| {
                over_white(palette[usize::from(index)], alpha)
            });
        }
        _ => {
            return Err(Error::unsupported(format_args!(
                "an image of mode {mode} cannot be made RGB; \
                 the modes that can are 1, L, LA, P, PA, RGB, RGBA and CMYK"
            )));
        }
    }
    Ok((scratch.as_flattened(), size))
}

/// As [`from_image`], for a grey, RGB or RGBA array with its channels first or last.
pub(super) fn from_array<'a>(
    array: &'a Tensor<'_>,
    scratch: &'a mut Vec<Pixel>,
    budget: &mut Budget,
) -> Result<(&'a [u8], Size)> {
    if *array.dtype() != DType::UInt8 {
        let dtype = array.dtype();
        return Err(Error::mismatch(format_args!(
            "expected an array of uint8, found {dtype}"
        )));
    }
    // Where either end could be the channels, transformers takes the first.
    let (axes, height, width, channels): (&[usize], _, _, _) = match *array.shape() {
        [height, width] => (&[0, 1], height, width, 1),
        [channels @ (1 | 3 | 4), height, width] => (&[1, 2, 0], height, width, channels),
        [height, width, channels @ (1 | 3 | 4)] => (&[0, 1, 2], height, width, channels),
        ref shape => {
            return Err(Error::mismatch(format_args!(
                "an array of shape {shape:?} is not one image: expected height by width, \
                 with or without 1, 3 or 4 channels first or last"
            )));
        }
    };
    let size = checked(height, width, budget)?;
    if let Some(bytes) = array
        .as_packed_bytes()
        .filter(|_| channels == 3 && axes.is_sorted())
    {
        return Ok((bytes, size));
    }
    scratch.clear();
    match array.as_packed_bytes().filter(|_| channels == 3) {
        Some(planes) => {
            let (red, rest) = planes.split_at(planes.len() / 3);
            let (green, blue) = rest.split_at(red.len());
            let pixels = red.iter().zip(green).zip(blue);
            scratch.extend(pixels.map(|((&red, &green), &blue)| [red, green, blue]));
        }
        None => {
            let interleaved = array.clone().permute(axes)?;
            let bytes = interleaved.to_packed_bytes()?;
            match channels {
                1 => convert(&bytes, scratch, |[level]| [level; 3]),
                3 => scratch.extend_from_slice(bytes.as_chunks().0),
                _ => convert(&bytes, scratch, from_rgba),
            }
        }
    }
    Ok((scratch.as_flattened(), size))
}

/// Refuses an empty image, and pays for the RGB form of any other.
fn checked(height: usize, width: usize, budget: &mut Budget) -> Result<Size> {
    let size = Size { height, width };
    if height == 0 || width == 0 {
        return Err(Error::unsupported(format_args!(
            "the image is empty: {size}"
        )));
    }
    budget.spend(size.samples() as u64).map(|()| size)
}

fn convert<const N: usize>(bytes: &[u8], out: &mut Vec<Pixel>, pixel: impl Fn([u8; N]) -> Pixel) {
    out.extend(bytes.as_chunks().0.iter().copied().map(pixel));
}

/// `level * part / 255`, rounded.
fn scale(level: u8, part: u8) -> u8 {
    ((u16::from(level) * u16::from(part) + 127) / 255) as u8
}

fn over_white(pixel: Pixel, alpha: u8) -> Pixel {
    pixel.map(|level| scale(level, alpha) + (255 - alpha))
}

fn from_rgba([red, green, blue, alpha]: [u8; 4]) -> Pixel {
    over_white([red, green, blue], alpha)
}

/// The colour that `info["transparency"]` names. Pillow looks only at the low byte of a level.
fn clear_colour(clear: Value<'_>) -> Result<Pixel> {
    let level = |value: Value<'_>| value.as_i64().map(|level| level as u8);
    let colour = || {
        let [red, green, blue] = clear.as_sequence()?.exactly()?.map(level);
        Some([red?, green?, blue?])
    };
    let grey = level(clear).map(|level| [level; 3]);
    grey.or_else(colour)
        .ok_or_else(|| bad_transparency("a level or three"))
}

/// The colour of each index, which is black past the end of the image's palette.
fn palette(image: &Image<'_>, clear: Option<Value<'_>>) -> Result<[Pixel; 256]> {
    let mut colours = [[0; 3]; 256];
    let levels = image.palette().into_iter().flatten();
    for (slot, level) in colours.as_flattened_mut().iter_mut().zip(levels) {
        *slot = level;
    }
    match clear.map(|clear| (clear.as_usize(), clear.as_bytes())) {
        None => {}
        Some((Some(index @ ..256), _)) => colours[index] = WHITE,
        Some((_, Some(alphas))) if alphas.len() <= 256 => {
            for (colour, &alpha) in colours.iter_mut().zip(alphas) {
                *colour = over_white(*colour, alpha);
            }
        }
        Some(_) => return Err(bad_transparency("a palette index, or a byte for each")),
    }
    Ok(colours)
}

fn bad_transparency(expected: &str) -> Error {
    let error = Error::malformed(format_args!("expected {expected}"));
    error.under_key("transparency").under_key("info")
}
