//! The ways in which a name on the audit's allowlist may be used.

/// How a pickle may use a name and still only build data. The audit checks each use against this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// A constant, or a class that is a value and is never called.
    Named,
    /// A class whose instances are complete once they are made.
    Value,
    /// As `Value`, without the second argument that would name a codec to import.
    Text,
    /// A class whose instances may be given attributes and items.
    Instance,
    /// A class that is made empty, without `__init__`, and then given attributes.
    Attributes,
    /// As `Attributes`, with a list for a state. `__init__` would open a file.
    Image,
    /// A function whose result is left as it is.
    Function,
    /// `_codecs.encode(text, "latin1")`, which the decoder has turned into bytes.
    Latin1,
    /// `getattr(ZoneInfo, "_unpickle")`.
    ZoneGetattr,
    /// `tzfile(None, name)`, which opens no file, and its attributes.
    ZoneFile,
    /// `_unpickle(tzfile, key, name, data)`, which is how dateutil 4 writes the same.
    ZoneData,
    /// `type(None)` and its kin.
    TypeOfConstant,
    /// `_builtin_type(name)` for the two data types that have no importable name.
    DataType,
    /// `_reconstructor(class, base, value)`, which makes instances before protocol 2.
    Reconstructor,
    /// A numpy dtype whose state agrees with its code on whether it holds pointers.
    DType,
    /// A class that is only ever handed to `Array` or `DType`.
    ArrayClass,
    /// A function of this many array classes, whose result is given a state.
    Array(usize),
    /// A function whose argument at this index is literal bytes.
    FromBytes(usize),
    /// `_load_from_bytes(bytes)`, whose pickles are audited in turn.
    Storage,
    /// As `Function`, and it may be handed to `TypedTensor`.
    Tensor,
    /// `_rebuild_parameter_with_state(tensor, requires_grad, hooks, attributes)`.
    ParameterWithState,
    /// A class that is only ever handed to `TypedTensor`.
    TensorClass,
    /// `_rebuild_from_type_v2(function, class, args, attributes)`.
    TypedTensor,
}
