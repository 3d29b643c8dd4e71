//! JSON text to a [graph](super::parsed), in the dialect of Python's `json` module.
//!
//! serde_json does not serve: it refuses `NaN` and lone surrogates, rounds big integers, and
//! recurses.

use super::parsed::Document;
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::pickle::text::{hex, push_code_point};
use crate::pickle::{GraphBuilder, Node};

const BOM: &[u8] = "\u{feff}".as_bytes();

/// The most levels of JSON that one level of a value takes, in the tagged form.
const LEVELS_PER_VALUE: usize = 5;

/// Parses the one value that `input` holds.
pub(crate) fn parse(input: &[u8], limits: Limits) -> Result<Document> {
    let mut parser = Parser::new(limits);
    let root = parser.parse(input)?;
    parser.finish(|_| root)
}

/// Parses any number of texts into one document.
pub(crate) struct Parser {
    /// The limits on each text.
    limits: Limits,
    builder: GraphBuilder,
    /// The size of all texts so far.
    pub(crate) len: usize,
    /// The closing bracket of each open container, and where its children start in `children`.
    open: Vec<(u8, usize)>,
    children: Vec<Node>,
    /// The latest string, unescaped.
    text: Vec<u8>,
    /// The name of the outermost object's member that is being parsed, or that was at fault.
    pub(crate) member: Vec<u8>,
}

impl Parser {
    pub(crate) fn new(limits: Limits) -> Self {
        Self {
            limits,
            builder: GraphBuilder::new().with_limits(Limits::new().with_max_depth(usize::MAX)),
            len: 0,
            open: Vec::new(),
            children: Vec::new(),
            text: Vec::new(),
            member: Vec::new(),
        }
    }

    /// The one value that `input` holds.
    pub(crate) fn parse(&mut self, input: &[u8]) -> Result<Node> {
        self.len += input.len();
        self.open.clear();
        self.children.clear();
        self.member.clear();
        let at = if input.starts_with(BOM) { BOM.len() } else { 0 };
        let mut cursor = Cursor { input, at };
        self.run(&mut cursor)
            .map_err(|error| error.at_offset(cursor.at))
    }

    /// The document whose tree `root` makes of the parsed values.
    pub(crate) fn finish(self, root: impl FnOnce(&GraphBuilder) -> Node) -> Result<Document> {
        let root = root(&self.builder);
        Ok(Document {
            tree: self.builder.finish(root)?,
            externals: Default::default(),
            budget: self.limits.budget(self.len),
        })
    }

    fn run(&mut self, cursor: &mut Cursor<'_>) -> Result<Node> {
        let mut nodes = 1;
        self.value(cursor)?;
        while let Some(&(closing, start)) = self.open.last() {
            if self.open.len() == 1 {
                self.member.clear();
            }
            if cursor.peek() == Some(closing) {
                cursor.at += 1;
                self.open.pop();
                self.builder
                    .fill(self.children[start - 1], self.children.drain(start..));
                continue;
            }
            match closing {
                _ if self.children.len() == start => {}
                b']' => cursor.take(b',', "',' or ']'")?,
                _ => cursor.take(b',', "',' or '}'")?,
            }
            if closing == b'}' {
                self.name(cursor)?;
                nodes += 1;
            }
            nodes += 1;
            self.limits.check_nodes(nodes)?;
            self.value(cursor)?;
        }
        match cursor.peek() {
            None => Ok(self.children[0]),
            Some(_) => Err(cursor.expected("the end of the JSON value")),
        }
    }

    /// Reads the name of a member and its colon.
    fn name(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        cursor.take(b'"', "a name in double quotes")?;
        let name = cursor.string(&mut self.text)?;
        self.children.push(self.builder.text(name));
        if self.open.len() == 1 {
            self.member.extend_from_slice(name);
        }
        cursor.take(b':', "':'")
    }

    /// Reads a value that has no children, or the start of one that has.
    fn value(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let b = &self.builder;
        let node = match cursor.peek() {
            Some(bracket @ (b'[' | b'{')) => {
                // Whoever reads the value checks the exact depth. This only ends hopeless input early.
                self.limits
                    .check_depth(self.open.len() / LEVELS_PER_VALUE)?;
                cursor.at += 1;
                let (closing, container) = match bracket {
                    b'[' => (b']', b.list([])),
                    _ => (b'}', b.dict([])),
                };
                self.open.push((closing, self.children.len() + 1));
                container
            }
            _ if cursor.skip(b"\"") => b.text(cursor.string(&mut self.text)?),
            _ if cursor.skip_word("null") => b.none(),
            _ if cursor.skip_word("true") => b.bool(true),
            _ if cursor.skip_word("false") => b.bool(false),
            _ if cursor.skip_word("NaN") => b.float(f64::NAN),
            _ if cursor.skip_word("Infinity") => b.float(f64::INFINITY),
            _ if cursor.skip_word("-Infinity") => b.float(f64::NEG_INFINITY),
            _ => cursor.number(b)?,
        };
        self.children.push(node);
        Ok(())
    }
}

struct Cursor<'a> {
    input: &'a [u8],
    at: usize,
}

impl Cursor<'_> {
    #[inline]
    fn skip_word(&mut self, word: &str) -> bool {
        let found = self.input[self.at..].starts_with(word.as_bytes());
        self.at += if found { word.len() } else { 0 };
        found
    }

    fn number(&mut self, b: &GraphBuilder) -> Result<Node> {
        let start = self.at;
        if !matches!(
            self.input[start..],
            [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..]
        ) {
            return Err(self.expected("a JSON value"));
        }
        self.skip(b"-");
        if !self.skip(b"0") {
            self.digits()?;
        }
        let whole = self.at;
        if self.skip(b".") {
            self.digits()?;
        }
        if self.skip(b"eE") {
            self.skip(b"+-");
            self.digits()?;
        }
        let text = str::from_utf8(&self.input[start..self.at]).expect("a number is ASCII");
        if self.at > whole {
            return Ok(b.float(text.parse().expect("its grammar was checked")));
        }
        Ok((text.parse::<i64>()).map_or_else(|_| b.bytes(text.as_bytes()), |int| b.int(int)))
    }

    fn digits(&mut self) -> Result<()> {
        let rest = self.input[self.at..].iter();
        let count = rest.take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        match count {
            0 => Err(self.expected("a digit")),
            _ => Ok(()),
        }
    }

    /// Reads what follows an opening quote into `text`, as UTF-8 that may hold surrogates.
    fn string<'t>(&mut self, text: &'t mut Vec<u8>) -> Result<&'t [u8]> {
        text.clear();
        loop {
            let rest = &self.input[self.at..];
            let len = rest.iter().position(|b| matches!(b, b'"' | b'\\' | ..0x20));
            let run = &rest[..len.unwrap_or(rest.len())];
            if !run.is_ascii()
                && let Err(error) = simdutf8::compat::from_utf8(run)
            {
                self.at += error.valid_up_to();
                return Err(Error::malformed("the text is not UTF-8; save it as UTF-8"));
            }
            text.extend_from_slice(run);
            self.at += run.len();
            if self.skip(b"\"") {
                return Ok(text);
            }
            if !self.skip(b"\\") {
                return Err(self.expected("the string's closing quote, or an escape"));
            }
            push_code_point(text, self.escape()?);
        }
    }

    /// Reads what follows a backslash. Surrogates pair up if they can, and stay if not.
    fn escape(&mut self) -> Result<u32> {
        let byte = match self.input.get(self.at) {
            Some(&byte @ (b'"' | b'\\' | b'/')) => byte,
            Some(b'b') => 0x08,
            Some(b'f') => 0x0c,
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            Some(b't') => b'\t',
            _ => {
                let high = code_unit(&self.input[self.at..]);
                let high = high.ok_or_else(|| self.expected(r"an escape, such as \n or \u00e9"))?;
                self.at += 5;
                let low = self.input[self.at..]
                    .strip_prefix(b"\\")
                    .and_then(code_unit);
                let (0xd800..0xdc00, Some(low @ 0xdc00..0xe000)) = (high, low) else {
                    return Ok(high);
                };
                self.at += 6;
                return Ok(0x10000 + ((high & 0x3ff) << 10 | low & 0x3ff));
            }
        };
        self.at += 1;
        Ok(byte.into())
    }

    /// The next byte that is not white space.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        while self.skip(b" \t\n\r") {}
        self.input.get(self.at).copied()
    }

    /// Moves past the very next byte if it is one of these.
    #[inline]
    fn skip<const N: usize>(&mut self, any: &[u8; N]) -> bool {
        let next = self.input.get(self.at);
        let found = any.iter().any(|byte| Some(byte) == next);
        self.at += usize::from(found);
        found
    }

    #[inline]
    fn take(&mut self, byte: u8, what: &str) -> Result<()> {
        if self.peek() != Some(byte) {
            return Err(self.expected(what));
        }
        self.at += 1;
        Ok(())
    }

    #[cold]
    fn expected(&self, what: &str) -> Error {
        let rest = &self.input[self.at..];
        let next = String::from_utf8_lossy(&rest[..rest.len().min(4)]);
        let found = match next.chars().next() {
            Some(c) => format!("{c:?}"),
            None => "the end of the text".into(),
        };
        Error::malformed(format_args!("expected {what}, found {found}"))
    }
}

/// The value of a leading `uXXXX`.
fn code_unit(text: &[u8]) -> Option<u32> {
    hex(text.strip_prefix(b"u")?, 4)
}
