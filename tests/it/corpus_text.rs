//! Values in the notation of the corpus's `describe.py`.

use std::collections::HashSet;

use arrow_pickle::pickle::{Entries, Id, Items, Kind, Value};
use arrow_pickle::python::{
    DateTime, Image, Instance, MappingKind, Missing, Path, SequenceKind, Time, TimeZone, View,
};

use crate::corpus_arrays::{
    array_text, dataframe_text, digest, numpy_scalar_text, series_text, sparse_text,
};
use crate::tensor_text::{float_text, tuple_text};

pub(crate) fn describe(value: Value<'_>) -> String {
    // The first pass finds what is shared, which the second labels.
    let mut describer = Describer::default();
    describer.text(value);
    describer.seen.clear();
    describer.text(value)
}

pub(crate) fn path_class(path: &Path<'_>) -> String {
    let pure = if path.is_pure() { "Pure" } else { "" };
    let flavour = if path.is_windows() {
        "Windows"
    } else {
        "Posix"
    };
    format!("{pure}{flavour}Path")
}

#[derive(Default)]
struct Describer {
    seen: HashSet<Id>,
    shared: Vec<Id>,
}

impl Describer {
    fn text(&mut self, value: Value<'_>) -> String {
        if let Some(text) = leaf(value) {
            return text;
        }
        if matches!(value.kind(), Kind::Tuple(_) | Kind::FrozenSet(_)) {
            return self.composite(value);
        }
        let place = self.shared.iter().position(|&id| id == value.id());
        let label = place.map(|place| format!("#{}", place + 1));
        if self.seen.insert(value.id()) {
            return label.map_or(String::new(), |label| label + "=") + &self.composite(value);
        }
        self.shared.extend(place.is_none().then_some(value.id()));
        label.unwrap_or_default()
    }

    fn all(&mut self, items: Items<'_>) -> Vec<String> {
        items.iter().map(|item| self.text(item)).collect()
    }

    fn dict(&mut self, entries: Entries<'_>) -> String {
        let entries = entries
            .iter()
            .map(|(key, value)| self.text(key) + ": " + &self.text(value));
        format!("{{{}}}", Vec::from_iter(entries).join(", "))
    }

    fn composite(&mut self, value: Value<'_>) -> String {
        match value.view() {
            View::Sequence(sequence) => {
                let mut items = self.all(sequence.items());
                match sequence.kind() {
                    SequenceKind::List => format!("[{}]", items.join(", ")),
                    SequenceKind::Tuple => tuple_text(items),
                    SequenceKind::Deque(maxlen) => {
                        let maxlen = maxlen.map_or(String::new(), |len| format!(", maxlen={len}"));
                        format!("collections.deque([{}]{maxlen})", items.join(", "))
                    }
                    set => {
                        items.sort();
                        let class = format!("{set:?}").to_lowercase();
                        format!("{class}({{{}}})", items.join(", "))
                    }
                }
            }
            View::Mapping(mapping) => {
                let entries = self.dict(mapping.entries());
                match (mapping.kind(), mapping.default_factory()) {
                    (MappingKind::Dict, _) => entries,
                    (_, Some(factory)) => {
                        let factory = self.text(factory);
                        format!("collections.defaultdict({entries}, default_factory={factory})")
                    }
                    (kind, None) => format!("collections.{kind:?}({entries})"),
                }
            }
            View::Instance(instance) => {
                let mut parts = self.unnamed(&instance);
                for (name, value) in instance.attributes() {
                    parts.push(format!("{name}={}", self.text(value)));
                }
                format!("{}({})", instance.class(), parts.join(", "))
            }
            other => panic!("no description for {other:?}"),
        }
    }

    /// What the code of the class, which the pickle lacks, makes of the arguments and the state.
    fn unnamed(&mut self, instance: &Instance<'_>) -> Vec<String> {
        let class = instance.class();
        let Some(values) = instance.state().or(instance.args()) else {
            return Vec::from_iter(instance.items().map(|items| self.composite(items)));
        };
        let values = match (class.name(), values.as_str()) {
            ("Version", Some(text)) => Vec::from_iter(text.split('.').map(str::to_owned)),
            _ => self.all(values.as_sequence().unwrap()),
        };
        let names: &[&str] = match (class.module(), class.name()) {
            ("corpus_models", "Point") => &["x", "y"],
            ("corpus_models", "Span") => &["start", "end", "text"],
            ("corpus_models", "FrozenSlotted") => &["a", "b"],
            (_, "Version") => &["major", "minor"],
            (_, "partial") => return values[..3].to_vec(),
            (_, "FileNotFoundError") => {
                return vec![format!(
                    "args={}, filename={}",
                    tuple_text(&values[..2]),
                    values[2]
                )];
            }
            (_, name) if name.ends_with("Error") => {
                return vec![format!("args={}", tuple_text(values))];
            }
            _ => panic!("{class} has the unnamed values {values:?}"),
        };
        assert_eq!(names.len(), values.len());
        Vec::from_iter(
            names
                .iter()
                .zip(values)
                .map(|(name, text)| format!("{name}={text}")),
        )
    }
}

fn leaf(value: Value<'_>) -> Option<String> {
    let is_pandas = || {
        let function = value.as_object().unwrap().callable().as_global().unwrap();
        function.module().starts_with("pandas")
    };
    Some(match value.view() {
        View::None => "None".to_owned(),
        View::Missing(Missing::NaT) => "NaT".to_owned(),
        View::Missing(Missing::NA) => "<NA>".to_owned(),
        View::Bool(value) => if value { "True" } else { "False" }.to_owned(),
        View::Int(_) | View::BigInt(_) => value.to_decimal().unwrap(),
        View::Float(number) => float_text(number),
        View::Complex(real, imaginary) => format!("({real}{imaginary:+}j)"),
        View::Str(text) => format!("'{text}'"),
        View::SurrogateStr(text) => {
            let letter =
                |point| char::from_u32(point).map_or(format!("\\u{point:x}"), String::from);
            format!("'{}'", String::from_iter(text.code_points().map(letter)))
        }
        View::Bytes(bytes) if bytes.len() > 64 => digest(bytes),
        View::Bytes(bytes) => match value.kind() {
            Kind::ByteArray(_) => format!("bytearray(b'{}')", bytes.escape_ascii()),
            _ => format!("b'{}'", bytes.escape_ascii()),
        },
        View::DateTime(moment) if is_pandas() => format!("Timestamp({})", datetime(moment)),
        View::DateTime(moment) => format!("datetime({})", datetime(moment)),
        View::Date(date) => {
            format!(
                "datetime.date({}, {}, {})",
                date.year(),
                date.month(),
                date.day()
            )
        }
        View::Time(clock) => time(clock),
        View::TimeDelta(delta) => {
            let micros = delta.as_nanos() / 1000;
            let (seconds, micros) = (micros.div_euclid(1_000_000), micros.rem_euclid(1_000_000));
            let (days, seconds) = (seconds.div_euclid(86_400), seconds.rem_euclid(86_400));
            if is_pandas() && micros == 0 {
                let (hour, minute, second) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
                format!("Timedelta('{days} days {hour:02}:{minute:02}:{second:02}')")
            } else {
                format!("datetime.timedelta(days={days}, seconds={seconds}, microseconds={micros})")
            }
        }
        View::Decimal(decimal) => format!("Decimal('{decimal}')"),
        View::Fraction(fraction) => format!("Fraction{:?}", fraction.to_i64s().unwrap()),
        View::Uuid(uuid) => format!("UUID('{uuid}')"),
        View::Path(path) => {
            format!(
                "{}('{}')",
                path_class(&path),
                path.to_string().replace('\\', "/")
            )
        }
        View::Enum(member) => {
            let (class, name) = (member.class(), member.name().unwrap());
            format!("{class}({name}={})", describe(member.value()))
        }
        View::Scalar(scalar) => numpy_scalar_text(&scalar),
        View::Array(array) => array_text(&array),
        View::Image(pixels) => image(&pixels),
        // A pickle does not say whether an import is a class.
        View::Global(name) => match name.name() {
            "Ellipsis" => "Ellipsis".to_owned(),
            "int" | "list" | "Token" => format!("<class {name}>"),
            _ => format!("<function {name}>"),
        },
        View::Instance(instance) => return imported(&instance),
        _ => return None,
    })
}

/// The instances that Python prints by way of their class's code.
fn imported(instance: &Instance<'_>) -> Option<String> {
    let class = instance.class();
    let arg = |index| {
        instance
            .args()
            .unwrap()
            .as_sequence()
            .unwrap()
            .get(index)
            .unwrap()
    };
    Some(match (class.module(), class.name()) {
        ("corpus_models", "Color" | "Priority" | "Access") => {
            let value = describe(arg(0));
            let name = match (class.name(), &*value) {
                ("Color", "1") => "RED",
                ("Color", "'green'") => "GREEN",
                ("Priority", "9") => "HIGH",
                ("Access", "3") => "READ|WRITE",
                _ => "?",
            };
            format!("{class}({name}={value})")
        }
        ("builtins", "range") => format!("range{:?}", instance.as_range().unwrap()),
        ("builtins", "slice") => format!("slice{}", describe(instance.args().unwrap())),
        ("array", _) => {
            let (shorts, _) = arg(3).as_bytes().unwrap().as_chunks();
            let shorts = Vec::from_iter(shorts.iter().copied().map(i16::from_le_bytes));
            format!("array({}, {shorts:?})", describe(arg(1)))
        }
        // `re.UNICODE | re.IGNORECASE`.
        ("re", _) if arg(1).as_i64() == Some(34) => {
            format!("re.compile({}, re.IGNORECASE)", describe(arg(0)))
        }
        ("ipaddress", name) => {
            let address = std::net::Ipv4Addr::from_bits(arg(0).deserialize().unwrap());
            format!("{name}('{address}')")
        }
        (_, "DataFrame") => dataframe_text(instance),
        (_, "Series") => series_text(instance),
        (module, _) if module.starts_with("scipy.sparse") => sparse_text(instance),
        _ => return None,
    })
}

fn datetime(moment: DateTime<'_>) -> String {
    let zone = match moment.time().zone() {
        None => return moment.to_string(),
        Some(
            TimeZone::Fixed {
                label: Some(name), ..
            }
            | TimeZone::Named(name),
        ) => name.to_owned(),
        Some(TimeZone::UTC) => "UTC".to_owned(),
        Some(offset) => format!("UTC{offset}"),
    };
    format!(
        "{moment}, tz={zone}, fold={}",
        u8::from(moment.time().fold())
    )
}

fn time(time: Time<'_>) -> String {
    let mut parts = format!("{}, {}", time.hour(), time.minute());
    if (time.second(), time.nanosecond()) != (0, 0) {
        parts += &format!(", {}, {}", time.second(), time.nanosecond() / 1000);
    }
    if let Some(TimeZone::Fixed { seconds, label }) = time.zone() {
        let offset = format!("datetime.timedelta(seconds={seconds})");
        parts += &format!(", tzinfo=datetime.timezone({offset}, '{}')", label.unwrap());
    }
    format!("datetime.time({parts})")
}

fn image(image: &Image<'_>) -> String {
    let palette = image.palette().filter(|_| image.mode() == "P");
    format!(
        "{}({}, size={:?}, pixels={}{})",
        image.class(),
        image.mode(),
        (image.width(), image.height()),
        digest(image.pixels()),
        palette.map_or(String::new(), |levels| format!(
            ", palette={:?}",
            Vec::from_iter(levels)
        ))
    )
}
