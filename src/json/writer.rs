//! The reusable writers.

use std::fmt;

use super::array::Layout;
use super::options::Options;
use super::plain::PlainWriter;
use super::sink::Sink;
use super::tagged::{self, Envelope};
use crate::error::Result;
use crate::limits::Budget;
use crate::pickle::Value;
use crate::python::ArrayOrigin;
use crate::python::walk::Walk;
use crate::tensor::Tensor;

/// The plain form of `value`, on one line.
///
/// # Errors
///
/// As for [`Writer::write`].
pub fn to_string(value: Value<'_>) -> Result<String> {
    let mut out = Vec::new();
    Writer::default().write(value, &mut out)?;
    Ok(String::from_utf8(out).expect("JSON is UTF-8"))
}

/// Writes values as strict JSON, reusing its memory from one to the next.
///
/// The text is UTF-8 on one line, and holds no character that could steer a terminal.
///
/// ```
/// use arrow_pickle::json::{ArrayMode, Options, Writer};
/// use arrow_pickle::tensor::Tensor;
///
/// let mut writer = Writer::new(Options::new().with_array_mode(ArrayMode::List));
/// let mut out = Vec::new();
/// writer.write_tensor(&Tensor::from_slice(&[2, 2], &[1_u8, 2, 3, 4])?, &mut out)?;
/// assert_eq!(out, b"[[1,2],[3,4]]");
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Default)]
pub struct Writer {
    options: Options,
    scratch: Vec<u8>,
}

impl Writer {
    /// A writer with these options.
    pub fn new(options: Options) -> Self {
        Self {
            options,
            ..Self::default()
        }
    }

    /// Appends `value` to `out`.
    ///
    /// # Errors
    ///
    /// If the value is past its graph's [`Limits`](crate::Limits), or holds an array that the chosen
    /// [`ArrayMode`](super::ArrayMode) cannot. `out` is then as it was.
    pub fn write(&mut self, value: Value<'_>, out: &mut Vec<u8>) -> Result<()> {
        self.write_within(Envelope::Always, value, out)
    }

    /// As [`write`](Self::write), but the tagged form leaves bare what plain JSON holds exactly.
    pub(crate) fn write_native(&mut self, value: Value<'_>, out: &mut Vec<u8>) -> Result<()> {
        self.write_within(Envelope::IfNeeded, value, out)
    }

    fn write_within(
        &mut self,
        envelope: Envelope,
        value: Value<'_>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let mut budget = Budget::of(value);
        if self.options.tagged {
            let write = |sink: &mut Sink<'_>| tagged::write(sink, value, envelope);
            return whole_or_nothing(out, &mut budget, &mut self.scratch, write);
        }
        let mut writer = PlainWriter::new(out, &mut self.scratch);
        writer.array_mode = self.options.array_mode;
        writer.write(&mut Walk::new(budget), value)
    }

    /// Appends `tensor` to `out` as a numpy array, in one of muutils' modes even if the tagged
    /// form is chosen.
    ///
    /// # Errors
    ///
    /// If repeated elements take it past its [limits](Tensor::with_limits), or the chosen
    /// [`ArrayMode`](super::ArrayMode) cannot hold it. `out` is then as it was.
    pub fn write_tensor(&mut self, tensor: &Tensor<'_>, out: &mut Vec<u8>) -> Result<()> {
        let layout = Layout::of_tensor(tensor, ArrayOrigin::Numpy, self.options.array_mode)?;
        let budget = &mut tensor.budget();
        whole_or_nothing(out, budget, &mut self.scratch, |sink| {
            layout.write(sink, tensor)
        })
    }
}

impl fmt::Debug for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer")
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}

fn whole_or_nothing<T>(
    out: &mut Vec<u8>,
    budget: &mut Budget,
    scratch: &mut Vec<u8>,
    write: impl FnOnce(&mut Sink<'_>) -> Result<T>,
) -> Result<T> {
    let start = out.len();
    let result = write(&mut Sink {
        out,
        budget,
        scratch,
        splits_at_surrogates: false,
    });
    result.inspect_err(|_| out.truncate(start))
}
