//! Inference for one path of one column.

use arrow_array::RecordBatch;
use arrow_schema::Field;

use crate::column::nested::{is_object, rewrite_batch};
use crate::error::{Error, Result};
use crate::io::Dataset;
use crate::jobs::infer::scan_objects;
use crate::limits::Budget;
use crate::pickle::Kind;
use crate::sql::query_types;
use crate::unpack::infer::ColumnSummary;
use crate::unpack::item::{AnyText, Item, Part};
use crate::unpack::types::Type;
use crate::unpack::{Extractor, Options, ValuePath};
use crate::{Cell, PickledObjectArray};

/// A path, and the type that its values unpack to.
#[derive(Clone, Debug)]
pub(crate) struct InferredPart {
    path: ValuePath,
    target: Type,
    has_others: bool,
}

impl InferredPart {
    /// Whether all the values are `None`, `bool`, `int`, `float` or `str`.
    pub(crate) fn has_only_builtin_scalars(&self) -> bool {
        !self.has_others
    }

    pub(crate) fn field(&self) -> Result<Field> {
        self.target.to_field("")
    }

    /// An extractor to which a key that inference has not seen is a misfit, and not one to drop.
    pub(crate) fn extractor(&self, options: &Options) -> Result<Extractor> {
        Extractor::of_type(self.path.clone(), &self.target, self.field()?, options)
    }
}

/// Infers the type of the values at `path`. Each dataset has one column, and `fields` lead from there
/// through structs to the objects. Bad cells have no say, so they fail only a job that goes on to
/// read them.
///
/// It is an error if there are cells and none has the path.
pub(crate) fn infer_part(
    datasets: &[Dataset],
    fields: &[String],
    path: &ValuePath,
    options: &Options,
) -> Result<InferredPart> {
    let update = |seen: &mut Seen, batch: &RecordBatch| {
        let chosen = |at: &[&str], field: &Field| is_object(at, field) && at[1..] == *fields;
        let visited = rewrite_batch(batch, &chosen, &mut |_, field, array| {
            seen.update(&PickledObjectArray::try_from_storage(array)?, path, options)?;
            Ok((field.clone(), array.clone()))
        });
        visited.map(drop)
    };
    let mut all = Seen::default();
    for dataset in datasets {
        for seen in scan_objects(dataset, options, update, |_| Ok(()))? {
            all.summary.merge(seen.summary);
            (all.sound, all.found) = (all.sound || seen.sound, all.found || seen.found);
            all.has_others |= seen.has_others;
        }
    }
    if all.sound && !all.found {
        let message =
            format_args!("no cell has {path}; a name with capitals needs double quotes in SQL");
        let error = fields
            .iter()
            .rfold(Error::invalid_argument(message), |e, f| e.in_column(f));
        return Err(error.in_column(datasets[0].schema().field(0).name()));
    }
    Ok(InferredPart {
        path: path.clone(),
        target: query_types::choose(&all.summary),
        has_others: all.has_others,
    })
}

#[derive(Default)]
struct Seen {
    summary: ColumnSummary,
    /// Whether any cell could be decoded.
    sound: bool,
    /// Whether any has the path.
    found: bool,
    /// Whether any value there is not a builtin scalar.
    has_others: bool,
}

impl Seen {
    fn update(
        &mut self,
        objects: &PickledObjectArray,
        path: &ValuePath,
        options: &Options,
    ) -> Result<()> {
        let mut reader = options.tolerant_reader();
        for cell in objects.iter() {
            let observed = reader.read(cell, |root| {
                self.sound = true;
                let observed = path.follow(root, |part| {
                    self.found = true;
                    self.has_others |= !is_builtin_scalar(part);
                    self.summary.observe(Budget::of(root), part, options)
                });
                observed.transpose()
            })?;
            if !matches!(observed, Cell::Value(Some(()))) {
                self.summary.root.nulls += 1;
            }
        }
        Ok(())
    }
}

fn is_builtin_scalar(part: Part<'_, '_>) -> bool {
    match part {
        Part::Value(value) => matches!(
            value.kind(),
            Kind::None | Kind::Bool(_) | Kind::Int(_) | Kind::Float(_) | Kind::Str(_)
        ),
        Part::Item(Item::Text(text)) => matches!(text, AnyText::Plain(_)),
        Part::Item(item) => matches!(
            item,
            Item::Null | Item::Bool(_) | Item::Int(..) | Item::Float(..)
        ),
    }
}
