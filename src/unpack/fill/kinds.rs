//! Appends mixed values to the child of their kind, and objects as the values that they stand for.

use super::append::{Appender, misfit};
use super::column::Column;
use crate::error::{Error, Result};
use crate::pickle::Value;
use crate::python::Data;
use crate::python::blueprint::MadeBy;
use crate::python::original::Original;
use crate::unpack::item::Item;
use crate::unpack::kind::Kind;
use crate::unpack::report::LossKind;
use crate::unpack::types::Type;

impl<'g> Appender<'_, 'g> {
    pub(super) fn of_its_kind(
        &mut self,
        column: &mut Column,
        value: Value<'g>,
        data: &Data<'g>,
        original: &Original<'g>,
    ) -> Result<()> {
        let is_its_enum = |child: &Column| matches!(data, Data::Record(instance) if self.member_of(child, instance).is_some());
        let index = (column.children.iter().position(is_its_enum))
            .or_else(|| column.child_for(&Kind::of(&Item::of(data))))
            .ok_or_else(|| misfit(column, &Item::of(data)))?;
        self.start_kind(column, index)?;
        self.recognised(&mut column.children[index], value, data, original)
    }

    /// Adds a row that lacks only the value of the child at `index`.
    pub(super) fn start_kind(&mut self, column: &mut Column, index: usize) -> Result<()> {
        self.scratch.kinds.push(column.children[index].kind);
        column.store.len += 1;
        let mut others = column
            .children
            .iter_mut()
            .enumerate()
            .filter(|(at, _)| *at != index);
        others.try_for_each(|(_, child)| self.null(child))
    }

    /// Whether a NaN is a null here, as pandas means it where no other number occurs.
    #[inline]
    pub(super) fn makes_nan_null(&self, column: &Column) -> bool {
        let holds_nan = match &column.target {
            _ if column.wrapper.is_some() => false,
            Type::Float16 | Type::Float32 | Type::Float64 | Type::Json => true,
            Type::Kinds(kinds) => kinds.contains_key("float"),
            _ => false,
        };
        self.scratch.has_provenance && !holds_nan
    }

    /// Appends what an object of the column's class stands for.
    pub(super) fn wrapped(
        &mut self,
        column: &mut Column,
        value: Value<'g>,
        data: &Data<'g>,
    ) -> Result<()> {
        let wrapper = column.wrapper.as_deref().expect("the caller has seen it");
        let inner = match data {
            Data::Lowered(lowered) if lowered.class.is(&wrapper.class) => {
                if wrapper.recipe.as_ref() != Some(&lowered.recipes.exact) {
                    self.lose(column, LossKind::Construction);
                }
                lowered.value
            }
            Data::Record(instance)
                if instance.class().is(&wrapper.class)
                    && let Some(argument) = instance.only_arg() =>
            {
                self.count_making(
                    column,
                    value,
                    instance,
                    wrapper.blueprint.as_ref(),
                    MadeBy::Call,
                );
                argument
            }
            _ => {
                let (found, class) = (Item::of(data).describe(), &wrapper.class);
                let message = format_args!("{found} does not fit the type object of {class}");
                return Err(Error::mismatch(message));
            }
        };
        let data = self.walk.budget.visit(inner)?;
        match Item::of(&data) {
            Item::Null => Err(misfit(column, &Item::Null)),
            item => self.unwrapped(column, inner, (&data, item), &Original::of(inner, &data)),
        }
    }
}

impl Column {
    /// The child of a struct of kinds that takes values of `kind`.
    pub(super) fn child_for(&self, kind: &Kind<'_>) -> Option<usize> {
        let Type::Kinds(kinds) = &self.target else {
            return None;
        };
        let find = |name: &str| kinds.keys().position(|known| known == name);
        kind.child(find).or_else(|| find("json"))
    }
}
