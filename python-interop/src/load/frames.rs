//! How each kind of value is begun, and what is to be done with its children.

use std::iter::once;
use std::rc::Rc;

use arrow_pickle::Budget;
use arrow_pickle::pickle::{Construction, Entries, Value};
use arrow_pickle::python::{
    Elements, Enum, Instance, Mapping, MappingKind, Rebuild, Sequence, SequenceKind, View,
};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PySet, PyString};

use super::classes::{Class, dotted};
use super::templates::{self, Template};
use super::walk::Walker;
use super::{Object, left_out};
use crate::error::Result;

/// The name of a function in `arrow_pickle._values`.
type Function<'py> = &'py Bound<'py, PyString>;

pub(super) enum Opened<'g, 'py> {
    Leaf(Object<'py>),
    Frame(Frame<'g, 'py>),
}

/// An object whose children are being built.
pub(super) struct Frame<'g, 'py> {
    /// The object, if it can exist before its children do.
    pub(super) object: Option<Object<'py>>,
    pub(super) step: Step<'g, 'py>,
    pub(super) children: Box<dyn Iterator<Item = Value<'g>> + 'g>,
    /// Whether it hashes by identity.
    pub(super) opaque: bool,
    /// Whether CPython frees it without the guard on recursion that lists and dicts have.
    pub(super) fragile: bool,
}

/// What a frame does with its children once it has them all.
pub(super) enum Step<'g, 'py> {
    List(Bound<'py, PyList>),
    Tuple,
    /// Fills a set, or a dict from keys and values in turn. A frame without an object freezes it.
    Table(Object<'py>),
    /// Fills another kind of mapping from so many entries, and from the children after them.
    Mapping(usize),
    /// Puts them in a dict under the keys of the template.
    Template(Bound<'py, PyDict>, Rc<Template<'py>>),
    /// Puts them in a record's dict under these names.
    Attributes(Bound<'py, PyDict>, Vec<Bound<'py, PyString>>),
    /// Calls `function(object, children[start:])`.
    Fill(Function<'py>, usize),
    /// Makes the object as `function(maker, children)`. The second function then fills it with
    /// the objects of the values.
    Make(Function<'py>, Object<'py>, Function<'py>, Vec<Value<'g>>),
}

impl<'g, 'py> Frame<'g, 'py> {
    fn new(step: Step<'g, 'py>, children: impl Iterator<Item = Value<'g>> + 'g) -> Self {
        Self {
            object: None,
            step,
            children: Box::new(children),
            opaque: false,
            fragile: false,
        }
    }

    fn filling<T>(mut self, object: Bound<'py, T>) -> Self {
        self.object = Some(object.into_any());
        self
    }

    fn fragile(mut self) -> Self {
        self.fragile = true;
        self
    }

    /// The same frame, for an instance of `class`.
    fn of_class(mut self, class: &Class) -> Self {
        (self.opaque, self.fragile) = (!class.hashes_contents, !class.is_callers);
        self
    }
}

impl<'g, 'py> Walker<'_, 'py> {
    /// Begins a value that has not been met.
    pub(super) fn open(
        &mut self,
        value: Value<'g>,
        budget: &mut Budget,
    ) -> Result<Opened<'g, 'py>> {
        let view = budget.view(value)?;
        Ok(Opened::Frame(match &view {
            View::Sequence(sequence) => self.sequence(sequence)?,
            View::Mapping(mapping) => self.mapping(value, mapping)?,
            View::Enum(member) => self.member(value, member)?,
            View::Instance(instance) => {
                if let Some(zone) = instance.as_time_zone() {
                    return Ok(Opened::Leaf(self.zone(Some(zone))?));
                }
                if let Some((dtype, order)) = instance.as_dtype() {
                    return Ok(Opened::Leaf(self.dtype(
                        &dtype,
                        order,
                        Some(value),
                        budget,
                    )?));
                }
                if Rebuild::applies_to(value)
                    && let Some(made) = self.library_object(value, instance, budget)?
                {
                    return Ok(Opened::Leaf(made));
                }
                self.instance(value, instance)?
            }
            View::Image(image) => {
                let made = self.image(image)?;
                let info = made.getattr(intern!(self.py, "info"))?;
                Frame::new(Step::Table(info), keys_and_values(image.info())).filling(made)
            }
            View::Array(array) => {
                let made = self.array(value, array, budget)?;
                if let Some(part) = left_out::of_array(value, array.mask().is_some()) {
                    self.values.call_method1("mark_incomplete", (&made, part))?;
                }
                let Elements::Objects(objects) = array.elements() else {
                    return Ok(Opened::Leaf(made));
                };
                let step = Step::Fill(intern!(self.py, "fill_array"), 0);
                Frame::new(step, objects.values().iter())
                    .filling(made)
                    .fragile()
            }
            _ => return Ok(Opened::Leaf(self.leaf(value, &view, budget)?)),
        }))
    }

    fn sequence(&self, sequence: &Sequence<'g>) -> PyResult<Frame<'g, 'py>> {
        let (py, values) = (self.py, self.values);
        let frame = |step| Frame::new(step, sequence.items().iter());
        let extending = |object| frame(Step::Fill(intern!(py, "fill_sequence"), 0)).filling(object);
        Ok(match sequence.kind() {
            SequenceKind::Tuple => frame(Step::Tuple),
            SequenceKind::Set => {
                let set = PySet::empty(py)?.into_any();
                frame(Step::Table(set.clone())).filling(set)
            }
            SequenceKind::FrozenSet => frame(Step::Table(PySet::empty(py)?.into_any())),
            SequenceKind::Deque(maxlen) => {
                extending(values.call_method1(intern!(py, "deque"), ((), maxlen))?).fragile()
            }
            SequenceKind::UserList => extending(values.call_method0("UserList")?),
            _ => {
                let list = PyList::empty(py);
                frame(Step::List(list.clone())).filling(list)
            }
        })
    }

    fn mapping(&mut self, value: Value<'g>, mapping: &Mapping<'g>) -> PyResult<Frame<'g, 'py>> {
        let (py, values, entries) = (self.py, self.values, mapping.entries());
        let other = |class: Function<'py>, extra: Option<Value<'g>>| {
            let children = keys_and_values(entries).chain(extra);
            let frame = Frame::new(Step::Mapping(entries.len()), children);
            Ok(frame.filling(values.call_method0(class)?))
        };
        let dict = PyDict::new(py);
        let object = match mapping.kind() {
            MappingKind::OrderedDict => {
                let state = mapping
                    .attributes()
                    .and_then(|_| value.as_object()?.state());
                return other(intern!(py, "OrderedDict"), state);
            }
            MappingKind::DefaultDict => {
                let factory = mapping.default_factory();
                return other(intern!(py, "defaultdict"), factory).map(Frame::fragile);
            }
            MappingKind::Counter => return other(intern!(py, "Counter"), None),
            MappingKind::UserDict => return other(intern!(py, "UserDict"), None),
            MappingKind::MappingProxy => values.call_method1("MappingProxyType", (&dict,))?,
            _ => dict.clone().into_any(),
        };
        let frame = match templates::find(py, &mut self.templates, entries)? {
            Some(keys) => Frame::new(Step::Template(dict, keys), entries.iter().map(|(_, v)| v)),
            None => Frame::new(Step::Table(dict.into_any()), keys_and_values(entries)),
        };
        Ok(frame.filling(object))
    }

    fn member(&mut self, value: Value<'g>, member: &Enum<'g>) -> PyResult<Frame<'g, 'py>> {
        let py = self.py;
        let Some(class) = self.classes.callers(dotted(&mut self.name, member.class())) else {
            let attributes = PyDict::new(py);
            attributes.set_item(intern!(py, "name"), member.name())?;
            return self.record(value, attributes, once(("value", member.value())));
        };
        let (call, fill) = (intern!(py, "call_with"), intern!(py, "fill_instance"));
        let step = Step::Make(call, class.maker.bind(py).clone(), fill, Vec::new());
        Ok(Frame::new(step, once(member.value())).of_class(class))
    }

    fn instance(&mut self, value: Value<'g>, instance: &Instance<'g>) -> PyResult<Frame<'g, 'py>> {
        let (py, name) = (self.py, dotted(&mut self.name, instance.class()));
        let rebuilt = self
            .classes
            .of_instance(name, instance)
            .zip(value.as_object());
        // Only the caller's classes may have their state set by a function.
        let Some((class, object)) = rebuilt.filter(|(class, object)| {
            class.is_callers || object.states().iter().all(|(setter, _)| setter.is_none())
        }) else {
            return self.record(value, PyDict::new(py), instance.fields());
        };
        let through_copyreg =
            (object.callable().as_global()).is_some_and(|f| f.module() == "copyreg");
        let is_call = object.construction() == Construction::Call && !through_copyreg;
        let args = (instance.as_named_tuple()).or_else(|| instance.args()?.as_sequence());
        let kwargs = instance.get("__kwargs__");
        let function = match kwargs {
            Some(_) => intern!(py, "new_with_keywords"),
            None if is_call => intern!(py, "call_with"),
            None => intern!(py, "new_with"),
        };
        let mut contents = Vec::new();
        let mut fill = intern!(py, "fill_instance");
        if instance.items().is_some() {
            fill = intern!(py, "fill_container");
            let names = ["__items__", "__entries__", "__members__", "__assignments__"];
            contents.extend(names.into_iter().filter_map(|name| instance.get(name)));
        }
        contents.extend(object.states().iter().flat_map(<[_; 2]>::from));
        let step = Step::Make(function, class.maker.bind(py).clone(), fill, contents);
        Ok(Frame::new(step, args.into_iter().flatten().chain(kwargs)).of_class(class))
    }

    /// A record of the class whose name was last written to `self.name`.
    fn record(
        &mut self,
        value: Value<'g>,
        attributes: Bound<'py, PyDict>,
        fields: impl Iterator<Item = (&'g str, Value<'g>)>,
    ) -> PyResult<Frame<'g, 'py>> {
        let (py, values, strings) = (self.py, self.values, &mut self.strings);
        let args = (strings.get(py, &self.name), &attributes);
        let record = values.call_method1(intern!(py, "Record"), args)?;
        let (names, children): (Vec<_>, Vec<_>) =
            fields.map(|(name, v)| (strings.get(py, name), v)).unzip();
        crate::record::note_how_pickled(&record, value, names.len())?;
        let mut frame = Frame::new(Step::Attributes(attributes, names), children.into_iter());
        frame.opaque = true;
        Ok(frame.filling(record))
    }
}

fn keys_and_values(entries: Entries<'_>) -> impl Iterator<Item = Value<'_>> {
    entries.iter().flat_map(<[_; 2]>::from)
}
