//! Builds a graph's objects with an explicit stack, keeping their sharing and their cycles.
//!
//! A mutable object is made empty and remembered before its children are built. An immutable one
//! that is met again while its children are being built is entered again, as a pickler does: the
//! mutable object that every cycle passes through is remembered by then.
//!
//! Sharing costs no memory here, but it would cost whoever hashes, compares or prints the result.
//! So a shared value is paid for each time, unless it is an instance that hashes by identity.

use std::iter::zip;
use std::rc::Rc;

use arrow_pickle::pickle::{Id, Value};
use arrow_pickle::tensor::{ByteOrder, DType};
use arrow_pickle::{Budget, ErrorKind};
use foldhash::HashMap;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFrozenSet, PyTuple};

use super::classes::Classes;
use super::frames::{Frame, Opened, Step};
use super::strings::Strings;
use super::templates::Template;
use super::{Object, values};
use crate::error::Result;

/// CPython hashes a tuple, and frees the containers that are `Frame::fragile`, by recursion that
/// nothing checks.
const MAX_RECURSION: u32 = 256;

/// An object, and what it would take to walk it.
#[derive(Clone)]
pub(super) struct Built<'py> {
    pub(super) object: Object<'py>,
    /// Its cost in the budget.
    pub(super) weight: u64,
    /// The levels that hashing it may go down.
    pub(super) height: u32,
    /// The most fragile containers on one way down.
    fragile: u32,
}

impl<'py> Built<'py> {
    fn leaf(object: Object<'py>, weight: u64) -> Self {
        Self {
            object,
            weight,
            height: 0,
            fragile: 0,
        }
    }
}

/// A frame on the stack.
struct Open<'g, 'py> {
    frame: Frame<'g, 'py>,
    id: Id,
    /// Where its children start in `Walker::parts`.
    first_part: usize,
    spent_before: u64,
}

/// Builds objects, and keeps what the next cell is likely to need again.
pub(super) struct Walker<'a, 'py> {
    pub(super) py: Python<'py>,
    pub(super) values: &'py Bound<'py, PyModule>,
    pub(super) classes: &'a Classes,
    pub(super) dtypes: HashMap<(DType, ByteOrder), Object<'py>>,
    pub(super) strings: Strings<'py>,
    pub(super) templates: Vec<Rc<Template<'py>>>,
    /// Room for a dotted name.
    pub(super) name: String,
    memo: HashMap<Id, Built<'py>>,
    /// The children that the open frames have so far.
    parts: Vec<Built<'py>>,
}

impl<'a, 'py> Walker<'a, 'py> {
    pub(super) fn new(py: Python<'py>, classes: &'a Classes) -> PyResult<Self> {
        Ok(Self {
            py,
            values: values(py)?,
            classes,
            dtypes: HashMap::default(),
            strings: Strings::default(),
            templates: Vec::new(),
            name: String::new(),
            memo: HashMap::default(),
            parts: Vec::new(),
        })
    }

    pub(super) fn load(&mut self, root: Value<'_>) -> Result<Object<'py>> {
        let loaded = self.walk(root, &mut Budget::of(root));
        self.parts.clear();
        self.memo.clear();
        // Clearing takes as long as the table is large.
        self.memo.shrink_to(256);
        Ok(loaded?.object)
    }

    pub(super) fn walk(&mut self, root: Value<'_>, budget: &mut Budget) -> Result<Built<'py>> {
        let mut stack = Vec::new();
        let mut next = Some(root);
        loop {
            if let Some(value) = next {
                let spent_before = budget.spent();
                match self.atom(value, budget)? {
                    Some(atom) => self
                        .parts
                        .push(Built::leaf(atom, budget.spent() - spent_before)),
                    None => stack.extend(self.enter(value, budget)?),
                }
            } else if let Some(open) = stack.pop() {
                stack.extend(self.finish(open, budget)?);
            }
            match stack.last_mut() {
                Some(open) => next = open.frame.children.next(),
                None => return Ok(self.parts.pop().expect("the root is built")),
            }
        }
    }

    /// Adds the object for `value` to the parts, or gives the frame that will build it.
    fn enter<'g>(
        &mut self,
        value: Value<'g>,
        budget: &mut Budget,
    ) -> Result<Option<Open<'g, 'py>>> {
        let (id, spent_before) = (value.id(), budget.spent());
        if let Some(built) = self.memo.get(&id) {
            budget.spend(built.weight)?;
            self.parts.push(built.clone());
            return Ok(None);
        }
        match self.open(value, budget)? {
            Opened::Leaf(object) => {
                let built = Built::leaf(object, budget.spent() - spent_before);
                self.memo.insert(id, built.clone());
                self.parts.push(built);
                Ok(None)
            }
            Opened::Frame(frame) => {
                if let Some(object) = frame.object.clone() {
                    self.memo.insert(id, Built::leaf(object, Budget::PER_VALUE));
                }
                let first_part = self.parts.len();
                Ok(Some(Open {
                    frame,
                    id,
                    first_part,
                    spent_before,
                }))
            }
        }
    }

    /// Replaces a frame's children in the parts with its object, or gives it back for another step.
    fn finish<'g>(
        &mut self,
        mut open: Open<'g, 'py>,
        budget: &mut Budget,
    ) -> Result<Option<Open<'g, 'py>>> {
        let (py, values, frame) = (self.py, self.values, &mut open.frame);
        let parts = &self.parts[open.first_part..];
        let height = parts.iter().map(|part| part.height).max().unwrap_or(0) + 1;
        let fragile = parts.iter().map(|part| part.fragile).max().unwrap_or(0);
        let fragile = fragile + u32::from(frame.fragile);
        check_recursion(fragile, "nested deques, defaultdicts, arrays and the like")?;
        if frame.object.is_none()
            && let Some(built) = self.memo.get(&open.id)
        {
            // A cycle led back here, and built it.
            self.parts.truncate(open.first_part);
            self.parts.push(built.clone());
            return Ok(None);
        }
        let objects = || parts.iter().map(|part| &part.object);
        let tuple_from = |start| PyTuple::new(py, objects().skip(start));
        match &mut frame.step {
            Step::List(list) => objects().try_for_each(|item| list.append(item))?,
            Step::Tuple => frame.object = Some(tuple_from(0)?.into_any()),
            Step::Table(table) => {
                self.fill_table(table, parts, budget)?;
                if frame.object.is_none() {
                    frame.object = Some(py.get_type::<PyFrozenSet>().call1((&*table,))?);
                }
            }
            Step::Mapping(entries) => {
                let (dict, end) = (PyDict::new(py), 2 * *entries);
                self.fill_table(&dict, &parts[..end], budget)?;
                let args = (&frame.object, dict, tuple_from(end)?);
                values.call_method1(intern!(py, "fill_mapping"), args)?;
            }
            Step::Template(dict, template) => {
                budget.spend(template.weight)?;
                dict.update(template.dict.as_mapping())?;
                zip(&template.keys, objects()).try_for_each(|(k, v)| dict.set_item(k, v))?;
            }
            Step::Attributes(dict, names) => {
                zip(names.iter(), objects()).try_for_each(|(k, v)| dict.set_item(k, v))?;
            }
            Step::Fill(function, start) => {
                values.call_method1(*function, (&frame.object, tuple_from(*start)?))?;
            }
            Step::Make(function, maker, fill, contents) => {
                let made = values.call_method1(*function, (&*maker, tuple_from(0)?))?;
                self.memo
                    .insert(open.id, Built::leaf(made.clone(), Budget::PER_VALUE));
                frame.object = Some(made);
                frame.children = Box::new(std::mem::take(contents).into_iter());
                frame.step = Step::Fill(fill, parts.len());
                return Ok(Some(open));
            }
        }
        let object = frame.object.take().expect("every step leaves an object");
        let (weight, height) = match frame.opaque {
            true => (Budget::PER_VALUE, 0),
            false => (budget.spent() - open.spent_before, height),
        };
        let built = Built {
            object,
            weight,
            height,
            fragile,
        };
        self.memo.insert(open.id, built.clone());
        self.parts.truncate(open.first_part);
        self.parts.push(built);
        Ok(None)
    }
}

#[inline]
pub(super) fn check_recursion(levels: u32, what: &str) -> Result<()> {
    if levels <= MAX_RECURSION {
        return Ok(());
    }
    let message =
        format_args!("more than {MAX_RECURSION} {what}, which could overflow Python's stack");
    Err(arrow_pickle::Error::new(ErrorKind::Limit, message).into())
}
