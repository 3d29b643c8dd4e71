//! The name of a value's class, as `type(value)` would have it in Python.

use super::class::Name;
use super::reduction::Reduction;
use super::view::{Missing, View};
use super::{Data, MappingKind, SequenceKind};
use crate::pickle::{Kind, Value};
use crate::tensor::DType;

impl<'g> Value<'g> {
    /// The name of this value's class, such as `builtins.dict` or `numpy.ndarray`.
    ///
    /// A pickle does not say whether an imported name is a class or a function: both are
    /// `builtins.type` here. The result of an unknown function has that function's name.
    ///
    /// ```
    /// use arrow_pickle::pickle::Graph;
    ///
    /// let graph = Graph::decode(b"\x80\x05K\x01\x85.")?;
    /// assert_eq!(graph.root().class_name().to_string(), "builtins.tuple");
    /// # Ok::<(), arrow_pickle::Error>(())
    /// ```
    pub fn class_name(&self) -> Name<'g> {
        let builtin = |name| Name::new("builtins", name);
        let callable = || Name::of(Reduction::of(self.as_object()?).callable);
        let is_pandas = || callable().is_some_and(|name| name.module().starts_with("pandas."));
        let data = self.data();
        if let Data::Lowered(lowered) = data {
            return lowered.class;
        }
        match View::new(*self, data) {
            View::None => builtin("NoneType"),
            View::Missing(Missing::NA) => Name::new("pandas", "NAType"),
            View::Missing(Missing::NaT) => Name::new("pandas", "NaTType"),
            View::Bool(_) => builtin("bool"),
            View::Int(_) | View::BigInt(_) => builtin("int"),
            View::Float(_) => builtin("float"),
            View::Bytes(_) if matches!(self.kind(), Kind::ByteArray(_)) => builtin("bytearray"),
            View::Bytes(_) => builtin("bytes"),
            View::Str(_) | View::SurrogateStr(_) => callable().unwrap_or(builtin("str")),
            View::Sequence(sequence) => match sequence.kind() {
                SequenceKind::List => callable().unwrap_or(builtin("list")),
                SequenceKind::Tuple => builtin("tuple"),
                SequenceKind::Set => builtin("set"),
                SequenceKind::FrozenSet => builtin("frozenset"),
                _ => callable().unwrap_or(builtin("list")),
            },
            View::Mapping(mapping) if mapping.kind() == MappingKind::MappingProxy => {
                builtin("mappingproxy")
            }
            View::Mapping(_) => callable().unwrap_or(builtin("dict")),
            View::DateTime(_) if is_pandas() => Name::new("pandas", "Timestamp"),
            View::TimeDelta(_) if is_pandas() => Name::new("pandas", "Timedelta"),
            View::Enum(member) => member.class().clone(),
            View::Scalar(tensor) => Name::owned("numpy", scalar_type(tensor.dtype())),
            View::Array(array) => array.subclass().and_then(Name::of).unwrap_or_else(|| {
                let (module, name) = array
                    .origin()
                    .class_name()
                    .rsplit_once('.')
                    .unwrap_or_default();
                Name::new(module, name)
            }),
            View::Global(_) => builtin("type"),
            View::Instance(instance) => instance.class().clone(),
            _ => callable().unwrap_or(builtin("object")),
        }
    }
}

fn scalar_type(dtype: &DType) -> String {
    match dtype {
        DType::Unicode(_) | DType::String => "str_",
        DType::Bytes(_) => "bytes_",
        DType::Void(_) | DType::Record(_) => "void",
        DType::DateTime64(_) => "datetime64",
        DType::TimeDelta64(_) => "timedelta64",
        other => return other.to_string(),
    }
    .to_owned()
}
