//! Plain JSON to the pickle of what Python's `json.loads` gives, with muutils' arrays as ndarrays.

use super::array::FORMAT;
use super::load_array::{self, Array};
use super::parsed::{Document, format, get};
use crate::error::{Error, Result};
use crate::limits::{Budget, Limits};
use crate::pickle::{Collection, Kind, Value, Writer, bigint, opcode as op};
use crate::python::walk::{Children, PATH_STEPS, Step};
use crate::python::write_numpy;

/// Whether `json` is an object that stands for something other than a dict.
pub(crate) fn is_marked(json: Value<'_>) -> bool {
    super::tagged::is_envelope(json) || get(json, FORMAT).is_some()
}

/// Writes the values of a document as Python values.
pub(crate) struct Loader<'t> {
    pub(crate) document: &'t Document,
    pub(crate) limits: Limits,
    pub(crate) budget: &'t mut Budget,
    /// Whether muutils' arrays are recognised. If not, they stay dicts.
    pub(crate) arrays: bool,
}

/// The children of a container whose start has been written, and what writes its end.
type Open<'t> = (Children<'t>, fn(&mut Writer<'_>));

impl<'t> Loader<'t> {
    pub(crate) fn write(mut self, mut json: Value<'t>, w: &mut Writer<'_>) -> Result<()> {
        let (mut open, mut path) = (Vec::new(), Vec::new());
        loop {
            open.extend(self.start(json, w).map_err(|error| locate(error, &path))?);
            (self.limits.check_depth(open.len())).map_err(|error| locate(error, &path))?;
            let (step, child) = loop {
                let Some((children, end)) = open.last_mut() else {
                    return Ok(());
                };
                if let Some(next) = children.next() {
                    break next;
                }
                end(w);
                open.pop();
            };
            match step {
                Step::Key(name) => w.str(name),
                Step::SurrogateKey(name) => w.text(name.as_bytes()),
                _ => {}
            }
            path.truncate(open.len() - 1);
            path.push(step);
            json = child;
        }
    }

    /// Writes a value that has no children, or the start of one that has.
    fn start(&mut self, json: Value<'t>, w: &mut Writer<'_>) -> Result<Option<Open<'t>>> {
        if let Some(items) = self.document.list(json).map(Children::items) {
            if format(json) == Some("tuple:external") {
                w.op(op::MARK);
                return Ok(Some((items, |w| w.op(op::TUPLE))));
            }
            w.begin(Collection::List);
            return Ok(Some((items, |w| w.end(Collection::List))));
        }
        let array = match self.arrays {
            true => load_array::recognise(json, self.document, self.budget)?,
            false => None,
        };
        match (array, json.kind()) {
            (Some(Array::Tensor(tensor)), _) => write_numpy::ndarray(w, &tensor)?,
            (Some(Array::Objects(dtype, shape, elements)), _) => {
                write_numpy::begin_object_array(w, &dtype, &shape);
                let elements = Children::Other(Box::new((0..).map(Step::Index).zip(elements)));
                return Ok(Some((elements, write_numpy::end_object_array)));
            }
            (None, Kind::Dict(members)) => {
                w.begin(Collection::Dict);
                let members = Children::Members(members.iter());
                return Ok(Some((members, |w| w.end(Collection::Dict))));
            }
            (None, Kind::Bytes(digits)) => {
                w.big_int(&bigint::parse_decimal(digits, &self.limits)?)?
            }
            (None, scalar) => w.scalar(scalar)?,
        }
        Ok(None)
    }
}

#[cold]
fn locate(error: Error, path: &[Step<'_>]) -> Error {
    (path.iter().take(PATH_STEPS)).rfold(error, |error, step| step.locate(error))
}
