//! The classes and functions that cloudpickle embeds in a pickle, and the objects that those make.

use super::{Entry, Form};
use crate::python::class::{EmbeddedClass, Name};
use crate::python::reduction::Reduction;
use crate::python::{Data, Enum, Leaf, Mapping, MappingKind};

const CLOUDPICKLE: &str = "cloudpickle.cloudpickle cloudpickle.cloudpickle_fast \
    ray.cloudpickle.cloudpickle ray.cloudpickle.cloudpickle_fast \
    daft.pickle.cloudpickle daft.pickle.cloudpickle_fast";

#[rustfmt::skip]
pub(super) const ENTRIES: &[Entry] = &[
    Entry::new(CLOUDPICKLE, "_builtin_type").allowed_as(Form::DataType),
    Entry::new(CLOUDPICKLE, "_make_dict_keys _make_dict_values _make_dict_items")
        .allowed_as(Form::Function),
    Entry::new("*cloudpickle *cloudpickle_fast", "*").read_by(definition),
];

/// A class or a function, of which the data is its name.
pub(super) fn definition<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    Some(Leaf::Global(Name::of(call.object.value())?).into())
}

/// An object whose class is not imported: it is the embedded `class`, or is named by way of a call.
#[inline]
pub(super) fn made_by_embedded<'g>(
    class: Option<EmbeddedClass<'g>>,
    call: &Reduction<'g>,
) -> Option<Data<'g>> {
    let only_arg = || {
        let [arg] = call.object.args().exactly()?;
        call.object.is_plain_call().then_some(arg)
    };
    if let Some(class) = class {
        class.members?;
        return Enum::by_value(class, only_arg()?).map(Data::Enum);
    }
    let name = Name::of(call.callable)?;
    match name.parts() {
        ("builtins", _) => super::dill::builtin(&name, call),
        ("types", "MappingProxyType") => {
            let entries = only_arg()?.as_dict()?;
            Some(Data::Map(Mapping::new(MappingKind::MappingProxy, entries)))
        }
        // Old versions of cloudpickle make a function by calling its type.
        ("types", "FunctionType" | "LambdaType") => definition(call),
        _ => None,
    }
}
