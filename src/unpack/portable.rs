//! Native columns that an engine refuses, in the forms that unpacking gives such values.

use arrow_array::{Array, ArrayRef, make_array};
use arrow_schema::{DECIMAL128_MAX_PRECISION, DataType, Field};

use super::infer::Zones;
use super::report::LossKind;
use crate::error::Result;

/// The type that takes the place of this field's, and what that loses. `None` if it can stay.
pub(super) fn portable_type(field: &Field) -> Option<(DataType, Option<LossKind>)> {
    match *field.data_type() {
        _ if field.extension_type_name().is_some() => None,
        DataType::Timestamp(unit, Some(ref zone)) => match Zones::of_column(Some(zone)) {
            Zones::Fixed(seconds) if !Zones::is_portable_offset(seconds) => Some((
                DataType::Timestamp(unit, Some("UTC".into())),
                Some(LossKind::TimeZone),
            )),
            _ => None,
        },
        DataType::Decimal256(precision @ ..=DECIMAL128_MAX_PRECISION, scale) => {
            Some((DataType::Decimal128(precision, scale), None))
        }
        DataType::Decimal256(..) => Some((DataType::Utf8, Some(LossKind::Text))),
        _ => None,
    }
}

/// `array` as the type that [`portable_type`] gave.
pub(super) fn to_portable(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    if let DataType::Timestamp(..) = data_type {
        // The counts are instants, whatever the zone.
        let data = array.to_data().into_builder().data_type(data_type.clone());
        return Ok(make_array(data.build()?));
    }
    let exact = arrow_cast::CastOptions {
        safe: false,
        ..Default::default()
    };
    Ok(arrow_cast::cast_with_options(array, data_type, &exact)?)
}
