//! Pillow's images.

pub(crate) mod png;

use super::{Entry, Form};
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::pickle::{Collection, Entries, Global, Items, Writer, opcode as op};
use crate::python::reduction::Reduction;
use crate::python::{Data, Leaf, Leaves, Plain, RichRecord};
use crate::tensor::{ByteOrder, DType, Tensor};

#[rustfmt::skip]
pub(super) const ENTRIES: &[Entry] = &[
    Entry::new("PIL.Image", "Image").allowed_as(Form::Image),
    Entry::new("PIL.AvifImagePlugin", "AvifImageFile").allowed_as(Form::Image),
    Entry::new("PIL.BmpImagePlugin", "BmpImageFile DibImageFile").allowed_as(Form::Image),
    Entry::new("PIL.GifImagePlugin", "GifImageFile").allowed_as(Form::Image),
    Entry::new("PIL.Jpeg2KImagePlugin", "Jpeg2KImageFile").allowed_as(Form::Image),
    Entry::new("PIL.JpegImagePlugin", "JpegImageFile").allowed_as(Form::Image),
    Entry::new("PIL.MpoImagePlugin", "MpoImageFile").allowed_as(Form::Image),
    Entry::new("PIL.PngImagePlugin", "PngImageFile").allowed_as(Form::Image),
    Entry::new("PIL.PngImagePlugin", "iTXt").allowed_as(Form::Instance),
    Entry::new("PIL.PpmImagePlugin", "PpmImageFile").allowed_as(Form::Image),
    Entry::new("PIL.TgaImagePlugin", "TgaImageFile").allowed_as(Form::Image),
    Entry::new("PIL.TiffImagePlugin", "TiffImageFile IFDRational").allowed_as(Form::Image),
    Entry::new("PIL.WebPImagePlugin", "WebPImageFile").allowed_as(Form::Image),
    Entry::new("PIL.*", "*").read_by(image),
];

pub(crate) const CLASS: &str = "PIL.Image.Image";

fn image<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    Some(Data::Rich(Box::new(Image::of(call)?)))
}

/// A `PIL.Image.Image`, or an opened image file. Its pixels are borrowed from the pickle.
#[derive(Clone, Copy, Debug)]
pub struct Image<'g> {
    class: Global<'g>,
    info: Entries<'g>,
    mode: &'g str,
    width: u32,
    height: u32,
    palette: Option<Items<'g>>,
    pixels: &'g [u8],
}

impl<'g> Image<'g> {
    /// The state is `[info, mode, size, palette, pixels]`; opened files append more.
    pub(crate) fn of(call: &Reduction<'g>) -> Option<Self> {
        let class = call.callable.as_global().filter(|_| call.is_bare())?;
        let ([info, mode, size, palette, pixels], _) =
            call.object.state()?.as_sequence()?.split()?;
        let [width, height] = size.as_sequence()?.exactly()?;
        let palette = match palette.as_sequence() {
            Some(levels)
                if levels.len() <= 768
                    && levels.len().is_multiple_of(3)
                    && levels
                        .iter()
                        .all(|level| matches!(level.as_i64(), Some(0..=255))) =>
            {
                Some(levels)
            }
            _ if palette.is_none() => None,
            _ => return None,
        };
        let image = Self {
            class,
            info: info.as_dict()?,
            mode: mode.as_str()?,
            width: width.as_i64()?.try_into().ok()?,
            height: height.as_i64()?.try_into().ok()?,
            palette,
            pixels: pixels.as_bytes()?,
        };
        (image.row_len()?.checked_mul(image.height as usize)? == image.pixels.len())
            .then_some(image)
    }

    /// `PIL.Image.Image`, or a subclass such as `PIL.PngImagePlugin.PngImageFile`.
    pub fn class(&self) -> Global<'g> {
        self.class
    }

    /// The `info` dict, which holds things such as `transparency` and `dpi`.
    pub fn info(&self) -> Entries<'g> {
        self.info
    }

    /// The mode, such as `RGB`, `L` or `P`.
    pub fn mode(&self) -> &'g str {
        self.mode
    }

    /// The width in pixels.
    pub fn width(&self) -> u32 {
        self.width
    }

    /// The height in pixels.
    pub fn height(&self) -> u32 {
        self.height
    }

    /// The palette, if there is one: red, green and blue for each entry in turn.
    pub fn palette(&self) -> Option<impl ExactSizeIterator<Item = u8> + use<'g>> {
        Some(
            self.palette?
                .iter()
                .map(|level| level.as_i64().unwrap_or(0) as u8),
        )
    }

    /// What `tobytes()` gives: channels interleaved, top row first. Mode `1` packs each row into
    /// whole bytes, high bit first.
    pub fn pixels(&self) -> &'g [u8] {
        self.pixels
    }

    /// The pixels as height by width by channels, borrowed in every mode but `1`, which gives
    /// `uint8` levels of 0 and 255.
    ///
    /// # Errors
    ///
    /// If the shape is too large for this machine's addresses.
    pub fn to_tensor(&self) -> Result<Tensor<'g>> {
        let (dtype, channels) = layout(self.mode).unwrap_or((DType::UInt8, 1));
        let (height, width) = (self.height as usize, self.width as usize);
        let tensor = if self.mode == "1" {
            let rows = self.pixels.chunks(width.div_ceil(8).max(1));
            let levels = rows.flat_map(|row| {
                (0..width).map(|x| {
                    if row[x / 8] << (x % 8) >= 0x80 {
                        255
                    } else {
                        0
                    }
                })
            });
            Tensor::try_new(dtype, &[height, width, 1], Vec::from_iter(levels))?
        } else {
            Tensor::try_new(dtype, &[height, width, channels], self.pixels)?
        };
        let order = if self.mode == "I;16B" {
            ByteOrder::Big
        } else {
            ByteOrder::Little
        };
        Ok(tensor.with_byte_order(order).with_limits(self.limits()))
    }

    fn limits(&self) -> Limits {
        *self.info.graph().limits()
    }

    fn palette_leaf(&self) -> Leaf<'g> {
        let levels = self.palette().map(Vec::from_iter);
        let tensor =
            levels.and_then(|levels| Tensor::try_new(DType::UInt8, &[levels.len()], levels).ok());
        tensor.map_or(Leaf::None, Leaf::Packed)
    }

    fn row_len(&self) -> Option<usize> {
        if self.mode == "1" {
            return Some(self.width.div_ceil(8) as usize);
        }
        let (dtype, channels) = layout(self.mode)?;
        (self.width as usize).checked_mul(dtype.width() * channels)
    }
}

impl<'g> RichRecord<'g> for Image<'g> {
    fn class(&self) -> &'static str {
        CLASS
    }

    fn cost(&self) -> usize {
        self.pixels.len() + self.palette.map_or(0, |levels| levels.len())
    }

    fn fields(&self) -> Option<Leaves<'g>> {
        Some(vec![
            ("mode", Leaf::Str(self.mode)),
            ("palette", self.palette_leaf()),
            ("pixels", Leaf::Packed(self.elements()?)),
        ])
    }

    /// The arguments of `Image.frombytes`, and the palette.
    fn plain(&self) -> Result<Plain<'g>> {
        let size = Tensor::from_slice(&[2], &[self.width, self.height])?.into_owned();
        let fields = vec![
            ("mode", Leaf::Str(self.mode)),
            ("size", Leaf::Packed(size)),
            ("data", Leaf::Bytes(self.pixels)),
            ("palette", self.palette_leaf()),
        ];
        Ok(Plain::Object(self.class.into(), fields))
    }

    fn summary(&self) -> Option<String> {
        Some(format!("{}, {}x{}", self.mode, self.width, self.height))
    }

    fn elements(&self) -> Option<Tensor<'g>> {
        self.to_tensor().ok()
    }

    fn element_type(&self) -> Option<DType> {
        Some(sample_layout(self.mode).ok()?.0)
    }

    fn is_subclass(&self) -> bool {
        self.class.parts() != ("PIL.Image", "Image")
    }

    fn has_attributes(&self) -> bool {
        !self.info.is_empty()
    }
}

/// Writes an image without `info`. `pixels` are as [`Image::to_tensor`] gives them.
pub(crate) fn write(
    w: &mut Writer<'_>,
    mode: &str,
    palette: Option<&[u8]>,
    pixels: &Tensor<'_>,
) -> Result<()> {
    let (dtype, channels) = sample_layout(mode)?;
    let (&[height, width, found], true) = (pixels.shape(), *pixels.dtype() == dtype) else {
        return Err(Error::mismatch(format_args!(
            "these are no pixels of mode {mode:?}"
        )));
    };
    if found != channels {
        let message = format_args!("mode {mode:?} has {channels} channels, not {found}");
        return Err(Error::mismatch(message));
    }
    let mut bytes = pixels.to_packed_bytes()?;
    match mode {
        "1" => {
            let bit = |(x, level): (usize, &u8)| u8::from(*level != 0) << (7 - x);
            let eights = bytes.chunks(width.max(1)).flat_map(|row| row.chunks(8));
            bytes = eights
                .map(|eight| eight.iter().enumerate().map(bit).sum::<u8>())
                .collect();
        }
        "I;16B" => bytes.to_mut().chunks_mut(2).for_each(<[u8]>::reverse),
        _ => {}
    }
    w.global("PIL.Image", "Image");
    w.raw(&[op::EMPTY_TUPLE, op::NEWOBJ]);
    w.begin(Collection::List);
    w.op(op::EMPTY_DICT);
    w.str(mode);
    [width, height]
        .into_iter()
        .for_each(|side| w.i128(side as i128));
    w.end_tuple(2);
    match palette {
        Some(levels) => {
            w.begin(Collection::List);
            levels.iter().for_each(|&level| w.int(level.into()));
            w.end(Collection::List);
        }
        None => w.none(),
    }
    w.bytes(&bytes);
    w.end(Collection::List);
    w.op(op::BUILD);
    Ok(())
}

/// The dtype and the channels of [`Image::to_tensor`] in `mode`.
pub(crate) fn sample_layout(mode: &str) -> Result<(DType, usize)> {
    let known = layout(mode).or((mode == "1").then_some((DType::UInt8, 1)));
    known.ok_or_else(|| Error::mismatch(format_args!("Pillow has no mode {mode:.20?}")))
}

/// The type of a sample and the number of channels, for every mode but `1`.
fn layout(mode: &str) -> Option<(DType, usize)> {
    Some(match mode {
        "L" | "P" => (DType::UInt8, 1),
        "LA" | "La" | "PA" => (DType::UInt8, 2),
        "RGB" | "YCbCr" | "LAB" | "HSV" => (DType::UInt8, 3),
        "RGBA" | "RGBa" | "RGBX" | "CMYK" => (DType::UInt8, 4),
        "I;16" | "I;16L" | "I;16B" | "I;16N" => (DType::UInt16, 1),
        "I" => (DType::Int32, 1),
        "F" => (DType::Float32, 1),
        _ => return None,
    })
}
