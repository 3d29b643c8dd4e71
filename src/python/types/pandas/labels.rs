//! Labels of any type as the names of fields.

use super::column::{Column, Index};
use crate::pickle::Value;
use crate::python::lowered::Meter;
use crate::python::{Data, FloatText, Leaf};
use crate::tensor::Scalar;

/// Python's `str(label)`, or near it.
pub(super) fn text(label: Value<'_>, meter: &mut Meter) -> Option<String> {
    let label = label.lowered();
    let text = match label.data() {
        Data::Leaf(Leaf::Str(text)) => text.to_owned(),
        Data::Leaf(Leaf::SurrogateStr(text)) => text.to_string_lossy(),
        Data::Leaf(Leaf::DateTime(moment)) => moment.to_string().replacen('T', " ", 1),
        Data::Leaf(Leaf::Date(date)) => date.to_string(),
        Data::Leaf(Leaf::Time(time)) => time.to_string(),
        Data::Leaf(Leaf::Decimal(decimal)) => decimal.to_string(),
        Data::Leaf(Leaf::Packed(scalar)) => match scalar.item()? {
            Scalar::Text(text) => text.to_string(),
            Scalar::Int(int) => int.to_string(),
            Scalar::UInt(int) => int.to_string(),
            Scalar::Float(float) => FloatText(float).to_string(),
            _ => label.to_string(),
        },
        Data::Map(_) if let Some(interval) = interval(label, meter) => interval,
        _ => label.to_string(),
    };
    meter.spend(text.len()).map(|()| text)
}

/// `(0, 1]`, from an interval's data.
fn interval(label: Value<'_>, meter: &mut Meter) -> Option<String> {
    let parts = label.as_dict().filter(|parts| parts.len() == 3)?;
    let bound = |key| {
        parts
            .get(key)
            .filter(|bound| matches!(bound.data(), Data::Leaf(_)))
    };
    let closed = parts.get("closed")?.as_str()?;
    let open = if matches!(closed, "left" | "both") {
        '['
    } else {
        '('
    };
    let close = if matches!(closed, "right" | "both") {
        ']'
    } else {
        ')'
    };
    Some(format!(
        "{open}{}, {}{close}",
        text(bound("left")?, meter)?,
        text(bound("right")?, meter)?
    ))
}

impl Index<'_> {
    /// The text of each label in `lowered`, which is this index's data. That of a `MultiIndex` is a
    /// tuple of texts, as in the files that pandas writes.
    pub(super) fn texts(&self, lowered: Value<'_>, meter: &mut Meter) -> Option<Vec<String>> {
        let each = |label: Value<'_>| {
            if !self.is_multi {
                return text(label, meter);
            }
            let parts = label.as_dict()?.iter().map(|(_, part)| {
                let escaped = text(part, meter)?.replace('\\', r"\\").replace('\n', r"\n");
                Some(format!("'{}'", escaped.replace('\'', r"\'")))
            });
            let parts = parts.collect::<Option<Vec<_>>>()?;
            Some(format!(
                "({}{})",
                parts.join(", "),
                if parts.len() == 1 { "," } else { "" }
            ))
        };
        lowered.as_sequence()?.iter().map(each).collect()
    }
}

/// The names that `reset_index` would give the levels beside `columns`.
pub(super) fn level_names(
    levels: &[(Value<'_>, Column<'_>)],
    is_multi: bool,
    columns: &[String],
    meter: &mut Meter,
) -> Option<Vec<String>> {
    let name = |(position, (name, _)): (usize, &(Value<'_>, _))| match name.is_none() {
        false => text(*name, meter),
        true if !is_multi && !columns.iter().any(|column| column == "index") => {
            Some("index".to_owned())
        }
        true => Some(format!("level_{position}")),
    };
    levels.iter().enumerate().map(name).collect()
}
