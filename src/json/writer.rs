//! Python values to JSON.

use super::options::Options;
use super::plain::PlainWriter;
use super::tagged;
use crate::error::Result;
use crate::limits::Budget;
use crate::pickle::Value;
use crate::python::walk::Walk;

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

/// Writes values as strict JSON.
///
/// The text is UTF-8 on one line, and holds no character that could steer a terminal.
///
/// ```
/// use arrow_pickle::json::{ArrayMode, Options, Writer};
/// use arrow_pickle::pickle::GraphBuilder;
/// use arrow_pickle::tensor::Tensor;
///
/// let b = GraphBuilder::new();
/// let array = b.ndarray(&Tensor::from_slice(&[2, 2], &[1_u8, 2, 3, 4])?)?;
/// let mut writer = Writer::new(Options::new().with_array_mode(ArrayMode::List));
/// let mut out = Vec::new();
/// writer.write(b.finish(array)?.root(), &mut out)?;
/// assert_eq!(out, b"[[1,2],[3,4]]");
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct Writer {
    options: Options,
}

impl Writer {
    /// A writer with these options.
    pub fn new(options: Options) -> Self {
        Self { options }
    }

    /// Appends `value` to `out`.
    ///
    /// # Errors
    ///
    /// If the value is past its graph's [`Limits`](crate::Limits), or holds an array that the chosen
    /// [`ArrayMode`](super::ArrayMode) cannot. `out` is then as it was.
    pub fn write(&mut self, value: Value<'_>, out: &mut Vec<u8>) -> Result<()> {
        self.write_cell(value, false, out)
    }

    /// As [`write`](Self::write). The tagged form of a native column's cell has no envelope if
    /// plain JSON holds it exactly.
    pub(crate) fn write_cell(
        &self,
        value: Value<'_>,
        is_native: bool,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        if self.options.tagged {
            let start = out.len();
            return tagged::write(out, value, is_native).inspect_err(|_| out.truncate(start));
        }
        let mut scratch = Vec::new();
        let mut writer = PlainWriter::new(out, &mut scratch);
        writer.array_mode = self.options.array_mode;
        writer.write(&mut Walk::new(Budget::of(value)), value)
    }
}
