//! One form for the several ways in which protocols say "make an instance of this class".

use crate::pickle::{Construction, Object, Value};

/// How an object is made, with `copyreg`'s helper functions seen through.
#[derive(Clone, Copy)]
pub(super) struct Recipe<'g> {
    /// The class, or the function that makes the object.
    pub(super) callable: Value<'g>,
    /// A tuple.
    pub(super) args: Value<'g>,
    /// A dict, or `None`.
    pub(super) kwargs: Value<'g>,
    /// What is put into it as a list, as a dict and as a set; each may be `None`.
    pub(super) contents: [Value<'g>; 3],
}

impl<'g> Recipe<'g> {
    #[inline(always)]
    pub(super) fn of(object: Object<'g>) -> Self {
        let literal = Self {
            callable: object.callable(),
            args: object.args_from(0),
            kwargs: object.kwargs_value(),
            contents: object.contents(),
        };
        match literal.callable.as_global() {
            Some(helper)
                if helper.module() == "copyreg" && object.construction() == Construction::Call =>
            {
                literal
                    .through_copyreg(object, helper.name())
                    .unwrap_or(literal)
            }
            _ => literal,
        }
    }

    /// Whether the class is given nothing but state.
    #[inline]
    pub(super) fn is_bare(&self) -> bool {
        self.args.as_tuple().is_some_and(|args| args.is_empty())
            && self.kwargs.is_none()
            && self.contents.iter().all(Value::is_none)
    }

    fn through_copyreg(mut self, object: Object<'g>, helper: &str) -> Option<Self> {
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
