//! Forms for the tensors and packed scalars whose bytes a column stores as the pickle has them.

use super::insert::Draft;
use super::learn::Lesson;
use super::reader::{Elements, Form, Reader};
use crate::pickle::{Atom, Value, Written, bytes_within};
use crate::python::{Data, Leaf};
use crate::tensor::{DType, Tensor};
use crate::unpack::fill::column::Column;
use crate::unpack::fill::store::Layout;
use crate::unpack::types::{Number, Type};

/// The elements of a tensor, which are all of one atom.
struct Packed {
    atom: Written,
    dtype: DType,
    shape: Vec<usize>,
}

impl Lesson<'_, '_> {
    fn packed(&mut self, written: Written, atoms: &[Written]) -> Option<Packed> {
        let input = self.sample.input();
        let (bytes, dtype, shape) = self.sample.look(written, [], |value| {
            with_tensor(value, |tensor| {
                let bytes = bytes_within(input, tensor.as_packed_bytes()?)?;
                Some((bytes, tensor.dtype().clone(), tensor.shape().to_vec()))
            })
        })?;
        let is_it = |atom: &&Written| {
            let range = self.sample.atom(**atom).and_then(Atom::bytes);
            range.is_some_and(|range| std::ptr::eq(&input[range], bytes))
        };
        let mut found = atoms.iter().filter(is_it);
        let (Some(&atom), None) = (found.next(), found.next()) else {
            return None;
        };
        Some(Packed { atom, dtype, shape })
    }

    /// A form for tensors whose elements the column stores as they are.
    pub(super) fn copy(
        &mut self,
        reader: &Reader,
        column: &mut Column,
        written: Written,
        atoms: &[Written],
    ) -> Option<Draft> {
        let packed = self.packed(written, atoms)?;
        // The elements go to a first child, and among mixed values to one of the kind's own.
        let kinds = if let Type::Kinds(_) = column.target {
            &column.children[..]
        } else {
            std::slice::from_ref(&*column)
        };
        let innermost = kinds.iter().filter_map(|kind| {
            std::iter::successors(Some(kind), |column| column.children.first()).last()
        });
        let stores_them = |column: &&Column| {
            column.plain_dtype() == Some(&packed.dtype) && cfg!(target_endian = "little")
        };
        let ids = Vec::from_iter(innermost.filter(stores_them).map(|column| column.id));
        let count = packed.shape.iter().product::<usize>();
        let (id, mut recording) = ids.into_iter().find_map(|id| {
            let (recording, _) = self.record(reader, column, (written, &[]), Some(id))?;
            (recording.effect.copied() == Some(count)).then_some((id, recording))
        })?;
        let (width, mut holes) = (packed.dtype.width(), vec![packed.atom]);
        let len = width * count;
        let is_list = column.store.layout == Layout::List && column.id + 1 == id;
        let elements = match packed.shape[..] {
            [] => Elements::Scalar(Number::of(&packed.dtype)),
            [len]
                if len > 1
                    && is_list
                    && let Some(count) = self.count(written, &packed, atoms) =>
            {
                let is_count_first =
                    self.sample.span(count).start < self.sample.span(holes[0]).start;
                holes.insert(usize::from(!is_count_first), count);
                recording.effect.cost -= len as u64;
                Elements::Vector {
                    width,
                    is_count_first,
                }
            }
            _ => Elements::Fixed(len),
        };
        self.with_template(&holes, |template| Form::Copy(recording, elements, template))
    }

    /// The atom that is the length of a vector: one less needs an element less, and then gives that.
    fn count(&mut self, written: Written, packed: &Packed, atoms: &[Written]) -> Option<Written> {
        let (len, sample) = (packed.shape[0], &mut self.sample);
        let is_len =
            |atom: &&Written| sample.atom(**atom).and_then(Atom::as_int) == Some(len as i64);
        let count = *atoms.iter().find(is_len)?;
        let mut template = sample.template(written, &[packed.atom, count])?;
        let (bytes, shorter) = (sample.atom(packed.atom)?, Atom::int(len as i64 - 1));
        let mut shape = |bytes| {
            let graph = template.graph(sample.input(), &[bytes, shorter])?;
            with_tensor(graph.root(), |tensor| Some(tensor.shape().to_vec()))
        };
        let cut = bytes.cut((len - 1) * packed.dtype.width());
        (shape(bytes).is_none() && shape(cut)? == [len - 1]).then_some(count)
    }
}

/// What `look` makes of the tensor that `value` is, if none of its elements is masked.
fn with_tensor<T>(value: Value<'_>, look: impl FnOnce(&Tensor<'_>) -> Option<T>) -> Option<T> {
    match &value.data() {
        Data::Leaf(Leaf::Packed(tensor)) => look(tensor),
        Data::Tensor(array) if array.mask().is_none() => look(array.tensor()?),
        _ => None,
    }
}
