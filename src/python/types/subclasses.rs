//! Instances of subclasses of `datetime` and `Decimal`, whose data is the value of the base class.

use super::{datetime, decimal};
use crate::python::class::EmbeddedClass;
use crate::python::lowered::Lowering;
use crate::python::recipe::Hole;
use crate::python::reduction::Reduction;
use crate::python::{Data, Lowered, Name, Recipe, Recipes};

/// The bytes in the state of a datetime.
const PACKED: usize = 10;

/// The data of `Class(packed[, zone])` or `Class(text)`.
///
/// The pickle does not say what an imported class derives from. A datetime's packed state is telling
/// enough, and a decimal's text is not.
#[inline]
pub(super) fn recognise<'g>(
    call: &Reduction<'g>,
    embedded: Option<EmbeddedClass<'g>>,
) -> Option<Data<'g>> {
    let first = call.object.args().get(0)?;
    let is_packed = first.as_bytes().is_some_and(|bytes| bytes.len() == PACKED);
    (is_packed || (embedded.is_some() && first.as_str().is_some()))
        .then(|| lower(call, embedded, is_packed))?
}

fn lower<'g>(
    call: &Reduction<'g>,
    embedded: Option<EmbeddedClass<'g>>,
    is_packed: bool,
) -> Option<Data<'g>> {
    let (base, arity) = if is_packed {
        (("datetime", "datetime"), 2)
    } else {
        (("decimal", "Decimal"), 1)
    };
    if embedded.is_some_and(|class| !class.derives_from(|global| global.parts() == base)) {
        return None;
    }
    let class = Name::of(call.callable).filter(|class| !class.module().contains(':'))?;
    let function = format!("{}:{}", class.module(), class.name());
    let lower = |out: &mut Lowering<'_, '_>| {
        let args = call.plain_args()?;
        out.meter.spend(function.len() + args.get(0)?.text_len())?;
        if is_packed {
            datetime::datetime(call)
        } else {
            decimal::decimal(call)
        }?;
        out.w.begin_call(base.0, base.1, args.len());
        args.iter().try_for_each(|arg| out.copy(arg))?;
        out.w.end_call(args.len());
        Some(Recipes::only(Recipe::call(
            function,
            (0..arity).map(|index| Hole::Argument(index).into()),
        )))
    };
    let mut lowered = Lowered::of(call.object.value(), class, lower)?;
    lowered.is_users_class = true;
    Some(lowered.into())
}
