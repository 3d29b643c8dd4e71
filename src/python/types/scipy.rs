//! scipy's sparse matrices and arrays. Whatever the format, the data is a dict of `shape`, `indices`
//! and `values`, in row-major order and with each position once.

use super::array::push_number;
use super::table::ndarray;
use super::{Entry, Form};
use crate::limits::MAX_RANK;
use crate::pickle::{Collection, Entries, Value};
use crate::python::lowered::{Lowering, Meter};
use crate::python::recipe::Hole;
use crate::python::reduction::Reduction;
use crate::python::types::numpy::dtype::dtype;
use crate::python::{Data, Elements, Lowered, Name, Recipe, Recipes, write_numpy};
use crate::tensor::{DType, Scalar, Tensor};

/// The modules before scipy 1.8, and that of the arrays before 1.11.
const OLD: &str = "scipy.sparse.csr scipy.sparse.csc scipy.sparse.coo scipy.sparse.bsr scipy.sparse.dia \
    scipy.sparse.lil scipy.sparse.dok scipy.sparse._arrays";

#[rustfmt::skip]
pub(super) const ENTRIES: &[Entry] = &[
    Entry::new("scipy.sparse._csr", "csr_matrix csr_array").allowed_as(Form::Attributes).read_by(sparse),
    Entry::new("scipy.sparse._csc", "csc_matrix csc_array").allowed_as(Form::Attributes).read_by(sparse),
    Entry::new("scipy.sparse._coo", "coo_matrix coo_array").allowed_as(Form::Attributes).read_by(sparse),
    Entry::new("scipy.sparse._bsr", "bsr_matrix bsr_array").read_by(sparse),
    Entry::new("scipy.sparse._dia", "dia_matrix dia_array").read_by(sparse),
    Entry::new("scipy.sparse._lil", "lil_matrix lil_array").read_by(sparse),
    Entry::new("scipy.sparse._dok", "dok_matrix dok_array").read_by(sparse),
    Entry::new(OLD, "csr_matrix csc_matrix coo_matrix bsr_matrix dia_matrix lil_matrix dok_matrix \
        csr_array csc_array coo_array bsr_array dia_array lil_array dok_array").read_by(sparse),
];

/// Every attribute that scipy itself gives one. An object with any other stays a generic record.
const ATTRIBUTES: &str = "_shape maxprint data indices indptr coords row col offsets rows dtype _dict format \
    has_canonical_format _has_canonical_format _has_sorted_indices";

fn sparse<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let (format, kind) = call.name().split_once('_')?;
    let state = call
        .object
        .state()?
        .as_dict()
        .filter(|state| state.len() <= 16)?;
    let is_known = |(key, _): (Value<'_>, _)| ATTRIBUTES.split(' ').any(|known| key.is_str(known));
    if !state.iter().all(is_known) || !(call.is_bare() || format == "dok") {
        return None;
    }
    let lower = |out: &mut Lowering<'_, '_>| {
        let stored = Stored::read(format, state, call.contents[1], out.meter)?;
        stored.write(out)?;
        let coo = |index_type: &DType, value_type: Recipe| {
            let indices = ndarray(Hole::Numbers.into(), &index_type.to_string()).each();
            let indices = Recipe::call("builtins:tuple", [indices.under("indices")]);
            let values = Recipe::call("numpy:array", [Recipe::VALUE.under("values"), value_type]);
            let shape = Recipe::call(
                "builtins:tuple",
                [Recipe::from(Hole::Numbers).under("shape")],
            );
            Recipe::call(
                format!("scipy.sparse:coo_{kind}"),
                [Recipe::Tuple(vec![values, indices]), shape],
            )
        };
        let exact = coo(&stored.index_type, Recipe::Str(stored.dtype.to_string()));
        let mut exact = Recipe::call(format!("scipy.sparse:{}", call.name()), [exact]);
        if let Some(block) = stored.block {
            exact = exact.with(
                "blocksize",
                Recipe::Tuple(block.map(|len| Recipe::Int(len as i64)).into()),
            );
        }
        Some(Recipes {
            exact,
            loose: coo(&DType::Int64, Recipe::None),
        })
    };
    let class = Name::new(
        "scipy.sparse",
        if kind == "array" {
            "sparray"
        } else {
            "spmatrix"
        },
    );
    Lowered::of(call.object.value(), class, lower).map(Data::from)
}

/// The entries that a matrix stores, in its own order.
struct Stored {
    shape: Vec<usize>,
    dtype: DType,
    index_type: DType,
    /// The shape of the blocks of the format BSR.
    block: Option<[usize; 2]>,
    /// An index for each axis of each entry. All are within the shape.
    indices: Vec<usize>,
    /// Little-endian.
    values: Vec<u8>,
}

fn tensor(value: Value<'_>) -> Option<Tensor<'_>> {
    match value.data() {
        Data::Tensor(array) if array.mask().is_none() => array.tensor().cloned(),
        _ => None,
    }
}

/// An int of Python's or of numpy's.
fn index(value: Value<'_>) -> Option<usize> {
    let mut bytes = Vec::new();
    value.as_usize().or_else(|| {
        push_number(&mut bytes, value, &DType::UInt64)?;
        u64::from_le_bytes(bytes.try_into().ok()?).try_into().ok()
    })
}

impl Stored {
    /// `items` is what the object holds as a dict.
    fn read(format: &str, state: Entries<'_>, items: Value<'_>, meter: &mut Meter) -> Option<Self> {
        let shape = state
            .get("_shape")?
            .as_tuple()
            .filter(|shape| (1..=MAX_RANK).contains(&shape.len()))?;
        let data = state.get("data").and_then(tensor);
        let dtype = match &data {
            Some(data) => data.dtype().clone(),
            None => dtype(state.get("dtype")?)?.0,
        };
        if !(dtype == DType::Bool
            || dtype.is_integer()
            || dtype.is_complex()
            || matches!(dtype, DType::Float32 | DType::Float64))
        {
            return None;
        }
        let mut this = Self {
            shape: shape
                .iter()
                .map(|len| index(len).filter(|len| i64::try_from(*len).is_ok()))
                .collect::<Option<_>>()?,
            dtype,
            index_type: DType::Int32,
            block: None,
            indices: Vec::new(),
            values: Vec::new(),
        };
        if this.shape.iter().any(|&len| i32::try_from(len).is_err()) {
            this.index_type = DType::Int64;
        }
        match (format, data) {
            ("csr" | "csc" | "bsr", Some(data)) => this.compressed(format, state, &data, meter)?,
            ("coo", Some(data)) => this.coordinates(state, &data, meter)?,
            ("dia", Some(data)) => this.diagonals(state.get("offsets")?, &data, meter)?,
            ("lil", None) => this.lists(state.get("rows")?, state.get("data")?, meter)?,
            ("dok", None) => this.keys(state.get("_dict").unwrap_or(items), meter)?,
            _ => return None,
        }
        Some(this)
    }

    fn ints(&mut self, value: Value<'_>, meter: &mut Meter) -> Option<Vec<i64>> {
        let ints = tensor(value).filter(|ints| ints.shape().len() == 1)?;
        meter.spend(ints.len().saturating_mul(8))?;
        if *ints.dtype() == DType::Int64 {
            self.index_type = DType::Int64;
        }
        let int = |scalar| match scalar {
            Scalar::Int(int) => Some(int),
            _ => None,
        };
        ints.prepaid_scalars().map(int).collect()
    }

    /// Adds the position of an entry, whose value the caller adds.
    fn place(&mut self, position: &[usize], meter: &mut Meter) -> Option<()> {
        meter.spend(8 * position.len() + self.dtype.width())?;
        let is_inside = position.len() == self.shape.len()
            && position.iter().zip(&self.shape).all(|(at, len)| at < len);
        is_inside.then(|| self.indices.extend(position))
    }

    /// Adds the entry whose value is element `at` of `data`. A format that stores whole blocks or diagonals pads them with zeros.
    fn push(
        &mut self,
        position: &[usize],
        data: &[u8],
        at: usize,
        is_padded: bool,
        meter: &mut Meter,
    ) -> Option<()> {
        let value = data.chunks_exact(self.dtype.width()).nth(at)?;
        if !is_padded || value.iter().any(|byte| *byte != 0) {
            self.place(position, meter)?;
            self.values.extend(value);
        }
        Some(())
    }

    fn compressed(
        &mut self,
        format: &str,
        state: Entries<'_>,
        data: &Tensor<'_>,
        meter: &mut Meter,
    ) -> Option<()> {
        let (starts, minors) = (
            self.ints(state.get("indptr")?, meter)?,
            self.ints(state.get("indices")?, meter)?,
        );
        let [height, width] = match (format, data.shape()) {
            ("bsr", &[_, height @ (1..), width @ (1..)]) => *self.block.insert([height, width]),
            ("csr" | "csc", [_]) => [1, 1],
            _ => return None,
        };
        let majors = match (format, &self.shape[..]) {
            ("csr", [_]) => 1,
            ("csc", &[_, columns]) => columns,
            (_, &[rows, _]) => rows / height,
            _ => return None,
        };
        // Making the matrix again takes an index for each row.
        meter.spend(
            data.packed_len()
                .saturating_add(majors.saturating_mul(height)),
        )?;
        if starts.len() - 1.min(starts.len()) != majors
            || starts.first() != Some(&0)
            || !starts.is_sorted()
        {
            return None;
        }
        let bytes = data.to_packed_bytes().ok()?;
        for (major, span) in starts.windows(2).enumerate() {
            for at in span[0] as usize..span[1] as usize {
                let minor = usize::try_from(*minors.get(at)?).ok()?.checked_mul(width)?;
                for within in 0..height.checked_mul(width)? {
                    let (major, minor) = (
                        major * height + within / width,
                        minor.checked_add(within % width)?,
                    );
                    let position = if format == "csc" {
                        [minor, major]
                    } else {
                        [major, minor]
                    };
                    let position = &position[2 - self.shape.len()..];
                    self.push(
                        position,
                        &bytes,
                        at * height * width + within,
                        format == "bsr",
                        meter,
                    )?;
                }
            }
        }
        Some(())
    }

    fn coordinates(
        &mut self,
        state: Entries<'_>,
        data: &Tensor<'_>,
        meter: &mut Meter,
    ) -> Option<()> {
        let axes = match state.get("coords") {
            Some(axes) => Vec::from_iter(
                axes.as_sequence()
                    .filter(|axes| axes.len() == self.shape.len())?,
            ),
            None => vec![state.get("row")?, state.get("col")?],
        };
        let axes = axes.into_iter().map(|axis| {
            self.ints(axis, meter)
                .filter(|axis| [axis.len()] == data.shape())
        });
        let (axes, bytes) = (
            axes.collect::<Option<Vec<_>>>()?,
            data.to_packed_bytes().ok()?,
        );
        let mut position = Vec::new();
        (0..data.len()).try_for_each(|at| {
            position.clear();
            position.extend(axes.iter().map(|axis| axis[at] as usize));
            self.push(&position, &bytes, at, false, meter)
        })
    }

    fn diagonals(
        &mut self,
        offsets: Value<'_>,
        data: &Tensor<'_>,
        meter: &mut Meter,
    ) -> Option<()> {
        let offsets = self.ints(offsets, meter)?;
        let (&[rows, columns], &[count, len]) = (&self.shape[..], data.shape()) else {
            return None;
        };
        meter
            .spend(data.packed_len())
            .filter(|()| count == offsets.len())?;
        let bytes = data.to_packed_bytes().ok()?;
        for (diagonal, offset) in offsets.into_iter().enumerate() {
            for column in 0..len.min(columns) {
                if let Ok(row) = usize::try_from(column as i128 - i128::from(offset))
                    && row < rows
                {
                    self.push(&[row, column], &bytes, diagonal * len + column, true, meter)?;
                }
            }
        }
        Some(())
    }

    /// Two arrays that have a list for each row.
    fn lists(&mut self, columns: Value<'_>, values: Value<'_>, meter: &mut Meter) -> Option<()> {
        let [columns, values] = [columns, values].map(|array| match array.data() {
            Data::Tensor(array) => match array.elements() {
                Elements::Objects(rows) if rows.shape() == &self.shape[..1] => Some(rows.values()),
                _ => None,
            },
            _ => None,
        });
        for (row, (columns, values)) in columns?.iter().zip(values?).enumerate() {
            let (columns, values) = (columns.as_sequence()?, values.as_sequence()?);
            meter.spend(16).filter(|()| columns.len() == values.len())?;
            for (column, value) in columns.iter().zip(values) {
                self.place(&[row, index(column)?], meter)?;
                push_number(&mut self.values, value, &self.dtype)?;
            }
        }
        Some(())
    }

    /// A dict of values by position.
    fn keys(&mut self, entries: Value<'_>, meter: &mut Meter) -> Option<()> {
        for (key, value) in entries.as_dict()? {
            let position = match key.as_tuple() {
                Some(key) => key
                    .iter()
                    .take(MAX_RANK)
                    .map(index)
                    .collect::<Option<_>>()?,
                None => vec![index(key)?],
            };
            self.place(&position, meter)?;
            push_number(&mut self.values, value, &self.dtype)?;
        }
        Some(())
    }

    fn write(&self, out: &mut Lowering<'_, '_>) -> Option<()> {
        let (rank, width) = (self.shape.len(), self.dtype.width());
        out.meter.expect(self.indices.len())?;
        let position = |entry: usize| &self.indices[entry * rank..][..rank];
        let mut order = Vec::from_iter(0..self.indices.len() / rank);
        order.sort_by(|&a, &b| position(a).cmp(position(b)));
        let (mut distinct, mut values) = (Vec::new(), Vec::with_capacity(self.values.len()));
        for same in order.chunk_by(|&a, &b| position(a) == position(b)) {
            let (value, start) = (
                |entry: usize| &self.values[entry * width..][..width],
                values.len(),
            );
            distinct.push(same[0]);
            values.extend(value(same[0]));
            same[1..]
                .iter()
                .try_for_each(|&entry| add(&mut values[start..], value(entry), &self.dtype))?;
        }
        let list = |out: &mut Lowering<'_, '_>, ints: &mut dyn Iterator<Item = usize>| {
            out.w.begin(Collection::List);
            ints.for_each(|int| out.w.int(int as i64));
            out.w.end(Collection::List);
        };
        out.w.begin(Collection::Dict);
        out.w.str("shape");
        list(out, &mut self.shape.iter().copied());
        out.w.str("indices");
        out.w.begin(Collection::List);
        (0..rank).for_each(|axis| {
            list(
                out,
                &mut distinct.iter().map(|&entry| position(entry)[axis]),
            )
        });
        out.w.end(Collection::List);
        out.w.str("values");
        write_numpy::ndarray(
            out.w,
            &Tensor::try_new(self.dtype.clone(), &[distinct.len()], values).ok()?,
        )
        .ok()?;
        out.w.end(Collection::Dict);
        Some(())
    }
}

/// Adds `term` to `sum` as numpy would. That is what a position means which is stored twice.
fn add(sum: &mut [u8], term: &[u8], dtype: &DType) -> Option<()> {
    match dtype {
        DType::Bool => sum[0] = u8::from(sum[0] | term[0] != 0),
        DType::Float32 | DType::Complex64 => {
            for (sum, term) in sum.as_chunks_mut().0.iter_mut().zip(term.as_chunks().0) {
                *sum = (f32::from_le_bytes(*sum) + f32::from_le_bytes(*term)).to_le_bytes();
            }
        }
        DType::Float64 | DType::Complex128 => {
            for (sum, term) in sum.as_chunks_mut().0.iter_mut().zip(term.as_chunks().0) {
                *sum = (f64::from_le_bytes(*sum) + f64::from_le_bytes(*term)).to_le_bytes();
            }
        }
        _ if dtype.is_integer() => {
            let int = |bytes: &[u8]| {
                bytes
                    .iter()
                    .rfold(0_u64, |int, byte| int << 8 | u64::from(*byte))
            };
            sum.copy_from_slice(&int(sum).wrapping_add(int(term)).to_le_bytes()[..term.len()]);
        }
        _ => return None,
    }
    Some(())
}
