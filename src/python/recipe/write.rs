//! Writes the pickle that a recipe makes of a value.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Call, Hole, PARTIAL, Recipe, split};
use crate::error::{Error, Result};
use crate::limits::Budget;
use crate::pickle::{Collection, Decoder, Global, Memo, Value, Writer, opcode as op};
use crate::python::{Data, Leaf};

/// What it costs to decode a constant, beside its size.
const GIVEN_COST: u64 = 1024;

/// Writes what a hole takes of the value as it is.
pub(super) type Fill<'a, 'g> = &'a mut dyn FnMut(&mut Writer<'_>, Value<'g>) -> Result<()>;

impl Recipe {
    /// Writes what makes the object again from `value`, which has the shape of its data.
    pub(crate) fn write(&self, w: &mut Writer<'_>, value: Value<'_>) -> Result<()> {
        self.write_within(w, value, &mut Budget::of(value))
    }

    fn write_within(
        &self,
        w: &mut Writer<'_>,
        value: Value<'_>,
        budget: &mut Budget,
    ) -> Result<()> {
        let mut memo = Memo::default();
        self.write_with(w, value, budget, &mut |w, part| memo.write(w, part))
    }

    /// As [`write`](Self::write), where `fill` writes each part of `value` that a hole takes as it is.
    pub(in crate::python) fn write_with<'g>(
        &self,
        w: &mut Writer<'_>,
        value: Value<'g>,
        budget: &mut Budget,
        fill: Fill<'_, 'g>,
    ) -> Result<()> {
        let paid = w.position();
        Cook {
            w,
            budget,
            fill,
            paid,
            fields: Fields::default(),
        }
        .write(self, value)
    }
}

struct Cook<'a, 'w, 'g> {
    w: &'a mut Writer<'w>,
    budget: &'a mut Budget,
    fill: Fill<'a, 'g>,
    /// How much of the pickle has been paid for.
    paid: usize,
    fields: Fields,
}

impl<'g> Cook<'_, '_, 'g> {
    /// Recurses as deep as the recipe is, which the JSON reader bounds.
    fn write(&mut self, recipe: &Recipe, value: Value<'g>) -> Result<()> {
        let before = std::mem::replace(&mut self.paid, self.w.position());
        self.budget.spend((1 + self.paid - before) as u64)?;
        match recipe {
            Recipe::None => self.w.none(),
            Recipe::Bool(constant) => self.w.bool(*constant),
            Recipe::Int(constant) => self.w.int(*constant),
            Recipe::UInt(constant) => self.w.i128((*constant).into()),
            Recipe::Str(text) => self.w.str(text),
            Recipe::Float(text) => self
                .w
                .float(text.parse().map_err(|_| not_a(text, "float"))?),
            Recipe::Bytes(text) => {
                let bytes = BASE64_STANDARD.decode(text);
                self.w
                    .bytes(&bytes.map_err(|_| not_a(text, "text in base64"))?);
            }
            Recipe::Global(global) => self.global(global)?,
            Recipe::Call(call) => self.call(call, value)?,
            Recipe::Tuple(items) => self.tuple(items, value)?,
            Recipe::List(items) => {
                self.w.begin(Collection::List);
                items.iter().try_for_each(|item| self.write(item, value))?;
                self.w.end(Collection::List);
            }
            Recipe::Dict(entries) => {
                self.w.begin(Collection::Dict);
                let mut parts = entries.iter().flat_map(|(key, item)| [key, item]);
                parts.try_for_each(|part| self.write(part, value))?;
                self.w.end(Collection::Dict);
            }
            Recipe::Hole(Hole::Value) => (self.fill)(self.w, value)?,
            Recipe::Hole(Hole::Argument(index)) => {
                let call = value.as_object().and_then(|object| object.as_plain_call());
                let is_known = |function: Global<'_>| {
                    matches!(
                        function.parts(),
                        ("datetime", "datetime") | ("decimal", "Decimal")
                    )
                };
                let (_, args) = call
                    .filter(|call| is_known(call.0))
                    .ok_or_else(|| unfit(value, "a datetime or a Decimal"))?;
                (self.fill)(self.w, args.get(*index).unwrap_or(value.none()))?;
            }
            Recipe::Hole(hole) => hole.write(self.w, value, self.budget)?,
            Recipe::Field(key, inner) => {
                let field = self.fields.get(value, key)?;
                self.write(inner, field)
                    .map_err(|error| error.under_key(key))?;
            }
            Recipe::Each(inner) => {
                let items = value.as_sequence().ok_or_else(|| unfit(value, "a list"))?;
                self.w.begin(Collection::List);
                for (index, item) in items.iter().enumerate() {
                    self.write(inner, item)
                        .map_err(|error| error.under_index(index))?;
                }
                self.w.end(Collection::List);
            }
            Recipe::IfNone(first, _) if is_missing(value) => self.write(first, value)?,
            Recipe::IfNone(_, second) => self.write(second, value)?,
            Recipe::Given(constant, inner) => {
                self.over(constant, value, |w, given, budget| {
                    inner.write_within(w, given, budget)
                })?;
            }
            Recipe::Codes(codes) => {
                self.over(&codes.among, value, |w, among, budget| {
                    codes.write(w, value, among, budget)
                })?;
            }
        }
        Ok(())
    }

    /// Gives `write` the value that `constant` makes. It is decoded under the limits of `value`.
    fn over(
        &mut self,
        constant: &Recipe,
        value: Value<'g>,
        write: impl FnOnce(&mut Writer<'_>, Value<'_>, &mut Budget) -> Result<()>,
    ) -> Result<()> {
        self.budget.spend(GIVEN_COST)?;
        let mut pickle = Vec::new();
        Writer::pickle(&mut pickle, |w| {
            constant.write_within(w, value.none(), self.budget)
        })?;
        let graph = Decoder::new()
            .with_limits(*value.graph().limits())
            .into_graph(&pickle)?;
        write(self.w, graph.root(), self.budget)
    }

    fn global(&mut self, global: &str) -> Result<()> {
        match split(global) {
            ("", _) | (_, "") => return Err(not_a(global, "name such as pandas:Series")),
            (module, name) => self.w.global(module, name),
        }
        Ok(())
    }

    fn tuple(&mut self, items: &[Recipe], value: Value<'g>) -> Result<()> {
        self.w.begin_tuple(items.len());
        items.iter().try_for_each(|item| self.write(item, value))?;
        self.w.end_tuple(items.len());
        Ok(())
    }

    fn call(&mut self, call: &Call, value: Value<'g>) -> Result<()> {
        if call.kwargs.is_empty() {
            self.global(&call.function.call)?;
        } else {
            // `partial(function)`, with the state that Python gives one that has keywords.
            self.w.begin_call(PARTIAL.0, PARTIAL.1, 1);
            self.global(&call.function.call)?;
            self.w.end_call(1);
            self.w.begin_tuple(4);
            self.global(&call.function.call)?;
            self.w.end_tuple(0);
            self.w.begin(Collection::Dict);
            for (keyword, argument) in &call.kwargs {
                self.w.str(keyword);
                self.write(argument, value)?;
            }
            self.w.end(Collection::Dict);
            self.w.none();
            self.w.end_tuple(4);
            self.w.op(op::BUILD);
        }
        self.tuple(&call.args, value)?;
        self.w.op(op::REDUCE);
        Ok(())
    }
}

/// Finds the fields of dicts. The next is nearly always where the last was, or one further.
#[derive(Default)]
pub(super) struct Fields {
    last: usize,
}

impl Fields {
    pub(super) fn follow<'g>(&mut self, value: Value<'g>, keys: &[String]) -> Result<Value<'g>> {
        keys.iter()
            .try_fold(value, |value, key| self.get(value, key))
    }

    fn get<'g>(&mut self, value: Value<'g>, key: &str) -> Result<Value<'g>> {
        if value.is_none() {
            return Ok(value);
        }
        let entries = value.as_dict().ok_or_else(|| unfit(value, "a dict"))?;
        let likely = [self.last, self.last + 1].into_iter();
        for index in likely.chain(0..entries.len()) {
            if let Some((_, field)) = entries.at(index).filter(|(found, _)| found.is_str(key)) {
                self.last = index;
                return Ok(field);
            }
        }
        Ok(value.none())
    }
}

/// Whether `value` is `None` or one of pandas' markers.
pub(super) fn is_missing(value: Value<'_>) -> bool {
    matches!(value.data(), Data::Leaf(Leaf::None | Leaf::Missing(_)))
}

#[cold]
fn not_a(text: &str, what: &str) -> Error {
    Error::invalid_argument(format_args!("{text:.200?} in a recipe is not a {what}"))
}

#[cold]
pub(super) fn unfit(value: Value<'_>, what: &str) -> Error {
    Error::mismatch(format_args!("the recipe needs {what}, and not {value:.80}"))
}
