//! One form for the several ways in which protocols say "make an instance of this class".

use crate::pickle::{Construction, Items, Object, Value};

/// How an object is made, as its `__reduce__` gave it, with `copyreg`'s helper functions seen through.
#[derive(Clone, Copy)]
pub(crate) struct Reduction<'g> {
    /// The call as the pickle has it, with the state.
    pub(crate) object: Object<'g>,
    /// The class, or the function that makes the object.
    pub(crate) callable: Value<'g>,
    /// A tuple.
    pub(crate) args: Value<'g>,
    /// A dict, or `None`.
    pub(crate) kwargs: Value<'g>,
    /// What is put into it as a list, as a dict and as a set; each may be `None`.
    pub(crate) contents: [Value<'g>; 3],
}

impl<'g> Reduction<'g> {
    #[inline(always)]
    pub(crate) fn of(object: Object<'g>) -> Self {
        let literal = Self {
            object,
            callable: object.callable(),
            args: object.args_from(0),
            kwargs: object.kwargs_value(),
            contents: object.contents(),
        };
        match literal.callable.as_global() {
            Some(helper)
                if helper.module() == "copyreg" && object.construction() == Construction::Call =>
            {
                literal.through_copyreg(helper.name()).unwrap_or(literal)
            }
            _ => literal,
        }
    }

    /// The name of the class or function within its module. It is empty unless that is imported.
    #[inline]
    pub(crate) fn name(&self) -> &'g str {
        self.callable.as_global().map_or("", |global| global.name())
    }

    /// The object, unless it is made by way of `copyreg`.
    #[inline]
    pub(crate) fn as_written(&self) -> Option<Object<'g>> {
        (self.callable.id() == self.object.callable().id()).then_some(self.object)
    }

    /// The arguments, if this is `callable(*args)` and nothing more.
    #[inline]
    pub(crate) fn plain_args(&self) -> Option<Items<'g>> {
        let object = self.as_written()?;
        object.is_plain_call().then(|| object.args())
    }

    /// Whether the class is given nothing but state.
    #[inline]
    pub(crate) fn is_bare(&self) -> bool {
        self.args.as_tuple().is_some_and(|args| args.is_empty())
            && self.kwargs.is_none()
            && self.contents.iter().all(Value::is_none)
    }

    fn through_copyreg(mut self, helper: &str) -> Option<Self> {
        let object = self.object;
        let ([class], rest) = object.args().split()?;
        self.callable = class;
        match helper {
            "__newobj__" => self.args = object.args_from(1),
            "__newobj_ex__" => {
                [self.args, self.kwargs] = rest.exactly()?;
                self.args.as_tuple().zip(self.kwargs.as_dict())?;
            }
            // Protocols 0 and 1 give the nearest builtin base class, and the value as one of those.
            "_reconstructor" => {
                let [base, value] = rest.exactly()?;
                self.args = object.args_from(3);
                match base.as_global()?.parts() {
                    ("builtins", "object") if value.is_none() => {}
                    ("builtins", "tuple") if value.as_tuple().is_some() => self.args = value,
                    ("builtins", "list") if !object.is_filled() => {
                        self.contents[0] = value.as_sequence().and(Some(value))?
                    }
                    ("builtins", "dict") if !object.is_filled() => {
                        self.contents[1] = value.as_dict().and(Some(value))?
                    }
                    _ => self.args = object.args_from(2),
                }
            }
            _ => return None,
        }
        Some(self)
    }
}
