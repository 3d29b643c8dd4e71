//! The plain form of a value.

use super::array::{self, Layout};
use super::options::ArrayMode;
use super::sink::Sink;
use super::writer::Enclosing;
use crate::error::{Error, Result};
use crate::pickle::{Entries, EntriesIter, ItemsIter, Kind, Text, Value};
use crate::python::{
    ArrayOrigin, Elements, Fields, Image, NdArray, Trail, View, as_assigned, has_repeats,
};
use crate::tensor::{ByteOrder, Dims};

/// How many steps of the way to a fault an error names.
pub(super) const PATH_STEPS: usize = 32;

/// Memory that one walk leaves for the next.
#[derive(Default)]
pub(super) struct Workspace {
    stack: Vec<Frame<'static>>,
    trail: Trail,
}

/// A container that is being written.
struct Frame<'g> {
    rest: Rest<'g>,
    /// How many of its children have been started.
    started: usize,
    /// The name of the latest, in a JSON object.
    key: Key<'g>,
}

#[derive(Clone, Copy)]
enum Key<'g> {
    None,
    Name(&'g str),
    Surrogate(Text<'g>),
}

enum Rest<'g> {
    Items(ItemsIter<'g>),
    Members(Members<'g>),
    /// Entries as `[key, value]`, and the value whose key is being written.
    Pairs(EntriesIter<'g>, Option<Value<'g>>),
    Fields(Fields<'g>),
    EnumValue(Option<Value<'g>>),
    Elements(Box<(NdArray<'g>, Layout)>),
}

/// The entries of a dict that is a JSON object.
enum Members<'g> {
    All(EntriesIter<'g>),
    /// What Python keeps of a dict whose pickle gives a key twice.
    Kept(std::vec::IntoIter<(Value<'g>, Value<'g>)>),
}

impl<'g> Members<'g> {
    /// `None` unless every key can be the name of a member.
    #[inline]
    fn of(entries: Entries<'g>, sink: &mut Sink<'_>) -> Result<Option<Self>> {
        for (key, _) in entries {
            if !is_name(key, sink)? {
                return Ok(None);
            }
        }
        if !has_repeats(entries.iter().map(|(key, _)| name_bytes(key))) {
            return Ok(Some(Self::All(entries.iter())));
        }
        for (key, _) in entries {
            key.pay(&key.view(), sink.budget)?;
        }
        let kept = as_assigned(entries.iter().map(|entry| (name_bytes(entry.0), entry)));
        Ok(Some(Self::Kept(
            Vec::from_iter(kept.map(|(_, entry)| entry)).into_iter(),
        )))
    }

    #[inline]
    fn next(&mut self) -> Option<(Value<'g>, Value<'g>)> {
        match self {
            Self::All(entries) => entries.next(),
            Self::Kept(entries) => entries.next(),
        }
    }
}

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

/// The way from a JSON array or object to one of its children.
#[derive(Clone, Copy)]
pub(super) enum Step<'g> {
    Index(usize),
    Name(&'g str),
    Surrogate(Text<'g>),
}

/// What a walk needs beside its value.
#[derive(Default)]
pub(super) struct Setting<'a> {
    pub(super) array_mode: Option<ArrayMode>,
    pub(super) enclosing: Option<&'a dyn Enclosing>,
    pub(super) outsourcer: Option<&'a mut dyn Outsourcer>,
}

pub(super) fn write(
    sink: &mut Sink<'_>,
    value: Value<'_>,
    setting: Setting<'_>,
    workspace: &mut Workspace,
) -> Result<()> {
    workspace.trail.clear();
    let mut walk = Walk {
        stack: std::mem::take(&mut workspace.stack),
        trail: &mut workspace.trail,
        setting,
    };
    let result = walk.run(sink, value).map_err(|error| walk.locate(error));
    workspace.stack = recycle(walk.stack);
    result
}

/// An empty vector with the memory of `used`, for elements that differ only in their lifetime.
fn recycle<T, U>(mut used: Vec<T>) -> Vec<U> {
    used.clear();
    used.into_iter().map(|_| unreachable!()).collect()
}

struct Walk<'w, 's, 'g> {
    stack: Vec<Frame<'g>>,
    trail: &'w mut Trail,
    setting: Setting<'s>,
}

impl<'g> Walk<'_, '_, 'g> {
    fn run(&mut self, sink: &mut Sink<'_>, root: Value<'g>) -> Result<()> {
        self.start(sink, root)?;
        while let Some(frame) = self.stack.last_mut() {
            match frame.advance(sink)? {
                Some(child) => self.start(sink, child)?,
                None => {
                    self.stack.pop();
                    self.trail.pop();
                }
            }
        }
        Ok(())
    }

    /// Writes a value that has no children, or the start of one that has.
    #[inline]
    fn start(&mut self, sink: &mut Sink<'_>, value: Value<'g>) -> Result<()> {
        let view = value.view();
        value.pay(&view, sink.budget)?;
        sink.has_left_out_attributes |= view.has_attributes();
        match view {
            View::None | View::Missing(_) => sink.raw("null"),
            View::Bool(value) => sink.bool(value),
            View::Int(value) => sink.int(value),
            View::BigInt(big) => sink.big_int(big, value.graph().limits())?,
            View::Float(value) => sink.float(value),
            View::Complex(real, imaginary) => sink.complex(real, imaginary),
            View::Str(text) => sink.str(text),
            View::SurrogateStr(text) => sink.surrogate_str(text),
            View::Bytes(bytes) => sink.base64(bytes),
            View::DateTime(moment) => sink.quoted(moment),
            View::Date(date) => sink.quoted(date),
            View::Time(time) => sink.quoted(time),
            View::TimeDelta(duration) => sink.number(duration),
            View::Decimal(decimal) => sink.str(decimal.as_str()),
            View::Fraction(fraction) => sink.str(&fraction.to_text()?),
            View::Uuid(uuid) => sink.quoted(uuid),
            View::Path(path) => sink.quoted(path),
            View::Scalar(tensor) => {
                tensor.spend_as_lists(sink.budget)?;
                array::lists(sink, &tensor)?;
            }
            View::Image(image) => write_image(sink, &image),
            View::Global(name) => {
                sink.raw(r#"{"__global__":"#);
                sink.quoted(name);
                sink.byte(b'}');
            }
            _ if self.refer_back(sink, value)? => {}
            View::Sequence(sequence) => {
                sink.byte(b'[');
                self.enter(value, Rest::Items(sequence.items().iter()));
            }
            View::Mapping(mapping) => {
                if let Some(members) = Members::of(mapping.entries(), sink)? {
                    sink.byte(b'{');
                    self.enter(value, Rest::Members(members));
                } else {
                    sink.byte(b'[');
                    self.enter(value, Rest::Pairs(mapping.entries().iter(), None));
                }
            }
            View::Enum(member) => {
                sink.raw(r#"{"__class__":"#);
                sink.quoted(member.class());
                sink.raw(r#","name":"#);
                match member.name() {
                    Some(name) => sink.str(name),
                    None => sink.raw("null"),
                }
                sink.raw(r#","value":"#);
                self.enter(value, Rest::EnumValue(Some(member.value())));
            }
            View::Instance(instance) => {
                sink.raw(r#"{"__class__":"#);
                sink.quoted(instance.class());
                self.enter(value, Rest::Fields(instance.distinct_fields()));
            }
            View::Array(array) => self.start_array(sink, value, array)?,
        }
        Ok(())
    }

    #[inline]
    fn enter(&mut self, value: Value<'g>, rest: Rest<'g>) {
        self.trail.push(value.id());
        self.stack.push(Frame {
            rest,
            started: 0,
            key: Key::None,
        });
    }

    /// Writes a back edge, if the walk is inside `value` already.
    #[inline]
    fn refer_back(&self, sink: &mut Sink<'_>, value: Value<'g>) -> Result<bool> {
        let enclosing = self.setting.enclosing;
        let pointer = match self.trail.depth_of(value.id()) {
            Some(depth) => pointer(enclosing, &self.stack[..depth]),
            None => match enclosing.and_then(|outside| outside.pointer_to(value.id())) {
                Some(pointer) => pointer,
                None => return Ok(false),
            },
        };
        sink.budget.spend(pointer.len() as u64)?;
        sink.raw(r#"{"__ref__":"#);
        sink.str(&pointer);
        sink.byte(b'}');
        Ok(true)
    }

    fn start_array(
        &mut self,
        sink: &mut Sink<'_>,
        value: Value<'g>,
        array: NdArray<'g>,
    ) -> Result<()> {
        if let Some(outsourcer) = &mut self.setting.outsourcer
            && outsourcer.take(sink, &array, &|| steps(&self.stack))?
        {
            return Ok(());
        }
        let layout = Layout::of_array(&array, self.setting.array_mode)?;
        if array.mask().is_some() {
            sink.raw(r#"{"__class__":"numpy.ma.MaskedArray","data":"#);
        }
        match array.elements() {
            Elements::Tensor(tensor) => {
                layout.write(sink, tensor)?;
                write_mask(sink, &array)
            }
            Elements::Objects(objects) => {
                objects.spend_as_lists(sink.budget)?;
                layout.head(sink);
                self.enter(value, Rest::Elements(Box::new((array, layout))));
                Ok(())
            }
        }
    }

    #[cold]
    fn locate(&self, error: Error) -> Error {
        let frames = self.stack.iter().take(PATH_STEPS).rev();
        frames.fold(error, |error, frame| match (frame.key, &frame.rest) {
            _ if frame.started == 0 => error,
            (Key::Name(name), _) => error.under_key(name),
            (Key::Surrogate(name), _) => error.under_key(&name.to_string_lossy()),
            (Key::None, Rest::Pairs(..)) => error.under_index((frame.started - 1) / 2),
            (Key::None, _) => error.under_index(frame.started - 1),
        })
    }
}

impl<'g> Frame<'g> {
    /// Writes what comes before the next child and gives that child, or ends the container.
    #[inline]
    fn advance(&mut self, sink: &mut Sink<'_>) -> Result<Option<Value<'g>>> {
        let index = self.started;
        let child = match &mut self.rest {
            Rest::Items(items) => {
                let Some(item) = items.next() else {
                    return end(sink, "]");
                };
                sink.separate(index);
                item
            }
            Rest::Members(entries) => {
                let Some((key, value)) = entries.next() else {
                    return end(sink, "}");
                };
                let view = key.view();
                key.pay(&view, sink.budget)?;
                sink.separate(index);
                match view {
                    View::Str(name) => {
                        sink.str(name);
                        self.key = Key::Name(name);
                    }
                    View::SurrogateStr(name) => {
                        sink.surrogate_str(name);
                        self.key = Key::Surrogate(name);
                    }
                    _ => unreachable!("the keys were checked"),
                }
                sink.byte(b':');
                value
            }
            Rest::Pairs(entries, waiting) => match waiting.take() {
                Some(value) => {
                    sink.byte(b',');
                    value
                }
                None => {
                    let Some((key, value)) = entries.next() else {
                        return end(sink, "]]");
                    };
                    sink.raw(if index == 0 { "[" } else { "],[" });
                    *waiting = Some(value);
                    key
                }
            },
            Rest::Fields(fields) => {
                let Some((name, value)) = fields.next() else {
                    return end(sink, "}");
                };
                sink.byte(b',');
                sink.str(name);
                sink.byte(b':');
                self.key = Key::Name(name);
                value
            }
            Rest::EnumValue(value) => {
                let Some(value) = value.take() else {
                    return end(sink, "}");
                };
                self.key = Key::Name("value");
                value
            }
            Rest::Elements(array) => {
                let (array, layout) = &**array;
                let Elements::Objects(objects) = array.elements() else {
                    unreachable!("only objects are written one by one");
                };
                let Some(value) = objects.get(index) else {
                    return end_elements(sink, array, *layout, index).map(|()| None);
                };
                between_elements(sink, array.shape(), index);
                value
            }
        };
        self.started += 1;
        Ok(Some(child))
    }

    /// Appends the way from this container to the child that is being written.
    fn push_steps(&self, steps: &mut Vec<Step<'g>>) {
        let index = self.started - 1;
        match (self.key, &self.rest) {
            (Key::Name(name), _) => steps.push(Step::Name(name)),
            (Key::Surrogate(name), _) => steps.push(Step::Surrogate(name)),
            (Key::None, Rest::Pairs(..)) => steps.extend([index / 2, index % 2].map(Step::Index)),
            (Key::None, Rest::Elements(array)) => {
                let (array, layout) = &**array;
                let wrappers = usize::from(array.mask().is_some()) + usize::from(!layout.is_bare());
                steps.extend(std::iter::repeat_n(Step::Name("data"), wrappers));
                let mut rest = index;
                let backwards = Dims::from_iter(array.shape().iter().rev().map(|len| {
                    let position = rest % len;
                    rest /= len;
                    position
                }));
                steps.extend(backwards.iter().rev().copied().map(Step::Index));
            }
            (Key::None, _) => steps.push(Step::Index(index)),
        }
    }
}

#[inline]
fn end<'g>(sink: &mut Sink<'_>, closing: &str) -> Result<Option<Value<'g>>> {
    sink.raw(closing);
    Ok(None)
}

/// The way to the child that the last of `frames` is writing.
fn steps<'g>(frames: &[Frame<'g>]) -> Vec<Step<'g>> {
    let mut steps = Vec::new();
    frames.iter().for_each(|frame| frame.push_steps(&mut steps));
    steps
}

/// The JSON pointer of that child.
fn pointer(enclosing: Option<&dyn Enclosing>, frames: &[Frame<'_>]) -> String {
    let mut pointer = enclosing.map(Enclosing::pointer).unwrap_or_default();
    let escaped = |name: &str| name.replace('~', "~0").replace('/', "~1");
    for step in steps(frames) {
        pointer.push('/');
        match step {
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
fn is_name(key: Value<'_>, sink: &mut Sink<'_>) -> Result<bool> {
    let Kind::SurrogateStr(text) = key.kind() else {
        return Ok(key.as_str().is_some());
    };
    sink.budget.spend(text.as_bytes().len() as u64)?;
    // A reader joins the escapes of a high and a low surrogate into one character.
    let mut neighbours = text.code_points().zip(text.code_points().skip(1));
    let has_pair = neighbours.any(|pair| matches!(pair, (0xd800..0xdc00, 0xdc00..0xe000)));
    Ok(!has_pair && !sink.splits_at_surrogates)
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

fn write_image(sink: &mut Sink<'_>, image: &Image<'_>) {
    sink.raw(r#"{"__class__":"#);
    sink.quoted(image.class());
    sink.raw(r#","mode":"#);
    sink.str(image.mode());
    sink.raw(r#","size":"#);
    sink.ints([image.width(), image.height()]);
    sink.raw(r#","data":"#);
    sink.base64(image.pixels());
    sink.raw(r#","palette":"#);
    match image.palette() {
        Some(levels) => sink.ints(levels),
        None => sink.raw("null"),
    }
    sink.byte(b'}');
}
