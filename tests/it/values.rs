//! Views against what Python says, for every pickle of `make_values.py`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_pickle::io::{ReadOptions, Reader};
use arrow_pickle::json;
use arrow_pickle::pickle::{Graph, Items, Value};
use arrow_pickle::python::{Elements, Time, TimeZone, View};
use arrow_pickle::tensor::{ByteOrder, DType, Scalar, Tensor};
use jiff::tz::TimeZoneDatabase;
use serde_json::{Value as Json, json};

use crate::support::data;
use crate::tensor_text::hex;

pub(crate) struct Case {
    pub(crate) name: String,
    pub(crate) writer: String,
    pub(crate) protocol: i64,
    meaning: Json,
    pub(crate) pickle: Vec<u8>,
}

impl std::fmt::Display for Case {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} ({}, protocol {})",
            self.name, self.writer, self.protocol
        )
    }
}

static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
    let mut cases = Vec::new();
    for batch in Reader::open(data("values.parquet"), &ReadOptions::new()).unwrap() {
        let batch = batch.unwrap();
        let text = |column, row| batch[column].as_string::<i32>().value(row);
        cases.extend((0..batch.num_rows()).map(|row| Case {
            name: text("name", row).to_owned(),
            writer: text("writer", row).to_owned(),
            protocol: batch["protocol"].as_primitive::<Int64Type>().value(row),
            meaning: serde_json::from_str(text("meaning", row)).unwrap(),
            pickle: batch["pickle"].as_binary::<i32>().value(row).to_owned(),
        }));
    }
    cases
});

/// The pickles that Python wrote.
pub(crate) fn written() -> impl Iterator<Item = &'static Case> {
    CASES.iter().filter(|case| case.writer != "mutant")
}

fn mutants() -> impl Iterator<Item = &'static Case> {
    CASES.iter().filter(|case| case.writer == "mutant")
}

/// What `Meaning.of` in `make_values.py` gives.
fn meaning(value: Value<'_>) -> Json {
    let all = |items: Items<'_>| Vec::from_iter(items.iter().map(meaning));
    let float = |number: f64| json!(["float", hex(&number.to_be_bytes())]);
    let label = |kind: String| kind.split('(').next().unwrap().to_lowercase();
    match value.view() {
        View::None => Json::Null,
        View::Missing(marker) => json!(["missing", format!("{marker:?}")]),
        View::Bool(value) => json!(value),
        View::Int(_) | View::BigInt(_) => json!(["int", value.to_decimal().unwrap()]),
        View::Float(number) => float(number),
        View::Complex(real, imaginary) => json!(["complex", float(real), float(imaginary)]),
        View::Str(text) => json!(text),
        View::Bytes(bytes) => json!(["bytes", hex(bytes)]),
        View::Sequence(items) => json!([label(format!("{:?}", items.kind())), all(items.items())]),
        View::Mapping(mapping) => {
            let entries = mapping.entries().iter();
            let entries = Vec::from_iter(entries.map(|(key, value)| [key, value].map(meaning)));
            json!([label(format!("{:?}", mapping.kind())), entries])
        }
        View::DateTime(moment) => clock(moment.to_string(), moment.time()),
        View::Time(time) => clock(time.to_string(), time),
        View::Date(date) => json!(["date", date.to_string()]),
        View::TimeDelta(delta) => json!(["timedelta", delta.as_nanos().to_string()]),
        View::Decimal(decimal) => json!(["Decimal", decimal.as_str()]),
        View::Fraction(fraction) => json!(["Fraction", lowest_terms(fraction.to_text().unwrap())]),
        View::Uuid(uuid) => json!(["UUID", uuid.to_string()]),
        View::Path(path) => json!([crate::corpus_text::path_class(&path), path.to_string()]),
        View::Enum(member) => {
            json!([
                "enum",
                member.class().to_string(),
                member.name(),
                meaning(member.value())
            ])
        }
        View::Scalar(ref scalar) if let Some(Scalar::Text(text)) = scalar.item() => {
            // numpy drops the padding.
            let bytes = Vec::from_iter(text.code_points().flat_map(u32::to_le_bytes));
            json!([
                "scalar",
                format!("<U{}", bytes.len() / 4),
                [],
                hex(&bytes),
                null
            ])
        }
        View::Scalar(scalar) => tensor("scalar", &scalar, None),
        View::Array(array) => match array.elements() {
            Elements::Tensor(elements) => tensor("array", elements, array.mask()),
            Elements::Objects(objects) => {
                json!(["objects", objects.shape(), all(objects.values())])
            }
        },
        View::Image(image) => {
            let pixels = image.to_tensor().unwrap();
            let size = [image.width() as usize, image.height() as usize];
            assert_eq!(pixels.shape()[..2], [size[1], size[0]]);
            let palette = Vec::from_iter(image.palette().into_iter().flatten());
            json!(["image", image.mode(), size, hex(image.pixels()), palette])
        }
        View::Instance(instance) => {
            let fields = instance
                .fields()
                .map(|(name, value)| (name, meaning(value)));
            json!([
                "instance",
                instance.class().to_string(),
                BTreeMap::from_iter(fields)
            ])
        }
        other => json!(format!("{other:?}")),
    }
}

/// Python reduces a fraction on loading, and the view keeps the same number as it is written.
fn lowest_terms(text: String) -> String {
    let Some(terms) = text.split_once('/') else {
        return text;
    };
    let [numerator, denominator] = [terms.0, terms.1].map(|term| term.parse::<i128>().unwrap());
    let (mut divisor, mut rest) = (numerator.abs(), denominator);
    while rest != 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    let text = format!("{}/{}", numerator / divisor, denominator / divisor);
    text.trim_end_matches("/1").to_owned()
}

fn clock(text: String, time: Time<'_>) -> Json {
    let zone = match time.zone() {
        // The case of a name does not matter.
        Some(TimeZone::Named(name)) => Some(TimeZoneDatabase::bundled().get(name).unwrap()),
        _ => None,
    };
    let zone = zone.as_ref().and_then(|zone| zone.iana_name());
    json!(["clock", text, zone, u8::from(time.fold())])
}

fn tensor(kind: &str, tensor: &Tensor<'_>, mask: Option<&Tensor<'_>>) -> Json {
    let dtype = match tensor.dtype() {
        DType::Record(record) => Json::from_iter(record.fields().iter().map(|field| field.name())),
        dtype => json!(dtype.numpy_code(ByteOrder::Little)),
    };
    let bytes = |tensor: &Tensor<'_>| hex(&tensor.to_packed_bytes().unwrap());
    json!([kind, dtype, tensor.shape(), bytes(tensor), mask.map(bytes)])
}

/// Runs `fault` on each case, and reports each distinct fault.
fn check(
    cases: impl Iterator<Item = &'static Case>,
    fault: impl Fn(&Case, Value<'_>) -> Option<String>,
) {
    let mut faults = BTreeMap::new();
    let mut count = 0;
    for case in cases {
        let graph = Graph::decode(&case.pickle).unwrap_or_else(|error| panic!("{case}: {error}"));
        if let Some(fault) = fault(case, graph.root()) {
            faults.entry(fault).or_insert(case);
        }
        count += 1;
    }
    assert!(count > 1000);
    let report = faults
        .iter()
        .map(|(fault, case)| format!("{case}: {fault}\n"));
    assert!(faults.is_empty(), "{}", String::from_iter(report));
}

#[test]
fn the_fixture_has_every_writer() {
    let writers = BTreeSet::from_iter(written().map(|case| &*case.writer));
    let picklers = ["pickle", "cloudpickle", "ray.cloudpickle"];
    let pairs = ["3.9", "3.10", "3.11", "3.12", "3.13"].map(|python| ("cloudpickle", python));
    for (pickler, python) in pairs.into_iter().chain(picklers.map(|name| (name, "3"))) {
        let start = format!("{pickler}, Python {python}.");
        assert!(
            writers.iter().any(|name| name.starts_with(&start)),
            "{start}"
        );
    }
    for library in ["numpy 1.", "numpy 2.", "pandas 2.", "pandas 3."] {
        assert!(
            writers.iter().any(|name| name.contains(library)),
            "{library}"
        );
    }
    assert!(
        BTreeSet::from_iter(written().map(|case| case.protocol))
            .into_iter()
            .eq(0..=5)
    );
}

#[test]
fn every_value_means_what_python_says() {
    check(written(), |case, value| {
        let found = meaning(value);
        (found != case.meaning).then(|| format!("{found}, not {}", case.meaning))
    });
}

#[test]
fn a_known_name_in_another_shape_is_generic_or_right() {
    check(mutants(), |case, value| {
        let right = matches!(value.view(), View::Instance(_)) || meaning(value) == case.meaning;
        (!right).then(|| format!("{value:?} is {}, not {}", meaning(value), case.meaning))
    });
}

#[test]
fn no_shape_fails_a_row() {
    check(written().chain(mutants()), |_, value| {
        assert!(!value.to_string().is_empty());
        let error = json::to_string(value).err()?;
        Some(format!("{value:?}: {error}"))
    });
}

#[test]
fn a_known_name_in_another_shape_fills_no_number() {
    check(mutants(), |_, value| {
        let generic = matches!(value.view(), View::Instance(_));
        let number = value.deserialize::<i64>().ok().filter(|_| generic)?;
        Some(format!("{value:?} fills {number}"))
    });
}
