//! What it costs a walk to meet a value.

use super::class::EmbeddedClass;
use super::{ArrayOrigin, Data, Leaf, View};
use crate::error::Result;
use crate::limits::Budget;
use crate::pickle::Value;

/// What it costs to recognise a date, a time or an array and to write it out, in bytes of budget.
pub(super) const CALL_COST: usize = 64;
/// A torch tensor in a cell has five more pickles to decode.
const TORCH_COST: usize = 256;

impl Budget {
    /// The budget for one walk over the graph that `value` is in.
    #[inline]
    pub fn of(value: Value<'_>) -> Self {
        value.graph().budget()
    }

    /// Gives [`Value::view`], and pays for the value itself, its text or bytes, the names of its
    /// class and fields, and the work of recognising it.
    ///
    /// The values inside it are not paid for, nor are the elements of an array.
    ///
    /// # Errors
    ///
    /// If that is more than is left.
    #[inline]
    pub fn view<'g>(&mut self, value: Value<'g>) -> Result<View<'g>> {
        Ok(View::new(value, self.visit(value)?))
    }

    /// As [`view`](Self::view), for the value's data.
    #[inline(always)]
    pub(crate) fn visit<'g>(&mut self, value: Value<'g>) -> Result<Data<'g>> {
        let data = value.data();
        self.pay(value, &data)?;
        Ok(data)
    }

    /// The paying half of [`visit`](Self::visit), for a caller that must not move the data.
    #[inline(always)]
    pub(crate) fn pay<'g>(&mut self, value: Value<'g>, data: &Data<'g>) -> Result<()> {
        let payload = match data {
            Data::Leaf(leaf) => leaf_cost(leaf),
            Data::List(_) | Data::Map(_) => 0,
            Data::Record(instance) => {
                instance.class().len() + instance.scanned_len() + search_cost(value)
            }
            Data::Rich(record) => record.cost(),
            Data::Enum(member) => {
                member.class().len() + member.name().map_or(0, str::len) + search_cost(value)
            }
            Data::Tensor(array) if array.origin() == ArrayOrigin::Numpy => {
                CALL_COST + array.dtype().footprint()
            }
            Data::Tensor(_) => TORCH_COST,
            Data::Lowered(lowered) => lowered.cost(),
        };
        self.spend(Self::PER_VALUE.saturating_add(payload as u64))
    }
}

#[inline(always)]
fn leaf_cost(leaf: &Leaf<'_>) -> usize {
    match leaf {
        Leaf::None | Leaf::Missing(_) | Leaf::Bool(_) | Leaf::Int(_) | Leaf::Float(_) => 0,
        Leaf::Complex(..) | Leaf::Uuid(_) => 0,
        Leaf::BigInt(big) => big.as_le_bytes().len(),
        Leaf::Str(text) => text.len(),
        Leaf::SurrogateStr(text) => text.as_bytes().len(),
        Leaf::Bytes(bytes) => bytes.len(),
        Leaf::DateTime(_) | Leaf::Date(_) | Leaf::Time(_) | Leaf::TimeDelta(_) => CALL_COST,
        Leaf::Decimal(decimal) => decimal.as_str().len(),
        Leaf::Global(name) => name.len(),
        Leaf::Formatted(formatted) => formatted.cost,
        Leaf::Packed(tensor) => tensor.packed_len() + tensor.dtype().footprint(),
    }
}

/// What it costs to search the embedded class of `value` for its members or its field names.
/// Comparing a name costs far less than visiting a value.
#[inline]
fn search_cost(value: Value<'_>) -> usize {
    let class = value
        .as_object()
        .and_then(|object| EmbeddedClass::of(object.callable()));
    class.map_or(0, |class| class.search_len() / 4)
}
