//! The builtins that a pickle spells as calls.

use super::{Entry, Form};
use crate::pickle::Kind;
use crate::python::class::{EmbeddedClass, as_getattr};
use crate::python::reduction::Reduction;
use crate::python::{Data, Enum, Leaf};

#[rustfmt::skip]
pub(super) const ENTRIES: &[Entry] = &[
    Entry::new("builtins", "Ellipsis NotImplemented").allowed_as(Form::Named),
    Entry::new("builtins", "bool int float complex tuple frozenset range slice object")
        .allowed_as(Form::Value),
    Entry::new("builtins", "str bytes bytearray").allowed_as(Form::Text),
    Entry::new("builtins", "list dict set").allowed_as(Form::Instance),
    Entry::new("builtins", "BaseException Exception ArithmeticError AssertionError AttributeError \
        BrokenPipeError ConnectionError ConnectionRefusedError ConnectionResetError EOFError \
        FileExistsError FileNotFoundError ImportError IndexError IsADirectoryError KeyError \
        KeyboardInterrupt LookupError MemoryError ModuleNotFoundError NameError \
        NotADirectoryError NotImplementedError OSError OverflowError PermissionError \
        RecursionError RuntimeError StopIteration SyntaxError TimeoutError TypeError \
        UnicodeDecodeError UnicodeEncodeError UnicodeError ValueError ZeroDivisionError")
        .allowed_as(Form::Instance),
    Entry::new("builtins", "getattr").allowed_as(Form::ZoneGetattr).read_by(attribute),
    Entry::new("builtins", "type")
        .allowed_as(Form::TypeOfConstant).read_by(super::cloudpickle::definition),
    Entry::new("_codecs", "encode").allowed_as(Form::Latin1),
    Entry::new("copyreg", "_reconstructor").allowed_as(Form::Reconstructor),
    Entry::new("builtins", "complex").read_by(complex),
    Entry::new("builtins", "bytes").read_by(memoryview),
];

pub(super) fn complex<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    if call.object.state().is_some() || call.object.is_filled() {
        return None;
    }
    let [real, imaginary] = call.object.args().exactly()?;
    Some(Leaf::Complex(real.as_f64()?, imaginary.as_f64()?).into())
}

/// `bytes(b"..")`, which is how cloudpickle writes a memoryview.
fn memoryview<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let [bytes] = call.plain_args()?.exactly()?;
    let Kind::Bytes(bytes) = bytes.kind() else {
        return None;
    };
    Some(Leaf::Bytes(bytes).into())
}

/// `getattr(owner, name)`: a member of an embedded enum, or a nested class.
fn attribute<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let (owner, name) = as_getattr(call.object.value())?;
    match EmbeddedClass::of(owner).and_then(|class| Enum::by_name(class, name)) {
        Some(member) => Some(Data::Enum(member)),
        None => super::cloudpickle::definition(call),
    }
}
