//! JSON text to a tape, in the dialect of Python's `json` module.
//!
//! serde_json does not serve: it refuses `NaN` and lone surrogates, rounds big integers, and
//! recurses.

use super::tape::{Span, Tape, Token};
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::pickle::text::push_code_point;

const BOM: &[u8] = "\u{feff}".as_bytes();

/// The most levels of JSON that one level of a value takes, in the tagged form.
const LEVELS_PER_VALUE: usize = 5;

const WORDS: [(&str, Token); 6] = [
    ("null", Token::Null),
    ("true", Token::Bool(true)),
    ("false", Token::Bool(false)),
    ("NaN", Token::Float(f64::NAN)),
    ("Infinity", Token::Float(f64::INFINITY)),
    ("-Infinity", Token::Float(f64::NEG_INFINITY)),
];

impl Tape {
    /// Adds the one value that `input` holds, and gives its index.
    pub(crate) fn parse(&mut self, input: &[u8], limits: &Limits) -> Result<usize> {
        let root = self.tokens.len();
        self.open.clear();
        self.member = None;
        let mut parser = Parser {
            tape: self,
            input,
            at: if input.starts_with(BOM) { BOM.len() } else { 0 },
            root,
            limits,
        };
        match parser.run() {
            Ok(()) => Ok(root),
            Err(error) => {
                let error = error.at_offset(parser.at);
                self.tokens.truncate(root);
                Err(error)
            }
        }
    }
}

struct Parser<'a> {
    tape: &'a mut Tape,
    input: &'a [u8],
    at: usize,
    root: usize,
    limits: &'a Limits,
}

impl Parser<'_> {
    fn run(&mut self) -> Result<()> {
        self.value()?;
        while let Some(&container) = self.tape.open.last() {
            if self.next_in(container)? {
                self.value()?;
            }
        }
        match self.peek() {
            None => Ok(()),
            Some(_) => Err(self.expected("the end of the JSON value")),
        }
    }

    /// Moves to the container's next value, or closes the container and gives false.
    #[inline]
    fn next_in(&mut self, container: usize) -> Result<bool> {
        let outermost = container == self.root;
        if outermost {
            self.tape.member = None;
        }
        let (next, count) = (self.peek(), self.tape.tokens.len());
        let (len, end, closing) = match &mut self.tape.tokens[container] {
            Token::Array { len, end } => (len, end, b']'),
            Token::Object { len, end } => (len, end, b'}'),
            _ => unreachable!("only containers are opened"),
        };
        if next == Some(closing) {
            *end = count;
            self.at += 1;
            self.tape.open.pop();
            return Ok(false);
        }
        *len += 1;
        if *len > 1 {
            self.take(
                b',',
                if closing == b']' {
                    "',' or ']'"
                } else {
                    "',' or '}'"
                },
            )?;
        }
        if closing == b'}' {
            self.take(b'"', "a name in double quotes")?;
            let name = self.string()?;
            self.tape.tokens.push(Token::Str(name));
            if outermost {
                self.tape.member = Some(name);
            }
            self.take(b':', "':'")?;
        }
        Ok(true)
    }

    /// Reads a value that has no children, or the start of one that has.
    #[inline]
    fn value(&mut self) -> Result<()> {
        let index = self.tape.tokens.len();
        self.limits.check_nodes(index - self.root + 1)?;
        let token = match self.peek() {
            Some(b'"') => {
                self.at += 1;
                Token::Str(self.string()?)
            }
            Some(bracket @ (b'[' | b'{')) => {
                // Whoever reads the tape checks the exact depth. This only ends hopeless input early.
                (self.limits).check_depth(self.tape.open.len() / LEVELS_PER_VALUE)?;
                self.at += 1;
                self.tape.open.push(index);
                match bracket {
                    b'[' => Token::Array { len: 0, end: 0 },
                    _ => Token::Object { len: 0, end: 0 },
                }
            }
            _ => match self.input[self.at..] {
                [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] => self.number()?,
                _ => self.word()?,
            },
        };
        self.tape.tokens.push(token);
        Ok(())
    }

    fn word(&mut self) -> Result<Token> {
        let rest = &self.input[self.at..];
        let found = (WORDS.iter()).find(|(word, _)| rest.starts_with(word.as_bytes()));
        let (word, token) = found.ok_or_else(|| self.expected("a JSON value"))?;
        self.at += word.len();
        Ok(*token)
    }

    fn number(&mut self) -> Result<Token> {
        let start = self.at;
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
            return Ok(Token::Float(text.parse().expect("its grammar was checked")));
        }
        Ok(text.parse().map(Token::Int).unwrap_or_else(|_| {
            let start = self.tape.text.len();
            self.tape.text.extend_from_slice(text.as_bytes());
            Token::BigInt(self.span_from(start))
        }))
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

    /// Reads what follows an opening quote.
    fn string(&mut self) -> Result<Span> {
        let start = self.tape.text.len();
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
            self.tape.text.extend_from_slice(run);
            self.at += run.len();
            if self.skip(b"\"") {
                return Ok(self.span_from(start));
            }
            if !self.skip(b"\\") {
                return Err(self.expected("the string's closing quote, or an escape"));
            }
            let point = self.escape()?;
            push_code_point(&mut self.tape.text, point);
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

    fn span_from(&self, start: usize) -> Span {
        let end = self.tape.text.len();
        Span { start, end }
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
        let found = match String::from_utf8_lossy(&rest[..rest.len().min(4)])
            .chars()
            .next()
        {
            Some(c) => format!("{c:?}"),
            None => "the end of the text".into(),
        };
        Error::malformed(format_args!("expected {what}, found {found}"))
    }
}

/// The value of a leading `uXXXX`.
fn code_unit(text: &[u8]) -> Option<u32> {
    let digits = text.strip_prefix(b"u")?.get(..4)?;
    (digits.iter()).try_fold(0, |sum, &byte| {
        Some(sum << 4 | char::from(byte).to_digit(16)?)
    })
}
