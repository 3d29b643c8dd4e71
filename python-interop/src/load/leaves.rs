//! The values that hold no others.

use arrow_pickle::pickle::{Items, Kind, Value};
use arrow_pickle::python::{Image, Missing, Name, TimeZone, View};
use arrow_pickle::{Budget, ErrorKind};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyComplex, PyTuple};
use pyo3::{IntoPyObjectExt, ffi, intern};

use super::Object;
use super::classes::dotted;
use super::strings::SHARED_TEXT;
use super::walk::Walker;
use crate::error::{Result, raise};

impl<'py> Walker<'_, 'py> {
    /// The commonest values, which need neither a view nor the memo.
    #[inline(always)]
    pub(super) fn atom(
        &mut self,
        value: Value<'_>,
        budget: &mut Budget,
    ) -> Result<Option<Object<'py>>> {
        let (py, mut weight) = (self.py, Budget::PER_VALUE);
        let object = match value.kind() {
            Kind::None => py.None().into_bound(py),
            Kind::Bool(flag) => flag.into_bound_py_any(py)?,
            Kind::Int(int) => int.into_bound_py_any(py)?,
            Kind::Float(float) => float.into_bound_py_any(py)?,
            Kind::Str(text) if text.len() < SHARED_TEXT => {
                weight += text.len() as u64;
                self.strings.get(py, text).into_any()
            }
            _ => return Ok(None),
        };
        budget.spend(weight)?;
        Ok(Some(object))
    }

    /// The object for `value`, whose view is `view`.
    pub(super) fn leaf(
        &mut self,
        value: Value<'_>,
        view: &View<'_>,
        budget: &mut Budget,
    ) -> Result<Object<'py>> {
        let (py, values) = (self.py, self.values);
        let bytes = |bytes| PyBytes::new(py, bytes);
        Ok(match view {
            _ if let Some(atom) = self.atom(value, budget)? => atom,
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
                // dill calls the type.
                Kind::Object(call) if matches!(call.callable().view(), View::Global(class) if class.name() == "bytearray") => {
                    PyByteArray::new(py, data).into_any()
                }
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
                let terms = args(value)?.iter().map(|v| self.leaf(v, &v.view(), budget));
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
            View::Scalar(tensor) => self.tensor(tensor, budget)?.get_item(())?,
            View::Global(name) => self.global(name)?,
            other => {
                let message = format!("Python has no form for {other:.100?}");
                return Err(raise(ErrorKind::Unsupported, message));
            }
        })
    }

    pub(super) fn global(&mut self, name: &Name<'_>) -> PyResult<Object<'py>> {
        let module = Some(name.module()).filter(|_| name.name().contains('.'));
        let name = dotted(&mut self.name, name);
        match self.classes.global(self.py, name) {
            Some(known) => Ok(known),
            None => self.values.call_method1("Global", (name, module)),
        }
    }

    pub(super) fn zone(&self, zone: Option<TimeZone<'_>>) -> PyResult<Object<'py>> {
        let (py, values) = (self.py, self.values);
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
        let (py, values) = (self.py, self.values);
        let args = args(value)?;
        let int = |index| args.get(index).and_then(|arg| arg.as_i64());
        let packed = args.get(0).and_then(|arg| arg.as_bytes());
        let made = match (view, packed.map(|packed| PyBytes::new(py, packed))) {
            (View::DateTime(moment), Some(packed)) => {
                let zone = self.zone(moment.time().zone())?;
                let made = values.call_method1(intern!(py, "datetime"), (packed, zone))?;
                let has_own_offsets =
                    |zone| is_made_by(zone, |m| m == "pytz" || m.starts_with("dateutil."));
                match args.get(1).is_some_and(has_own_offsets) {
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
            _ if is_made_by(value, |module| module == "datetime") => {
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
        let (py, pixels) = (self.py, image.pixels());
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

pub(super) fn args(value: Value<'_>) -> Result<Items<'_>> {
    let not_a_call = || raise(ErrorKind::Mismatch, "expected a call");
    Ok(value.as_object().ok_or_else(not_a_call)?.args())
}

/// Whether `value` is the call of a name whose module `matches`.
pub(super) fn is_made_by(value: Value<'_>, matches: fn(&str) -> bool) -> bool {
    let callable = value.as_object().and_then(|o| o.callable().as_global());
    callable.is_some_and(|callable| matches(callable.module()))
}
