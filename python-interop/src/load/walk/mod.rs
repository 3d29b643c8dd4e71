//! Builds a graph's objects with an explicit stack, keeping their sharing and their cycles.
//!
//! A mutable object is made empty and remembered before its children are built. An immutable one
//! that is met again while its children are being built is entered again, as a pickler does: the
//! mutable object that every cycle passes through is remembered by then.
//!
//! Sharing costs no memory here, but it would cost whoever hashes, compares or prints the result.
//! So a shared value is paid for each time, unless it is an instance that hashes by identity.

mod frames;

use arrow_pickle::Budget;
use arrow_pickle::ErrorKind;
use arrow_pickle::pickle::{Id, Kind, Value};
use foldhash::HashMap;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyFrozenSet, PyTuple};
use pyo3::{IntoPyObjectExt, intern};

use self::frames::{Children, Frame, Opened, Step};
use super::Object;
use super::classes::Classes;
use super::keys::Probes;
use super::leaves::Leaves;
use super::strings::SHARED_TEXT;
use super::trees::Trees;
use crate::error::{Error, Result};

/// CPython hashes a tuple, and frees the containers that are `Frame::fragile`, by recursion that
/// nothing checks.
const MAX_RECURSION: u32 = 256;

/// What it would take to walk an object.
#[derive(Clone, Copy)]
struct Extent {
    /// Its cost in the budget.
    weight: u64,
    /// The levels that hashing it may go down.
    height: u32,
    /// The most fragile containers on one way down.
    fragile: u32,
}

impl Extent {
    const ATOM: Self = Self::leaf(Budget::PER_VALUE);

    const fn leaf(weight: u64) -> Self {
        Self {
            weight,
            height: 0,
            fragile: 0,
        }
    }
}

type Built<'py> = (Object<'py>, Extent);

pub(super) struct Walker<'a, 'py> {
    leaves: Leaves<'a, 'py>,
    trees: Trees<'py>,
    memo: HashMap<Id, Built<'py>>,
    /// The children of the frames that take theirs all at once.
    parts: Vec<Object<'py>>,
}

impl<'a, 'py> Walker<'a, 'py> {
    pub(super) fn new(py: Python<'py>, classes: &'a Classes) -> PyResult<Self> {
        Ok(Self {
            leaves: Leaves::new(py, classes)?,
            trees: Trees::default(),
            memo: HashMap::default(),
            parts: Vec::new(),
        })
    }

    fn py(&self) -> Python<'py> {
        self.leaves.values.py()
    }

    pub(super) fn load(&mut self, root: Value<'_>) -> Result<Object<'py>> {
        if self.trees.takes(root) {
            return Ok(self
                .trees
                .build(self.py(), root, &mut self.leaves.strings)?);
        }
        let loaded = self.walk(root, &mut Budget::of(root));
        self.parts.clear();
        self.memo.clear();
        // Clearing takes as long as the table is large.
        self.memo.shrink_to(256);
        loaded
    }

    fn walk(&mut self, root: Value<'_>, budget: &mut Budget) -> Result<Object<'py>> {
        let mut parents = Vec::new();
        let mut frame = match self.enter(root, budget)? {
            Opened::Built((object, _)) => return Ok(object),
            Opened::Frame(frame) => frame,
        };
        loop {
            let built = match frame.children.next() {
                Some(child) => match self.atom(child, budget)? {
                    Some(built) => built,
                    None => match self.enter(child, budget)? {
                        Opened::Built(built) => built,
                        Opened::Frame(child) => {
                            parents.push(std::mem::replace(&mut frame, child));
                            continue;
                        }
                    },
                },
                None => {
                    let Some(built) = self.finish(&mut frame, budget)? else {
                        continue;
                    };
                    match parents.pop() {
                        Some(parent) => frame = parent,
                        None => return Ok(built.0),
                    }
                    built
                }
            };
            self.give(&mut frame, built, budget)?;
        }
    }

    /// The commonest values, which need no memo.
    #[inline(always)]
    fn atom(&mut self, value: Value<'_>, budget: &mut Budget) -> Result<Option<Built<'py>>> {
        let (py, mut weight) = (self.py(), Budget::PER_VALUE);
        let object = match value.kind() {
            Kind::None => py.None().into_bound(py),
            Kind::Bool(flag) => PyBool::new(py, flag).to_owned().into_any(),
            Kind::Int(int) => int.into_bound_py_any(py)?,
            Kind::Float(float) => PyFloat::new(py, float).into_any(),
            Kind::Str(text) if text.len() < SHARED_TEXT => {
                weight += text.len() as u64;
                self.leaves.strings.get(py, text).into_any()
            }
            _ => return Ok(None),
        };
        budget.spend(weight)?;
        Ok(Some((object, Extent::leaf(weight))))
    }

    fn enter<'g>(&mut self, value: Value<'g>, budget: &mut Budget) -> Result<Opened<'g, 'py>> {
        if let Some(built) = self.atom(value, budget)? {
            return Ok(Opened::Built(built));
        }
        if let Some((object, extent)) = self.memo.get(&value.id()) {
            budget.spend(extent.weight)?;
            return Ok(Opened::Built((object.clone(), *extent)));
        }
        let opened = self.open(value, budget)?;
        let remembered = match &opened {
            Opened::Built(built) => Some(built.clone()),
            Opened::Frame(frame) => frame.object.clone().map(|object| (object, Extent::ATOM)),
        };
        if let Some(built) = remembered {
            self.memo.insert(value.id(), built);
        }
        Ok(opened)
    }

    /// Hands a child to its parent.
    #[inline(always)]
    fn give(
        &mut self,
        frame: &mut Frame<'_, 'py>,
        (child, extent): Built<'py>,
        budget: &mut Budget,
    ) -> Result<()> {
        frame.height = frame.height.max(extent.height);
        frame.fragile_below = frame.fragile_below.max(extent.fragile);
        match &mut frame.step {
            Step::List(list) => list.append(child)?,
            Step::Dict {
                dict, key, probes, ..
            } => match key.take() {
                None => *key = Some((self.leaves.distinct_key(child, dict)?, extent)),
                Some(key) => self.insert(key, probes, budget, |key| {
                    dict.set_item(key, &child).map(|()| dict.len())
                })?,
            },
            Step::Set { set, probes } => {
                let member = (self.leaves.distinct_key(child, set)?, extent);
                self.insert(member, probes, budget, |key| {
                    set.add(key).map(|()| set.len())
                })?
            }
            _ => self.parts.push(child),
        }
        Ok(())
    }

    /// Calls `put`, which hashes the key and gives the table's length, if that is safe and quick.
    #[inline(always)]
    fn insert(
        &self,
        (key, extent): Built<'py>,
        probes: &mut Option<Box<Probes>>,
        budget: &mut Budget,
        put: impl Fn(&Object<'py>) -> PyResult<usize>,
    ) -> Result<()> {
        check_recursion(extent.height, "levels of nesting in a key")?;
        let mut attempt = |key: &Object<'py>| match probes {
            None => Ok(put(key).map(drop)?),
            Some(probes) => probes.insert((key.hash()?, extent.weight), budget, || Ok(put(key)?)),
        };
        match attempt(&key) {
            Err(Error::Python(error)) if error.is_instance_of::<PyTypeError>(self.py()) => {
                attempt(&self.leaves.values.call_method1("as_key", (key,))?)
            }
            done => done,
        }
    }

    /// Ends the step of a frame that has no children left. `None` if the frame has another step.
    fn finish(
        &mut self,
        frame: &mut Frame<'_, 'py>,
        budget: &mut Budget,
    ) -> Result<Option<Built<'py>>> {
        let (py, values) = (self.py(), self.leaves.values);
        let fragile = frame.fragile_below + u32::from(frame.fragile);
        check_recursion(fragile, "nested deques, defaultdicts, arrays and the like")?;
        if frame.object.is_none()
            && let Some(built) = self.memo.get(&frame.id)
        {
            // A cycle led back here, and built it.
            self.parts.truncate(frame.first_part);
            return Ok(Some(built.clone()));
        }
        let mut parts = || PyTuple::new(py, self.parts.drain(frame.first_part..));
        let made = match &mut frame.step {
            Step::List(_) => None,
            Step::Dict { dict, then, .. } => match then.take() {
                None => None,
                Some(children) => {
                    self.parts.push(dict.clone().into_any());
                    frame.go_on(
                        Step::Fill(intern!(py, "fill_mapping")),
                        Children::of(children),
                    );
                    return Ok(None);
                }
            },
            Step::Set { set, .. } if frame.object.is_none() => {
                Some(py.get_type::<PyFrozenSet>().call1((&*set,))?)
            }
            Step::Set { .. } => None,
            Step::Tuple => Some(parts()?.into_any()),
            Step::Attributes(dict, names) => {
                for (name, part) in names.iter().zip(self.parts.drain(frame.first_part..)) {
                    dict.set_item(name, part)?;
                }
                None
            }
            Step::Fill(function) => {
                values.call_method1(*function, (&frame.object, parts()?))?;
                None
            }
            Step::Make {
                function,
                maker,
                then,
            } => {
                let made = values.call_method1(*function, (&*maker, parts()?))?;
                let (fill, children) = (then.0, Children::of(std::mem::take(&mut then.1)));
                self.memo.insert(frame.id, (made.clone(), Extent::ATOM));
                frame.object = Some(made);
                frame.go_on(Step::Fill(fill), children);
                return Ok(None);
            }
        };
        let object = made.or(frame.object.take());
        let object = object.unwrap_or_else(|| py.None().into_bound(py));
        let extent = match frame.opaque {
            true => Extent {
                fragile,
                ..Extent::ATOM
            },
            false => Extent {
                weight: budget.spent() - frame.spent_before,
                height: frame.height + 1,
                fragile,
            },
        };
        self.memo.insert(frame.id, (object.clone(), extent));
        Ok(Some((object, extent)))
    }
}

#[inline]
fn check_recursion(levels: u32, what: &str) -> Result<()> {
    if levels <= MAX_RECURSION {
        return Ok(());
    }
    let message =
        format_args!("more than {MAX_RECURSION} {what}, which could overflow Python's stack");
    Err(arrow_pickle::Error::new(ErrorKind::Limit, message).into())
}
