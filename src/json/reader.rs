//! JSON to Python values.

use super::load::Loader;
use super::load_array::{self, Array};
use super::parse::parse;
use super::parsed::Document;
use super::tagged;
use crate::audit::{Permission, Refused};
use crate::error::{Error, Result};
use crate::limits::{Budget, Limits};
use crate::pickle::{Decoder, Encoder, Graph, Value, Writer, write_value};
use crate::tensor::Tensor;

/// Reads JSON as Python values.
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
    pickle: Vec<u8>,
    decoder: Decoder,
}

/// How a parsed cell becomes a Python value.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rules {
    pub(crate) limits: Limits,
    pub(crate) refuses_tagged: bool,
    pub(crate) permission: Permission,
}

impl Rules {
    /// Writes a value of `document`. If it names what is not permitted, that is an error and is
    /// added to `refused`.
    pub(crate) fn write(
        &self,
        document: &Document,
        json: Value<'_>,
        w: &mut Writer<'_>,
        budget: &mut Budget,
        refused: &mut Refused,
    ) -> Result<()> {
        if !tagged::is_envelope(json) {
            let loader = Loader {
                document,
                limits: self.limits,
                budget,
                arrays: true,
            };
            return loader.write(json, w);
        }
        if self.refuses_tagged {
            return Err(Error::mismatch(
                "expected plain JSON, found the tagged form",
            ));
        }
        let graph = tagged::load(json, self.limits)?;
        // Literals and containers need no audit.
        let is_data = graph.imports().next().is_none()
            && graph.calls().next().is_none()
            && graph.persistent_ids().next().is_none();
        if self.permission.is_trusted || is_data {
            return write_value(w, graph.root());
        }
        // The audit sees the very opcodes that are written, between PROTO and STOP.
        let mut pickle = Vec::new();
        Encoder::new().encode(graph.root(), &mut pickle)?;
        self.permission.check(&pickle, self.limits, refused)?;
        w.raw(&pickle[2..pickle.len() - 1]);
        Ok(())
    }

    /// Writes the whole of a document.
    pub(super) fn write_tree(&self, document: &Document, w: &mut Writer<'_>) -> Result<()> {
        let (tree, mut budget) = (document.tree.root(), document.budget.clone());
        self.write(document, tree, w, &mut budget, &mut Refused::default())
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
        let document = parse(text, self.rules.limits)?;
        self.pickle.clear();
        Writer::pickle(&mut self.pickle, |w| self.rules.write_tree(&document, w))?;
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
        let document = parse(text, self.rules.limits)?;
        let (json, mut budget) = (document.tree.root(), document.budget.clone());
        let array = match json.as_dict() {
            Some(_) => load_array::recognise(json, &document, &mut budget)?,
            None => Some(load_array::infer(json, &mut budget)?),
        };
        match array {
            Some(Array::Tensor(tensor)) => Ok(tensor.into_owned().with_limits(self.rules.limits)),
            Some(_) => Err(Error::unsupported("a tensor cannot hold Python objects")),
            None => Err(Error::mismatch("expected an array, found another object")),
        }
    }
}
