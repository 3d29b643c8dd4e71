//! The values that hold no others.

use arrow_pickle::Budget;
use arrow_pickle::ErrorKind;
use arrow_pickle::pickle::{Items, Kind, Value};
use arrow_pickle::python::{Image, Missing, Name, TimeZone, View};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyComplex, PyTuple};
use pyo3::{IntoPyObjectExt, ffi, intern};

use super::arrays::Arrays;
use super::classes::{Classes, dotted};
use super::strings::Strings;
use super::{Object, values};
use crate::error::Result;

/// Makes leaves, and keeps what the next cell is likely to need again.
pub(super) struct Leaves<'a, 'py> {
    pub(super) values: &'py Bound<'py, PyModule>,
    /// The class `Global`.
    global_class: Object<'py>,
    pub(super) classes: &'a Classes,
    pub(super) arrays: Arrays<'py>,
    pub(super) strings: Strings<'py>,
    /// Room for a dotted name.
    pub(super) name: String,
}

impl<'a, 'py> Leaves<'a, 'py> {
    pub(super) fn new(py: Python<'py>, classes: &'a Classes) -> PyResult<Self> {
        Ok(Self {
            values: values(py)?,
            global_class: values(py)?.getattr(intern!(py, "Global"))?,
            classes,
            arrays: Arrays::new(py)?,
            strings: Strings::default(),
            name: String::new(),
        })
    }

    /// The object for `value`, whose view is `view`.
    pub(super) fn make(
        &mut self,
        value: Value<'_>,
        view: &View<'_>,
        budget: &mut Budget,
    ) -> Result<Object<'py>> {
        let (py, values) = (self.values.py(), self.values);
        let bytes = |bytes| PyBytes::new(py, bytes);
        Ok(match view {
            View::Int(int) => int.into_bound_py_any(py)?,
            View::BigInt(big) => {
                values.call_method1(intern!(py, "big_int"), (bytes(big.as_le_bytes()),))?
            }
            View::Complex(real, imaginary) => {
                PyComplex::from_doubles(py, *real, *imaginary).into_any()
            }
            View::Str(text) if value.as_object().is_some() => {
                values.call_method1("UserString", (text,))?
            }
            View::Str(text) => self.strings.get(py, text).into_any(),
            View::SurrogateStr(text) => {
                bytes(text.as_bytes()).call_method1("decode", ("utf-8", "surrogatepass"))?
            }
            View::Bytes(data) => match value.kind() {
                Kind::ByteArray(_) => PyByteArray::new(py, data).into_any(),
                _ => bytes(data).into_any(),
            },
            View::Missing(Missing::NaT) => values.call_method1("pandas_constant", ("NaT",))?,
            View::Missing(Missing::NA) => values.call_method1("pandas_constant", ("NA",))?,
            View::DateTime(_) | View::Date(_) | View::Time(_) | View::TimeDelta(_) => {
                self.temporal(value, view)?
            }
            View::Decimal(decimal) => {
                values.call_method1(intern!(py, "Decimal"), (decimal.as_str(),))?
            }
            View::Fraction(fraction) => {
                // Reducing a fraction takes quadratic time, so its terms are held to the limit.
                fraction.to_text()?;
                let terms = args(value)?.iter().map(|v| self.make(v, &v.view(), budget));
                let terms = PyTuple::new(py, terms.collect::<Result<Vec<_>>>()?)?;
                values.call_method1(intern!(py, "Fraction"), terms)?
            }
            View::Uuid(uuid) => {
                let uuid = bytes(&uuid.as_u128().to_be_bytes());
                let state = value.as_object().and_then(|o| o.state()?.as_dict());
                let safety = state.and_then(|state| state.get("is_safe")?.as_i64());
                values.call_method1(intern!(py, "uuid"), (uuid, safety))?
            }
            View::Path(path) => {
                let args = (path.to_string(), path.is_windows(), path.is_pure());
                values.call_method1(intern!(py, "path"), args)?
            }
            View::Scalar(tensor) => self.arrays.array(tensor, budget)?.get_item(())?,
            View::Global(name) => self.global(name)?,
            other => {
                let message = format_args!("Python has no form for {other:.100?}");
                return Err(arrow_pickle::Error::new(ErrorKind::Unsupported, message).into());
            }
        })
    }

    pub(super) fn global(&mut self, name: &Name<'_>) -> PyResult<Object<'py>> {
        let module = Some(name.module()).filter(|_| name.name().contains('.'));
        let name = dotted(&mut self.name, name);
        match self.classes.global(self.values.py(), name) {
            Some(known) => Ok(known),
            None => self.values.call_method1("Global", (name, module)),
        }
    }

    /// `key`, or a stand-in if it is a `Global` that `container` has already. Two lambdas, say,
    /// differ in Python and have one name.
    #[inline(always)]
    pub(super) fn distinct_key(
        &self,
        key: Object<'py>,
        container: &Object<'py>,
    ) -> PyResult<Object<'py>> {
        if key.is_exact_instance(&self.global_class) && container.contains(&key)? {
            return self.values.call_method1("as_key", (key,));
        }
        Ok(key)
    }

    /// A `StringDType`, from the call that gives its `coerce` and perhaps its `na_object`.
    pub(super) fn string_dtype(
        &mut self,
        dtype: Value<'_>,
        budget: &mut Budget,
    ) -> Result<Object<'py>> {
        let py = self.values.py();
        let mut options = Vec::new();
        for option in args(dtype)?.iter().take(2) {
            let view = budget.view(option)?;
            options.push(match view {
                View::None => py.None().into_bound(py),
                View::Bool(flag) => flag.into_bound_py_any(py)?,
                View::Float(float) => float.into_bound_py_any(py)?,
                View::Instance(_)
                | View::Sequence(_)
                | View::Mapping(_)
                | View::Enum(_)
                | View::Array(_)
                | View::Image(_) => {
                    let message = format_args!(
                        "the na_object of a StringDType is {option:.100}, not a scalar"
                    );
                    return Err(arrow_pickle::Error::new(ErrorKind::Unsupported, message).into());
                }
                _ => self.make(option, &view, budget)?,
            });
        }
        Ok(self
            .values
            .call_method1("string_dtype", PyTuple::new(py, options)?)?)
    }

    pub(super) fn zone(&self, zone: Option<TimeZone<'_>>) -> PyResult<Object<'py>> {
        let (py, values) = (self.values.py(), self.values);
        match zone {
            Some(TimeZone::UTC) => values.getattr(intern!(py, "UTC")),
            Some(TimeZone::Fixed { seconds, label }) => {
                values.call_method1(intern!(py, "fixed_zone"), (seconds, label))
            }
            Some(TimeZone::Named(key)) => values.call_method1(intern!(py, "ZoneInfo"), (key,)),
            _ => Ok(py.None().into_bound(py)),
        }
    }

    /// The view has checked the arguments, so their packed forms go to Python as they are.
    fn temporal(&self, value: Value<'_>, view: &View<'_>) -> Result<Object<'py>> {
        let (py, values) = (self.values.py(), self.values);
        let args = args(value)?;
        let int = |index| args.get(index).and_then(|arg| arg.as_i64());
        let packed = args.get(0).and_then(|arg| arg.as_bytes());
        let made = match (view, packed.map(|packed| PyBytes::new(py, packed))) {
            (View::DateTime(moment), Some(packed)) => {
                let zone = self.zone(moment.time().zone())?;
                let made = values.call_method1(intern!(py, "datetime"), (packed, zone))?;
                match args.get(1).is_some_and(|zone| is_made_by(zone, "pytz")) {
                    true => values.call_method1("at_offset", (made, moment.utc_offset())),
                    false => Ok(made),
                }
            }
            (View::DateTime(moment), None) => {
                let zone = self.zone(moment.time().zone())?;
                values.call_method1(intern!(py, "pandas_timestamp"), (int(0), int(3), zone))
            }
            (View::Time(time), packed) => {
                values.call_method1(intern!(py, "time"), (packed, self.zone(time.zone())?))
            }
            (View::Date(_), packed) => values.call_method1(intern!(py, "date"), (packed,)),
            _ if is_made_by(value, "datetime") => {
                values.call_method1(intern!(py, "timedelta"), (int(0), int(1), int(2)))
            }
            _ => values.call_method1(intern!(py, "pandas_timedelta"), (int(0), int(1))),
        };
        Ok(made?)
    }

    /// An image whose `info` is still empty.
    #[expect(
        unsafe_code,
        reason = "a copy of the pixels makes an image a quarter slower"
    )]
    pub(super) fn image(&self, image: &Image<'_>) -> PyResult<Object<'py>> {
        let (py, pixels) = (self.values.py(), image.pixels());
        // SAFETY: the result is a new reference or null. The view is read-only, Pillow copies from
        // it, and it is released below, so a traceback that holds it cannot reach the pixels.
        let pixels = unsafe {
            let (start, len) = (
                pixels.as_ptr().cast_mut().cast(),
                pixels.len().cast_signed(),
            );
            Bound::from_owned_ptr_or_err(
                py,
                ffi::PyMemoryView_FromMemory(start, len, ffi::PyBUF_READ),
            )
        }?;
        let size = (image.width(), image.height());
        let palette = image.palette().map(Vec::from_iter);
        let args = (image.mode(), size, palette, &pixels);
        let made = self.values.call_method1(intern!(py, "image"), args);
        pixels.call_method0(intern!(py, "release"))?;
        made
    }
}

fn args(value: Value<'_>) -> Result<Items<'_>> {
    let not_a_call = || arrow_pickle::Error::new(ErrorKind::Mismatch, "expected a call");
    Ok(value.as_object().ok_or_else(not_a_call)?.args())
}

fn is_made_by(value: Value<'_>, module: &str) -> bool {
    let callable = value
        .as_object()
        .and_then(|object| object.callable().as_global());
    callable.is_some_and(|callable| callable.module() == module)
}
