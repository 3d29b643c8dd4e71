//! Images as PNG files, and back.

use std::io::Cursor;

use ::png::{self, BitDepth, ColorType};

use super::Image;
use crate::error::{Error, ErrorKind, Result};
use crate::limits::Budget;
use crate::pickle::Writer;
use crate::tensor::{ByteOrder, Tensor};

/// The modes that Pillow reads back from a PNG file as they were.
const MODES: [(&str, ColorType, BitDepth); 7] = [
    ("1", ColorType::Grayscale, BitDepth::One),
    ("L", ColorType::Grayscale, BitDepth::Eight),
    ("LA", ColorType::GrayscaleAlpha, BitDepth::Eight),
    ("P", ColorType::Indexed, BitDepth::Eight),
    ("RGB", ColorType::Rgb, BitDepth::Eight),
    ("RGBA", ColorType::Rgba, BitDepth::Eight),
    ("I;16", ColorType::Grayscale, BitDepth::Sixteen),
];

impl Image<'_> {
    /// Appends a PNG file of the same mode, pixels, palette and transparency.
    pub(crate) fn write_png(&self, out: &mut Vec<u8>) -> Result<()> {
        let unfit = |why: &dyn std::fmt::Display| {
            let message = format_args!("PNG cannot hold this image: {why}; leave out --images png");
            Error::unsupported(message)
        };
        let (_, color, depth) = (MODES.iter().find(|known| known.0 == self.mode))
            .ok_or_else(|| unfit(&format_args!("its mode is {}", self.mode)))?;
        let mut encoder = png::Encoder::new(out, self.width, self.height);
        encoder.set_color(*color);
        encoder.set_depth(*depth);
        encoder.set_compression(png::Compression::Fast);
        if *color == ColorType::Indexed {
            // Pillow shows an index past the palette as black, and PNG allows none.
            let mut palette = Vec::from_iter(self.palette().into_iter().flatten());
            palette.resize(palette.len().max(self.used_palette_len()), 0);
            encoder.set_palette(palette);
        }
        if let Some(alphas) = self.transparency(*color) {
            encoder.set_trns(alphas);
        }
        let mut samples = std::borrow::Cow::from(self.pixels);
        if *depth == BitDepth::Sixteen {
            samples.to_mut().chunks_mut(2).for_each(<[u8]>::reverse);
        }
        let written = encoder.write_header().and_then(|mut file| {
            file.write_image_data(&samples)?;
            file.finish()
        });
        written.map_err(|error| unfit(&error))
    }

    /// Whether a pixel is past the end of the palette, which a PNG file then has to lengthen.
    pub(crate) fn has_short_palette(&self) -> bool {
        let len = self.palette().map_or(0, |levels| levels.len());
        self.mode == "P" && len < self.used_palette_len()
    }

    fn used_palette_len(&self) -> usize {
        3 * (usize::from(self.pixels.iter().copied().max().unwrap_or(0)) + 1)
    }

    /// The `tRNS` chunk for `info["transparency"]`.
    fn transparency(&self, color: ColorType) -> Option<Vec<u8>> {
        let given = self.info.get("transparency")?;
        let level = |level: crate::pickle::Value<'_>| u16::try_from(level.as_i64()?).ok();
        match color {
            ColorType::Indexed if let Some(alphas) = given.as_bytes() => Some(alphas.to_vec()),
            ColorType::Indexed => {
                let mut alphas = vec![u8::MAX; u8::try_from(level(given)?).ok()?.into()];
                alphas.push(0);
                Some(alphas)
            }
            ColorType::Grayscale => Some(level(given)?.to_be_bytes().into()),
            ColorType::Rgb => {
                let [red, green, blue] = given.as_sequence()?.exactly()?.map(level);
                Some([red?, green?, blue?].map(u16::to_be_bytes).concat())
            }
            ColorType::GrayscaleAlpha | ColorType::Rgba => None,
        }
    }
}

/// Writes the pickle of the image in a PNG file.
pub(crate) fn write_decoded(w: &mut Writer<'_>, file: &[u8], budget: &mut Budget) -> Result<()> {
    let malformed =
        |error| Error::from_source(ErrorKind::Malformed, error).context("not a PNG file");
    let mut reader = png::Decoder::new(Cursor::new(file))
        .read_info()
        .map_err(malformed)?;
    let (width, height) = (reader.info().width as usize, reader.info().height as usize);
    let found = reader.output_color_type();
    let (mode, ..) = (MODES.iter().find(|known| (known.1, known.2) == found))
        .ok_or_else(|| Error::unsupported(format_args!("Pillow has no mode for {found:?}")))?;
    let (dtype, channels) = super::sample_layout(mode)?;
    let len = [height, channels, dtype.width()]
        .into_iter()
        .fold(width, usize::saturating_mul);
    budget.spend(len as u64)?;
    let mut samples = vec![0; reader.output_buffer_size().unwrap_or(0)];
    let frame = reader.next_frame(&mut samples).map_err(malformed)?;
    if *mode == "1" {
        let rows = samples.chunks(frame.line_size);
        samples = (rows.flat_map(|row| (0..width).map(|x| row[x / 8] << (x % 8) & 0x80))).collect();
    }
    let pixels = Tensor::try_new(dtype, &[height, width, channels], samples)?;
    let palette = reader.info().palette.as_deref().filter(|_| *mode == "P");
    super::write(w, mode, palette, &pixels.with_byte_order(ByteOrder::Big))
}
