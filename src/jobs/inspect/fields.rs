//! The fields of an unpacked column as a tree, each with its share of nulls and one of its values.

use std::fmt;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, ListArray, MapArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field};
use arrow_select::filter::filter;
use unicode_width::UnicodeWidthStr;

use crate::PickledObjectArray;
use crate::column::nested::children;
use crate::error::{Printable, Result};
use crate::pack::Packer;
use crate::pickle::Graph;
use crate::python::write_repr;
use crate::unpack::Branch;

const SHOWN_LINES: usize = 60;
/// The most characters of a name, a type or a value that a line has.
const WIDEST: usize = 48;

/// The tree of a column's type, and what has been seen of its values.
#[derive(Clone, Debug)]
pub(super) struct FieldTree {
    tree: Branch,
    pub(super) seen: Seen,
}

/// What has been seen of one field, and of those inside it.
#[derive(Clone, Debug)]
pub(super) struct Seen {
    /// How often the field was there to be null or not, and how often it was null.
    slots: u64,
    nulls: u64,
    sample: Option<String>,
    children: Vec<Seen>,
}

impl FieldTree {
    pub(super) fn new(tree: Branch) -> Self {
        let seen = Seen::new(&tree);
        Self { tree, seen }
    }
}

impl Seen {
    fn new(branch: &Branch) -> Self {
        Self {
            slots: 0,
            nulls: 0,
            sample: None,
            children: branch.children().iter().map(Self::new).collect(),
        }
    }

    /// Takes in unpacked values. The fields of a null are not counted.
    pub(super) fn update(&mut self, field: &Field, array: &ArrayRef) -> Result<()> {
        let nulls = array.logical_nulls();
        self.slots += array.len() as u64;
        self.nulls += array.logical_null_count() as u64;
        if self.children.is_empty() {
            let is_valid = |&row: &usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
            if let (None, Some(row)) = (&self.sample, (0..array.len()).find(is_valid)) {
                self.sample = repr(field, &array.slice(row, 1)).ok();
            }
            return Ok(());
        }
        let values = match nulls {
            Some(nulls) => filter(array, &BooleanArray::new(nulls.into_inner(), None))?,
            None => array.clone(),
        };
        let (fields, arrays) = parts(&values);
        for ((child, field), array) in self.children.iter_mut().zip(fields).zip(arrays) {
            child.update(&field, &array)?;
        }
        Ok(())
    }

    /// This field and all inside it, depth first.
    fn all(&self) -> Vec<&Self> {
        let inside = self.children.iter().flat_map(Self::all);
        std::iter::once(self).chain(inside).collect()
    }
}

/// The fields and the values directly inside `array`, which has no nulls.
fn parts(array: &ArrayRef) -> (Vec<Field>, Vec<ArrayRef>) {
    let between = |values: &dyn Array, offsets: &[i32]| {
        let (start, end) = (offsets[0], offsets[offsets.len() - 1]);
        values.slice(start as usize, (end - start) as usize)
    };
    let arrays = match array.data_type() {
        DataType::Struct(_) => array.as_struct().columns().to_vec(),
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            vec![between(lists.values(), lists.offsets())]
        }
        DataType::FixedSizeList(..) => vec![array.as_fixed_size_list().values().clone()],
        DataType::Map(..) => {
            return parts(&between(array.as_map().entries(), array.as_map().offsets()));
        }
        _ => Vec::new(),
    };
    let fields = children(array.data_type()).into_iter();
    (fields.map(|field| Field::clone(field)).collect(), arrays)
}

/// The one value of `array`, as `cat` shows it.
fn repr(field: &Field, array: &ArrayRef) -> Result<String> {
    let start = first_items(array).filter(|_| field.extension_type_name().is_none());
    let array = start.as_ref().unwrap_or(array);
    let field = field.clone().with_data_type(array.data_type().clone());
    let (_, cells) = Packer::new().pack_unnamed(&field, array)?;
    let (cells, mut text) = (PickledObjectArray::try_from_storage(&cells)?, String::new());
    if let Some(pickle) = cells.value(0).as_bytes() {
        write_repr(&mut text, Graph::decode(pickle)?.root(), WIDEST);
    }
    Ok(text)
}

/// The one list or map of `array`, without the items that no line has room for.
fn first_items(array: &ArrayRef) -> Option<ArrayRef> {
    let items = match array.data_type() {
        DataType::List(_) => array.as_list::<i32>().value(0),
        DataType::FixedSizeList(..) => array.as_fixed_size_list().value(0),
        DataType::Map(..) => Arc::new(array.as_map().value(0)),
        _ => return None,
    };
    let items = items.slice(0, items.len().min(WIDEST));
    let ends = OffsetBuffer::from_lengths([items.len()]);
    Some(match array.data_type() {
        DataType::Map(entry, is_sorted) => {
            let entries = items.as_struct().clone();
            Arc::new(MapArray::try_new(entry.clone(), ends, entries, None, *is_sorted).ok()?)
        }
        DataType::List(item) | DataType::FixedSizeList(item, _) => {
            Arc::new(ListArray::try_new(item.clone(), ends, items, None).ok()?)
        }
        _ => return None,
    })
}

/// A percentage that is 0 or 100 only if that is exact.
fn share(part: u64, whole: u64) -> String {
    let percent = (100.0 * part as f64 / whole as f64).round();
    match percent as u8 {
        _ if whole == 0 => String::new(),
        0 if part > 0 => "<1%".to_owned(),
        100 if part < whole => ">99%".to_owned(),
        percent => format!("{percent}%"),
    }
}

fn cut(text: &str) -> String {
    match text.char_indices().nth(WIDEST) {
        Some((end, _)) => format!("{}…", Printable(&text[..end])),
        None => Printable(text).to_string(),
    }
}

impl fmt::Display for FieldTree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = vec![["field", "unpacks to", "null", "example"].map(String::from)];
        if self.seen.slots == 0 {
            lines[0][2..].fill(String::new());
        }
        for ((start, branch), seen) in self.tree.lines().into_iter().zip(self.seen.all()) {
            lines.push([
                start + &cut(branch.name()),
                cut(branch.label()),
                share(seen.nulls, seen.slots),
                cut(seen.sample.as_deref().unwrap_or_default()),
            ]);
        }
        let hidden = lines.split_off(lines.len().min(1 + SHOWN_LINES)).len();
        let width = |column: usize| lines.iter().map(|line| line[column].width()).max();
        let widths = [0, 1].map(|column| width(column).unwrap_or(0));
        for [name, label, nulls, sample] in &lines {
            let pad = |text: &str, width: usize| " ".repeat(width - text.width());
            let (a, b) = (pad(name, widths[0]), pad(label, widths[1]));
            let line = format!("{name}{a}  {label}{b}  {nulls:>4}  {sample}");
            write!(f, "\n  {}", line.trim_end())?;
        }
        match hidden {
            0 => Ok(()),
            _ => write!(f, "\n  and {hidden} more"),
        }
    }
}
