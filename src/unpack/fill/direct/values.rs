//! Parses scalars, and the values of the standard library and of numpy.

use super::super::column::{Column, Target};
use super::super::walk::Place;
use super::Parser;
use super::definitions::Known;
use super::scanner::{Class, Entry};
use crate::pickle::opcode as op;
use crate::python::{Date, DateTime, TimeZone, View};
use crate::tensor::{DType, Dims, Tensor};
use crate::unpack::block::Block;
use crate::unpack::item::Item;
use crate::unpack::report::LossKind;
use crate::unpack::types::{MemberValue, Number, same_bytes};

impl<'a> Parser<'a> {
    /// Appends the value that comes next.
    #[inline(always)]
    pub(super) fn value(&mut self, column: &mut Column) -> Option<()> {
        let (scanner, store) = (&mut self.scanner, &mut column.store);
        match (&column.target, scanner.peek()?) {
            (Target::Utf8, op::SHORT_BINUNICODE) => {
                return store.push_bytes(scanner.new_text()?).ok();
            }
            (Target::Int64, op::BININT1 | op::BININT2 | op::BININT | op::LONG1) => {
                store.push(scanner.int()?.to_ne_bytes())
            }
            (Target::Float64, op::BINFLOAT) => store.push(scanner.float()?.to_ne_bytes()),
            (Target::Bool, opcode @ (op::NEWTRUE | op::NEWFALSE)) => {
                scanner.eat([opcode])?;
                store.push([u8::from(opcode == op::NEWTRUE)]);
            }
            (_, opcode) => return self.other_value(column, opcode),
        }
        Some(())
    }

    #[inline(never)]
    fn other_value(&mut self, column: &mut Column, opcode: u8) -> Option<()> {
        match &column.target {
            Target::Pickle => None,
            // At the start of a tuple, `None` may be only its first item. Then the parse fails later.
            _ if opcode == op::NONE => self
                .scanner
                .eat([op::NONE])
                .and_then(|()| self.walk.null(column).ok()),
            Target::Utf8 => {
                let text = self.text()?;
                column.store.push_bytes(text).ok()
            }
            Target::Binary => {
                if opcode == op::BYTEARRAY8 {
                    self.walk.lose(column, LossKind::PythonType);
                }
                column.store.push_bytes(self.scanner.bytes()?).ok()
            }
            Target::Float64 | Target::Number(_) => {
                let item = match self.scanner.float() {
                    Some(float) => Item::Float(float, Number::Float64),
                    None => Item::Int(self.scanner.int()?.into(), None),
                };
                self.walk.scalar(column, item).ok()
            }
            Target::Struct(_) if opcode == op::EMPTY_DICT => self.dict_as_struct(column),
            Target::Struct(_) => self.instance(column),
            Target::List => self.sequence(column, opcode),
            Target::Tuple => self.tuple(column),
            Target::Map => self.map(column),
            Target::Tensor(_) => self.ndarray(column),
            Target::Timestamp(..) => self.datetime(column),
            Target::Date => self.date(column),
            Target::Uuid => self.uuid(column),
            Target::Enum(_) => self.member(column),
            _ => None,
        }
    }

    /// A `str`. One that is shared is paid for, thrice, as the plain way does for an attribute.
    #[inline(always)]
    pub(super) fn text(&mut self) -> Option<&'a [u8]> {
        self.scanner.new_text().or_else(|| {
            let text = self.scanner.shared_text()?;
            self.walk
                .budget
                .spend(3 * text.len() as u64)
                .ok()
                .map(|()| text)
        })
    }

    fn datetime(&mut self, column: &mut Column) -> Option<()> {
        self.scanner.expect_global("datetime", "datetime")?;
        let packed = self.scanner.bytes()?.try_into().ok()?;
        let zone = match self.scanner.call(op::TUPLE1, Entry::Other) {
            Some(()) => None,
            None => {
                let seconds = self.zone()?;
                self.scanner.call(op::TUPLE2, Entry::Other)?;
                Some(TimeZone::Fixed {
                    seconds,
                    label: None,
                })
            }
        };
        let moment = DateTime::from_packed(packed, zone)?;
        self.walk.count_clock(column, &moment);
        self.walk
            .scalar(column, Item::of(&View::DateTime(moment)))
            .ok()
    }

    /// The offset of `timezone(timedelta(days, seconds, 0))`.
    #[inline(always)]
    fn zone(&mut self) -> Option<i32> {
        let scanner = &mut self.scanner;
        if let Some(seconds) = scanner.shared(|entry| {
            if let Entry::Zone(seconds) = entry {
                Some(seconds)
            } else {
                None
            }
        }) {
            return Some(seconds);
        }
        scanner.expect_global("datetime", "timezone")?;
        scanner.expect_global("datetime", "timedelta")?;
        let seconds = scanner
            .int()?
            .checked_mul(86_400)?
            .checked_add(scanner.int()?)?;
        let seconds = i32::try_from(seconds)
            .ok()
            .filter(|seconds| seconds.unsigned_abs() < 86_400)?;
        scanner.eat([op::BININT1, 0])?;
        scanner.call(op::TUPLE3, Entry::Other)?;
        scanner
            .call(op::TUPLE1, Entry::Zone(seconds))
            .map(|()| seconds)
    }

    fn date(&mut self, column: &mut Column) -> Option<()> {
        self.scanner.expect_global("datetime", "date")?;
        let date = Date::from_packed(self.scanner.bytes()?.try_into().ok()?)?;
        self.scanner.call(op::TUPLE1, Entry::Other)?;
        column.store.push(date.days_since_epoch().to_ne_bytes());
        Some(())
    }

    fn uuid(&mut self, column: &mut Column) -> Option<()> {
        let scanner = &mut self.scanner;
        scanner.expect_global("uuid", "UUID")?;
        scanner.eat([op::EMPTY_TUPLE])?;
        scanner.make(op::NEWOBJ)?;
        scanner.make(op::EMPTY_DICT)?;
        scanner.expect_text("int")?;
        // Nearly every UUID takes 16 bytes, and a 17th if its top bit is set.
        let (&digits, sign) = scanner.long()?.split_first_chunk()?;
        let value = u128::from_le_bytes(digits);
        (sign.len() <= 1 && sign.first().map_or(value >> 127 == 0, |&sign| sign == 0))
            .then_some(())?;
        scanner.eat([op::SETITEM, op::BUILD])?;
        column.store.push(value.to_be_bytes());
        Some(())
    }

    /// A member of an embedded enum.
    fn member(&mut self, column: &mut Column) -> Option<()> {
        let shared = self.scanner.shared(|entry| {
            if let Entry::Member(class, index) = entry {
                Some((class, index))
            } else {
                None
            }
        });
        let (class, index) = shared.or_else(|| self.member_by_value())?;
        let (
            Known::Enum {
                name,
                cost,
                members,
            },
            Target::Enum(target),
        ) = (self.scanner.known(class), &mut column.target)
        else {
            return None;
        };
        let (value, member) = members
            .get(usize::from(index))
            .filter(|_| same_bytes(name.as_bytes(), target.class.as_bytes()))?;
        self.walk.budget.spend(cost + member.len() as u64).ok()?;
        let (key, is_recorded) = target.key(member, Some(value.as_deref()))?;
        if !is_recorded {
            self.walk.lose(column, LossKind::EnumValue);
        }
        column.store.push(key.to_ne_bytes());
        Some(())
    }

    #[inline(always)]
    fn member_by_value(&mut self) -> Option<(u32, u16)> {
        let Class::Embedded(class, Known::Enum { members, .. }) = self.scanner.class()? else {
            return None;
        };
        let value = match self.scanner.peek()? {
            op::BININT1 | op::BININT2 | op::BININT | op::LONG1 => {
                MemberValue::Int(self.scanner.int()?)
            }
            _ => MemberValue::Text(self.scanner.text()?),
        };
        let index = members.iter().position(|(known, _)| match (known, value) {
            (MemberValue::Int(known), MemberValue::Int(value)) => *known == value,
            (MemberValue::Text(known), MemberValue::Text(value)) => known.as_bytes() == value,
            _ => false,
        });
        let index = index?.try_into().ok()?;
        self.scanner
            .call(op::TUPLE1, Entry::Member(class, index))
            .map(|()| (class, index))
    }

    /// `_frombuffer(data, dtype, shape, "C")`, as protocol 5 has a contiguous array.
    pub(super) fn ndarray(&mut self, column: &mut Column) -> Option<()> {
        let (b"numpy._core.numeric" | b"numpy.core.numeric", b"_frombuffer") =
            self.scanner.global()?
        else {
            return None;
        };
        self.scanner.eat([op::MARK])?;
        let (data, dtype) = (
            self.scanner.bytes()?,
            self.dtype()?
                .map_or(DType::Bool, |number| number.dtype().clone()),
        );
        let scanner = &mut self.scanner;
        let (mut shape, is_marked) = (Dims::new(), scanner.eat([op::MARK]).is_some());
        while matches!(scanner.peek()?, op::BININT1 | op::BININT2 | op::BININT) {
            shape.push(scanner.int()?.try_into().ok()?);
        }
        scanner.make(super::containers::tuple_opcode(shape.len(), is_marked)?)?;
        scanner.expect_text("C")?;
        scanner.call(op::TUPLE, Entry::Other)?;
        let tensor = Tensor::try_new(dtype, &shape, data).ok()?;
        self.walk
            .item(
                column,
                Item::Array(Block::of_tensor(&tensor)),
                Place {
                    outer: None,
                    id: None,
                },
            )
            .ok()
    }

    #[inline(always)]
    fn dtype(&mut self) -> Option<Option<Number>> {
        /// The rest of the state of a plain dtype: `None, None, None, -1, -1, 0`.
        const PLAIN: [u8; 15] = *b"NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00";
        let scanner = &mut self.scanner;
        if let Some(number) = scanner.shared(|entry| {
            if let Entry::DType(number) = entry {
                Some(number)
            } else {
                None
            }
        }) {
            return Some(number);
        }
        scanner.expect_global("numpy", "dtype")?;
        let number = match DType::from_code(scanner.text()?)? {
            DType::Bool => None,
            other => Some(Number::of(&other).filter(|number| *number.dtype() == other)?),
        };
        scanner.eat([op::NEWFALSE, op::NEWTRUE])?;
        scanner.call(op::TUPLE3, Entry::DType(number))?;
        scanner.eat([op::MARK, op::BININT1, 3])?;
        matches!(scanner.text()?, b"<" | b"|").then_some(())?;
        scanner.eat(PLAIN)?;
        scanner.make(op::TUPLE)?;
        scanner.eat([op::BUILD]).map(|()| number)
    }
}
