//! A readable text of a value, in the manner of Python's `repr`.

use std::borrow::Cow;
use std::fmt::{self, Display, Write};

use super::repr_text::{ComplexText, FloatText, literal};
use super::walk::{Children, Step, Visitor, Walk};
use super::{
    ArrayOrigin, Data, DateTime, Elements, Instance, Leaf, MappingKind, Missing, NdArray,
    RichRecord, Sequence, SequenceKind, Time, TimeDelta, TimeZone,
};
use crate::error::{Error, Printable};
use crate::limits::{Budget, MAX_DISPLAY_CHARS};
use crate::pickle::{Kind, Text, Value};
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
    let mut line = Line {
        out,
        room: max_chars,
    };
    let written = Walk::new(Budget::of(value)).traverse(value, &mut line);
    if written.is_err() && max_chars > 0 {
        if line.room == 0 {
            line.out.pop();
        }
        line.out.push('…');
    }
}

/// The line is full, or the budget is spent.
struct Cut;

impl From<fmt::Error> for Cut {
    fn from(_: fmt::Error) -> Self {
        Self
    }
}

impl From<Error> for Cut {
    fn from(_: Error) -> Self {
        Self
    }
}

/// Text with a maximum length. Writing past it fails, which ends the walk.
struct Line<'a> {
    out: &'a mut String,
    room: usize,
}

impl Line<'_> {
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

/// The text that ends a container.
type Closing = Cow<'static, str>;

type Opened<'g> = Result<Option<(Children<'g>, Closing)>, Cut>;

fn opened<'g>(children: Children<'g>, closing: impl Into<Closing>) -> Opened<'g> {
    Ok(Some((children, closing.into())))
}

impl<'g> Visitor<'g> for Line<'_> {
    type Container = Closing;
    type Error = Cut;

    fn start(&mut self, walk: &mut Walk<'g>, value: Value<'g>, data: Data<'g>) -> Opened<'g> {
        match data {
            Data::Leaf(leaf) => self.leaf(&leaf, value, &mut walk.budget)?,
            Data::Rich(record) => self.rich(&*record, value, &mut walk.budget)?,
            Data::Enum(member) => {
                let class = Printable(short(member.class().name()));
                match (member.name(), member.value().as_i64()) {
                    (Some(name), _) => write!(self, "{class}.{}", Printable(name))?,
                    (None, bits) => write!(self, "{class}({})", bits.unwrap_or(0))?,
                }
            }
            Data::Map(mapping) => {
                let (opening, closing) = match mapping.kind() {
                    MappingKind::Dict | MappingKind::UserDict => ("{", "}"),
                    MappingKind::OrderedDict => ("OrderedDict({", "})"),
                    MappingKind::DefaultDict => ("defaultdict({", "})"),
                    MappingKind::Counter => ("Counter({", "})"),
                    MappingKind::MappingProxy => ("mappingproxy({", "})"),
                };
                self.write_str(opening)?;
                return opened(Children::pairs(mapping.entries()), closing);
            }
            Data::List(sequence) => return self.sequence(sequence),
            Data::Record(instance) => return self.instance(&instance),
            Data::Tensor(array) => return self.array(&array),
            Data::Lowered(lowered) => {
                write!(self, "{}(", Printable(short(lowered.class.name())))?;
                let inner = std::iter::once((Step::Index(0), lowered.value));
                return opened(Children::Other(Box::new(inner)), ")");
            }
        }
        Ok(None)
    }

    fn separate(
        &mut self,
        _: &mut Walk<'g>,
        _: &Closing,
        index: usize,
        step: Step<'g>,
    ) -> Result<(), Cut> {
        match step {
            Step::Pair(_, 1) => self.write_str(": ")?,
            _ if index > 0 => self.write_str(", ")?,
            _ => {}
        }
        match step {
            Step::Key(name) if name != "__items__" => Ok(write!(self, "{}=", Printable(name))?),
            _ => Ok(()),
        }
    }

    fn end(&mut self, _: &mut Walk<'g>, closing: &Closing, _: usize) -> Result<(), Cut> {
        Ok(self.write_str(closing)?)
    }

    fn cycle(&mut self, _: &mut Walk<'g>, _: usize) -> Result<(), Cut> {
        Ok(self.write_str("...")?)
    }
}

impl Line<'_> {
    /// Writes `leaf`, which is the data of `value` or a field of that.
    fn leaf(&mut self, leaf: &Leaf<'_>, value: Value<'_>, budget: &mut Budget) -> fmt::Result {
        match leaf {
            Leaf::None => self.write_str("None"),
            Leaf::Missing(Missing::NaT) => self.write_str("NaT"),
            Leaf::Missing(Missing::NA) => self.write_str("<NA>"),
            Leaf::Bool(value) => self.write_str(if *value { "True" } else { "False" }),
            Leaf::Int(value) => write!(self, "{value}"),
            Leaf::BigInt(big) => match big.to_decimal(value.graph().limits(), budget) {
                Ok(digits) => self.write_str(&digits),
                Err(_) => write!(self, "<int of {} bytes>", big.as_le_bytes().len()),
            },
            Leaf::Float(value) => write!(self, "{}", FloatText(*value)),
            Leaf::Complex(real, imaginary) => write!(self, "{}", ComplexText(*real, *imaginary)),
            Leaf::Str(text) => self.str(text),
            Leaf::SurrogateStr(text) => self.surrogate_str(*text),
            Leaf::Bytes(bytes) if matches!(value.kind(), Kind::ByteArray(_)) => {
                self.write_str("bytearray(")?;
                self.bytes(bytes)?;
                self.write_char(')')
            }
            Leaf::Bytes(bytes) => self.bytes(bytes),
            Leaf::DateTime(moment) => write!(self, "datetime({moment}{})", Zone(moment.time())),
            Leaf::Date(date) => write!(self, "date({date})"),
            Leaf::Time(time) => write!(self, "time({time}{})", Zone(*time)),
            Leaf::TimeDelta(duration) => write!(self, "timedelta({duration}s)"),
            Leaf::Decimal(decimal) => write!(self, "Decimal('{decimal}')"),
            Leaf::Uuid(uuid) => write!(self, "UUID('{uuid}')"),
            Leaf::Global(name) => {
                write!(
                    self,
                    "<{}.{}>",
                    Printable(name.module()),
                    Printable(name.name())
                )
            }
            Leaf::Formatted(formatted) => {
                write!(self, "{}(", Printable(formatted.name))?;
                self.str(&formatted.to_string())?;
                self.write_char(')')
            }
            Leaf::Packed(tensor) => field(self, tensor),
        }
    }

    fn rich(
        &mut self,
        record: &dyn RichRecord<'_>,
        value: Value<'_>,
        budget: &mut Budget,
    ) -> fmt::Result {
        let name = record.class().rsplit('.').next().unwrap_or_default();
        if let Some(summary) = record.summary() {
            return write!(self, "{name}({})", Printable(&summary));
        }
        write!(self, "{name}(")?;
        for (index, (name, leaf)) in record.fields().iter().flatten().enumerate() {
            write!(self, "{}{name}=", if index > 0 { ", " } else { "" })?;
            self.leaf(leaf, value, budget)?;
        }
        self.write_char(')')
    }

    fn sequence<'g>(&mut self, sequence: Sequence<'g>) -> Opened<'g> {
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
        self.write_str(opening)?;
        match sequence.kind() {
            SequenceKind::Deque(Some(maxlen)) => {
                opened(Children::items(items), format!("], maxlen={maxlen})"))
            }
            _ => opened(Children::items(items), closing),
        }
    }

    fn array<'g>(&mut self, array: &NdArray<'g>) -> Opened<'g> {
        let name = match array.origin() {
            _ if array.mask().is_some() => "masked_array",
            ArrayOrigin::Numpy => "array",
            ArrayOrigin::Torch => "tensor",
            ArrayOrigin::TorchParameter => "Parameter",
        };
        let order = array.tensor().map_or(ByteOrder::Little, Tensor::byte_order);
        let shape = array.shape();
        match array.dtype() {
            DType::Record(_) => write!(self, "{name}(record{shape:?}, ")?,
            dtype => write!(self, "{name}({}{shape:?}, ", dtype.numpy_name(order))?,
        }
        match array.elements() {
            Elements::Tensor(tensor) => {
                first_elements(self, tensor, array.mask())?;
                self.write_char(')')?;
                Ok(None)
            }
            Elements::Objects(objects) => {
                self.write_char('[')?;
                let first = Children::items(objects.values()).take(FIRST_ELEMENTS);
                let has_more = objects.values().len() > FIRST_ELEMENTS;
                let closing = if has_more { ", ...])" } else { "])" };
                opened(Children::Other(Box::new(first)), closing)
            }
        }
    }

    /// Shows the positional arguments, and then the other fields.
    fn instance<'g>(&mut self, instance: &Instance<'g>) -> Opened<'g> {
        if let Some((start, stop, 1)) = instance.as_range() {
            write!(self, "range({start}, {stop})")?;
            return Ok(None);
        }
        write!(self, "{}(", Printable(short(instance.class().name())))?;
        let args = instance.args().and_then(|args| args.as_tuple());
        let fields = Children::Fields(instance.fields())
            .filter(|(step, _)| !matches!(step, Step::Key("__args__")));
        let children = args.into_iter().flat_map(Children::items).chain(fields);
        opened(Children::Other(Box::new(children)), ")")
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
