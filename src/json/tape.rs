//! Parsed JSON, as a flat run of tokens.

use foldhash::HashMap;

use crate::error::{Error, Result};
use crate::tensor::Tensor;

/// A stretch of [`Tape::text`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub(super) start: usize,
    pub(super) end: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Token {
    Null,
    Bool(bool),
    Int(i64),
    BigInt(Span),
    Float(f64),
    Str(Span),
    /// Its `len` items follow, up to the token `end`.
    Array {
        len: usize,
        end: usize,
    },
    /// Its `len` members follow, each a `Str` and a value, up to the token `end`.
    Object {
        len: usize,
        end: usize,
    },
}

/// What an `external` object of a ZANJ archive stands for.
#[derive(Debug)]
#[cfg_attr(not(feature = "zanj"), allow(dead_code))]
pub(super) enum Attachment {
    Array(Tensor<'static>),
    /// The index of an array on the same tape.
    Items(usize),
}

/// Any number of JSON values. Each is known by the index of its first token.
#[derive(Debug, Default)]
pub(crate) struct Tape {
    pub(super) tokens: Vec<Token>,
    /// Unescaped strings, as UTF-8 that may hold surrogates, and the digits of big integers.
    pub(super) text: Vec<u8>,
    /// The containers that the parser is in.
    pub(super) open: Vec<usize>,
    /// The name of the outermost object's member that the parser is in.
    pub(super) member: Option<Span>,
    pub(super) attachments: HashMap<usize, Attachment>,
}

impl Tape {
    pub(crate) fn clear(&mut self) {
        self.tokens.clear();
        self.text.clear();
        self.attachments.clear();
    }

    pub(crate) fn get(&self, index: usize) -> Json<'_> {
        Json { tape: self, index }
    }

    /// After a failed [`parse`](Self::parse) of an object, the member that was at fault.
    pub(crate) fn failed_member(&self) -> Option<String> {
        Some(String::from_utf8_lossy(self.span(self.member?)).into_owned())
    }

    fn span(&self, span: Span) -> &[u8] {
        &self.text[span.start..span.end]
    }
}

/// One value on a tape.
#[derive(Clone, Copy)]
pub(crate) struct Json<'t> {
    tape: &'t Tape,
    index: usize,
}

/// What a [`Json`] is.
#[derive(Clone)]
pub(crate) enum Form<'t> {
    Null,
    Bool(bool),
    Int(i64),
    /// The sign and digits of any other integer.
    BigInt(&'t [u8]),
    Float(f64),
    /// UTF-8 that may hold surrogates.
    Str(&'t [u8]),
    Array(Items<'t>),
    Object(Members<'t>),
}

impl<'t> Json<'t> {
    #[cfg(feature = "zanj")]
    pub(crate) fn index(self) -> usize {
        self.index
    }

    #[inline]
    pub(crate) fn form(self) -> Form<'t> {
        let children = |left| Items {
            next: self.tape.get(self.index + 1),
            left,
        };
        match self.tape.tokens[self.index] {
            Token::Null => Form::Null,
            Token::Bool(value) => Form::Bool(value),
            Token::Int(value) => Form::Int(value),
            Token::BigInt(span) => Form::BigInt(self.tape.span(span)),
            Token::Float(value) => Form::Float(value),
            Token::Str(span) => Form::Str(self.tape.span(span)),
            Token::Array { len, .. } => Form::Array(children(len)),
            Token::Object { len, .. } => Form::Object(Members(children(2 * len))),
        }
    }

    pub(crate) fn is_null(self) -> bool {
        matches!(self.form(), Form::Null)
    }

    pub(crate) fn as_i64(self) -> Option<i64> {
        match self.form() {
            Form::Int(value) => Some(value),
            _ => None,
        }
    }

    /// The text of a string without lone surrogates.
    pub(crate) fn as_str(self) -> Option<&'t str> {
        match self.form() {
            Form::Str(text) => str::from_utf8(text).ok(),
            _ => None,
        }
    }

    pub(crate) fn items(self) -> Result<Items<'t>> {
        match self.form() {
            Form::Array(items) => Ok(items),
            _ => Err(self.expected("an array")),
        }
    }

    pub(crate) fn members(self) -> Result<Members<'t>> {
        match self.form() {
            Form::Object(members) => Ok(members),
            _ => Err(self.expected("an object")),
        }
    }

    /// The last member of this name, as in Python, if this is an object. The search is linear.
    pub(crate) fn get(self, name: &str) -> Option<Self> {
        let Form::Object(members) = self.form() else {
            return None;
        };
        let named = members.filter(|(key, _)| *key == name.as_bytes());
        named.last().map(|(_, value)| value)
    }

    /// The member of this name, as `read` takes it.
    pub(super) fn member<T>(self, name: &str, read: impl FnOnce(Self) -> Result<T>) -> Result<T> {
        let missing = || Error::malformed(format_args!("the member {name:?} is missing"));
        read(self.get(name).ok_or_else(missing)?).map_err(|error| error.under_key(name))
    }

    pub(super) fn str(self) -> Result<&'t str> {
        self.as_str().ok_or_else(|| self.expected("a string"))
    }

    /// This value and all that are in it, names of members too.
    pub(super) fn descendants(self) -> impl Iterator<Item = Self> {
        (self.index..self.end()).map(|index| self.tape.get(index))
    }

    pub(super) fn attachment(self) -> Option<&'t Attachment> {
        self.tape.attachments.get(&self.index)
    }

    /// The items of a list that a ZANJ archive keeps in a member of its own.
    pub(crate) fn attached_items(self) -> Option<Items<'t>> {
        match self.attachment()? {
            Attachment::Items(index) => self.tape.get(*index).items().ok(),
            Attachment::Array(_) => None,
        }
    }

    #[cold]
    pub(crate) fn expected(self, what: impl std::fmt::Display) -> Error {
        let found = match self.form() {
            Form::Null => "null".into(),
            Form::Bool(value) => value.to_string(),
            Form::Int(value) => value.to_string(),
            Form::Float(value) => format!("{value:?}"),
            Form::BigInt(digits @ [_, ..]) if digits.len() <= 40 => {
                digits.escape_ascii().to_string()
            }
            Form::Str(text) if text.len() <= 40 => format!("{:?}", String::from_utf8_lossy(text)),
            Form::BigInt(_) => "a long integer".into(),
            Form::Str(_) => "a long string".into(),
            Form::Array(items) => format!("an array of {}", items.len()),
            Form::Object(_) => "an object".into(),
        };
        Error::malformed(format_args!("expected {what}, found {found}"))
    }

    #[inline]
    fn end(self) -> usize {
        match self.tape.tokens[self.index] {
            Token::Array { end, .. } | Token::Object { end, .. } => end,
            _ => self.index + 1,
        }
    }
}

/// The items of an array.
#[derive(Clone)]
pub(crate) struct Items<'t> {
    next: Json<'t>,
    left: usize,
}

impl<'t> Iterator for Items<'t> {
    type Item = Json<'t>;

    #[inline]
    fn next(&mut self) -> Option<Json<'t>> {
        self.left = self.left.checked_sub(1)?;
        let item = self.next;
        self.next.index = item.end();
        Some(item)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Items<'_> {}

/// The members of an object, in order.
#[derive(Clone)]
pub(crate) struct Members<'t>(Items<'t>);

impl<'t> Members<'t> {
    /// Names and values in turn.
    pub(super) fn alternating(self) -> Items<'t> {
        self.0
    }
}

impl<'t> Iterator for Members<'t> {
    type Item = (&'t [u8], Json<'t>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let Form::Str(name) = self.0.next()?.form() else {
            unreachable!("the parser takes only strings for names");
        };
        Some((name, self.0.next()?))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.0.left / 2, Some(self.0.left / 2))
    }
}

impl ExactSizeIterator for Members<'_> {}
