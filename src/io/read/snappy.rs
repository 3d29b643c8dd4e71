//! Raw Snappy as a stream.
//!
//! The `snap` crate decodes a raw block only whole, and a Parquet page of any size is one block.
//! Snappy is pyarrow's default codec, and its file of 500 kB cells takes 1,000 MiB to read by whole
//! pages and 30 MiB through this.

use std::io::{self, BufRead, Read};

/// How far back a copy may reach. The format allows more, but encoders work in blocks of 64 KiB.
const WINDOW: usize = 1 << 20;

pub(super) struct SnappyReader<R> {
    input: R,
    /// Recent output; from `given` on it has not been read yet.
    output: Vec<u8>,
    given: usize,
    /// What is left to copy of the current literal.
    literal: u64,
}

impl<R: BufRead> SnappyReader<R> {
    pub(super) fn new(mut input: R) -> io::Result<Self> {
        // The decoded length comes first, and the caller knows it already.
        super::thrift::varint(&mut input)?;
        Ok(Self {
            input,
            output: Vec::new(),
            given: 0,
            literal: 0,
        })
    }

    fn number(&mut self, bytes: usize) -> io::Result<usize> {
        let mut word = [0; 4];
        self.input.read_exact(&mut word[..bytes])?;
        Ok(u32::from_le_bytes(word) as usize)
    }

    /// Decodes one element, or a part of a long literal.
    fn step(&mut self) -> io::Result<()> {
        if self.literal > 0 {
            let available = self.input.fill_buf()?;
            let len = self.literal.min(available.len() as u64) as usize;
            self.output.extend_from_slice(&available[..len]);
            self.input.consume(len);
            self.literal -= len as u64;
            return Ok(());
        }
        let tag = self.number(1)?;
        let (mut len, distance) = match (tag & 3, tag >> 2) {
            (0, len) => {
                let len = if len < 60 {
                    len
                } else {
                    self.number(len - 59)?
                };
                self.literal = len as u64 + 1;
                return Ok(());
            }
            (1, bits) => (4 + (bits & 7), (bits >> 3) << 8 | self.number(1)?),
            (2, len) => (len + 1, self.number(2)?),
            (_, len) => (len + 1, self.number(4)?),
        };
        if distance == 0 || distance > self.output.len() {
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                "a Snappy copy is out of reach",
            ));
        }
        // A copy may overlap its own output, which repeats the pattern.
        let start = self.output.len() - distance;
        while len > 0 {
            let now = len.min(self.output.len() - start);
            self.output.extend_from_within(start..start + now);
            len -= now;
        }
        Ok(())
    }
}

impl<R: BufRead> Read for SnappyReader<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.given > 4 * WINDOW {
            self.output.drain(..self.given - WINDOW);
            self.given = WINDOW;
        }
        let wanted = out.len().min(WINDOW);
        while self.output.len() - self.given < wanted && !self.input.fill_buf()?.is_empty() {
            self.step()?;
        }
        let len = (&self.output[self.given..]).read(out)?;
        self.given += len;
        Ok(len)
    }
}
