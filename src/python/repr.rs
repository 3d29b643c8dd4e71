//! A readable text of a value, in the manner of Python's `repr`.

use std::fmt::{self, Display, Write};

use super::repr_text::{ComplexText, FloatText, literal};
use super::{
    ArrayOrigin, DateTime, Elements, Fields, Instance, Mapping, MappingKind, Missing, NdArray,
    Sequence, SequenceKind, Time, TimeDelta, TimeZone, Trail, View,
};
use crate::error::Printable;
use crate::limits::{Budget, MAX_DISPLAY_CHARS};
use crate::pickle::{EntriesIter, ItemsIter, Kind, Text, Value};
use crate::tensor::{ByteOrder, DType, Scalar, Tensor, TimeUnit};

/// How many elements of an array are shown.
const FIRST_ELEMENTS: usize = 8;

/// Shows the value much as Python's `repr` would, on one line and safe for a terminal.
///
/// The text is cut to 10,000 characters, or to the precision if there is one (`{:.80}`), and then
/// ends in `…`. What is cut off takes no time.
///
/// ```
/// use arrow_pickle::pickle::GraphBuilder;
///
/// let b = GraphBuilder::new();
/// let point = b.instance("shapes", "Point", [("x", b.int(1)), ("tags", b.list([b.str("a")]))]);
/// let graph = b.finish(point)?;
/// assert_eq!(graph.root().to_string(), "Point(x=1, tags=['a'])");
/// assert_eq!(format!("{:.10}", graph.root()), "Point(x=1…");
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
impl Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        write_repr(&mut text, *self, f.precision().unwrap_or(MAX_DISPLAY_CHARS));
        f.pad(&text)
    }
}

/// Appends at most `max_chars` characters, the last of which is `…` if there was more.
pub(crate) fn write_repr(out: &mut String, value: Value<'_>, max_chars: usize) {
    Line::write(out, max_chars, |line| {
        let mut walk = Walk {
            stack: Vec::new(),
            trail: Trail::default(),
            budget: value.graph().budget(),
        };
        walk.run(line, value)
    });
}

/// Text with a maximum length. Writing past it fails, which ends the walk.
struct Line<'a> {
    out: &'a mut String,
    room: usize,
}

impl<'a> Line<'a> {
    fn write(out: &'a mut String, room: usize, write: impl FnOnce(&mut Self) -> fmt::Result) {
        let mut line = Self { out, room };
        if write(&mut line).is_err() && room > 0 {
            if line.room == 0 {
                line.out.pop();
            }
            line.out.push('…');
        }
    }

    /// A literal of as much of `points` as could show.
    fn literal(&mut self, points: impl Iterator<Item = u32> + Clone, ascii: bool) -> fmt::Result {
        let room = self.room;
        literal(self, points.take(room), ascii)
    }

    fn str(&mut self, text: &str) -> fmt::Result {
        self.literal(text.chars().map(u32::from), false)
    }

    fn surrogate_str(&mut self, text: Text<'_>) -> fmt::Result {
        let points = Vec::from_iter(text.code_points().take(self.room));
        self.literal(points.into_iter(), false)
    }

    fn bytes(&mut self, bytes: &[u8]) -> fmt::Result {
        self.write_char('b')?;
        self.literal(bytes.iter().map(|&byte| byte.into()), true)
    }
}

impl Write for Line<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for c in text.chars() {
            self.room = self.room.checked_sub(1).ok_or(fmt::Error)?;
            self.out.push(c);
        }
        Ok(())
    }
}

/// A container that is being written.
struct Frame<'g> {
    rest: Rest<'g>,
    /// What comes before the next child.
    separator: &'static str,
    closing: Closing,
}

enum Rest<'g> {
    Items(std::iter::Take<ItemsIter<'g>>),
    /// Entries, and the value whose key is being written.
    Entries(EntriesIter<'g>, Option<Value<'g>>),
    /// Positional arguments, then fields.
    Call(Option<ItemsIter<'g>>, Fields<'g>),
}

enum Closing {
    Text(&'static str),
    Maxlen(usize),
}

struct Walk<'g> {
    stack: Vec<Frame<'g>>,
    trail: Trail,
    budget: Budget,
}

impl<'g> Walk<'g> {
    fn run(&mut self, line: &mut Line<'_>, root: Value<'g>) -> fmt::Result {
        self.start(line, root)?;
        while let Some(frame) = self.stack.last_mut() {
            match frame.advance(line)? {
                Some(child) => self.start(line, child)?,
                None => {
                    self.stack.pop();
                    self.trail.pop();
                }
            }
        }
        Ok(())
    }

    fn start(&mut self, line: &mut Line<'_>, value: Value<'g>) -> fmt::Result {
        if self.trail.depth_of(value.id()).is_some() {
            return line.write_str("...");
        }
        let view = value.view();
        value.pay(&view, &mut self.budget).map_err(|_| fmt::Error)?;
        match view {
            View::None => line.write_str("None"),
            View::Missing(Missing::NaT) => line.write_str("NaT"),
            View::Missing(Missing::NA) => line.write_str("<NA>"),
            View::Bool(value) => line.write_str(if value { "True" } else { "False" }),
            View::Int(value) => write!(line, "{value}"),
            View::BigInt(big) => match big.to_decimal(value.graph().limits(), &mut self.budget) {
                Ok(digits) => line.write_str(&digits),
                Err(_) => write!(line, "<int of {} bytes>", big.as_le_bytes().len()),
            },
            View::Float(value) => write!(line, "{}", FloatText(value)),
            View::Complex(real, imaginary) => write!(line, "{}", ComplexText(real, imaginary)),
            View::Str(text) => line.str(text),
            View::SurrogateStr(text) => line.surrogate_str(text),
            View::Bytes(bytes) if matches!(value.kind(), Kind::ByteArray(_)) => {
                line.write_str("bytearray(")?;
                line.bytes(bytes)?;
                line.write_char(')')
            }
            View::Bytes(bytes) => line.bytes(bytes),
            View::DateTime(moment) => write!(line, "datetime({moment}{})", Zone(moment.time())),
            View::Date(date) => write!(line, "date({date})"),
            View::Time(time) => write!(line, "time({time}{})", Zone(time)),
            View::TimeDelta(duration) => write!(line, "timedelta({duration}s)"),
            View::Decimal(decimal) => write!(line, "Decimal('{decimal}')"),
            View::Fraction(fraction) => {
                let text = fraction.to_text().unwrap_or_else(|_| "...".into());
                write!(line, "Fraction({text})")
            }
            View::Uuid(uuid) => write!(line, "UUID('{uuid}')"),
            View::Path(path) => {
                line.write_str("Path(")?;
                line.str(&path.to_string())?;
                line.write_char(')')
            }
            View::Enum(member) => {
                let class = Printable(short(member.class().name()));
                match (member.name(), member.value().as_i64()) {
                    (Some(name), _) => write!(line, "{class}.{}", Printable(name)),
                    (None, bits) => write!(line, "{class}({})", bits.unwrap_or(0)),
                }
            }
            View::Scalar(tensor) => field(line, &tensor),
            View::Image(image) => {
                let (mode, width, height) = (image.mode(), image.width(), image.height());
                write!(line, "Image({mode}, {width}x{height})")
            }
            View::Global(name) => {
                write!(
                    line,
                    "<{}.{}>",
                    Printable(name.module()),
                    Printable(name.name())
                )
            }
            View::Sequence(sequence) => self.start_sequence(line, value, sequence),
            View::Mapping(mapping) => self.start_mapping(line, value, mapping),
            View::Array(array) => self.start_array(line, value, &array),
            View::Instance(instance) => self.start_instance(line, value, &instance),
        }
    }

    fn enter(&mut self, value: Value<'g>, rest: Rest<'g>, closing: Closing) {
        self.trail.push(value.id());
        self.stack.push(Frame {
            rest,
            separator: "",
            closing,
        });
    }

    fn start_sequence(
        &mut self,
        line: &mut Line<'_>,
        value: Value<'g>,
        sequence: Sequence<'g>,
    ) -> fmt::Result {
        let items = sequence.items();
        let (opening, closing) = match (sequence.kind(), items.len()) {
            (SequenceKind::List | SequenceKind::UserList, _) => ("[", "]"),
            (SequenceKind::Tuple, 1) => ("(", ",)"),
            (SequenceKind::Tuple, _) => ("(", ")"),
            (SequenceKind::Set, 0) => ("set(", ")"),
            (SequenceKind::Set, _) => ("{", "}"),
            (SequenceKind::FrozenSet, 0) => ("frozenset(", ")"),
            (SequenceKind::FrozenSet, _) => ("frozenset({", "})"),
            (SequenceKind::Deque(_), _) => ("deque([", "])"),
        };
        let closing = match sequence.kind() {
            SequenceKind::Deque(Some(maxlen)) => Closing::Maxlen(maxlen),
            _ => Closing::Text(closing),
        };
        self.enter(value, Rest::Items(items.iter().take(items.len())), closing);
        line.write_str(opening)
    }

    fn start_mapping(
        &mut self,
        line: &mut Line<'_>,
        value: Value<'g>,
        mapping: Mapping<'g>,
    ) -> fmt::Result {
        let (opening, closing) = match mapping.kind() {
            MappingKind::Dict | MappingKind::UserDict => ("{", "}"),
            MappingKind::OrderedDict => ("OrderedDict({", "})"),
            MappingKind::DefaultDict => ("defaultdict({", "})"),
            MappingKind::Counter => ("Counter({", "})"),
            MappingKind::MappingProxy => ("mappingproxy({", "})"),
        };
        let entries = Rest::Entries(mapping.entries().iter(), None);
        self.enter(value, entries, Closing::Text(closing));
        line.write_str(opening)
    }

    fn start_array(
        &mut self,
        line: &mut Line<'_>,
        value: Value<'g>,
        array: &NdArray<'g>,
    ) -> fmt::Result {
        let name = match array.origin() {
            _ if array.mask().is_some() => "masked_array",
            ArrayOrigin::Numpy => "array",
            ArrayOrigin::Torch => "tensor",
            ArrayOrigin::TorchParameter => "Parameter",
        };
        let order = array.tensor().map_or(ByteOrder::Little, Tensor::byte_order);
        array_head(line, name, array.dtype(), order, array.shape())?;
        match array.elements() {
            Elements::Tensor(tensor) => {
                first_elements(line, tensor, array.mask())?;
                line.write_char(')')
            }
            Elements::Objects(objects) => {
                let values = objects.values();
                let more = values.len() > FIRST_ELEMENTS;
                let closing = Closing::Text(if more { ", ...])" } else { "])" });
                self.enter(
                    value,
                    Rest::Items(values.iter().take(FIRST_ELEMENTS)),
                    closing,
                );
                line.write_char('[')
            }
        }
    }

    fn start_instance(
        &mut self,
        line: &mut Line<'_>,
        value: Value<'g>,
        instance: &Instance<'g>,
    ) -> fmt::Result {
        if let Some((start, stop, 1)) = instance.as_range() {
            return write!(line, "range({start}, {stop})");
        }
        let args = instance.args().and_then(|args| args.as_tuple());
        let call = Rest::Call(args.map(|args| args.iter()), instance.fields());
        self.enter(value, call, Closing::Text(")"));
        write!(line, "{}(", Printable(short(instance.class().name())))
    }
}

impl<'g> Frame<'g> {
    /// Writes what comes before the next child and gives that child, or ends the container.
    fn advance(&mut self, line: &mut Line<'_>) -> Result<Option<Value<'g>>, fmt::Error> {
        let (mut name, mut separator) = (None, std::mem::replace(&mut self.separator, ", "));
        let child = match &mut self.rest {
            Rest::Items(items) => items.next(),
            Rest::Entries(_, waiting @ Some(_)) => {
                separator = ": ";
                waiting.take()
            }
            Rest::Entries(entries, waiting) => entries.next().map(|(key, value)| {
                *waiting = Some(value);
                key
            }),
            Rest::Call(args, fields) => args.as_mut().and_then(Iterator::next).or_else(|| {
                let (field, value) = fields.find(|&(field, _)| field != "__args__")?;
                name = Some(field).filter(|&field| field != "__items__");
                Some(value)
            }),
        };
        match (child, name, &self.closing) {
            (Some(_), None, _) => line.write_str(separator)?,
            (Some(_), Some(name), _) => write!(line, "{separator}{}=", Printable(name))?,
            (None, _, Closing::Text(closing)) => line.write_str(closing)?,
            (None, _, Closing::Maxlen(maxlen)) => write!(line, "], maxlen={maxlen})")?,
        }
        Ok(child)
    }
}

/// A qualified name without the functions that it is local to.
fn short(name: &str) -> &str {
    name.rsplit_once("<locals>.").map_or(name, |(_, own)| own)
}

/// Displays `[Europe/Paris]` for a time in a named zone.
struct Zone<'g>(Time<'g>);

impl Display for Zone<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.zone() {
            Some(TimeZone::Named(name)) => write!(f, "[{}]", Printable(name)),
            _ => Ok(()),
        }
    }
}

/// `array(float32[2, 3], `.
fn array_head(
    line: &mut Line<'_>,
    name: &str,
    dtype: &DType,
    order: ByteOrder,
    shape: &[usize],
) -> fmt::Result {
    match dtype {
        DType::Record(_) => write!(line, "{name}(record{shape:?}, "),
        _ => write!(line, "{name}({}{shape:?}, ", dtype.numpy_name(order)),
    }
}

fn first_elements(
    line: &mut Line<'_>,
    tensor: &Tensor<'_>,
    mask: Option<&Tensor<'_>>,
) -> fmt::Result {
    let mut mask = mask.map(Tensor::prepaid_scalars);
    line.write_char('[')?;
    for (index, element) in tensor.prepaid_scalars().enumerate() {
        line.write_str(if index > 0 { ", " } else { "" })?;
        if index == FIRST_ELEMENTS {
            return line.write_str("...]");
        }
        match mask.as_mut().and_then(Iterator::next) {
            Some(Scalar::Bool(true)) => line.write_str("--")?,
            _ => scalar(line, element, tensor.dtype())?,
        }
    }
    line.write_char(']')
}

/// A 0-d tensor as its element, and any other as a list.
fn field(line: &mut Line<'_>, tensor: &Tensor<'_>) -> fmt::Result {
    match tensor.get(&[]) {
        Some(element) => scalar(line, element, tensor.dtype()),
        None => first_elements(line, tensor, None),
    }
}

fn scalar(line: &mut Line<'_>, element: Scalar<'_>, dtype: &DType) -> fmt::Result {
    // The fewest digits that tell a single-precision number from its neighbours.
    let short = |value: f64| match dtype {
        DType::Float64 | DType::Complex128 => value,
        _ => (ryu::Buffer::new().format(value as f32).parse()).unwrap_or(value),
    };
    match element {
        Scalar::Bool(value) => line.write_str(if value { "True" } else { "False" }),
        Scalar::Int(value) => write!(line, "{value}"),
        Scalar::UInt(value) => write!(line, "{value}"),
        Scalar::Float(value) => write!(line, "{}", FloatText(short(value))),
        Scalar::Complex(real, imaginary) => {
            write!(line, "{}", ComplexText(short(real), short(imaginary)))
        }
        Scalar::Text(text) => line.literal(text.code_points(), false),
        Scalar::Bytes(bytes) => line.bytes(bytes),
        Scalar::DateTime(None, _) | Scalar::TimeDelta(None, _) => line.write_str("NaT"),
        Scalar::DateTime(Some(count), step) => {
            let moment = step.epoch_nanos(count);
            match moment.and_then(|nanos| DateTime::from_nanos_since_epoch(nanos, None)) {
                Some(moment) if step.unit() <= TimeUnit::Day => write!(line, "{}", moment.date()),
                Some(moment) => write!(line, "{moment}"),
                None => write!(line, "{dtype}({count})"),
            }
        }
        Scalar::TimeDelta(Some(count), step) => {
            match step.duration_nanos(count).and_then(TimeDelta::from_nanos) {
                Some(duration) => write!(line, "{duration}s"),
                None => write!(line, "{dtype}({count})"),
            }
        }
        Scalar::Record(record) => {
            line.write_char('(')?;
            for (index, (name, value)) in record.fields().enumerate() {
                let separator = if index > 0 { ", " } else { "" };
                write!(line, "{separator}{}=", Printable(name))?;
                field(line, &value)?;
            }
            line.write_char(')')
        }
    }
}
