//! serde-pickle's serializer, behind a guard.
//!
//! On its own it writes keys that Python cannot hash, recurses without a bound, has no 128-bit
//! integers, cuts lengths to 32 bits and gives errors no position. The guard sees each value on
//! its way there, and makes up for these.

use std::cell::{Cell, RefCell};
use std::io;
use std::ops::Range;

use serde::ser::{self, Serialize, Serializer};

use super::graph::Graph;
use super::opcode as op;
use super::pickler::{under_dict_key, unhashable};
use super::writer::Writer;
use crate::error::{Error, Result};
use crate::limits::Limits;

/// Writes one value.
pub(super) fn write<T: Serialize + ?Sized>(
    writer: &mut Writer<'_>,
    value: &T,
    limits: &Limits,
) -> Result<()> {
    let shared = Shared {
        out: RefCell::new(std::mem::take(writer.buffer())),
        failure: Cell::new(None),
        limits: *limits,
    };
    let top = Place {
        shared: &shared,
        depth: 0,
        wrappers: 0,
        role: Role::Value,
    };
    let mut serializer = serde_pickle::Serializer::new(&shared, serde_pickle::SerOptions::new());
    let written = top.lift(top.guard(value).serialize(&mut serializer));
    *writer.buffer() = shared.out.into_inner();
    written
}

struct Shared {
    out: RefCell<Vec<u8>>,
    /// Our error, while serde-pickle's own type stands in for it.
    failure: Cell<Option<Error>>,
    limits: Limits,
}

impl io::Write for &Shared {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.borrow_mut().extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Value,
    Key,
    InsideKey,
}

/// Where a value is in the whole.
#[derive(Clone, Copy)]
struct Place<'a> {
    shared: &'a Shared,
    depth: usize,
    /// Options and newtypes since the last container. They recurse without nesting.
    wrappers: usize,
    role: Role,
}

impl<'a> Place<'a> {
    fn guard<T>(self, inner: T) -> Guard<'a, T> {
        Guard { inner, place: self }
    }

    fn lift<T>(self, result: Result<T, impl ser::Error>) -> Result<T> {
        result.map_err(|error| {
            let ours = self.shared.failure.take();
            ours.unwrap_or_else(|| Error::unsupported(error))
        })
    }

    fn in_wrapper(mut self) -> Result<Self> {
        self.wrappers += 1;
        self.shared.limits.check_serde_depth(self.wrappers)?;
        Ok(self)
    }

    fn in_tuple(mut self) -> Result<Self> {
        self.depth += 1;
        self.wrappers = 0;
        if self.role == Role::Key {
            self.role = Role::InsideKey;
        }
        self.shared.limits.check_serde_depth(self.depth)?;
        Ok(self)
    }

    fn in_mutable(self, type_name: &str) -> Result<Self> {
        match self.role {
            Role::Value => self.in_tuple(),
            role => Err(unhashable("a dict key", type_name, role == Role::InsideKey)),
        }
    }

    fn compound<C>(
        self,
        inner: Result<C, impl ser::Error>,
        variant: Option<&'static str>,
    ) -> Result<Compound<'a, C>> {
        Ok(Compound {
            inner: self.lift(inner)?,
            place: self,
            variant,
            index: 0,
            key: 0..0,
        })
    }
}

/// A value, or the serializer that it is given to.
struct Guard<'a, T> {
    inner: T,
    place: Place<'a>,
}

impl<T: Serialize + ?Sized> Serialize for Guard<'_, &T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let written = self.inner.serialize(self.place.guard(serializer));
        written.map_err(|error| {
            self.place.shared.failure.set(Some(error));
            ser::Error::custom("")
        })
    }
}

impl<S: Serializer> Guard<'_, S> {
    /// Writes a value that serde-pickle cannot, over the `None` that it is asked for instead.
    fn substitute(self, write: impl FnOnce(&mut Writer<'_>)) -> Result<S::Ok> {
        let start = self.place.shared.out.borrow().len();
        let done = self.place.lift(self.inner.serialize_unit())?;
        let mut out = self.place.shared.out.borrow_mut();
        out.truncate(start);
        write(&mut Writer::fragment(&mut out));
        Ok(done)
    }
}

macro_rules! forward {
    ($($method:ident($($argument:ident: $type:ty),*);)*) => {$(
        fn $method(self, $($argument: $type),*) -> Result<S::Ok> {
            self.place.lift(self.inner.$method($($argument),*))
        }
    )*};
}

type Name = &'static str;

/// The length given for every container. serde-pickle only asks whether it is zero, and if a
/// `Serialize` wrongly says so, it panics or writes a broken pickle.
const ANY_LEN: usize = 1;

impl<'a, S: Serializer> Serializer for Guard<'a, S> {
    type Ok = S::Ok;
    type Error = Error;
    type SerializeSeq = Compound<'a, S::SerializeSeq>;
    type SerializeTuple = Compound<'a, S::SerializeTuple>;
    type SerializeTupleStruct = Compound<'a, S::SerializeTupleStruct>;
    type SerializeTupleVariant = Compound<'a, S::SerializeTupleVariant>;
    type SerializeMap = Compound<'a, S::SerializeMap>;
    type SerializeStruct = Compound<'a, S::SerializeStruct>;
    type SerializeStructVariant = Compound<'a, S::SerializeStructVariant>;

    forward! {
        serialize_bool(value: bool);
        serialize_i8(value: i8);
        serialize_i16(value: i16);
        serialize_i32(value: i32);
        serialize_i64(value: i64);
        serialize_u8(value: u8);
        serialize_u16(value: u16);
        serialize_u32(value: u32);
        serialize_u64(value: u64);
        serialize_f32(value: f32);
        serialize_f64(value: f64);
        serialize_char(value: char);
        serialize_none();
        serialize_unit();
        serialize_unit_struct(name: Name);
        serialize_unit_variant(name: Name, index: u32, variant: Name);
    }

    fn serialize_i128(self, value: i128) -> Result<S::Ok> {
        self.substitute(|writer| writer.i128(value))
    }

    fn serialize_u128(self, value: u128) -> Result<S::Ok> {
        self.substitute(|writer| writer.u128(value))
    }

    fn serialize_str(self, value: &str) -> Result<S::Ok> {
        match u32::try_from(value.len()) {
            Ok(_) => self.place.lift(self.inner.serialize_str(value)),
            Err(_) => self.substitute(|writer| writer.str(value)),
        }
    }

    fn serialize_bytes(self, value: &[u8]) -> Result<S::Ok> {
        match u32::try_from(value.len()) {
            Ok(_) => self.place.lift(self.inner.serialize_bytes(value)),
            Err(_) => self.substitute(|writer| writer.bytes(value)),
        }
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<S::Ok> {
        let place = self.place.in_wrapper()?;
        place.lift(self.inner.serialize_some(&place.guard(value)))
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: Name,
        value: &T,
    ) -> Result<S::Ok> {
        let place = self.place.in_wrapper()?;
        let value = place.guard(value);
        place.lift(self.inner.serialize_newtype_struct(name, &value))
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: Name,
        index: u32,
        variant: Name,
        value: &T,
    ) -> Result<S::Ok> {
        let place = self.place.in_mutable("dict")?;
        let value = place.guard(value);
        let written = self
            .inner
            .serialize_newtype_variant(name, index, variant, &value);
        place
            .lift(written)
            .map_err(|error| error.under_key(variant))
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self::SerializeSeq> {
        let place = self.place.in_mutable("list")?;
        place.compound(self.inner.serialize_seq(None), None)
    }

    fn serialize_tuple(self, _: usize) -> Result<Self::SerializeTuple> {
        let place = self.place.in_tuple()?;
        place.compound(self.inner.serialize_tuple(ANY_LEN), None)
    }

    fn serialize_tuple_struct(self, name: Name, _: usize) -> Result<Self::SerializeTupleStruct> {
        let place = self.place.in_tuple()?;
        place.compound(self.inner.serialize_tuple_struct(name, ANY_LEN), None)
    }

    fn serialize_tuple_variant(
        self,
        name: Name,
        index: u32,
        variant: Name,
        _: usize,
    ) -> Result<Self::SerializeTupleVariant> {
        let place = self.place.in_mutable("dict")?;
        let inner = self
            .inner
            .serialize_tuple_variant(name, index, variant, ANY_LEN);
        place.compound(inner, Some(variant))
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self::SerializeMap> {
        let place = self.place.in_mutable("dict")?;
        place.compound(self.inner.serialize_map(None), None)
    }

    fn serialize_struct(self, name: Name, _: usize) -> Result<Self::SerializeStruct> {
        let place = self.place.in_mutable("dict")?;
        place.compound(self.inner.serialize_struct(name, ANY_LEN), None)
    }

    fn serialize_struct_variant(
        self,
        name: Name,
        index: u32,
        variant: Name,
        _: usize,
    ) -> Result<Self::SerializeStructVariant> {
        let place = self.place.in_mutable("dict")?;
        let inner = self
            .inner
            .serialize_struct_variant(name, index, variant, ANY_LEN);
        place.compound(inner, Some(variant))
    }
}

/// A container that is being written.
struct Compound<'a, C> {
    inner: C,
    /// The place of its elements.
    place: Place<'a>,
    variant: Option<Name>,
    index: usize,
    /// Where in the output a map's last key is.
    key: Range<usize>,
}

impl<C> Compound<'_, C> {
    /// Gives an element's error its step of the path.
    fn locate(
        &self,
        written: Result<(), impl ser::Error>,
        step: impl FnOnce(Error) -> Error,
    ) -> Result<()> {
        self.place.lift(written).map_err(|error| {
            if self.place.role != Role::Value {
                // A path leads to values. For a fault in a key, it ends at the map.
                return error;
            }
            let error = step(error);
            match self.variant {
                Some(variant) => error.under_key(variant),
                None => error,
            }
        })
    }

    /// The key is read back from the output, so that only a failure pays for naming it.
    #[cold]
    fn under_last_key(&self, error: Error) -> Error {
        let out = self.place.shared.out.borrow();
        let pickle = [&out[self.key.clone()], &[op::STOP]].concat();
        match Graph::decode(&pickle) {
            Ok(key) => under_dict_key(error, key.root()),
            Err(_) => error,
        }
    }
}

macro_rules! by_position {
    ($($trait:ident::$method:ident),*) => {$(
        impl<C: ser::$trait> ser::$trait for Compound<'_, C> {
            type Ok = C::Ok;
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
                let written = self.inner.$method(&self.place.guard(value));
                self.index += 1;
                self.locate(written, |error| error.under_index(self.index - 1))
            }

            fn end(self) -> Result<C::Ok> {
                self.place.lift(self.inner.end())
            }
        }
    )*};
}

by_position!(
    SerializeSeq::serialize_element,
    SerializeTuple::serialize_element,
    SerializeTupleStruct::serialize_field,
    SerializeTupleVariant::serialize_field
);

macro_rules! by_name {
    ($($trait:ident),*) => {$(
        impl<C: ser::$trait> ser::$trait for Compound<'_, C> {
            type Ok = C::Ok;
            type Error = Error;

            fn serialize_field<T: Serialize + ?Sized>(&mut self, name: Name, value: &T) -> Result<()> {
                let written = self.inner.serialize_field(name, &self.place.guard(value));
                self.locate(written, |error| error.under_key(name))
            }

            fn end(self) -> Result<C::Ok> {
                self.place.lift(self.inner.end())
            }
        }
    )*};
}

by_name!(SerializeStruct, SerializeStructVariant);

impl<C: ser::SerializeMap> ser::SerializeMap for Compound<'_, C> {
    type Ok = C::Ok;
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<()> {
        let place = Place {
            role: Role::Key,
            ..self.place
        };
        let start = place.shared.out.borrow().len();
        place.lift(self.inner.serialize_key(&place.guard(key)))?;
        self.key = start..place.shared.out.borrow().len();
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        let written = self.inner.serialize_value(&self.place.guard(value));
        self.locate(written, |error| self.under_last_key(error))
    }

    fn end(self) -> Result<C::Ok> {
        self.place.lift(self.inner.end())
    }
}
