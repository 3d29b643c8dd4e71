//! Instances of any class: dataclasses, attrs, pydantic, named tuples, slots and the unknown.

use std::sync::Arc;

use super::class::{EmbeddedClass, Name};
use super::pydantic::Model;
use super::reduction::Reduction;
use super::repeats::{as_assigned, has_repeats};
use super::temporal::TimeZone;
use crate::pickle::{Entries, EntriesIter, Global, Items, Kind, Object, Value};
use crate::tensor::{ByteOrder, DType};

/// The name under which forms without types give an instance's class.
pub(crate) const CLASS: &str = "__class__";

/// The names of what an instance holds without names, in the order of `Instance::unnamed`.
const UNNAMED: [&str; 9] = [
    "__callable__",
    "__args__",
    "__kwargs__",
    "__state__",
    "__items__",
    "__entries__",
    "__members__",
    "__states__",
    "__assignments__",
];

/// An instance of a class, or the result of any call that no other view claims.
///
/// Its [`fields`](Self::fields) are its attributes, then all else that the pickle gives it, so
/// nothing is hidden. The names of a named tuple's fields, and of a frozen dataclass's slots, are
/// known only if the class is embedded in the pickle; otherwise the values are its
/// [`args`](Self::args) or its [`state`](Self::state).
#[derive(Clone, Debug)]
pub struct Instance<'g> {
    value: Value<'g>,
    class: Name<'g>,
    /// The attributes, if they are the entries of one dict. All its keys are strings.
    dict: Option<Entries<'g>>,
    /// The attributes otherwise: those that the class names by position, or those of several dicts.
    listed: Option<Listed<'g>>,
    is_tuple: bool,
    repeats_attributes: bool,
    /// The work that went into comparing names, in bytes of budget.
    compared: usize,
    /// A bit for each of `UNNAMED` that is present.
    unnamed: u16,
}

type Listed<'g> = Arc<[(&'g str, Value<'g>)]>;

/// More states than this are not merged, nor are dicts whose names are longer than this in all.
const MOST_STATES: usize = 16;
const MOST_COMPARED: usize = 1 << 24;
/// How many `ClassVar`s and `InitVar`s of a dataclass are passed over for each of its instances.
const MOST_UNSTORED_FIELDS: usize = 64;

const CALLABLE: usize = 0;
const ARGS: usize = 1;
const KWARGS: usize = 2;
const STATE: usize = 3;
const ITEMS: usize = 4;
const STATES: usize = 7;
const ASSIGNMENTS: usize = 8;

impl<'g> Instance<'g> {
    #[inline]
    pub(super) fn new(call: &Reduction<'g>, embedded: Option<EmbeddedClass<'g>>) -> Self {
        let object = call.object;
        let class = embedded
            .map(|class| class.name())
            .or_else(|| Name::of(call.callable));
        let mut this = Self::bare(object.value(), Name::new("builtins", "object"));
        match class {
            Some(class) => this.class = class,
            None => this.unnamed |= 1 << CALLABLE,
        }
        if let Some(args) = call.args.as_tuple().filter(|args| !args.is_empty()) {
            let names = embedded.and_then(|class| tuple_names(class, args.len()));
            match names.filter(|_| embedded.is_some_and(is_named_tuple)) {
                Some(names) => (this.listed, this.is_tuple) = (Some(named(names, args)), true),
                None => this.unnamed |= 1 << ARGS,
            }
        }
        if object.states().len() > 1 {
            if this.name_states(object.states(), embedded).is_none() {
                this.unnamed |= 1 << STATES;
            }
        } else if let Some(state) = object.state()
            && this.name_state(state, embedded).is_none()
        {
            this.unnamed |= 1 << STATE;
        }
        if !call.kwargs.is_none() || call.contents.iter().any(|part| !part.is_none()) {
            this.note_rare_parts(object, call);
            if this.unnamed == 1 << ARGS | 1 << ITEMS && this.is_repeated_by(call) {
                (this.unnamed, this.repeats_attributes) = (0, true);
            }
        }
        this
    }

    /// The instance that `class.__new__` makes, if its pickle has nothing but one dict of attributes, as most have.
    /// [`new`](Self::new) gives the same more slowly.
    #[inline(always)]
    pub(super) fn usual(object: Object<'g>, class: Global<'g>) -> Option<Self> {
        let is_bare =
            object.args().is_empty() && object.kwargs_value().is_none() && !object.is_filled();
        if !is_bare || object.states().len() != 1 {
            return None;
        }
        // This leaves out a pydantic model, which has its attributes under `__dict__`.
        let is_plain = |key: Value<'_>| key.as_str().is_some_and(|key| !key.starts_with("__"));
        let dict = object.state()?.as_dict()?;
        dict.iter().all(|(key, _)| is_plain(key)).then(|| Self {
            dict: Some(dict),
            ..Self::bare(object.value(), class.into())
        })
    }

    /// What the pickle gives `object`, whether or not its type is in the table.
    pub(crate) fn of(object: Object<'g>) -> Self {
        let call = Reduction::of(object);
        Self::new(&call, EmbeddedClass::of(call.callable))
    }

    /// A persistent id, as an instance whose state is the id.
    pub(super) fn persistent(value: Value<'g>) -> Self {
        Self {
            unnamed: 1 << STATE,
            ..Self::bare(value, Name::new("pickle", "PersistentId"))
        }
    }

    #[inline]
    fn bare(value: Value<'g>, class: Name<'g>) -> Self {
        Self {
            value,
            class,
            dict: None,
            listed: None,
            is_tuple: false,
            repeats_attributes: false,
            compared: 0,
            unnamed: 0,
        }
    }

    fn note_rare_parts(&mut self, object: Object<'g>, call: &Reduction<'g>) {
        if call
            .kwargs
            .as_dict()
            .is_some_and(|kwargs| !kwargs.is_empty())
        {
            self.unnamed |= 1 << KWARGS;
        }
        self.unnamed |= ((1 << filled(call).count()) - 1) << ITEMS;
        // A class such as a multidict may keep every value that is assigned to one key.
        let entries = object.entries();
        let keys = entries.iter().map(|(key, _)| key.as_str().ok_or(key.id()));
        if entries.len() > 1 {
            self.compared = self.compared.saturating_add(keys_len(entries));
            if has_repeats(keys) {
                self.unnamed |= 1 << ASSIGNMENTS;
            }
        }
    }

    /// Whether the arguments and the entries of `call` are as [`repeats_attributes`](Self::repeats_attributes) says.
    fn is_repeated_by(&self, call: &Reduction<'g>) -> bool {
        let (Some(dict), Some(args), Some(entries)) =
            (self.dict, call.args.as_tuple(), call.contents[1].as_dict())
        else {
            return false;
        };
        let identify = |(key, value): (Value<'g>, Value<'g>)| (key.as_str(), value.id());
        args.iter()
            .map(|arg| arg.id())
            .eq(dict.iter().map(|(_, value)| value.id()))
            && entries.iter().map(identify).eq(dict
                .iter()
                .filter(|(_, value)| !value.is_none())
                .map(identify))
    }

    /// Whether the pickle has the attributes three times, as that of transformers' `ModelOutput` does: all of
    /// them in order as the arguments, those that are not `None` as entries, and all as the state. The
    /// [`fields`](Self::fields) then have them once.
    #[inline]
    pub(crate) fn repeats_attributes(&self) -> bool {
        self.repeats_attributes
    }

    /// The same instance, with the arguments and the entries among its fields even if they repeat the attributes.
    #[inline]
    pub(crate) fn in_full(mut self) -> Self {
        if self.repeats_attributes() {
            self.unnamed = 1 << ARGS | 1 << ITEMS;
        }
        self
    }

    /// Takes the attributes from `state`, if it has a shape that names them, and each only once.
    #[inline]
    fn name_state(&mut self, state: Value<'g>, class: Option<EmbeddedClass<'g>>) -> Option<()> {
        if let Some(dict) = state.as_dict() {
            return match Model::of(dict) {
                Some(model) => self.take_model(&model),
                None => self.take_dicts([attributes(state)?, None, None]),
            };
        }
        let values = state.as_sequence()?;
        if let Some(names) = class.and_then(|class| state_names(class, values.len())) {
            if self.listed.is_some() {
                return None;
            }
            self.listed = Some(named(names, values));
            return Some(());
        }
        let [dict, slots] = state.as_tuple()?.exactly()?;
        let (dict, slots) = (attributes(dict)?, attributes(slots)??);
        if dict.is_some() && !(self.may_compare(keys_len(slots)) && may_be_slots(slots, class)) {
            return None;
        }
        self.take_dicts([Some(slots), dict, None])?;
        Some(())
    }

    /// Takes the attributes from `dicts`, unless that would give two of them one name.
    #[inline]
    fn take_dicts(&mut self, dicts: [Option<Entries<'g>>; 3]) -> Option<()> {
        let mut filled = dicts.iter().flatten().filter(|dict| !dict.is_empty());
        match (filled.next(), filled.next(), &self.listed) {
            (None, ..) => {}
            (Some(only), None, None) => self.dict = Some(*only),
            _ => {
                let entries = dicts.into_iter().flatten().flatten();
                let attributes = entries.filter_map(|(key, value)| Some((key.as_str()?, value)));
                self.take_list(attributes.collect())?;
            }
        }
        Some(())
    }

    fn take_model(&mut self, model: &Model<'g>) -> Option<()> {
        if self.take_dicts(model.dicts).is_none() {
            if !self.may_compare(0) {
                return None;
            }
            self.take_list(model.attributes_beside_extras()?)?;
        }
        Some(())
    }

    /// Takes the attributes that several BUILDs set in turn, if that is all that they do.
    #[cold]
    fn name_states(&mut self, states: Entries<'g>, class: Option<EmbeddedClass<'g>>) -> Option<()> {
        if states.len() > MOST_STATES
            || class.is_some_and(|class| class.attribute("__setstate__").is_some())
        {
            return None;
        }
        let mut all = Vec::new();
        for (setter, state) in states {
            let mut alone = Self::bare(self.value, self.class.clone());
            let named = alone.name_state(state, None);
            let work = alone.compared + scanned_len(state) + alone.names_len();
            if !self.may_compare(work) || named.is_none() || !setter.is_none() {
                return None;
            }
            all.extend(alone.attributes());
        }
        self.take_list(as_assigned(all).collect())
    }

    /// Adds `attributes` to those named by position, unless that would give two of them one name.
    fn take_list(&mut self, attributes: Vec<(&'g str, Value<'g>)>) -> Option<()> {
        let all = Listed::from_iter(self.attributes().chain(attributes));
        let names = || all.iter().map(|(name, _)| *name);
        if !self.may_compare(names().map(|name| 1 + name.len()).sum()) || has_repeats(names()) {
            return None;
        }
        self.listed = Some(all);
        Some(())
    }

    /// Notes `work` for the walk to pay, and tells whether all of it so far is within bounds.
    fn may_compare(&mut self, work: usize) -> bool {
        self.compared = self.compared.saturating_add(work);
        self.compared <= MOST_COMPARED
    }

    #[inline]
    fn names_len(&self) -> usize {
        match (self.dict, &self.listed) {
            (Some(dict), _) => keys_len(dict),
            (_, Some(listed)) => listed.iter().map(|(name, _)| 1 + name.len()).sum(),
            _ => 0,
        }
    }

    /// The class, or the function that makes the object. If what is called has no name, this is
    /// `builtins.object` and the callable is the field `__callable__`.
    #[inline]
    pub fn class(&self) -> &Name<'g> {
        &self.class
    }

    /// The attributes in order: slots, then `__dict__`.
    #[inline]
    pub fn attributes(&self) -> Fields<'g> {
        Fields {
            unnamed: 0,
            ..self.fields()
        }
    }

    /// The attributes, then those of `__args__`, `__kwargs__`, `__state__` and `__items__` that
    /// hold anything. This is what JSON and unpacking show.
    ///
    /// Two rare fields are flat tuples. `__states__` has each setter and state, of an object that
    /// is given several which are not all attributes. `__assignments__` has each key and value, of
    /// one that is assigned a key twice.
    #[inline]
    pub fn fields(&self) -> Fields<'g> {
        Fields {
            value: self.value,
            dict: self.dict.map(|dict| dict.iter()),
            listed: self.listed.clone().map(|listed| (listed, 0)),
            unnamed: self.unnamed,
        }
    }

    /// The [`fields`](Self::fields), with only the last value of a name that the pickle sets twice
    /// in one dict. CPython writes no such pickle.
    #[inline]
    pub(crate) fn distinct_fields(&self) -> Fields<'g> {
        if !has_repeats(self.attributes().map(|(name, _)| name)) {
            return self.fields();
        }
        Fields {
            dict: None,
            listed: Some((as_assigned(self.attributes()).collect(), 0)),
            ..self.fields()
        }
    }

    /// Whether all its fields are attributes.
    #[inline]
    pub(crate) fn has_only_attributes(&self) -> bool {
        self.unnamed == 0
    }

    /// Whether it has a nameless callable, several states or a key that is assigned twice.
    #[inline]
    pub(super) fn has_rare_fields(&self) -> bool {
        self.unnamed & (1 << CALLABLE | 1 << STATES | 1 << ASSIGNMENTS) != 0
    }

    /// The field called `name`. This is a linear search.
    #[inline]
    pub fn get(&self, name: &str) -> Option<Value<'g>> {
        self.fields()
            .filter(|(found, _)| *found == name)
            .last()
            .map(|(_, value)| value)
    }

    /// The tuple of positional arguments, unless they are named or there are none. It holds the
    /// value of an imported enum, the arguments of an exception, and the text of a `str` subclass.
    #[inline]
    pub fn args(&self) -> Option<Value<'g>> {
        self.unnamed(ARGS)
    }

    /// The state, unless it has been taken as attributes.
    #[inline]
    pub fn state(&self) -> Option<Value<'g>> {
        self.unnamed(STATE)
    }

    /// The contents of a subclass of `list` or `dict`, as a list or a dict.
    pub fn items(&self) -> Option<Value<'g>> {
        self.unnamed(ITEMS)
    }

    /// The values of a named tuple whose class is embedded in the pickle.
    pub fn as_named_tuple(&self) -> Option<Items<'g>> {
        let object = self.value.as_object().filter(|_| self.is_tuple)?;
        Reduction::of(object).args.as_tuple()
    }

    /// The start, stop and step of a `range`, if they fit.
    pub fn as_range(&self) -> Option<(i64, i64, i64)> {
        let (class, args) = self.value.as_object()?.as_plain_call()?;
        let [start, stop, step] = args
            .exactly()
            .filter(|_| class.parts() == ("builtins", "range"))?;
        Some((
            start.as_i64()?,
            stop.as_i64()?,
            step.as_i64().filter(|&step| step != 0)?,
        ))
    }

    /// The zone, if this is a `tzinfo` of `datetime`, `zoneinfo` or pytz.
    pub fn as_time_zone(&self) -> Option<TimeZone<'g>> {
        super::types::datetime::zone(self.value).map(|zone| zone.zone)
    }

    /// The type of elements, if this is a `numpy.dtype`.
    pub fn as_dtype(&self) -> Option<(DType, ByteOrder)> {
        super::types::numpy::dtype::dtype(self.value)
    }

    /// Whether the class is embedded in the pickle, and derives from the builtin `name`.
    pub(crate) fn derives_from_builtin(&self, name: &str) -> bool {
        let object = self.value.as_object();
        let class = object.and_then(|object| EmbeddedClass::of(Reduction::of(object).callable));
        class.is_some_and(|class| class.derives_from(|base| base.parts() == ("builtins", name)))
    }

    /// The `str` or the number that this is, if its embedded class derives from one.
    pub(crate) fn as_builtin(&self) -> Option<Value<'g>> {
        let [builtin] = self.args()?.as_tuple()?.exactly()?;
        let derives = |base| self.derives_from_builtin(base);
        ["str", "int", "float"]
            .into_iter()
            .any(derives)
            .then_some(builtin)
    }

    /// The attributes' names, and as much of the rest as another view may have read before it
    /// declined. A walk that then skips the rest must still pay for that.
    #[inline(always)]
    pub(super) fn scanned_len(&self) -> usize {
        let names = self.names_len().saturating_add(self.compared);
        if self.unnamed == 0 {
            return names;
        }
        names + self.unnamed_len()
    }

    fn unnamed_len(&self) -> usize {
        let rest = [self.args(), self.state()].into_iter().flatten();
        rest.map(scanned_len).sum()
    }

    #[inline]
    fn unnamed(&self, part: usize) -> Option<Value<'g>> {
        (self.unnamed & 1 << part != 0).then(|| unnamed_part(self.value, part))?
    }
}

/// The most that recognising reads of arguments or a state: the whole, and its first few parts.
fn scanned_len(whole: Value<'_>) -> usize {
    let len = |part: Value<'_>| match part.kind() {
        Kind::Str(text) => text.len(),
        Kind::Py2Str(bytes) | Kind::Bytes(bytes) => bytes.len(),
        Kind::Tuple(items) | Kind::List(items) => items.len(),
        Kind::Dict(entries) => entries.len(),
        Kind::Object(_) => super::types::numpy::dtype::scanned_len(part),
        _ => 0,
    };
    let items = whole.as_sequence().into_iter().flatten();
    let values = whole
        .as_dict()
        .into_iter()
        .flatten()
        .map(|(_, value)| value);
    len(whole) + items.chain(values).take(5).map(len).sum::<usize>()
}

#[inline]
fn is_named_tuple(class: EmbeddedClass<'_>) -> bool {
    // cloudpickle gives the bases as the source spells them.
    class.derives_from(|base| {
        matches!(
            base.parts(),
            ("builtins", "tuple") | ("typing" | "typing_extensions", "NamedTuple")
        )
    })
}

/// The containers that hold anything. Only a subclass of two containers at once has a second.
fn filled<'g>(call: &Reduction<'g>) -> impl Iterator<Item = Value<'g>> {
    call.contents
        .into_iter()
        .filter(|contents| match contents.kind() {
            Kind::List(items) | Kind::Tuple(items) | Kind::Set(items) => !items.is_empty(),
            Kind::Dict(entries) => !entries.is_empty(),
            _ => false,
        })
}

fn unnamed_part(instance: Value<'_>, part: usize) -> Option<Value<'_>> {
    if let Kind::PersistentId(id) = instance.kind() {
        return Some(id);
    }
    let object = instance.as_object()?;
    let call = Reduction::of(object);
    match part {
        CALLABLE => Some(call.callable),
        ARGS => Some(call.args),
        KWARGS => Some(call.kwargs),
        STATE => object.state(),
        STATES => Some(object.states_as_tuple()),
        ASSIGNMENTS => Some(object.entries_as_tuple()),
        _ => filled(&call).nth(part - ITEMS),
    }
}

/// `None`, or a dict whose keys can all stand as attribute names beside our own.
#[inline]
pub(super) fn attributes(value: Value<'_>) -> Option<Option<Entries<'_>>> {
    if value.is_none() {
        return Some(None);
    }
    let dict = value.as_dict()?;
    dict.iter()
        .all(|(key, _)| is_attribute_name(key))
        .then_some(Some(dict))
}

#[inline(always)]
fn is_attribute_name(key: Value<'_>) -> bool {
    key.as_str()
        .is_some_and(|key| !key.starts_with("__") || (key != CLASS && !UNNAMED.contains(&key)))
}

/// Whether a state of two dicts can be `(__dict__, slots)`, and not what a `__getstate__` of the
/// class's own has chosen to return. CPython writes it only if a slot has a value.
fn may_be_slots(slots: Entries<'_>, class: Option<EmbeddedClass<'_>>) -> bool {
    let is_identifier = |name: &str| {
        let is_part = |c: char| c == '_' || c.is_alphanumeric() || !c.is_ascii();
        name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(is_part)
    };
    let defines = |method| class.is_some_and(|class| class.attribute(method).is_some());
    let has_own_state = defines("__getstate__") && defines("__setstate__");
    !has_own_state
        && !slots.is_empty()
        && slots
            .iter()
            .all(|(name, _)| name.as_str().is_some_and(is_identifier))
}

/// What it takes to compare the keys of `dict`, in bytes of budget.
#[inline]
fn keys_len(dict: Entries<'_>) -> usize {
    let len = |(key, _): (Value<'_>, _)| 1 + key.text_len();
    dict.iter().map(len).fold(0, usize::saturating_add)
}

/// The names for a state that is a bare sequence, as a frozen dataclass with slots writes it.
fn state_names(class: EmbeddedClass<'_>, len: usize) -> Option<Vec<Value<'_>>> {
    let getstate = Name::of(class.attribute("__getstate__")?)?;
    if getstate.parts() != ("dataclasses", "_dataclass_getstate") {
        return None;
    }
    let fields = class.attribute("__dataclass_fields__")?.as_dict();
    let fields = fields.filter(|fields| fields.len() <= len + MOST_UNSTORED_FIELDS)?;
    let stored = fields.iter().filter(|(_, field)| is_stored(*field));
    let names = Vec::from_iter(stored.map(|(name, _)| name));
    (names.len() == len && names.iter().copied().all(is_attribute_name)).then_some(names)
}

/// The names of the `len` items of a named tuple.
fn tuple_names(class: EmbeddedClass<'_>, len: usize) -> Option<Items<'_>> {
    let names = class.attribute("_fields")?.as_sequence()?;
    (names.len() == len && names.iter().all(is_attribute_name)).then_some(names)
}

fn named<'g>(names: impl IntoIterator<Item = Value<'g>>, values: Items<'g>) -> Listed<'g> {
    let names = names
        .into_iter()
        .map(|name| name.as_str().unwrap_or_default());
    names.zip(values).collect()
}

/// Whether a `dataclasses.Field` is stored, as a `ClassVar` or an `InitVar` is not.
fn is_stored(field: Value<'_>) -> bool {
    let marker = || {
        let [_, slots] = field.as_object()?.state()?.as_tuple()?.exactly()?;
        let slots = slots.as_dict().filter(|slots| slots.len() <= 32)?;
        let marker = slots.get("_field_type")?;
        // dill names the marker.
        if let Some(global) = marker.as_global() {
            return Some(global.name());
        }
        let marker = marker.as_object()?;
        // cloudpickle 3 passes the marker's name to a function, and older ones copy its state.
        marker
            .args()
            .get(0)
            .or_else(|| {
                let state = marker.state()?.as_dict().filter(|state| state.len() == 1)?;
                state.get("name")
            })?
            .as_str()
    };
    marker() == Some("_FIELD")
}

/// An iterator over the names and values of an [`Instance`].
#[derive(Clone, Debug)]
pub struct Fields<'g> {
    value: Value<'g>,
    dict: Option<EntriesIter<'g>>,
    /// With the place of the next.
    listed: Option<(Listed<'g>, usize)>,
    unnamed: u16,
}

impl<'g> Iterator for Fields<'g> {
    type Item = (&'g str, Value<'g>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        match self.dict.as_mut().and_then(Iterator::next) {
            Some((key, value)) => Some((key.as_str()?, value)),
            None if self.listed.is_none() && self.unnamed == 0 => None,
            None => self.next_beside_dict(),
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let dict = self.dict.as_ref().map_or(0, ExactSizeIterator::len);
        let listed = (self.listed.as_ref()).map_or(0, |(listed, next)| listed.len() - next);
        let len = dict + listed + self.unnamed.count_ones() as usize;
        (len, Some(len))
    }
}

impl<'g> Fields<'g> {
    fn next_beside_dict(&mut self) -> Option<(&'g str, Value<'g>)> {
        if let Some((listed, next)) = &mut self.listed
            && let Some(&attribute) = listed.get(*next)
        {
            *next += 1;
            return Some(attribute);
        }
        let part = self.unnamed.trailing_zeros() as usize;
        let name = UNNAMED.get(part)?;
        self.unnamed &= self.unnamed - 1;
        Some((name, unnamed_part(self.value, part)?))
    }
}

impl ExactSizeIterator for Fields<'_> {}
