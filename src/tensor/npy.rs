//! The header of numpy's `.npy` format.
//!
//! The `npyz` crate is not safe on a stranger's file. Its header parser takes twice as long for each
//! nested bracket, over 5 s on a file of 126 bytes, and it allocates the declared length of the
//! header, up to 4 GiB, before it reads any.
//!
//! numpy evaluates the header as any Python literal. Only the forms that it writes are read here, so
//! no spelling of the object dtype can pass for another dtype.

use super::{ByteOrder, DType, Dims, RecordField, RecordType, element_count};
use crate::error::{Error, Result};
use crate::limits::{MAX_RANK, MAX_RECORD_DEPTH, MAX_RECORD_FIELDS};

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";

pub(crate) struct Header {
    pub(crate) dtype: DType,
    pub(crate) order: ByteOrder,
    pub(crate) shape: Dims,
    pub(crate) is_fortran: bool,
    /// The offset of the elements or, if they are objects, of the array's pickle.
    pub(crate) len: usize,
}

impl Header {
    /// Reads the header at the start of `file`.
    pub(crate) fn parse(file: &[u8]) -> Result<Self> {
        let (len, rest, is_utf8) = match file.strip_prefix(MAGIC) {
            Some(&[1, _, a, b, ref rest @ ..]) => (u32::from_le_bytes([a, b, 0, 0]), rest, false),
            Some(&[version @ (2 | 3), _, a, b, c, d, ref rest @ ..]) => {
                (u32::from_le_bytes([a, b, c, d]), rest, version == 3)
            }
            _ => {
                let message = "not a .npy header of version 1, 2 or 3, or one that is cut short";
                return Err(Error::malformed(message).at_offset(0));
            }
        };
        let start = file.len() - rest.len();
        let text = rest.get(..len as usize);
        let text = text.ok_or_else(|| cut_short("header", len.into(), file, start))?;
        let mut parser = Parser {
            rest: text,
            is_utf8,
            fields_left: MAX_RECORD_FIELDS,
        };
        parser.header(start + text.len()).ok_or_else(|| {
            Error::unsupported("the .npy header has a form or a dtype that numpy does not write")
                .at_offset(start + text.len() - parser.rest.len())
        })
    }

    /// Where the elements are in `file`, which has this header. The dtype has no objects.
    pub(crate) fn data(&self, file: &[u8]) -> Result<std::ops::Range<usize>> {
        let count = element_count(&self.shape, self.dtype.width());
        let len = count.map_err(|error| error.at_offset(self.len))? * self.dtype.width();
        match len <= file.len() - self.len {
            true => Ok(self.len..self.len + len),
            false => Err(cut_short("array", len as u64, file, self.len)),
        }
    }
}

fn cut_short(what: &str, needed: u64, file: &[u8], start: usize) -> Error {
    let left = file.len() - start;
    let message =
        format_args!("the .npy {what} is cut short: it needs {needed} bytes, and {left} are left");
    Error::malformed(message).at_offset(start)
}

struct Parser<'a> {
    rest: &'a [u8],
    /// If not, the text is Latin-1.
    is_utf8: bool,
    fields_left: usize,
}

impl Parser<'_> {
    fn header(&mut self, len: usize) -> Option<Header> {
        let (mut element, mut shape, mut is_fortran) = (None, None, None);
        self.sequence("{", "}", |this| {
            let key = this.string()?;
            this.expect(":")?;
            let is_new = match key.as_str() {
                "descr" => element.replace(this.dtype(0)?).is_none(),
                "shape" => shape.replace(this.shape()?).is_none(),
                "fortran_order" if this.eat("True") => is_fortran.replace(true).is_none(),
                "fortran_order" if this.eat("False") => is_fortran.replace(false).is_none(),
                _ => false,
            };
            is_new.then_some(())
        })?;
        let (dtype, order) = element?;
        self.rest.trim_ascii().is_empty().then_some(Header {
            dtype,
            order,
            shape: shape?,
            is_fortran: is_fortran?,
            len,
        })
    }

    /// A code, or a list of `(name, dtype[, shape])` in which a field without a name is padding.
    fn dtype(&mut self, depth: usize) -> Option<(DType, ByteOrder)> {
        if !self.peek("[") {
            return DType::parse(&self.string()?).ok();
        }
        (depth < MAX_RECORD_DEPTH).then_some(())?;
        let (mut fields, mut end) = (Vec::new(), 0_usize);
        self.sequence("[", "]", |this| {
            this.fields_left = this.fields_left.checked_sub(1)?;
            this.expect("(")?;
            let name = this.name()?;
            this.expect(",")?;
            let (dtype, order) = this.dtype(depth + 1)?;
            let shape = match this.eat(",") {
                true => this.shape()?,
                false => Dims::new(),
            };
            let offset = end;
            end = end.checked_add(element_count(&shape, dtype.width()).ok()? * dtype.width())?;
            if !(name.is_empty() && matches!(dtype, DType::Void(_))) {
                let field = RecordField::new(name, dtype, offset);
                fields.push(field.with_byte_order(order).with_shape(&shape));
            }
            this.expect(")")
        })?;
        let record = RecordType::try_new(fields, end).ok()?;
        Some((DType::Record(record), ByteOrder::Little))
    }

    /// A name, or `(title, name)`.
    fn name(&mut self) -> Option<String> {
        if !self.eat("(") {
            return self.string();
        }
        let name = self.string().and(self.expect(",")).and(self.string());
        self.expect(")").and(name)
    }

    fn shape(&mut self) -> Option<Dims> {
        let mut shape = Dims::new();
        self.sequence("(", ")", |this| {
            let digits = this.rest.iter().take_while(|b| b.is_ascii_digit()).count();
            shape.push(
                str::from_utf8(this.rest.split_off(..digits)?)
                    .ok()?
                    .parse()
                    .ok()?,
            );
            // Python 2 marks a long.
            this.eat("L");
            (shape.len() <= MAX_RANK).then_some(())
        })?;
        Some(shape)
    }

    /// What `repr` gives for a `str`.
    fn string(&mut self) -> Option<String> {
        self.eat("u");
        let quote = *self.rest.split_off_first().filter(|b| b"'\"".contains(b))?;
        let mut text = Vec::new();
        loop {
            let point = match *self.rest.split_off_first()? {
                byte if byte == quote => return String::from_utf8(text).ok(),
                b'\\' => match *self.rest.split_off_first()? {
                    byte @ (b'\\' | b'\'' | b'"') => byte.into(),
                    b'n' => '\n',
                    b'r' => '\r',
                    b't' => '\t',
                    b'x' => self.hex(2)?,
                    b'u' => self.hex(4)?,
                    b'U' => self.hex(8)?,
                    _ => return None,
                },
                ..b' ' => return None,
                byte if self.is_utf8 => {
                    text.push(byte);
                    continue;
                }
                byte => byte.into(),
            };
            text.extend_from_slice(char::encode_utf8(point, &mut [0; 4]).as_bytes());
        }
    }

    fn hex(&mut self, digits: usize) -> Option<char> {
        let digits = str::from_utf8(self.rest.split_off(..digits)?).ok()?;
        char::from_u32(u32::from_str_radix(digits, 16).ok()?)
    }

    /// Items between brackets, with commas between them and perhaps after the last.
    fn sequence(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        self.expect(open)?;
        while !self.eat(close) {
            item(self)?;
            (self.eat(",") || self.peek(close)).then_some(())?;
        }
        Some(())
    }

    fn peek(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.rest.starts_with(token.as_bytes())
    }

    fn eat(&mut self, token: &str) -> bool {
        self.peek(token) && self.rest.split_off(..token.len()).is_some()
    }

    fn expect(&mut self, token: &str) -> Option<()> {
        self.eat(token).then_some(())
    }
}
