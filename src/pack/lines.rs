//! The lines of a text file, however it was saved.

use std::io::{self, BufRead, BufReader, Cursor, Read};

/// Splits at LF, CRLF and CR, skips blank lines, and takes UTF-8 or UTF-16.
pub(super) struct Lines<'a> {
    input: Box<dyn BufRead + Send + 'a>,
    line: Vec<u8>,
    number: u64,
    after_cr: bool,
}

impl<'a> Lines<'a> {
    pub(super) fn try_new(mut input: impl Read + Send + 'a) -> io::Result<Self> {
        let mut head = Vec::new();
        input.by_ref().take(2).read_to_end(&mut head)?;
        // JSON starts with an ASCII character, so UTF-16 shows even without its byte order mark.
        let unit: Option<fn([u8; 2]) -> u16> = match head[..] {
            [0xff, 0xfe] | [1..=0x7f, 0] => Some(u16::from_le_bytes),
            [0xfe, 0xff] | [0, 1..=0x7f] => Some(u16::from_be_bytes),
            _ => None,
        };
        let input = BufReader::with_capacity(256 << 10, Cursor::new(head).chain(input));
        Ok(Self {
            input: match unit {
                Some(unit) => Box::new(BufReader::new(Utf16 { input, unit })),
                None => Box::new(input),
            },
            line: Vec::new(),
            number: 0,
            after_cr: false,
        })
    }

    /// The next line that is not blank, and its number from 1.
    pub(super) fn next(&mut self) -> io::Result<Option<(u64, &[u8])>> {
        while self.read_line()? {
            let text = self.line.strip_prefix("\u{feff}".as_bytes());
            if !text.unwrap_or(&self.line).trim_ascii_start().is_empty() {
                return Ok(Some((self.number, &self.line)));
            }
        }
        Ok(None)
    }

    fn read_line(&mut self) -> io::Result<bool> {
        self.line.clear();
        self.number += 1;
        loop {
            let buffer = self.input.fill_buf()?;
            if std::mem::take(&mut self.after_cr) && buffer.starts_with(b"\n") {
                self.input.consume(1);
                continue;
            }
            if buffer.is_empty() {
                return Ok(!self.line.is_empty());
            }
            let end = buffer.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            let len = end.unwrap_or(buffer.len());
            self.line.extend_from_slice(&buffer[..len]);
            self.after_cr = buffer.get(len) == Some(&b'\r');
            self.input.consume(len + usize::from(end.is_some()));
            if end.is_some() {
                return Ok(true);
            }
        }
    }
}

/// Gives UTF-16 as UTF-8, to a reader with room for a character.
struct Utf16<R> {
    input: R,
    unit: fn([u8; 2]) -> u16,
}

impl<R: BufRead> Read for Utf16<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let mut len = 0;
        while len + char::MAX_LEN_UTF8 <= out.len() && !self.input.fill_buf()?.is_empty() {
            let mut units = std::iter::from_fn(|| {
                let mut pair = [0; 2];
                self.input
                    .read_exact(&mut pair)
                    .ok()
                    .map(|()| (self.unit)(pair))
            });
            let Some(Ok(c)) = char::decode_utf16(&mut units).next() else {
                let kind = io::ErrorKind::InvalidData;
                return Err(io::Error::new(kind, "the text is not valid UTF-16"));
            };
            len += c.encode_utf8(&mut out[len..]).len();
        }
        Ok(len)
    }
}
