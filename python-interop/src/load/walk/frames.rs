//! How each kind of value is begun, and what is to be done with its children.

use arrow_pickle::Budget;
use arrow_pickle::pickle::{Construction, Entries, EntriesIter, Id, ItemsIter, Value};
use arrow_pickle::python::{
    Elements, Enum, Instance, Mapping, MappingKind, NdArray, Sequence, SequenceKind, View,
};
use arrow_pickle::tensor::{ByteOrder, DType};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PySet, PyString, PyTuple};

use super::{Built, Extent, Walker};
use crate::error::Result;
use crate::load::Object;
use crate::load::classes::{Class, dotted};
use crate::load::keys::{Probes, Table};
use crate::load::left_out;

/// The name of a function in `arrow_pickle._values`.
type Function<'py> = &'py Bound<'py, PyString>;

pub(super) enum Opened<'g, 'py> {
    Built(Built<'py>),
    Frame(Frame<'g, 'py>),
}

/// An object whose children are being built.
pub(super) struct Frame<'g, 'py> {
    pub(super) id: Id,
    /// The object, if it can exist before its children do.
    pub(super) object: Option<Object<'py>>,
    pub(super) step: Step<'g, 'py>,
    pub(super) children: Children<'g>,
    /// Whether it hashes by identity.
    pub(super) opaque: bool,
    /// Whether CPython frees it without the guard on recursion that lists and dicts have.
    pub(super) fragile: bool,
    pub(super) first_part: usize,
    pub(super) spent_before: u64,
    pub(super) height: u32,
    pub(super) fragile_below: u32,
}

/// What a frame does with its children.
pub(super) enum Step<'g, 'py> {
    List(Bound<'py, PyList>),
    /// With `then`, the dict and those children go on to fill another kind of mapping.
    Dict {
        dict: Bound<'py, PyDict>,
        key: Option<Built<'py>>,
        probes: Option<Box<Probes>>,
        then: Option<Vec<Value<'g>>>,
    },
    /// A frame without an object freezes the set.
    Set {
        set: Bound<'py, PySet>,
        probes: Option<Box<Probes>>,
    },
    Tuple,
    /// Puts them in a record's dict under these names.
    Attributes(Bound<'py, PyDict>, Vec<Bound<'py, PyString>>),
    /// Calls `function(object, children)`.
    Fill(Function<'py>),
    /// Makes the object as `function(maker, children)`, and goes on to fill it as `then` says.
    Make {
        function: Function<'py>,
        maker: Object<'py>,
        then: (Function<'py>, Vec<Value<'g>>),
    },
}

pub(super) enum Children<'g> {
    Items(ItemsIter<'g>),
    /// Keys and values in turn.
    Entries(EntriesIter<'g>, Option<Value<'g>>),
    Listed(std::vec::IntoIter<Value<'g>>),
}

impl<'g> Children<'g> {
    pub(super) fn of(values: Vec<Value<'g>>) -> Self {
        Self::Listed(values.into_iter())
    }

    #[inline(always)]
    pub(super) fn next(&mut self) -> Option<Value<'g>> {
        match self {
            Self::Items(items) => items.next(),
            Self::Entries(entries, waiting) => waiting.take().or_else(|| {
                let (key, value) = entries.next()?;
                *waiting = Some(value);
                Some(key)
            }),
            Self::Listed(values) => values.next(),
        }
    }
}

impl<'g, 'py> Frame<'g, 'py> {
    #[inline]
    fn new(value: Value<'g>, step: Step<'g, 'py>, children: Children<'g>) -> Self {
        Self {
            id: value.id(),
            object: None,
            step,
            children,
            opaque: false,
            fragile: false,
            first_part: 0,
            spent_before: 0,
            height: 0,
            fragile_below: 0,
        }
    }

    #[inline]
    fn filling<T>(mut self, object: Bound<'py, T>) -> Self {
        self.object = Some(object.into_any());
        self
    }

    fn fragile(mut self, fragile: bool) -> Self {
        self.fragile = fragile;
        self
    }

    pub(super) fn go_on(&mut self, step: Step<'g, 'py>, children: Children<'g>) {
        (self.step, self.children) = (step, children);
    }
}

impl<'py> Walker<'_, 'py> {
    /// Begins a value that has not been met.
    #[inline]
    pub(super) fn open<'g>(
        &mut self,
        value: Value<'g>,
        budget: &mut Budget,
    ) -> Result<Opened<'g, 'py>> {
        let spent_before = budget.spent();
        let leaf = |object, budget: &Budget| {
            Ok(Opened::Built((
                object,
                Extent::leaf(budget.spent() - spent_before),
            )))
        };
        let view = budget.view(value)?;
        let mut frame = match &view {
            View::Sequence(sequence) => self.sequence(value, sequence)?,
            View::Mapping(mapping) => self.mapping(value, mapping)?,
            View::Enum(member) => self.member(value, member)?,
            View::Instance(instance) => {
                if let Some(zone) = instance.as_time_zone() {
                    return leaf(self.leaves.zone(Some(zone))?, budget);
                }
                match instance.as_dtype() {
                    Some((DType::String, _)) => {
                        return leaf(self.leaves.string_dtype(value, budget)?, budget);
                    }
                    Some((dtype, order)) => {
                        return leaf(self.leaves.arrays.dtype(&dtype, order, budget)?, budget);
                    }
                    None => self.instance(value, instance)?,
                }
            }
            View::Image(image) => {
                let made = self.leaves.image(image)?;
                let info = made.getattr(intern!(self.py(), "info"))?;
                let info = info.cast_into().map_err(PyErr::from)?;
                dict_frame(value, info, image.info(), None).filling(made)
            }
            View::Array(array) => {
                let made = self.array(value, array, budget)?;
                if let Some(part) = left_out::of_array(value, array.mask().is_some()) {
                    (self.leaves.values).call_method1("mark_incomplete", (&made, part))?;
                }
                let Elements::Objects(objects) = array.elements() else {
                    return leaf(made, budget);
                };
                let step = Step::Fill(intern!(self.py(), "fill_array"));
                let children = Children::Items(objects.values().iter());
                Frame::new(value, step, children)
                    .filling(made)
                    .fragile(true)
            }
            _ => return leaf(self.leaves.make(value, &view, budget)?, budget),
        };
        (frame.first_part, frame.spent_before) = (self.parts.len(), spent_before);
        Ok(Opened::Frame(frame))
    }

    #[inline]
    fn sequence<'g>(&self, value: Value<'g>, sequence: &Sequence<'g>) -> PyResult<Frame<'g, 'py>> {
        let (py, values, items) = (self.py(), self.leaves.values, sequence.items());
        let frame = |step| Frame::new(value, step, Children::Items(items.iter()));
        let set_frame = |set| {
            let probes = Probes::for_keys(Table::Set, items.iter());
            frame(Step::Set { set, probes })
        };
        let extending = |object| frame(Step::Fill(intern!(py, "fill_sequence"))).filling(object);
        Ok(match sequence.kind() {
            SequenceKind::Tuple => frame(Step::Tuple),
            SequenceKind::Set => {
                let set = PySet::empty(py)?;
                set_frame(set.clone()).filling(set)
            }
            SequenceKind::FrozenSet => set_frame(PySet::empty(py)?),
            SequenceKind::Deque(maxlen) => {
                extending(values.call_method1(intern!(py, "deque"), ((), maxlen))?).fragile(true)
            }
            SequenceKind::UserList => extending(values.call_method0("UserList")?),
            _ => {
                let list = PyList::empty(py);
                frame(Step::List(list.clone())).filling(list)
            }
        })
    }

    #[inline]
    fn mapping<'g>(&mut self, value: Value<'g>, mapping: &Mapping<'g>) -> PyResult<Frame<'g, 'py>> {
        let (py, values) = (self.py(), self.leaves.values);
        let dict = PyDict::new(py);
        let frame = |then| dict_frame(value, dict.clone(), mapping.entries(), then);
        let other = |object| frame(Some(Vec::new())).filling(object);
        Ok(match mapping.kind() {
            MappingKind::OrderedDict => {
                let attributes = mapping.attributes().and(value.as_object());
                let state = Vec::from_iter(attributes.and_then(|object| object.state()));
                frame(Some(state)).filling(values.call_method0(intern!(py, "OrderedDict"))?)
            }
            MappingKind::DefaultDict => {
                let factory = Vec::from_iter(mapping.default_factory());
                let object = values.call_method0(intern!(py, "defaultdict"))?;
                frame(Some(factory)).filling(object).fragile(true)
            }
            MappingKind::Counter => other(values.call_method0(intern!(py, "Counter"))?),
            MappingKind::UserDict => other(values.call_method0("UserDict")?),
            MappingKind::MappingProxy => {
                frame(None).filling(values.call_method1("MappingProxyType", (&dict,))?)
            }
            _ => frame(None).filling(dict),
        })
    }

    /// An array; one of objects is still to be filled.
    fn array(
        &mut self,
        value: Value<'_>,
        array: &NdArray<'_>,
        budget: &mut Budget,
    ) -> Result<Object<'py>> {
        let (py, values) = (self.py(), self.leaves.values);
        let state = value
            .as_object()
            .and_then(|object| object.state()?.as_sequence());
        let made = match array.elements() {
            Elements::Tensor(tensor) => self.leaves.arrays.array(tensor, budget)?,
            Elements::Objects(objects) => {
                let (len, dtype) = (objects.values().len(), objects.dtype());
                budget.spend(len.saturating_mul(dtype.width()) as u64)?;
                let dtype = match state.and_then(|state| state.get(2)) {
                    Some(pickled) if *dtype == DType::String => {
                        self.leaves.string_dtype(pickled, budget)?
                    }
                    _ => self.leaves.arrays.dtype(dtype, ByteOrder::NATIVE, budget)?,
                };
                values.call_method1("empty", (PyTuple::new(py, objects.shape())?, dtype))?
            }
        };
        let maker = value.as_object().and_then(|o| o.callable().as_global());
        if maker.is_some_and(|maker| maker.module().starts_with("torch")) {
            values.call_method1(
                intern!(py, "note_substitute"),
                (intern!(py, "torch.Tensor"),),
            )?;
        }
        if let Some(mask) = array.mask() {
            let mask = self.leaves.arrays.array(mask, budget)?;
            let pickled = state
                .and_then(|state| state.get(6))
                .filter(|v| !v.is_none());
            let fill = pickled.map(|fill| self.fill_value(fill, budget));
            let fill = fill.transpose()?.flatten();
            let made = values.call_method1("masked", (made, mask, &fill))?;
            if pickled.is_some() && fill.is_none() {
                values.call_method1("mark_incomplete", (&made, "its fill value"))?;
            }
            return Ok(made);
        }
        match array.subclass().map(|class| class.view()) {
            Some(View::Global(name)) => {
                budget.spend((name.module().len() + name.name().len()) as u64)?;
                Ok(values.call_method1("as_subclass", (made, self.leaves.global(&name)?))?)
            }
            _ => Ok(made),
        }
    }

    /// The fill value of a masked array, unless it is an object other than a text or an int.
    fn fill_value(&mut self, fill: Value<'_>, budget: &mut Budget) -> Result<Option<Object<'py>>> {
        let View::Array(array) = fill.view() else {
            return Ok(None);
        };
        let object = match array.elements() {
            Elements::Tensor(tensor) => return self.leaves.arrays.array(tensor, budget).map(Some),
            Elements::Objects(objects) => objects.values().get(0),
        };
        let Some(object) = object else {
            return Ok(None);
        };
        match budget.view(object)? {
            view @ (View::Str(_) | View::Int(_)) => {
                self.leaves.make(object, &view, budget).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn member<'g>(&mut self, value: Value<'g>, member: &Enum<'g>) -> PyResult<Frame<'g, 'py>> {
        let (py, classes) = (self.py(), self.leaves.classes);
        if let Some(class) = classes.callers(dotted(&mut self.leaves.name, member.class())) {
            let args = vec![member.value()];
            let then = (intern!(py, "fill_instance"), Vec::new());
            return Ok(make_frame(
                value,
                class,
                intern!(py, "call_with"),
                args,
                then,
            ));
        }
        let frame = self.record(value, [("value", member.value())].into_iter())?;
        if let Step::Attributes(attributes, _) = &frame.step {
            attributes.set_item(intern!(py, "name"), member.name())?;
        }
        Ok(frame)
    }

    fn instance<'g>(
        &mut self,
        value: Value<'g>,
        instance: &Instance<'g>,
    ) -> PyResult<Frame<'g, 'py>> {
        let (py, classes) = (self.py(), self.leaves.classes);
        let class = classes.of_instance(dotted(&mut self.leaves.name, instance.class()), instance);
        let Some((class, object)) = class.zip(value.as_object()) else {
            return self.record(value, instance.fields());
        };
        let has_setter = object.states().iter().any(|(setter, _)| !setter.is_none());
        if has_setter && !class.is_callers {
            return self.record(value, instance.fields());
        }
        let through_copyreg =
            (object.callable().as_global()).is_some_and(|f| f.module() == "copyreg");
        let is_call = object.construction() == Construction::Call && !through_copyreg;
        let mut args = match instance.as_named_tuple() {
            Some(items) => Vec::from_iter(items),
            None => Vec::from_iter(
                instance
                    .args()
                    .and_then(|args| args.as_sequence())
                    .into_iter()
                    .flatten(),
            ),
        };
        let function = match instance.get("__kwargs__") {
            Some(kwargs) => {
                args.push(kwargs);
                intern!(py, "new_with_keywords")
            }
            None if is_call => intern!(py, "call_with"),
            None => intern!(py, "new_with"),
        };
        let mut parts = Vec::new();
        let mut fill = intern!(py, "fill_instance");
        if instance.items().is_some() {
            fill = intern!(py, "fill_container");
            let contents = ["__items__", "__entries__", "__members__", "__assignments__"];
            parts.extend(contents.into_iter().filter_map(|name| instance.get(name)));
        }
        parts.extend(object.states().iter().flat_map(<[_; 2]>::from));
        let then = (fill, parts);
        Ok(make_frame(value, class, function, args, then))
    }

    /// A record of the class whose name was last written to the buffer.
    fn record<'g>(
        &mut self,
        value: Value<'g>,
        fields: impl Iterator<Item = (&'g str, Value<'g>)>,
    ) -> PyResult<Frame<'g, 'py>> {
        let (py, leaves) = (self.py(), &mut self.leaves);
        let (class, attributes) = (leaves.strings.get(py, &leaves.name), PyDict::new(py));
        let record = leaves
            .values
            .call_method1(intern!(py, "Record"), (class, &attributes))?;
        let (names, children): (Vec<_>, _) = fields
            .map(|(name, v)| (leaves.strings.get(py, name), v))
            .unzip();
        crate::record::note_how_pickled(&record, value, names.len())?;
        let step = Step::Attributes(attributes, names);
        let frame = Frame::new(value, step, Children::of(children)).filling(record);
        Ok(Frame {
            opaque: true,
            ..frame
        })
    }
}

#[inline]
fn dict_frame<'g, 'py>(
    value: Value<'g>,
    dict: Bound<'py, PyDict>,
    entries: Entries<'g>,
    then: Option<Vec<Value<'g>>>,
) -> Frame<'g, 'py> {
    let probes = Probes::for_keys(Table::Dict, entries.iter().map(|(key, _)| key));
    let step = Step::Dict {
        dict,
        key: None,
        probes,
        then,
    };
    Frame::new(value, step, Children::Entries(entries.iter(), None))
}

fn make_frame<'g, 'py>(
    value: Value<'g>,
    class: &Class,
    function: Function<'py>,
    args: Vec<Value<'g>>,
    then: (Function<'py>, Vec<Value<'g>>),
) -> Frame<'g, 'py> {
    let maker = class.maker.bind(function.py()).clone();
    let step = Step::Make {
        function,
        maker,
        then,
    };
    Frame {
        opaque: !class.hashes_contents,
        fragile: !class.is_callers,
        ..Frame::new(value, step, Children::of(args))
    }
}
