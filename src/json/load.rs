//! Plain JSON to the pickle of what Python's `json.loads` gives, with muutils' arrays as ndarrays.

use super::array::FORMAT;
use super::load_array::{self, Array};
use super::options::ArrayMode;
use super::tape::{Form, Items, Json, Members};
use crate::error::{Error, Result};
use crate::limits::{Budget, Limits};
use crate::pickle::{Collection, Writer, bigint, opcode as op};
use crate::python::walk::PATH_STEPS;
use crate::python::write_numpy;

/// Whether `json` is an object that stands for something other than a dict.
pub(crate) fn is_marked(json: Json<'_>) -> bool {
    super::tagged::is_envelope(json) || json.get(FORMAT).is_some()
}

/// Writes JSON values as Python values.
pub(crate) struct Loader<'a> {
    pub(crate) limits: &'a Limits,
    pub(crate) budget: &'a mut Budget,
    /// Whether muutils' arrays are recognised. If not, they stay dicts.
    pub(crate) arrays: bool,
    /// The mode that every array must have.
    pub(crate) array_mode: Option<ArrayMode>,
}

/// A container that is being written.
struct Frame<'t> {
    rest: Rest<'t>,
    started: usize,
}

enum Rest<'t> {
    List(Items<'t>),
    Tuple(Items<'t>),
    /// With the name of the latest member.
    Dict(Members<'t>, &'t [u8]),
    /// The elements of an array of objects.
    Elements(std::vec::IntoIter<Json<'t>>),
}

impl Loader<'_> {
    pub(crate) fn write(&mut self, json: Json<'_>, w: &mut Writer<'_>) -> Result<()> {
        let mut stack = Vec::new();
        let written = self.run(json, w, &mut stack);
        written.map_err(|error| locate(error, &stack))
    }

    fn run<'t>(
        &mut self,
        root: Json<'t>,
        w: &mut Writer<'_>,
        stack: &mut Vec<Frame<'t>>,
    ) -> Result<()> {
        let mut next = Some(root);
        loop {
            if let Some(json) = next
                && let Some(rest) = self.start(json, w)?
            {
                self.limits.check_depth(stack.len() + 1)?;
                stack.push(Frame { rest, started: 0 });
            }
            let Some(frame) = stack.last_mut() else {
                return Ok(());
            };
            next = frame.advance(w);
            if next.is_none() {
                stack.pop();
            }
        }
    }

    /// Writes a value that has no children, or the start of one that has.
    fn start<'t>(&mut self, json: Json<'t>, w: &mut Writer<'_>) -> Result<Option<Rest<'t>>> {
        match json.form() {
            Form::Null => w.none(),
            Form::Bool(value) => w.bool(value),
            Form::Int(value) => w.int(value),
            Form::BigInt(digits) => w.big_int(&bigint::parse_decimal(digits, self.limits)?)?,
            Form::Float(value) => w.float(value),
            Form::Str(text) => w.text(text),
            Form::Array(items) => return Ok(Some(list(items, w))),
            Form::Object(members) => return self.start_object(json, members, w),
        }
        Ok(None)
    }

    fn start_object<'t>(
        &mut self,
        json: Json<'t>,
        members: Members<'t>,
        w: &mut Writer<'_>,
    ) -> Result<Option<Rest<'t>>> {
        if let Some(items) = json.attached_items() {
            if json.get(FORMAT).and_then(Json::as_str) != Some("tuple:external") {
                return Ok(Some(list(items, w)));
            }
            w.op(op::MARK);
            return Ok(Some(Rest::Tuple(items)));
        }
        let array = match self.arrays {
            true => load_array::recognise(json, self.array_mode, self.budget)?,
            false => None,
        };
        Ok(match array {
            None => {
                w.begin(Collection::Dict);
                Some(Rest::Dict(members, &[]))
            }
            Some(Array::Tensor(tensor)) => write_numpy::ndarray(w, &tensor).map(|()| None)?,
            Some(Array::Attached(tensor)) => write_numpy::ndarray(w, tensor).map(|()| None)?,
            Some(Array::Objects(dtype, shape, elements)) => {
                write_numpy::begin_object_array(w, &dtype, &shape);
                Some(Rest::Elements(elements.into_iter()))
            }
        })
    }
}

fn list<'t>(items: Items<'t>, w: &mut Writer<'_>) -> Rest<'t> {
    w.begin(Collection::List);
    Rest::List(items)
}

impl<'t> Frame<'t> {
    /// Writes what comes before the next child and gives that child, or ends the container.
    fn advance(&mut self, w: &mut Writer<'_>) -> Option<Json<'t>> {
        self.started += 1;
        let child = match &mut self.rest {
            Rest::List(items) | Rest::Tuple(items) => items.next(),
            Rest::Elements(elements) => elements.next(),
            Rest::Dict(members, latest) => members.next().map(|(name, value)| {
                w.text(name);
                *latest = name;
                value
            }),
        };
        match self.rest {
            _ if child.is_some() => {}
            Rest::List(_) => w.end(Collection::List),
            Rest::Tuple(_) => w.op(op::TUPLE),
            Rest::Dict(..) => w.end(Collection::Dict),
            Rest::Elements(_) => write_numpy::end_object_array(w),
        }
        child
    }
}

#[cold]
fn locate(error: Error, stack: &[Frame<'_>]) -> Error {
    let frames = stack.iter().take(PATH_STEPS).rev();
    frames.fold(error, |error, frame| match frame.rest {
        Rest::Dict(_, name) => error.under_key(&String::from_utf8_lossy(name)),
        _ => error.under_index(frame.started - 1),
    })
}
