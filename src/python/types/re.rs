//! `re.Pattern`, whose data is a dict of its pattern and its flags.

use super::{Entry, Form};
use crate::pickle::{Collection, Kind};
use crate::python::lowered::Lowering;
use crate::python::reduction::Reduction;
use crate::python::{Data, Lowered, Name, Recipe, Recipes};

#[rustfmt::skip]
pub(super) const ENTRIES: &[Entry] = &[
    Entry::new("re", "_compile").allowed_as(Form::Function).read_by(pattern),
];

/// All flags but `re.DEBUG`, with which compiling prints.
const FLAGS: i64 = 0x17f;

/// `_compile(pattern, flags)`.
fn pattern<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let [pattern, flags] = call.plain_args()?.exactly()?;
    let flags = flags.as_i64().filter(|flags| flags & !FLAGS == 0)?;
    if !matches!(
        pattern.kind(),
        Kind::Str(_) | Kind::SurrogateStr(_) | Kind::Py2Str(_) | Kind::Bytes(_)
    ) {
        return None;
    }
    let lower = |out: &mut Lowering<'_, '_>| {
        out.w.begin(Collection::Dict);
        out.w.str("pattern");
        out.copy(pattern)?;
        out.w.str("flags");
        out.w.int(flags);
        out.w.end(Collection::Dict);
        let args = ["pattern", "flags"].map(|key| Recipe::VALUE.under(key));
        Some(Recipes::only(Recipe::call("re:_compile", args)))
    };
    Lowered::of(call.object.value(), Name::new("re", "Pattern"), lower).map(Data::from)
}
