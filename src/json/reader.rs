//! The reusable reader.

use super::load::Loader;
use super::load_array::{self, Array};
use super::options::ArrayMode;
use super::tagged;
use super::tape::{Form, Json, Tape};
use crate::audit::{Permission, Refused};
use crate::error::{Error, Result};
use crate::limits::{Budget, Limits};
use crate::pickle::{Decoder, Graph, Writer};
use crate::tensor::Tensor;

/// Reads JSON as Python values, reusing its memory from one to the next.
///
/// Plain JSON gives what Python's `json.loads` does: integers keep all their digits, and `NaN`,
/// `Infinity` and lone surrogates are taken. An array in any of muutils' modes gives a numpy array.
/// A text in the tagged form gives the object that it was written from, if it names only what an
/// [audit](crate::audit) allows.
///
/// ```
/// use arrow_pickle::json::Reader;
///
/// let mut reader = Reader::new();
/// let graph = reader.read(br#"{"n": 123456789012345678901234567890, "x": NaN}"#)?;
/// let n = graph.root().as_dict().and_then(|dict| dict.get("n")).expect("it is there");
/// assert_eq!(n.to_decimal()?, "123456789012345678901234567890");
///
/// assert_eq!(reader.read_tensor(b"[[1, 2], [3, 4]]")?.shape(), [2, 2]);
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct Reader {
    pub(super) rules: Rules,
    tape: Tape,
    pickle: Vec<u8>,
    decoder: Decoder,
}

/// How a parsed cell becomes a Python value.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rules {
    pub(crate) limits: Limits,
    pub(crate) array_mode: Option<ArrayMode>,
    pub(crate) refuses_tagged: bool,
    pub(crate) permission: Permission,
}

impl Rules {
    /// Writes a value. If it names what is not permitted, that is an error and is added to `refused`.
    pub(crate) fn write(
        &self,
        json: Json<'_>,
        w: &mut Writer<'_>,
        budget: &mut Budget,
        refused: &mut Refused,
    ) -> Result<()> {
        match tagged::is_envelope(json) {
            true if self.refuses_tagged => Err(Error::mismatch(
                "expected plain JSON, found the tagged form",
            )),
            true if self.permission.is_trusted || !tagged::names_code(json) => {
                tagged::load(json, &self.limits, w)
            }
            true => {
                // The audit sees the very opcodes that are written, between PROTO and STOP.
                let mut pickle = Vec::new();
                Writer::pickle(&mut pickle, |w| tagged::load(json, &self.limits, w))?;
                self.permission.check(&pickle, self.limits, refused)?;
                w.raw(&pickle[2..pickle.len() - 1]);
                Ok(())
            }
            false => Loader {
                limits: &self.limits,
                budget,
                arrays: true,
                array_mode: self.array_mode,
            }
            .write(json, w),
        }
    }
}

impl Reader {
    /// A reader of every form, with the default limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the limits on each text, and on all that is done with the graphs afterwards.
    pub fn with_limits(mut self, limits: Limits) -> Self {
        self.rules.limits = limits;
        self.decoder = self.decoder.with_limits(limits);
        self
    }

    /// Refuses arrays in any other mode. By default each array's own mode is taken.
    pub fn with_array_mode(mut self, mode: ArrayMode) -> Self {
        self.rules.array_mode = Some(mode);
        self
    }

    /// Sets whether the tagged form is read, as it is by default, or refused whatever it names.
    pub fn with_tagged(mut self, tagged: bool) -> Self {
        self.rules.refuses_tagged = !tagged;
        self
    }

    /// Lets the tagged form use these names too, as
    /// [`Auditor::with_allowed`](crate::audit::Auditor::with_allowed) does.
    ///
    /// ```
    /// use arrow_pickle::json::Reader;
    ///
    /// let text = br#"{"$arrow-pickle": 1, "value": {"$new": {"$global": ["shapes", "Point"]}}}"#;
    /// assert!(Reader::new().read(text).is_err());
    /// assert!(Reader::new().with_allowed(["shapes.*"]).read(text).is_ok());
    /// ```
    pub fn with_allowed(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let allowed = &mut self.rules.permission.allowed;
        allowed.extend(names.into_iter().map(Into::into));
        self
    }

    /// Sets whether the tagged form may name anything. Like a pickle, it can then make Python run
    /// any code on loading, so trust only text that you wrote.
    pub fn with_trusted(mut self, trusted: bool) -> Self {
        self.rules.permission.is_trusted = trusted;
        self
    }

    /// Reads the one JSON value that `text` holds.
    ///
    /// # Errors
    ///
    /// If the text is not JSON or is past the limits, an array's shape, dtype and data disagree, or
    /// a tagged value is of a later version, names what is not allowed, or could not be loaded by
    /// Python.
    pub fn read(&mut self, text: &[u8]) -> Result<Graph<'_>> {
        let (root, mut budget) = self.parse(text)?;
        let json = self.tape.get(root);
        self.pickle.clear();
        Writer::pickle(&mut self.pickle, |w| {
            self.rules
                .write(json, w, &mut budget, &mut Refused::default())
        })?;
        self.decoder.decode(&self.pickle)
    }

    /// Reads an array in any of muutils' modes. Bare lists, or a bare number, are of the first
    /// dtype that holds them among `bool`, `int64`, `uint64` and `float64`.
    ///
    /// # Errors
    ///
    /// If the text is not such an array, its lists are ragged, a value does not fit the dtype, or
    /// the elements are Python objects.
    pub fn read_tensor(&mut self, text: &[u8]) -> Result<Tensor<'static>> {
        let (root, mut budget) = self.parse(text)?;
        let (json, mode) = (self.tape.get(root), self.rules.array_mode);
        let array = match json.form() {
            Form::Object(_) => load_array::recognise(json, mode, &mut budget)?,
            _ => Some(load_array::infer(json, mode, &mut budget)?),
        };
        match array {
            Some(Array::Tensor(tensor)) => Ok(tensor.with_limits(self.rules.limits)),
            Some(_) => Err(Error::unsupported("a tensor cannot hold Python objects")),
            None => Err(Error::mismatch("expected an array, found another object")),
        }
    }

    fn parse(&mut self, text: &[u8]) -> Result<(usize, Budget)> {
        let limits = &self.rules.limits;
        self.tape.clear();
        Ok((self.tape.parse(text, limits)?, limits.budget(text.len())))
    }
}
