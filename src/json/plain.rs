//! The plain form of a value.

use super::array::{self, Layout};
use super::options::ArrayMode;
use super::sink::Sink;
use crate::error::{Error, Result};
use crate::limits::{Budget, Limits};
use crate::pickle::{Entries, Kind, Value};
pub(super) use crate::python::walk::Segment as Step;
use crate::python::walk::{self, Children, Visitor, Walk};
use crate::python::{
    ArrayOrigin, Data, Elements, Leaf, Name, NdArray, Plain, as_assigned, has_repeats,
};
use crate::tensor::ByteOrder;

/// Writes the arrays of a ZANJ archive elsewhere.
pub(super) trait Outsourcer {
    /// Writes a reference to `array`, which `steps` lead to, if it takes the array.
    fn take<'g>(
        &mut self,
        sink: &mut Sink<'_>,
        array: &NdArray<'_>,
        steps: &dyn Fn() -> Vec<Step<'g>>,
    ) -> Result<bool>;
}

/// Appends values to `out` in their plain form.
pub(crate) struct PlainWriter<'a> {
    out: &'a mut Vec<u8>,
    /// Room for the packed bytes of an array.
    scratch: &'a mut Vec<u8>,
    pub(super) array_mode: Option<ArrayMode>,
    pub(super) outsourcer: Option<&'a mut dyn Outsourcer>,
    /// See [`Sink::splits_at_surrogates`]. Readers of `arrow.json` columns need it.
    pub(crate) splits_at_surrogates: bool,
    /// Whether a dict, an array or an image has been written without its attributes.
    pub(crate) has_left_out_attributes: bool,
}

/// A container whose opening has been written.
pub(crate) enum Open<'g> {
    Array,
    Object,
    /// An object that has its `__class__` already.
    Record,
    /// A dict as an array of `[key, value]`.
    Pairs,
    Elements(Box<(NdArray<'g>, Layout)>),
}

type Opened<'g> = Result<Option<(Children<'g>, Open<'g>)>>;

impl<'a> PlainWriter<'a> {
    pub(crate) fn new(out: &'a mut Vec<u8>, scratch: &'a mut Vec<u8>) -> Self {
        Self {
            out,
            scratch,
            array_mode: None,
            outsourcer: None,
            splits_at_surrogates: false,
            has_left_out_attributes: false,
        }
    }

    /// Appends `value`, or nothing if there is an error. If `walk` is inside containers already,
    /// a reference to one of those is a cycle too.
    pub(crate) fn write<'g>(&mut self, walk: &mut Walk<'g>, value: Value<'g>) -> Result<()> {
        let (start, depth) = (self.out.len(), walk.depth());
        walk.traverse(value, self).map_err(|error| {
            self.out.truncate(start);
            walk.unwind(depth, error)
        })
    }

    #[inline]
    fn sink<'s>(&'s mut self, walk: &'s mut Walk<'_>) -> Sink<'s> {
        Sink {
            out: self.out,
            budget: &mut walk.budget,
            scratch: self.scratch,
            splits_at_surrogates: self.splits_at_surrogates,
        }
    }

    fn array<'g>(&mut self, walk: &mut Walk<'g>, array: NdArray<'g>) -> Opened<'g> {
        if let Some(outsourcer) = self.outsourcer.take() {
            let route = walk.route(walk.depth());
            let is_taken = (walk.budget.spend(route.len() as u64))
                .and_then(|()| outsourcer.take(&mut self.sink(walk), &array, &|| route.clone()));
            self.outsourcer = Some(outsourcer);
            if is_taken? {
                return Ok(None);
            }
        }
        let layout = Layout::of_array(&array, self.array_mode)?;
        let sink = &mut self.sink(walk);
        if array.mask().is_some() {
            sink.raw(r#"{"__class__":"numpy.ma.MaskedArray","data":"#);
        }
        match array.elements() {
            Elements::Tensor(tensor) => {
                layout.write(sink, tensor)?;
                write_mask(sink, &array).map(|()| None)
            }
            Elements::Objects(objects) => {
                objects.spend_as_lists(sink.budget)?;
                layout.head(sink);
                let wrappers = u8::from(array.mask().is_some()) + u8::from(!layout.is_bare());
                let elements = Children::elements(objects.clone(), wrappers);
                Ok(Some((elements, Open::Elements(Box::new((array, layout))))))
            }
        }
    }
}

impl<'g> Visitor<'g> for PlainWriter<'_> {
    type Container = Open<'g>;
    type Error = Error;

    #[inline]
    fn start(&mut self, walk: &mut Walk<'g>, value: Value<'g>, data: Data<'g>) -> Opened<'g> {
        self.has_left_out_attributes |= data.has_attributes();
        let (sink, limits) = (&mut self.sink(walk), value.graph().limits());
        Ok(Some(match data {
            Data::Leaf(leaf) => return write_leaf(sink, &leaf, limits).map(|()| None),
            Data::Rich(record) => return write_rich(sink, record.plain()?, limits).map(|()| None),
            Data::Tensor(array) => return self.array(walk, array),
            Data::Lowered(lowered) => {
                let data = walk.budget.visit(lowered.value)?;
                return self.start(walk, lowered.value, data);
            }
            Data::List(sequence) => {
                sink.byte(b'[');
                (Children::items(sequence.items()), Open::Array)
            }
            Data::Map(mapping) => match members(mapping.entries(), sink)? {
                Some(members) => {
                    sink.byte(b'{');
                    (members, Open::Object)
                }
                None => {
                    sink.byte(b'[');
                    (Children::pairs(mapping.entries()), Open::Pairs)
                }
            },
            Data::Enum(member) => {
                start_record(sink, member.class());
                sink.raw(r#","name":"#);
                match member.name() {
                    Some(name) => sink.str(name),
                    None => sink.raw("null"),
                }
                let value = std::iter::once((walk::Step::Key("value"), member.value()));
                (Children::Other(Box::new(value)), Open::Record)
            }
            Data::Record(instance) => {
                start_record(sink, instance.class());
                (Children::Fields(instance.distinct_fields()), Open::Record)
            }
        }))
    }

    #[inline]
    fn separate(
        &mut self,
        walk: &mut Walk<'g>,
        open: &Open<'g>,
        index: usize,
        step: walk::Step<'g>,
    ) -> Result<()> {
        let sink = &mut self.sink(walk);
        match open {
            Open::Array | Open::Object => sink.separate(index),
            Open::Record => sink.byte(b','),
            Open::Pairs if index % 2 == 1 => sink.byte(b','),
            Open::Pairs => sink.raw(if index == 0 { "[" } else { "],[" }),
            Open::Elements(array) => between_elements(sink, array.0.shape(), index),
        }
        match step {
            walk::Step::Key(name) => sink.str(name),
            walk::Step::SurrogateKey(name) => sink.surrogate_str(name),
            _ => return Ok(()),
        }
        sink.byte(b':');
        Ok(())
    }

    #[inline]
    fn end(&mut self, walk: &mut Walk<'g>, open: &Open<'g>, children: usize) -> Result<()> {
        let sink = &mut self.sink(walk);
        match open {
            Open::Array => sink.byte(b']'),
            Open::Object | Open::Record => sink.byte(b'}'),
            Open::Pairs => sink.raw("]]"),
            Open::Elements(array) => return end_elements(sink, &array.0, array.1, children),
        }
        Ok(())
    }

    fn cycle(&mut self, walk: &mut Walk<'g>, depth: usize) -> Result<()> {
        let pointer = pointer(&walk.route(depth));
        let sink = &mut self.sink(walk);
        sink.budget.spend(pointer.len() as u64)?;
        sink.raw(r#"{"__ref__":"#);
        sink.str(&pointer);
        sink.byte(b'}');
        Ok(())
    }
}

#[inline]
fn write_leaf(sink: &mut Sink<'_>, leaf: &Leaf<'_>, limits: &Limits) -> Result<()> {
    match leaf {
        Leaf::None | Leaf::Missing(_) => sink.raw("null"),
        Leaf::Bool(value) => sink.bool(*value),
        Leaf::Int(value) => sink.int(*value),
        Leaf::BigInt(big) => sink.big_int(*big, limits)?,
        Leaf::Float(value) => sink.float(*value),
        Leaf::Complex(real, imaginary) => sink.complex(*real, *imaginary),
        Leaf::Str(text) => sink.str(text),
        Leaf::SurrogateStr(text) => sink.surrogate_str(*text),
        Leaf::Bytes(bytes) => sink.base64(bytes),
        Leaf::DateTime(moment) => sink.quoted(moment),
        Leaf::Date(date) => sink.quoted(date),
        Leaf::Time(time) => sink.quoted(time),
        Leaf::TimeDelta(duration) => sink.number(duration),
        Leaf::Decimal(decimal) => sink.str(decimal.as_str()),
        Leaf::Uuid(uuid) => sink.quoted(uuid),
        Leaf::Formatted(text) => sink.quoted(text),
        Leaf::Global(name) => {
            sink.raw(r#"{"__global__":"#);
            sink.quoted(name);
            sink.byte(b'}');
        }
        Leaf::Packed(tensor) => {
            tensor.spend_as_lists(sink.budget)?;
            array::lists(sink, tensor)?;
        }
    }
    Ok(())
}

fn write_rich(sink: &mut Sink<'_>, plain: Plain<'_>, limits: &Limits) -> Result<()> {
    match plain {
        Plain::Text(text) => sink.str(&text),
        Plain::Object(class, fields) => {
            start_record(sink, &class);
            for (name, leaf) in &fields {
                sink.byte(b',');
                sink.str(name);
                sink.byte(b':');
                write_leaf(sink, leaf, limits)?;
            }
            sink.byte(b'}');
        }
    }
    Ok(())
}

fn start_record(sink: &mut Sink<'_>, class: &Name<'_>) {
    sink.raw(r#"{"__class__":"#);
    sink.quoted(class);
}

/// The values of a dict, if each key can be the name of a member of a JSON object. Pays for the keys.
#[inline]
fn members<'g>(entries: Entries<'g>, sink: &mut Sink<'_>) -> Result<Option<Children<'g>>> {
    for (key, _) in entries {
        sink.budget
            .spend(Budget::PER_VALUE + name_bytes(key).len() as u64)?;
        if !is_name(key, sink.splits_at_surrogates) {
            return Ok(None);
        }
    }
    if !has_repeats(entries.iter().map(|(key, _)| name_bytes(key))) {
        return Ok(Some(Children::Members(entries.iter())));
    }
    // Python keeps one value of a key that the pickle gives twice.
    let kept = as_assigned(entries.iter().map(|entry| (name_bytes(entry.0), entry)));
    let kept = kept.map(|(_, (key, value))| (walk::Step::key(key), value));
    Ok(Some(Children::Other(Box::new(kept))))
}

/// The JSON pointer that `steps` spell.
fn pointer(steps: &[Step<'_>]) -> String {
    let mut pointer = String::new();
    let escaped = |name: &str| name.replace('~', "~0").replace('/', "~1");
    for step in steps {
        pointer.push('/');
        match *step {
            Step::Index(index) => pointer.push_str(itoa::Buffer::new().format(index)),
            Step::Name(name) if !name.contains(['~', '/']) => pointer.push_str(name),
            Step::Name(name) => pointer.push_str(&escaped(name)),
            Step::Surrogate(name) => pointer.push_str(&escaped(&name.to_string_lossy())),
        }
    }
    pointer
}

/// Whether a key is text that a reader will get back as it is.
#[inline]
fn is_name(key: Value<'_>, splits_at_surrogates: bool) -> bool {
    let Kind::SurrogateStr(text) = key.kind() else {
        return key.as_str().is_some();
    };
    // A reader joins the escapes of a high and a low surrogate into one character.
    let mut neighbours = text.code_points().zip(text.code_points().skip(1));
    let has_pair = neighbours.any(|pair| matches!(pair, (0xd800..0xdc00, 0xdc00..0xe000)));
    !has_pair && !splits_at_surrogates
}

#[inline]
fn name_bytes(key: Value<'_>) -> &[u8] {
    match key.kind() {
        Kind::SurrogateStr(text) => text.as_bytes(),
        _ => key.as_str().unwrap_or_default().as_bytes(),
    }
}

/// The brackets and the comma that come before the element at `index` of an array.
fn between_elements(sink: &mut Sink<'_>, shape: &[usize], index: usize) {
    let mut size = 1;
    let restarting = shape.iter().rev().take_while(|&&len| {
        size *= len;
        index.is_multiple_of(size)
    });
    let axes = restarting.count();
    if index > 0 {
        (0..axes).for_each(|_| sink.byte(b']'));
        sink.byte(b',');
    }
    (0..axes).for_each(|_| sink.byte(b'['));
}

fn end_elements(
    sink: &mut Sink<'_>,
    array: &NdArray<'_>,
    layout: Layout,
    written: usize,
) -> Result<()> {
    match written {
        0 => array::nested(sink, array.shape(), &mut |_| Ok(()))?,
        _ => array.shape().iter().for_each(|_| sink.byte(b']')),
    }
    layout.tail(sink, array.dtype(), ByteOrder::Little, array.shape());
    write_mask(sink, array)
}

/// Ends a masked array.
fn write_mask(sink: &mut Sink<'_>, array: &NdArray<'_>) -> Result<()> {
    if let Some(mask) = array.mask() {
        sink.raw(r#","mask":"#);
        Layout::of_tensor(mask, ArrayOrigin::Numpy, None)?.write(sink, mask)?;
        sink.byte(b'}');
    }
    Ok(())
}
