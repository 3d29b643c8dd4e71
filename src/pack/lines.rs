//! The lines of a text file.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

/// Splits at LF, CRLF and CR, and skips blank lines. It takes UTF-8, or UTF-16 with a byte order
/// mark. UTF-8 is passed on unchecked, so that the parser can say where it is invalid.
pub(super) struct Lines<'a> {
    input: BufReader<Box<dyn Read + Send + 'a>>,
    line: Vec<u8>,
    number: u64,
    after_cr: bool,
}

impl<'a> Lines<'a> {
    pub(super) fn new(input: impl Read + Send + 'a) -> Self {
        let text = (DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true))
        .build(input);
        Self {
            input: BufReader::with_capacity(256 << 10, Box::new(text)),
            line: Vec::new(),
            number: 0,
            after_cr: false,
        }
    }

    /// The next line that is not blank, and its number from 1.
    pub(super) fn next(&mut self) -> io::Result<Option<(u64, &[u8])>> {
        while self.read_line()? {
            // Files that were joined end to end have a byte order mark inside.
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
