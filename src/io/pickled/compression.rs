//! The compressions that pandas, joblib and Python's own modules put around a file.

use std::io::{self, Read};

use liblzma::stream::Stream;

use crate::error::{Error, Result};
use crate::io::store::{Spool, Whole};
use crate::limits::Budget;

/// The most memory that the header of an xz stream may ask for. `xz -9` needs 65 MiB.
const MOST_XZ_MEMORY: u64 = 1 << 30;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Codec {
    Gzip,
    Zlib,
    Bzip2,
    /// Also the older lzma format.
    Xz,
    Zstd,
    Lz4,
}

impl Codec {
    /// The codec that the first bytes of a file announce.
    pub(super) fn of(head: &[u8]) -> Option<Self> {
        Some(match head {
            [0x1f, 0x8b, ..] => Self::Gzip,
            [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => Self::Zlib,
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Self::Bzip2,
            [0xfd, b'7', b'z', b'X', b'Z', ..] | [0x5d, 0, 0, ..] => Self::Xz,
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            [0x04, 0x22, 0x4d, 0x18, ..] => Self::Lz4,
            _ => return None,
        })
    }

    fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zlib => "zlib",
            Self::Bzip2 => "bzip2",
            Self::Xz => "xz",
            Self::Zstd => "zstd",
            Self::Lz4 => "lz4",
        }
    }

    /// The first `len` bytes that `input` decompresses to, or all if there are fewer.
    pub(crate) fn head(self, input: &[u8], len: usize) -> Result<Vec<u8>> {
        let mut head = Vec::new();
        self.run(input, len, |bytes| {
            head.extend_from_slice(bytes);
            Ok(head.len() < len)
        })?;
        Ok(head)
    }

    /// All that `input` decompresses to, paid for by `budget`.
    pub(crate) fn decompress(self, input: &Whole, budget: &mut Budget) -> Result<Whole> {
        let mut spool = Spool::default();
        let step = input.len().saturating_mul(4).clamp(1 << 10, 256 << 10);
        self.run(input, step, |bytes| {
            let paid = budget.spend(bytes.len() as u64);
            paid.map_err(|error| error.context(format_args!("decompressing {}", self.name())))?;
            input.note_read(bytes.len());
            spool.push(bytes).map(|()| true)
        })?;
        spool.finish()
    }

    /// Gives `take` up to `step` bytes at a time, for as long as it wants more. Streams may follow
    /// each other, as when a file was opened to append.
    fn run(
        self,
        input: &[u8],
        step: usize,
        mut take: impl FnMut(&[u8]) -> Result<bool>,
    ) -> Result<()> {
        let (mut rest, mut chunk) = (input, vec![0; step]);
        while rest.iter().any(|&byte| byte != 0) {
            let (mut stream, left) = (
                &rest[rest.iter().take_while(|&&b| b == 0).count()..],
                rest.len(),
            );
            let mut decoder = self.decoder(&mut stream)?;
            let ended = loop {
                match decoder.read(&mut chunk) {
                    Ok(0) => break Ok(()),
                    Ok(len) if take(&chunk[..len])? => {}
                    Ok(_) => return Ok(()),
                    Err(error) => break Err(error),
                }
            };
            drop(decoder);
            rest = stream;
            let ended = ended.and_then(|()| match rest.len() < left {
                true => Ok(()),
                false => Err(io::ErrorKind::InvalidData.into()),
            });
            ended.map_err(|cause| {
                let name = self.name();
                Error::malformed(format_args!(
                    "the {name} data is damaged or cut short: {cause}"
                ))
                .at_offset(input.len() - rest.len())
            })?;
        }
        Ok(())
    }

    /// Reads one stream from the start of `input`, and leaves the rest there.
    fn decoder<'a>(self, input: &'a mut &[u8]) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::bufread::GzDecoder::new(input)),
            Self::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(input)),
            Self::Bzip2 => Box::new(bzip2::bufread::BzDecoder::new(input)),
            Self::Xz => {
                let stream = Stream::new_auto_decoder(MOST_XZ_MEMORY, 0)?;
                Box::new(liblzma::bufread::XzDecoder::new_stream(input, stream))
            }
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
            Self::Lz4 => Box::new(lz4_flex::frame::FrameDecoder::new(input)),
        })
    }
}
