//! The names of classes and functions, whether imported or embedded by cloudpickle.

use std::borrow::Cow;
use std::fmt;

use crate::pickle::{Entries, Global, Items, Kind, Object, Value, same_bytes};

/// No real class has a longer name, and names are copied for each value that bears them.
const LONGEST_NESTED_NAME: usize = 1024;
/// How many classes are searched for an inherited attribute.
const MOST_BASES: usize = 16;

/// The name of a class or a function. It displays as `module.name`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name<'g> {
    module: &'g str,
    name: Cow<'g, str>,
}

impl<'g> Name<'g> {
    pub(crate) const fn new(module: &'g str, name: &'g str) -> Self {
        Self {
            module,
            name: Cow::Borrowed(name),
        }
    }

    pub(super) fn owned(module: &'g str, name: String) -> Self {
        Self {
            module,
            name: name.into(),
        }
    }

    /// A stand-in for the name that `copyreg` would find under an extension code.
    pub(super) fn extension(code: u32) -> Self {
        Self {
            module: "copyreg",
            name: format!("extension({code})").into(),
        }
    }

    /// The module, which is `__main__` for what a script defines.
    pub fn module(&self) -> &'g str {
        self.module
    }

    /// The qualified name within the module.
    pub fn name(&self) -> &str {
        &self.name
    }

    #[inline]
    pub(super) fn into_name(self) -> Cow<'g, str> {
        self.name
    }

    #[inline]
    pub(crate) fn parts(&self) -> (&str, &str) {
        (self.module, &self.name)
    }

    /// The length of `module.name`.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.module.len() + 1 + self.name.len()
    }

    /// Whether this displays as `dotted`.
    #[inline]
    pub(crate) fn is(&self, dotted: &str) -> bool {
        let (module, name) = (self.module.as_bytes(), self.name.as_bytes());
        matches!(
            dotted.as_bytes().split_at_checked(module.len()),
            Some((start, [b'.', end @ ..])) if same_bytes(start, module) && same_bytes(end, name)
        )
    }

    /// The name of `value`, if it is a class or a function.
    #[inline]
    pub(crate) fn of(value: Value<'g>) -> Option<Self> {
        match value.as_global() {
            Some(global) => Some(global.into()),
            None => Self::of_indirect(value),
        }
    }

    /// Follows `getattr(owner, "attribute")`, which names nested classes before protocol 4.
    fn of_indirect(mut value: Value<'g>) -> Option<Self> {
        let mut attributes = smallvec::SmallVec::<[&str; 4]>::new();
        while let Some((owner, attribute)) = as_getattr(value).filter(|_| attributes.len() < 16) {
            attributes.push(attribute);
            value = owner;
        }
        let mut name = match value.kind() {
            Kind::Global(global) => global.into(),
            Kind::Extension(code) => Self::extension(code),
            Kind::Object(object) => Self::of_object(object)?,
            _ => return None,
        };
        if let ("ZoneInfo", ["_unpickle"]) = (name.name(), &*attributes) {
            // Every aware datetime comes this way, so spare it the allocation.
            return Some(Self::new(name.module, "ZoneInfo._unpickle"));
        }
        for attribute in attributes.iter().rev() {
            if name.name.len() + attribute.len() > LONGEST_NESTED_NAME {
                return None;
            }
            name.name.to_mut().extend([".", attribute]);
        }
        Some(name)
    }

    #[inline]
    fn of_object(object: Object<'g>) -> Option<Self> {
        if let Some(class) = EmbeddedClass::of(object.value()) {
            return Some(class.name());
        }
        if let Some((setter, state)) = object.states().iter().next_back() {
            cloudpickle_function(setter).filter(|&setter| setter == "_function_setstate")?;
            let [_, slots] = state.as_tuple()?.exactly()?;
            let slots = slots.as_dict().filter(|slots| slots.len() <= 32)?;
            let module = slots.get("__module__")?.as_str().unwrap_or("__main__");
            return Some(Self::new(module, slots.get("__qualname__")?.as_str()?));
        }
        if let Some(builtin) = loaded_type(object.value()) {
            return Some(builtin.into());
        }
        let (function, args) = object.as_plain_call()?;
        let [arg] = args.exactly()?;
        match function.parts() {
            ("builtins", "type") if arg.is_none() => Some(Self::new("builtins", "NoneType")),
            (module, "_builtin_type") if is_cloudpickle(module) => {
                Some(Self::new("types", arg.as_str()?))
            }
            _ => None,
        }
    }
}

impl<'g> From<Global<'g>> for Name<'g> {
    #[inline]
    fn from(global: Global<'g>) -> Self {
        Self::new(global.module(), global.name())
    }
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.module, self.name)
    }
}

/// The owner and the attribute of `getattr(owner, "attribute")`.
#[inline]
pub(crate) fn as_getattr(value: Value<'_>) -> Option<(Value<'_>, &str)> {
    let (function, args) = value.as_object()?.as_plain_call()?;
    let [owner, attribute] = args.exactly()?;
    (function.parts() == ("builtins", "getattr")).then_some((owner, attribute.as_str()?))
}

/// Whether `module` is cloudpickle, on its own or as Ray, Spark and others bundle it.
#[inline]
pub(crate) fn is_cloudpickle(module: &str) -> bool {
    let module = module.strip_suffix("_fast").unwrap_or(module);
    module
        .strip_suffix("cloudpickle")
        .is_some_and(|package| package.is_empty() || package.ends_with('.'))
}

#[inline]
fn cloudpickle_function(value: Value<'_>) -> Option<&str> {
    value
        .as_global()
        .filter(|global| is_cloudpickle(global.module()))
        .map(|global| global.name())
}

#[inline]
fn dill_function(value: Value<'_>) -> Option<&str> {
    let global = value.as_global()?;
    matches!(global.module(), "dill._dill" | "dill.dill").then(|| global.name())
}

/// The type that dill's `_load_type(name)` gives.
fn loaded_type(value: Value<'_>) -> Option<Global<'_>> {
    let object = value.as_object().filter(|object| object.is_plain_call())?;
    dill_function(object.callable()).filter(|function| *function == "_load_type")?;
    let name = object.args().exactly::<1>()?[0].as_str()?;
    let module = if name.ends_with("Type") && name != "NoneType" {
        "types"
    } else {
        "builtins"
    };
    Some(Global { module, name })
}

/// A class whose definition cloudpickle or dill has put in the pickle.
#[derive(Clone, Copy)]
pub(crate) struct EmbeddedClass<'g> {
    object: Object<'g>,
    module: &'g str,
    name: &'g str,
    bases: Items<'g>,
    /// The names and values of the members, if it is an enum.
    pub(crate) members: Option<Entries<'g>>,
}

impl<'g> EmbeddedClass<'g> {
    #[inline]
    pub(crate) fn of(value: Value<'g>) -> Option<Self> {
        let object = value.as_object()?;
        let Some(function) = cloudpickle_function(object.callable()) else {
            return Self::of_dill(object);
        };
        match function {
            "_make_skeleton_class" => {
                let ([_metaclass, name, bases, keywords], _) = object.args().split()?;
                let keywords = keywords.as_dict().filter(|keywords| keywords.len() <= 32)?;
                let module = keywords.get("__module__").or_else(|| {
                    let namespace = namespace(object)?.iter().take(32);
                    find(namespace, "__module__")
                });
                Some(Self {
                    object,
                    module: module
                        .and_then(|module| module.as_str())
                        .unwrap_or("__main__"),
                    name: keywords.get("__qualname__").unwrap_or(name).as_str()?,
                    bases: bases.as_tuple()?,
                    members: None,
                })
            }
            "_make_skeleton_enum" => {
                let ([bases, _name, qualified_name, members, module], _) = object.args().split()?;
                Some(Self {
                    object,
                    module: module.as_str()?,
                    name: qualified_name.as_str()?,
                    bases: bases.as_tuple()?,
                    members: Some(members.as_dict()?),
                })
            }
            _ => None,
        }
    }

    /// `_create_type(metaclass, name, bases, namespace)` or `_create_namedtuple(name, fields, module)`.
    fn of_dill(object: Object<'g>) -> Option<Self> {
        let (name, module, bases) = match dill_function(object.callable())? {
            "_create_type" => {
                let [_, name, bases, namespace] = object.args().exactly()?;
                (
                    name,
                    find(namespace.as_dict()?.iter().take(32), "__module__"),
                    bases.as_tuple()?,
                )
            }
            "_create_namedtuple" => {
                let ([name, _, module], _) = object.args().split()?;
                (name, Some(module), object.args_from(usize::MAX).as_tuple()?)
            }
            _ => return None,
        };
        let module = module
            .and_then(|module| module.as_str())
            .unwrap_or("__main__");
        Some(Self {
            object,
            module,
            name: name.as_str()?,
            bases,
            members: None,
        })
    }

    /// The names of the fields, if this is a named tuple that dill makes from those alone.
    fn tuple_fields(&self) -> Option<Value<'g>> {
        (dill_function(self.object.callable())? == "_create_namedtuple")
            .then(|| self.object.args().get(1))?
    }

    #[inline]
    pub(crate) fn name(&self) -> Name<'g> {
        Name::new(self.module, self.name)
    }

    /// This class's attribute `name`, or that of an embedded base class.
    #[inline]
    pub(super) fn attribute(&self, name: &str) -> Option<Value<'g>> {
        self.lineage()
            .find_map(|class| match namespace(class.object) {
                Some(namespace) => find(namespace.iter(), name),
                None => class.tuple_fields().filter(|_| name == "_fields"),
            })
    }

    /// Whether one of the imported classes that this one derives from passes `test`.
    pub(super) fn derives_from(&self, test: impl Fn(Global<'g>) -> bool) -> bool {
        let bases = self
            .lineage()
            .flat_map(|class| class.bases.iter().take(MOST_BASES));
        let tuple = Global {
            module: "builtins",
            name: "tuple",
        };
        let tuples = self
            .lineage()
            .filter_map(|class| class.tuple_fields().map(|_| tuple));
        bases
            .filter_map(|base| base.as_global().or_else(|| loaded_type(base)))
            .chain(tuples)
            .any(test)
    }

    /// The most entries that a search of this class passes.
    #[inline]
    pub(crate) fn search_len(&self) -> usize {
        let own = |class: Self| namespace(class.object).map_or(0, |namespace| namespace.len());
        self.members
            .map_or_else(|| self.lineage().map(own).sum(), |members| members.len())
    }

    /// This class, then its first embedded base, and so on.
    #[inline]
    fn lineage(&self) -> impl Iterator<Item = Self> {
        let base = |class: &Self| class.bases.iter().take(MOST_BASES).find_map(Self::of);
        std::iter::successors(Some(*self), base).take(MOST_BASES)
    }
}

/// The class's `__dict__`, which the popped call of `_class_setstate` gives it, or dill's last argument.
#[inline]
fn namespace(class: Object<'_>) -> Option<Entries<'_>> {
    let Some(state) = class.state() else {
        dill_function(class.callable()).filter(|function| *function == "_create_type")?;
        return class.args().get(3)?.as_dict();
    };
    state.as_tuple()?.exactly::<2>()?[0].as_dict()
}

#[inline]
fn find<'g>(
    mut entries: impl Iterator<Item = (Value<'g>, Value<'g>)>,
    name: &str,
) -> Option<Value<'g>> {
    entries
        .find(|(key, _)| key.is_str(name))
        .map(|(_, value)| value)
}
