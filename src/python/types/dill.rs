//! What dill writes with helpers of its own: classes, builtin types and numpy arrays.

use super::cloudpickle::definition;
use super::{Entry, numpy};
use crate::pickle::Value;
use crate::python::reduction::Reduction;
use crate::python::{Data, Leaf, Name, Sequence, SequenceKind};

#[rustfmt::skip]
pub(super) const ENTRIES: &[Entry] = &[
    Entry::new("dill._dill dill.dill", "_load_type _create_type _create_namedtuple").read_by(definition),
    Entry::new("dill._dill dill.dill", "_create_array").read_by(array),
];

/// `_create_array(_reconstruct, args, state, attributes)`.
fn array<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let ([function, args, state], rest) = call.plain_args()?.split()?;
    let is_nothing =
        |value: Value<'_>| value.is_none() || value.as_dict().is_some_and(|dict| dict.is_empty());
    let function = function.as_global()?;
    if !function.module().starts_with("numpy.")
        || function.name() != "_reconstruct"
        || !rest.iter().all(is_nothing)
    {
        return None;
    }
    numpy::reconstructed(args.as_tuple()?, state.as_tuple()?)
}

/// A builtin value that is made by calling `class`, which `_load_type` has given.
pub(super) fn builtin<'g>(class: &Name<'_>, call: &Reduction<'g>) -> Option<Data<'g>> {
    let args = call.plain_args()?;
    let set = |kind| {
        Some(Data::List(Sequence::new(
            kind,
            args.exactly::<1>()?[0].as_sequence()?,
        )))
    };
    match class.name() {
        "complex" => super::builtins::complex(call),
        "bytearray" | "bytes" if args.is_empty() => Some(Leaf::Bytes(&[]).into()),
        "bytearray" => Some(Leaf::Bytes(args.exactly::<1>()?[0].as_bytes()?).into()),
        "set" => set(SequenceKind::Set),
        "frozenset" => set(SequenceKind::FrozenSet),
        _ => None,
    }
}
