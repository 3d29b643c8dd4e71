//! One path out of each cell, as a chosen type.

use std::fmt;

use arrow_array::ArrayRef;
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{Field, FieldRef};

use super::fill::Filler;
use super::options::Options;
use super::path::ValuePath;
use super::report::Report;
use super::types::Type;
use crate::PickledObjectArray;
use crate::error::{Error, Result};

/// Takes one path out of each cell, as a chosen Arrow type and without inference.
///
/// A cell that lacks the path gives null. The field may have any type that unpacking gives, among
/// them `arrow.json` and the object type itself; a struct takes the keys that it names. A
/// [`PathCheck`](super::PathCheck) makes an error of a path that no cell of a whole column has.
///
/// ```
/// use std::collections::BTreeMap;
///
/// use arrow_array::cast::AsArray;
/// use arrow_pickle::PickledObjectArray;
/// use arrow_pickle::unpack::{Extractor, Options};
/// use arrow_schema::{DataType, Field};
///
/// let rows = [vec!["a", "b"], vec![]].map(|tags| Some(BTreeMap::from([("tags", tags)])));
/// let objects = PickledObjectArray::try_from_serialize(rows)?;
///
/// let field = Field::new("last_tag", DataType::Utf8, true);
/// let mut extractor = Extractor::try_new("tags[-1]".parse()?, field, &Options::new())?;
/// let tags = extractor.extract(&objects)?;
/// assert_eq!(Vec::from_iter(tags.as_string::<i32>()), [Some("b"), None]);
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
pub struct Extractor {
    filler: Filler,
    field: FieldRef,
    report: Report,
}

impl Extractor {
    /// An extractor of `path` as `field`.
    ///
    /// # Errors
    ///
    /// If no Python value unpacks to the field's type.
    pub fn try_new(path: ValuePath, field: Field, options: &Options) -> Result<Self> {
        let target = Type::from_field(&field).map_err(|error| error.in_column(field.name()))?;
        Self::of_type(path, &target, field, options)
    }

    /// An extractor of `path` as `target`, whose field is `field`.
    pub(crate) fn of_type(
        path: ValuePath,
        target: &Type,
        field: Field,
        options: &Options,
    ) -> Result<Self> {
        let filler = Filler::try_new(path.to_string(), (target, None), path, options);
        let filler = filler.map_err(|error| error.in_column(field.name()))?;
        Ok(Self {
            filler,
            field: field.with_nullable(true).into(),
            report: Report::default(),
        })
    }

    /// Sets whether a value of another type gives null, as in SQL. Text then takes only a `str`.
    /// By default such a value is a bad cell, and follows [`Options::with_policy`].
    pub fn with_mismatch_as_null(mut self, as_null: bool) -> Self {
        self.filler.set_misfit_is_null(as_null);
        self
    }

    /// The field of the arrays that come out.
    pub fn field(&self) -> FieldRef {
        self.field.clone()
    }

    /// A value for each row of `objects`.
    ///
    /// # Errors
    ///
    /// If a cell is bad and the options do not make it null, or the values overflow one array.
    pub fn extract(&mut self, objects: &PickledObjectArray) -> Result<ArrayRef> {
        let filled = self.filler.fill(objects, u64::MAX, None);
        // Taken in any case, so that a call that fails leaves nothing for the next to report.
        let mut report = Report {
            rows: objects.len() as u64,
            first_error: self.filler.take_error(),
            ..Report::default()
        };
        self.filler.take_losses(&mut report);
        let array = filled?.expect("there is no bound on the room");
        self.report.merge(report);
        let exact = CastOptions {
            safe: false,
            ..CastOptions::default()
        };
        cast_with_options(&array, self.field.data_type(), &exact).map_err(Error::unsupported)
    }

    /// What has been lost so far.
    pub fn report(&self) -> &Report {
        &self.report
    }
}

impl fmt::Debug for Extractor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Extractor")
            .field("field", &self.field)
            .finish_non_exhaustive()
    }
}
