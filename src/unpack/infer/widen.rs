//! The narrowest type that holds the values of two, for types without records inside.

use arrow_schema::DECIMAL128_MAX_PRECISION;

use super::node::{Shape, Variant};
use super::scalars::Numbers;
use crate::unpack::kind::Kind;
use crate::unpack::types::{Number, TensorType, Type};

/// `old`, widened for the values of `variant`, which on their own would have the type `new`.
pub(super) fn holding(old: &Type, new: &Type, variant: &Variant) -> Option<Type> {
    use Kind::{Date, Decimal, Enum, Global, Str, StrBytes, Uuid};
    match (old, &variant.shape) {
        // A plan that asks for text takes all that has a text form, but not a lone surrogate unasked.
        (Type::Utf8, _)
            if matches!(
                variant.kind,
                Str | Global | Decimal | Uuid | Date | Enum(..)
            ) =>
        {
            Some(Type::Utf8)
        }
        (Type::StrBytes, _) if matches!(variant.kind, Str | StrBytes) => Some(Type::StrBytes),
        (Type::Png, _) if matches!(new, Type::Image(_) | Type::Png) => Some(Type::Png),
        (Type::Decimal { .. }, Shape::Number(numbers)) if !numbers.has_floats() => {
            let precision = numbers.digits().min(DECIMAL128_MAX_PRECISION + 1);
            join(
                old,
                &Type::Decimal {
                    precision,
                    scale: 0,
                },
            )
            .filter(|wider| *wider != Type::Utf8)
        }
        (_, Shape::Number(numbers)) => numbers.widen(old.as_number()?),
        _ => join(old, new),
    }
}

fn join(old: &Type, new: &Type) -> Option<Type> {
    use Type::*;
    Some(match (old, new) {
        _ if old == new => old.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Complex64 | Complex128, Complex64 | Complex128) => Complex128,
        (Time(a), Time(b)) => Time(*a.max(b)),
        (Duration(a), Duration(b)) => Duration(*a.max(b)),
        (
            Timestamp { unit, zone },
            Timestamp {
                unit: other,
                zone: theirs,
            },
        ) if zone.is_some() == theirs.is_some() => {
            let (unit, zone) = (*unit.max(other), zone.clone());
            Timestamp { unit, zone }
        }
        (Decimal { .. }, Utf8) => return None,
        (
            &Decimal { precision, scale },
            &Decimal {
                precision: digits,
                scale: places,
            },
        ) => {
            let whole = |precision: u8, scale: i8| precision.saturating_sub_signed(scale);
            let (whole, scale) = (
                whole(precision, scale).max(whole(digits, places)),
                scale.max(places),
            );
            match whole.saturating_add_signed(scale) {
                wider if wider <= precision.max(DECIMAL128_MAX_PRECISION) => Decimal {
                    precision: wider,
                    scale,
                },
                _ => Utf8,
            }
        }
        (
            Enum {
                class,
                members,
                values,
            },
            Enum {
                class: theirs,
                members: more,
                values: others,
            },
        ) if class == theirs => {
            let added = more.iter().filter(|name| !members.contains(name));
            Enum {
                class: class.clone(),
                members: members.iter().chain(added).cloned().collect(),
                values: others
                    .iter()
                    .chain(values)
                    .map(|(name, value)| (name.clone(), value.clone()))
                    .collect(),
            }
        }
        (Image(a), Image(b)) if a.element == b.element => Image(join_tensors(a, b)?),
        _ if let Some((a, b)) = as_tensor(old).zip(as_tensor(new)) => {
            let both = join_tensors(&a, &b)?;
            let lists =
                (1..both.shape.len()).fold(both.element.clone(), |item, _| List(item).into());
            match old {
                _ if both == a => old.clone(),
                Tensor(_) if both.element.can_be_element() => Tensor(both),
                FixedSizeList { .. } if both.shape == a.shape && !both.as_lists => {
                    let fixed = |item, size: &Option<usize>| FixedSizeList {
                        item: Box::new(item),
                        size: size.unwrap_or(1),
                    };
                    both.shape.iter().rfold(*both.element, fixed)
                }
                Array(_) | FixedSizeList { .. } => Array(lists),
                _ => return None,
            }
        }
        // Lists take arrays too.
        (List(item), Array(other) | FixedSizeList { item: other, .. } | List(other)) => {
            List(join(item, other)?.into())
        }
        _ => {
            // The elements of arrays of ints and of floats are of two kinds.
            let (ours, theirs) = (old.as_number()?, new.as_number()?);
            let mut numbers = Numbers::default();
            numbers.note_type(theirs);
            return numbers
                .widen(ours)
                .filter(|_| ours.range().is_some() == theirs.range().is_some());
        }
    })
}

fn join_tensors(old: &TensorType, new: &TensorType) -> Option<TensorType> {
    let shape = old
        .shape
        .iter()
        .zip(&new.shape)
        .map(|(a, b)| a.filter(|_| a == b));
    (old.shape.len() == new.shape.len()).then_some(TensorType {
        element: join(&old.element, &new.element)?.into(),
        shape: shape.collect(),
        as_lists: old.as_lists || new.as_lists,
    })
}

/// The elements and the shape of any type of arrays.
fn as_tensor(arrays: &Type) -> Option<TensorType> {
    let (mut element, mut shape) = (arrays, Vec::new());
    loop {
        element = match (arrays, element) {
            (Type::Tensor(tensor), _) => return Some(tensor.clone()),
            (Type::FixedSizeList { .. }, Type::FixedSizeList { item, size }) => {
                shape.push(Some(*size));
                item
            }
            (Type::Array(_), Type::Array(item) | Type::List(item)) => {
                shape.push(None);
                item
            }
            _ => break,
        };
    }
    (!shape.is_empty()).then(|| TensorType {
        element: element.clone().into(),
        shape,
        as_lists: matches!(arrays, Type::Array(_)),
    })
}

/// Arrays of a fixed shape as a list of any length for each axis.
pub(super) fn ragged(arrays: &Type) -> Option<Type> {
    let tensor = as_tensor(arrays)?;
    let lists = (1..tensor.shape.len()).fold(tensor.element, |item, _| Type::List(item).into());
    Some(Type::Array(lists))
}

impl Numbers {
    /// `old` if it takes these numbers, and otherwise the narrowest type that takes both.
    /// A float type takes any float, since a plan may ask for rounding.
    fn widen(&self, old: Number) -> Option<Type> {
        let mut both = *self;
        both.note_type(old);
        match old.range() {
            Some(_) if self.has_floats() => {
                Some(Type::Float64).filter(|_| self.choose() != Type::Json)
            }
            Some(_) => {
                let narrowest = Number::all()
                    .filter(|&number| number >= old)
                    .find(|&number| both.fits(number));
                Some(narrowest.map_or_else(|| both.choose(), Number::to_type))
                    .filter(|wider| *wider != Type::Json)
            }
            None => Number::all()
                .find(|&number| number >= old && self.fits(number))
                .map(Number::to_type),
        }
    }
}
