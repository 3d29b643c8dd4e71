//! How the instances of a class are made and given their attributes.
//!
//! A plan records this for each class at a path, so its serde form is a file format.

use serde::{Deserialize, Serialize};

use super::Instance;
use super::pydantic::Model;
use super::reduction::Reduction;
use crate::pickle::{Construction, Entries, Items, Kind, Object, Value};

/// Of two blueprints of one class, the later in this order stands for both.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Blueprint {
    /// The part of the class's dotted name that is imported.
    pub(crate) module: String,
    pub(crate) made_by: MadeBy,
    /// The attributes that are its arguments, as those of a named tuple are.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) args: Vec<String>,
    pub(crate) state: State,
    /// The fields of a pydantic model that are left to their defaults.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) unset: Option<Vec<String>>,
    /// In a struct of several classes, the fields that this one has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) fields: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MadeBy {
    /// `cls.__new__(cls, *args)`.
    #[default]
    New,
    /// `cls(*args)`.
    Call,
    /// `cls(*attributes)`, which is then assigned those that are not `None`, as a `ModelOutput` is.
    CallWithAttributes,
    /// `copyreg._reconstructor(cls, base, value)`, with the name of a builtin base.
    Reconstructor(String),
}

/// What BUILD is given.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum State {
    /// A dict of the attributes, or nothing if there are none.
    #[default]
    Dict,
    /// `(None, slots)`.
    Slots,
    /// `(dict, slots)`, with the names of the slots.
    DictAndSlots(Vec<String>),
    Pydantic {
        version: u8,
        fields: Vec<String>,
        /// Whether there is a dict of extra fields.
        has_extra: bool,
        /// The private attributes, if there is a dict of those.
        private: Option<Vec<String>>,
        is_root: bool,
    },
    /// The field `__state__`.
    Unnamed,
    /// A list of these attributes, as a frozen dataclass with slots has.
    List(Vec<String>),
}

/// Where an instance has values whose names its pickle does not tell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unnamed {
    Args,
    State,
}

impl Unnamed {
    /// The field that holds them as a whole.
    pub(crate) fn key(self) -> &'static str {
        match self {
            Self::Args => "__args__",
            Self::State => "__state__",
        }
    }
}

impl<'g> Instance<'g> {
    /// The values of an instance that has nothing but arguments, or nothing but a list for a state.
    #[inline]
    pub(crate) fn unnamed_values(&self) -> Option<(Unnamed, Items<'g>)> {
        match (self.args(), self.state()) {
            (None, None) => None,
            _ if self.fields().len() != 1 => None,
            (Some(args), _) => Some((Unnamed::Args, args.as_tuple()?)),
            (_, Some(state)) => match state.kind() {
                Kind::List(values) => Some((Unnamed::State, values)),
                _ => None,
            },
        }
    }

    /// The argument of an instance that is one call with one, as an imported enum member is.
    #[inline]
    pub(crate) fn only_arg(&self) -> Option<Value<'g>> {
        match self.unnamed_values()? {
            (Unnamed::Args, args) => args.exactly().map(|[arg]| arg),
            (Unnamed::State, _) => None,
        }
    }
}

/// What a blueprint says of one instance, without a copy of any name.
pub(crate) struct Making<'a, 'g> {
    instance: &'a Instance<'g>,
    call: Call<'g>,
    /// How many of the first attributes are arguments.
    named_args: usize,
    state: GivenState<'g>,
}

#[derive(Clone, Copy, PartialEq)]
enum Call<'g> {
    New,
    Plain,
    WithAttributes,
    Reconstructor(&'g str),
}

enum GivenState<'g> {
    Nothing,
    Dict,
    Slots,
    DictAndSlots(Entries<'g>),
    Model(Model<'g>),
    Unnamed,
    List,
}

impl<'a, 'g> Making<'a, 'g> {
    /// `None` for an instance that no blueprint can describe, such as one with several states.
    #[inline]
    pub(crate) fn of(value: Value<'g>, instance: &'a Instance<'g>) -> Option<Self> {
        let object = value.as_object()?;
        let mut states = object.states().iter();
        let state = match (states.next(), states.next()) {
            (None, _) => GivenState::Nothing,
            (Some((setter, state)), None) if setter.is_none() => GivenState::of(state, instance)?,
            _ => return None,
        };
        if instance.has_rare_fields() {
            return None;
        }
        Some(Self {
            instance,
            call: match object.construction() {
                Construction::New => Call::New,
                _ if instance.repeats_attributes() => Call::WithAttributes,
                _ => Call::of(object)?,
            },
            named_args: instance.as_named_tuple().map_or(0, |args| args.len()),
            state,
        })
    }

    /// The blueprint of this instance alone.
    pub(crate) fn to_blueprint(&self) -> Blueprint {
        let names = || self.instance.attributes().map(|(name, _)| name.to_owned());
        let owned = |dict| Vec::from_iter(keys(dict).map(str::to_owned));
        let mut unset = None;
        let state = match &self.state {
            GivenState::Nothing | GivenState::Dict => State::Dict,
            GivenState::Slots => State::Slots,
            GivenState::DictAndSlots(slots) => State::DictAndSlots(owned(Some(*slots))),
            GivenState::Unnamed => State::Unnamed,
            GivenState::List => State::List(names().collect()),
            GivenState::Model(model) => {
                let [fields, extra, private] = model.dicts;
                let is_unset = |name: &&str| !model.is_set(name);
                let names = keys(fields).filter(is_unset).map(str::to_owned);
                unset.insert(Vec::from_iter(names)).sort();
                State::Pydantic {
                    version: model.version(),
                    fields: owned(fields),
                    has_extra: extra.is_some(),
                    private: private.map(|private| owned(Some(private))),
                    is_root: model.is_root(),
                }
            }
        };
        Blueprint {
            module: self.instance.class().module().to_owned(),
            made_by: match self.call {
                Call::New => MadeBy::New,
                Call::Plain => MadeBy::Call,
                Call::WithAttributes => MadeBy::CallWithAttributes,
                Call::Reconstructor(base) => MadeBy::Reconstructor(base.to_owned()),
            },
            args: names().take(self.named_args).collect(),
            state,
            unset,
            fields: None,
        }
    }

    /// Whether `blueprint` makes this instance, but for which fields of a model are set.
    #[inline]
    pub(crate) fn follows(&self, blueprint: &Blueprint) -> bool {
        let names = || self.instance.attributes().map(|(name, _)| name);
        let unnamed = |place| {
            let values = self.instance.unnamed_values();
            values.and_then(|(found, values)| (found == place).then_some(values.len()))
        };
        let has_call = match (&blueprint.made_by, self.call) {
            (MadeBy::Reconstructor(planned), Call::Reconstructor(base)) => planned == base,
            (MadeBy::New, Call::New) | (MadeBy::Call, Call::Plain) => true,
            (made_by, call) => {
                *made_by == MadeBy::CallWithAttributes && call == Call::WithAttributes
            }
        };
        let has_args = match self.named_args {
            0 => blueprint.args.is_empty() || unnamed(Unnamed::Args) == Some(blueprint.args.len()),
            count => names().take(count).eq(&blueprint.args),
        };
        let has_state = match (&blueprint.state, &self.state) {
            (State::Dict, GivenState::Dict)
            | (State::Slots, GivenState::Slots)
            | (State::Unnamed, GivenState::Unnamed)
            | (State::Dict | State::Slots | State::Unnamed, GivenState::Nothing) => true,
            (State::DictAndSlots(planned), GivenState::DictAndSlots(slots)) => {
                keys(Some(*slots)).eq(planned)
            }
            (State::List(planned), GivenState::List) => names().eq(planned),
            (State::List(planned), GivenState::Unnamed) => {
                unnamed(Unnamed::State) == Some(planned.len())
            }
            (
                State::Pydantic {
                    version,
                    fields,
                    has_extra,
                    private,
                    is_root,
                },
                GivenState::Model(model),
            ) => {
                let [own_fields, extra, own_private] = model.dicts;
                (*version, *has_extra, *is_root, private.is_some())
                    == (
                        model.version(),
                        extra.is_some(),
                        model.is_root(),
                        own_private.is_some(),
                    )
                    && keys(own_fields).eq(fields)
                    && keys(own_private).eq(private.iter().flatten())
            }
            _ => false,
        };
        has_call && has_args && has_state && self.instance.class().module() == blueprint.module
    }

    /// Whether the fields that `blueprint` leaves unset are so here, and whether they are all that are.
    #[inline]
    pub(crate) fn leaves_unset(&self, blueprint: &Blueprint) -> (bool, bool) {
        let GivenState::Model(model) = &self.state else {
            return (true, true);
        };
        let Some(unset) = &blueprint.unset else {
            return (false, model.unset_len() == Some(0));
        };
        let has_each = unset.iter().all(|name| !model.is_set(name));
        (has_each, has_each && model.unset_len() == Some(unset.len()))
    }

    /// Whether the attributes fall into groups: set and unset fields, or two dicts.
    pub(crate) fn has_grouping(&self) -> bool {
        match &self.state {
            GivenState::Model(model) => model.unset_len() != Some(0),
            other => matches!(other, GivenState::DictAndSlots(_)),
        }
    }

    /// Whether [`to_blueprint`](Self::to_blueprint) gives `blueprint`, apart from its `fields`, and
    /// the instance has nothing but attributes.
    #[inline]
    pub(crate) fn is_exactly(&self, blueprint: &Blueprint) -> bool {
        !matches!(self.state, GivenState::Nothing)
            && self.instance.has_only_attributes()
            && self.follows(blueprint)
            && self.leaves_unset(blueprint) == (true, true)
    }
}

impl<'g> Call<'g> {
    fn of(object: Object<'g>) -> Option<Self> {
        if Reduction::of(object).as_written().is_some() {
            let is_bare =
                object.construction() == Construction::Classic && object.args().is_empty();
            return Some(if is_bare { Self::New } else { Self::Plain });
        }
        if object.callable().as_global()?.name() != "_reconstructor" {
            return Some(Self::New);
        }
        match object.args().get(1)?.as_global()?.parts() {
            ("builtins", "object" | "list" | "dict") => Some(Self::New),
            ("builtins", base) => Some(Self::Reconstructor(base)),
            _ => None,
        }
    }
}

impl<'g> GivenState<'g> {
    #[inline]
    fn of(state: Value<'g>, instance: &Instance<'g>) -> Option<Self> {
        Some(match state.kind() {
            _ if instance.state().is_some() => Self::Unnamed,
            Kind::Dict(dict) => match Model::of(dict) {
                Some(_) if instance.get(super::pydantic::EXTRA).is_some() => return None,
                Some(model) => Self::Model(model),
                None => Self::Dict,
            },
            Kind::List(_) => Self::List,
            _ => match state.as_tuple()?.exactly()? {
                [dict, _] if dict.is_none() => Self::Slots,
                [_, slots] => Self::DictAndSlots(slots.as_dict()?),
            },
        })
    }
}

fn keys(dict: Option<Entries<'_>>) -> impl Iterator<Item = &str> {
    dict.into_iter()
        .flatten()
        .filter_map(|(key, _)| key.as_str())
}

impl Blueprint {
    /// What is assumed of a class that a plan has no blueprint for.
    pub(crate) fn assumed(class: &str, made_by: MadeBy) -> Self {
        let (module, _) = class.rsplit_once('.').unwrap_or_default();
        Self {
            module: module.to_owned(),
            made_by,
            ..Self::default()
        }
    }

    /// Whether all attributes are in one dict.
    pub(crate) fn has_one_dict(&self) -> bool {
        matches!(self.state, State::Dict | State::Slots)
            && self.args.is_empty()
            && self.made_by != MadeBy::CallWithAttributes
    }

    /// Gives names to the values that the pickle has without them.
    pub(crate) fn name(&mut self, place: Unnamed, names: Vec<String>) {
        match place {
            Unnamed::Args => self.args = names,
            Unnamed::State => self.state = State::List(names),
        }
    }

    /// The names of the values at `place`.
    pub(crate) fn names(&self, place: Unnamed) -> &[String] {
        match (place, &self.state) {
            (Unnamed::Args, _) => &self.args,
            (Unnamed::State, State::List(names)) => names,
            (Unnamed::State, _) => &[],
        }
    }

    /// Makes this the blueprint for the instances of `other` too. Neither order matters.
    pub(crate) fn merge(&mut self, mut other: Self) {
        let unset = match (self.unset.take(), other.unset.take()) {
            (Some(mut ours), Some(theirs)) => {
                ours.retain(|name| theirs.contains(name));
                Some(ours)
            }
            (ours, theirs) => ours.or(theirs),
        };
        if other > *self {
            *self = other;
        }
        self.unset = unset;
    }
}
