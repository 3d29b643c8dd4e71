//! Chooses how the values of an array are written, by the plan and by the type that the array has.
//!
//! DuckDB and Polars change layouts and drop extension types, so any layout of the planned shape will do.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListLikeArray, StructArray};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field};

use super::{arrays, containers, instances, leaves};
use crate::error::{Error, Result};
use crate::pack::encode::{Context, Encode};
use crate::pickle::Writer;
use crate::python::original::Original;
use crate::unpack::provenance::{Null, Provenance, VALUE};
use crate::unpack::types::Type;

/// A type of a plan, and what its values were in Python.
pub(super) type Planned<'p> = (&'p Type, &'p Provenance);

/// The plan of a field that a user has added: it is written as `pack` writes it.
pub(super) const UNPLANNED: Planned<'static> = (&Type::Null, Provenance::NOTHING);

/// Writes the values of one array as the objects that they were.
pub(super) struct Restored<'a> {
    nulls: Option<NullBuffer>,
    pub(super) null: Null,
    encode: Encode<'a>,
}

impl<'a> Restored<'a> {
    /// `is_hashed` tells that the values are members of a set or keys of a dict.
    pub(super) fn try_new(
        planned: Planned<'_>,
        field: &Field,
        array: &'a ArrayRef,
        is_hashed: bool,
    ) -> Result<Self> {
        let nulls = array.logical_nulls();
        // A column without a value can have been given any type.
        let has_values = nulls.as_ref().map_or(0, NullBuffer::null_count) < array.len();
        Ok(Self {
            encode: match has_values {
                true => encoder(planned, field, array, is_hashed)?,
                false => Box::new(|_, _, _| Ok(())),
            },
            nulls,
            null: planned.1.null,
        })
    }

    #[inline]
    pub(super) fn is_null(&self, index: usize) -> bool {
        self.nulls
            .as_ref()
            .is_some_and(|nulls| nulls.is_null(index))
    }

    pub(super) fn write(&self, index: usize, w: &mut Writer<'_>, cx: &mut Context) -> Result<()> {
        match self.null {
            _ if !self.is_null(index) => return (self.encode)(index, w, cx),
            Null::None | Null::Cell | Null::Missing => w.none(),
            Null::Nan => w.float(f64::NAN),
            Null::Na => w.global("pandas._libs.missing", "NA"),
            Null::Nat => {
                w.begin_call("pandas._libs.tslibs.nattype", "_nat_unpickle", 1);
                w.none();
                w.end_call(1);
            }
        }
        Ok(())
    }
}

fn encoder<'a>(
    planned: Planned<'_>,
    field: &Field,
    array: &'a ArrayRef,
    is_hashed: bool,
) -> Result<Encode<'a>> {
    let (target, python) = planned;
    let original = python.original_of(target);
    match (target, &original) {
        (Type::Object { class, value }, _) => {
            let value = Restored::try_new((value, python.part(VALUE)), field, array, false)?;
            Ok(instances::wrapped(class, python, value))
        }
        (Type::Kinds(kinds), _) => {
            let planned = |name: &str| {
                kinds
                    .get(name)
                    .map_or(UNPLANNED, |kind| (kind, python.part(name)))
            };
            containers::kinds(as_struct(target, array)?, planned, is_hashed)
        }
        (_, Original::Array { .. } | Original::NumpyScalar(_)) => {
            arrays::encoder(planned, &original, field, array)
        }
        (Type::Image(_), _) => arrays::images(target, array),
        (Type::List(item) | Type::Array(item) | Type::FixedSizeList { item, .. }, _) => {
            containers::list(
                (item, python),
                original,
                as_lists(target, array)?,
                is_hashed,
            )
        }
        (Type::Tuple(items), _) => containers::tuple(
            (items, python),
            original,
            as_struct(target, array)?,
            is_hashed,
        ),
        (Type::Struct(record), _) => instances::record(
            (record, &python.fitted_to(target)),
            original,
            as_struct(target, array)?,
        ),
        (Type::Map { .. } | Type::Pairs { .. }, _) => containers::map(planned, original, array),
        (Type::Tensor(_), _) => Err(unfit(target, array)),
        _ => leaves::encoder(target, original, field, array),
    }
}

/// Lists in any of Arrow's layouts.
pub(super) struct Lists<'a> {
    pub(super) item: &'a Field,
    pub(super) items: &'a ArrayRef,
    pub(super) range: Box<dyn Fn(usize) -> Range<usize> + 'a>,
}

impl<'a> Lists<'a> {
    pub(super) fn of(array: &'a ArrayRef) -> Option<Self> {
        fn of<'a>(item: &'a Field, lists: &'a impl ListLikeArray) -> Lists<'a> {
            Lists {
                item,
                items: lists.values(),
                range: Box::new(|row| lists.element_range(row)),
            }
        }
        Some(match array.data_type() {
            DataType::List(item) => of(item, array.as_list::<i32>()),
            DataType::LargeList(item) => of(item, array.as_list::<i64>()),
            DataType::FixedSizeList(item, _) => of(item, array.as_fixed_size_list()),
            _ => return None,
        })
    }
}

pub(super) fn as_lists<'a>(target: &Type, array: &'a ArrayRef) -> Result<Lists<'a>> {
    Lists::of(array).ok_or_else(|| unfit(target, array))
}

pub(super) fn as_struct<'a>(target: &Type, array: &'a ArrayRef) -> Result<&'a StructArray> {
    array.as_struct_opt().ok_or_else(|| unfit(target, array))
}

/// The child `name` of a struct that cannot be restored without it.
pub(super) fn child<'a>(array: &'a StructArray, name: &str) -> Result<(&'a Field, &'a ArrayRef)> {
    let (index, field) = (array.fields().find(name))
        .ok_or_else(|| Error::mismatch(format_args!("the field {name:?} is missing")))?;
    Ok((field, array.column(index)))
}

#[cold]
pub(super) fn unfit(target: &Type, array: &ArrayRef) -> Error {
    let (found, planned) = (array.data_type().to_string(), target.to_string());
    Error::mismatch(format_args!(
        "the values are {found:.200}, and the plan has {planned:.200}"
    ))
}
