//! torch's tensors and parameters.

pub(crate) mod storage;
pub(crate) mod write;

use self::storage::{StorageType, storage};
use super::numpy::dims;
use super::{Entry, Form};
use crate::error::Result;
use crate::pickle::{Global, Items, Object, Value};
use crate::python::reduction::Reduction;
use crate::python::{ArrayOrigin, Data, Elements, NdArray};
use crate::tensor::{DType, Dims, Tensor};

#[rustfmt::skip]
pub(super) const ENTRIES: &[Entry] = &[
    Entry::new("torch", "Size device").allowed_as(Form::Value),
    Entry::new("torch", "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 bfloat16 float32 \
        float64 complex32 complex64 complex128 float8_e4m3fn float8_e4m3fnuz float8_e5m2 \
        float8_e5m2fnuz float8_e8m0fnu float4_e2m1fn_x2 bits8 bits16 qint8 qint32 quint8 \
        quint4x2 quint2x4 per_tensor_affine per_tensor_symmetric per_channel_affine \
        per_channel_symmetric per_channel_affine_float_qparams").allowed_as(Form::Named),
    Entry::new("torch torch.cuda", "BoolStorage ByteStorage CharStorage ShortStorage IntStorage LongStorage \
        HalfStorage BFloat16Storage FloatStorage DoubleStorage ComplexFloatStorage \
        ComplexDoubleStorage QInt8Storage QInt32Storage QUInt8Storage QUInt4x2Storage \
        QUInt2x4Storage").allowed_as(Form::Named),
    Entry::new("torch.storage", "UntypedStorage _UntypedStorage").allowed_as(Form::Named),
    Entry::new("torch.storage", "_load_from_bytes").allowed_as(Form::Storage),
    Entry::new("torch._utils", "_rebuild_tensor _rebuild_tensor_v2 _rebuild_tensor_v3 _rebuild_parameter \
        _rebuild_qtensor _rebuild_sparse_tensor _rebuild_nested_tensor \
        _rebuild_meta_tensor_no_storage _rebuild_device_tensor_from_numpy \
        _rebuild_device_tensor_from_cpu_tensor").allowed_as(Form::Tensor),
    Entry::new("torch._utils", "_rebuild_parameter_with_state")
        .allowed_as(Form::ParameterWithState),
    Entry::new("torch._tensor", "_rebuild_from_type_v2").allowed_as(Form::TypedTensor),
    Entry::new("torch", "Tensor").allowed_as(Form::TensorClass),
    Entry::new("torch.nn.parameter", "Parameter").allowed_as(Form::TensorClass),
    Entry::new("torch.serialization", "_get_layout").allowed_as(Form::Function),
    Entry::new("torch._utils torch._tensor torch.tensor", "_rebuild_tensor _rebuild_tensor_v2 \
        _rebuild_tensor_v3 _rebuild_parameter _rebuild_parameter_with_state _rebuild_from_type \
        _rebuild_from_type_v2").read_by(tensor),
];

/// A dense tensor whose storage is at hand.
fn tensor<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let call = TensorCall::parse(call.object).ok()?;
    let (class, data) = storage(call.storage)?;
    let tensor = call
        .layout(&class)
        .ok()?
        .over(data)
        .ok()?
        .with_limits(*call.storage.graph().limits());
    let mut array = NdArray::new(call.origin, Elements::Tensor(tensor));
    array.subclass = call.subclass;
    array.attributes = call.attributes;
    Some(Data::Tensor(array))
}

/// Why a call does not give a [`TensorCall`].
#[cfg_attr(not(feature = "checkpoint"), expect(dead_code))]
pub(crate) enum Refusal {
    /// It is something else.
    NotATensor,
    /// It is a tensor that cannot be read, for this reason.
    Unsupported(String),
    /// The tensor's arguments are wrong in this way.
    BadTensor(&'static str),
    /// The arguments of a wrapper, such as a parameter, are wrong in this way.
    BadWrapper(&'static str),
}

/// For a function that builds a kind of tensor that is not a view of one storage.
fn other_kind(function: Global<'_>) -> Refusal {
    let kind = match function.name() {
        "_rebuild_sparse_tensor" | "_rebuild_sparse_csr_tensor" => "sparse tensor",
        "_rebuild_qtensor" => "quantized tensor",
        "_rebuild_nested_tensor" | "_rebuild_njt" => "nested tensor",
        "_rebuild_meta_tensor_no_storage" => {
            return Refusal::Unsupported("a meta tensor has no data".to_owned());
        }
        name => &format!("tensor that {name:.64} builds"),
    };
    Refusal::Unsupported(format!("a {kind} is not supported"))
}

/// The arguments of one of torch's `_rebuild` functions, and of those that wrap it.
#[derive(Debug)]
pub(crate) struct TensorCall<'g> {
    pub(crate) storage: Value<'g>,
    pub(crate) attributes: Option<Value<'g>>,
    origin: ArrayOrigin,
    subclass: Option<Value<'g>>,
    dtype: Option<DType>,
    /// The layout that the tensor would have if its elements were bytes.
    view: Layout,
}

impl<'g> TensorCall<'g> {
    pub(crate) fn parse(object: Object<'g>) -> Result<Self, Refusal> {
        // The most that torch writes is a subclass, of a parameter, of a subclass.
        Self::of_object(object, 3)
    }

    fn of_object(object: Object<'g>, wrappers: u8) -> Result<Self, Refusal> {
        let function = object
            .callable()
            .as_global()
            .filter(is_rebuild)
            .ok_or(Refusal::NotATensor)?;
        let call = Self::of_call(function, object.args(), wrappers)?;
        match object.as_plain_call() {
            Some(_) => Ok(call),
            None => Err(Refusal::BadTensor("it is not the result of a plain call")),
        }
    }

    fn of_call(function: Global<'g>, args: Items<'g>, wrappers: u8) -> Result<Self, Refusal> {
        let bad = Refusal::BadWrapper;
        let inside = || {
            wrappers
                .checked_sub(1)
                .ok_or(bad("it is wrapped too many times"))
        };
        match function.name() {
            "_rebuild_tensor_v2" => Self::of_view(args, 2),
            "_rebuild_tensor_v3" => Self::of_view(args, 3),
            "_rebuild_tensor" => Self::of_view(args, 1),
            name @ ("_rebuild_parameter" | "_rebuild_parameter_with_state") => {
                let extra = usize::from(name != "_rebuild_parameter");
                let args = args.split().filter(|(_, rest)| rest.len() == extra);
                let ([tensor, requires_grad, hooks], rest) =
                    args.ok_or(bad("it has the wrong number of arguments"))?;
                check_autograd(requires_grad, hooks).map_err(bad)?;
                let tensor = tensor.as_object().ok_or(Refusal::NotATensor);
                let mut call = match tensor.and_then(|tensor| Self::of_object(tensor, inside()?)) {
                    Err(Refusal::NotATensor) => {
                        return Err(bad("its first argument is not a tensor"));
                    }
                    other => other?,
                };
                call.origin = ArrayOrigin::TorchParameter;
                call.attributes = rest.get(0).and_then(attributes).or(call.attributes);
                Ok(call)
            }
            "_rebuild_from_type_v2" | "_rebuild_from_type" => {
                let [function, class, args, state] = args
                    .exactly()
                    .ok_or(bad("it has the wrong number of arguments"))?;
                let function = function
                    .as_global()
                    .ok_or(bad("its first argument is not a function"))?;
                let args = args
                    .as_tuple()
                    .ok_or(bad("its third argument is not a tuple"))?;
                if !is_rebuild(&function) {
                    return Err(other_kind(function));
                }
                let mut call = Self::of_call(function, args, inside()?)?;
                match class.as_global().map(|class| class.parts()) {
                    Some(("torch", "Tensor")) => {}
                    Some(("torch.nn.parameter", "Parameter")) => {
                        call.origin = ArrayOrigin::TorchParameter
                    }
                    _ => call.subclass = Some(class),
                }
                call.attributes = attributes(state).or(call.attributes);
                Ok(call)
            }
            _ => Err(other_kind(function)),
        }
    }

    /// `(storage, offset, shape, stride)`; from version 2 `requires_grad` and `hooks`; in version 3
    /// a dtype; and last, if any is set, a dict of flags.
    fn of_view(args: Items<'g>, version: u8) -> Result<Self, Refusal> {
        let bad = Refusal::BadTensor;
        const MISCOUNTED: Refusal = Refusal::BadTensor("it has the wrong number of arguments");
        let ([storage, offset, shape, strides], mut rest) = args.split().ok_or(MISCOUNTED)?;
        let offset = offset.as_usize();
        let view = Layout {
            dtype: DType::UInt8,
            offset: offset.ok_or(bad("its offset is not a non-negative integer"))?,
            shape: dims(shape).ok_or(bad(
                "its shape is not a tuple of at most 64 non-negative integers",
            ))?,
            strides: dims(strides).ok_or(bad(
                "its stride is not a tuple of at most 64 non-negative integers",
            ))?,
            conj: false,
            neg: false,
        };
        if view.shape.len() != view.strides.len() {
            return Err(bad("its shape and its stride differ in length"));
        }
        let mut call = Self {
            storage,
            attributes: None,
            origin: ArrayOrigin::Torch,
            subclass: None,
            dtype: None,
            view,
        };
        if version >= 2 {
            let ([requires_grad, hooks], after) = rest.split().ok_or(MISCOUNTED)?;
            check_autograd(requires_grad, hooks).map_err(bad)?;
            rest = after;
        }
        if version == 3 {
            let ([dtype], after) = rest.split().ok_or(MISCOUNTED)?;
            let dtype = dtype.as_global().filter(|dtype| dtype.module() == "torch");
            let dtype = dtype.ok_or(bad("its dtype is not one of torch's"))?;
            let name = dtype.name();
            let unknown = || format!("the dtype torch.{name:.64} is not supported");
            call.dtype =
                Some(DType::from_name(name).ok_or_else(|| Refusal::Unsupported(unknown()))?);
            rest = after;
        }
        if rest.len() > usize::from(version >= 2) {
            return Err(MISCOUNTED);
        }
        if let Some(flags) = rest.get(0).filter(|flags| !flags.is_none()) {
            const UNKNOWN: Refusal =
                Refusal::BadTensor("its flags are not a dict of the bools conj and neg");
            let flags = flags.as_dict().filter(|flags| flags.len() <= 2);
            for (name, set) in flags.ok_or(UNKNOWN)? {
                // torch looks only at which keys are there, and never writes False.
                match set.as_bool() {
                    Some(true) if name.is_str("conj") => call.view.conj = true,
                    Some(true) if name.is_str("neg") => call.view.neg = true,
                    _ => return Err(UNKNOWN),
                }
            }
        }
        Ok(call)
    }

    /// The view in bytes, given the class of its storage.
    pub(crate) fn layout(&self, storage: &StorageType) -> Result<Layout> {
        let mut layout = self.view.clone();
        layout.dtype = self.dtype.clone().unwrap_or(storage.dtype()?);
        // Saturating is enough: such a stride either fails the bounds check or is never taken.
        for elements in layout.strides.iter_mut().chain([&mut layout.offset]) {
            *elements = elements.saturating_mul(layout.dtype.width());
        }
        Ok(layout)
    }
}

fn is_rebuild(function: &Global<'_>) -> bool {
    matches!(
        function.module(),
        "torch._utils" | "torch._tensor" | "torch.tensor" | "torch.nested._internal.nested_tensor"
    ) && function.name().starts_with("_rebuild_")
}

fn attributes(state: Value<'_>) -> Option<Value<'_>> {
    let empty = state.is_none() || state.as_dict().is_some_and(|state| state.is_empty());
    (!empty).then_some(state)
}

fn check_autograd(requires_grad: Value<'_>, hooks: Value<'_>) -> Result<(), &'static str> {
    requires_grad
        .as_bool()
        .ok_or("its requires_grad is not a bool")?;
    let call = hooks.as_object().and_then(|hooks| hooks.as_plain_call());
    // Python 2 passes an OrderedDict its items as a list.
    let no_items = |items: Value<'_>| items.as_sequence().is_some_and(|items| items.is_empty());
    match call {
        Some((class, args))
            if class.parts() == ("collections", "OrderedDict")
                && args.len() <= 1
                && args.iter().all(no_items) =>
        {
            Ok(())
        }
        _ => Err("its hooks are not an empty OrderedDict"),
    }
}

/// All of a tensor but its storage, with strides and offset in bytes.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub(crate) dtype: DType,
    pub(crate) shape: Dims,
    pub(crate) strides: Dims,
    pub(crate) offset: usize,
    pub(crate) conj: bool,
    pub(crate) neg: bool,
}

impl Layout {
    #[inline]
    pub(crate) fn over<'a>(&self, storage: &'a [u8]) -> Result<Tensor<'a>> {
        Tensor::try_new_strided(
            self.dtype.clone(),
            &self.shape,
            &self.strides,
            self.offset,
            storage,
        )?
        .with_flags(self.conj, self.neg)
    }
}
