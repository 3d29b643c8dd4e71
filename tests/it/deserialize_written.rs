//! Rust types from the values that each Python wrote, at each protocol.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use arrow_pickle::io::{Dataset, ReadOptions};
use arrow_pickle::pickle::Graph;
use arrow_pickle::{ErrorKind, PickledObjectArray};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::support::data;
use crate::values::{Case, written};

fn named(name: &str) -> Vec<&'static Case> {
    let cases = Vec::from_iter(written().filter(|case| case.name == name));
    assert!(!cases.is_empty(), "{name}");
    cases
}

fn read<T: DeserializeOwned>(case: &Case) -> Result<T, String> {
    let graph = Graph::decode(&case.pickle).unwrap();
    graph.root().deserialize().map_err(|error| {
        assert_eq!(error.kind(), ErrorKind::Mismatch, "{case}: {error}");
        error.to_string()
    })
}

fn is_embedded(case: &Case) -> bool {
    !case.writer.starts_with("pickle")
}

#[track_caller]
fn fills<T: DeserializeOwned + PartialEq + Debug>(name: &str, expected: T) {
    for case in named(name) {
        assert_eq!(read::<T>(case).as_ref(), Ok(&expected), "{case}");
    }
}

#[track_caller]
fn fills_parsed<T>(name: &str, text: &str)
where
    T: DeserializeOwned + PartialEq + Debug + std::str::FromStr<Err: Debug>,
{
    fills(name, text.parse::<T>().unwrap());
}

#[track_caller]
fn refuses<T: DeserializeOwned + Debug>(name: &str) {
    for case in named(name) {
        read::<T>(case).expect_err(&case.to_string());
    }
}

fn corpus(case: &str) -> PickledObjectArray {
    let dataset = Dataset::open(data("corpus/ray").join(case), &ReadOptions::new()).unwrap();
    let batch = crate::io::whole(dataset.reader());
    let schema = batch.schema();
    PickledObjectArray::try_new(schema.field_with_name("obj").unwrap(), &batch["obj"]).unwrap()
}

#[derive(Debug, Deserialize, PartialEq)]
struct Xy {
    x: i32,
    y: i32,
}

#[test]
fn every_kind_of_record_fills_a_struct() {
    let cases = Vec::from_iter(written().filter(|case| case.name.starts_with("xy ")));
    assert_eq!(
        BTreeSet::from_iter(cases.iter().map(|case| &case.name)).len(),
        18
    );
    for case in cases {
        assert_eq!(read(case), Ok(Xy { x: 1, y: 2 }), "{case}");
    }
}

#[test]
fn the_corpus_lends_its_strings() {
    #[derive(Debug, Deserialize, PartialEq)]
    struct Detection<'a> {
        label: &'a str,
        score: f32,
        r#box: Xy,
        note: Option<&'a str>,
    }
    #[derive(Debug, Deserialize, PartialEq)]
    struct Span<'a>(u8, u8, &'a str);
    #[derive(Debug, Deserialize, PartialEq)]
    struct Slotted<'a> {
        a: u8,
        b: &'a str,
    }
    #[derive(Debug, Deserialize, PartialEq)]
    struct User<'a> {
        name: &'a str,
        address: BTreeMap<&'a str, &'a str>,
    }
    for case in [
        "classes_main",
        "classes_module",
        "ray2_40_classes_main",
        "ray2_51_classes_main",
    ] {
        let cells = corpus(case);
        assert_eq!(
            cells.value(5).deserialize().unwrap(),
            Some(Span(0, 5, "hello"))
        );
        let dog = Detection {
            label: "dog",
            score: 0.5,
            r#box: Xy { x: 4, y: 1200 },
            note: Some("blurred"),
        };
        assert_eq!(cells.value(6).deserialize().unwrap(), Some(dog));
        let slotted = [
            Some(Slotted { a: 1, b: "x" }),
            Some(Slotted { a: 2, b: "y" }),
        ];
        assert_eq!(cells.slice(8, 2).deserialize().unwrap(), slotted);
        let user: User<'_> = cells.value(11).deserialize().unwrap().unwrap();
        assert_eq!((user.name, user.address["city"]), ("Ada", "Turin"));
        let cell = cells.value(11).as_bytes().unwrap().as_ptr_range();
        assert!(cell.contains(&user.name.as_ptr()));
    }
}

#[test]
fn ignored_fields_may_be_lambdas_or_cycles() {
    #[derive(Debug, Deserialize, PartialEq)]
    struct Named<'a> {
        name: &'a str,
    }
    #[derive(Debug, Deserialize, PartialEq)]
    struct Holder<T> {
        value: T,
    }
    #[derive(Debug, Deserialize, PartialEq)]
    struct Parent<'a> {
        #[serde(borrow)]
        children: Vec<Named<'a>>,
    }
    let callables = corpus("callables");
    assert_eq!(
        callables.value(7).deserialize().unwrap(),
        Some(Named { name: "scale" })
    );
    let references = corpus("references");
    for row in [4, 5] {
        let parent: Holder<Parent<'_>> = references.value(row).deserialize().unwrap().unwrap();
        assert_eq!(
            parent.value.children,
            ["left", "right"].map(|name| Named { name })
        );
        let error = references
            .value(row)
            .deserialize::<serde_json::Value>()
            .unwrap_err();
        assert_eq!(
            (error.kind(), error.row()),
            (ErrorKind::Limit, Some(row as u64))
        );
    }
}

#[test]
fn a_null_is_not_a_pickled_none() {
    #[derive(Debug, Deserialize, PartialEq)]
    struct Token {
        index: u8,
    }
    let cells = corpus("none_vs_null");
    let rows = [Some(Some(Token { index: 0 })), Some(None), None, None];
    assert_eq!(cells.deserialize::<Option<Token>>().unwrap(), rows);
    assert_eq!(cells.deserialize::<Token>().unwrap_err().row(), Some(1));
    let good = cells.deserialize_iter::<Token>().map(|row| row.is_ok());
    assert!(good.eq([true, false, true, true]));
    let indices = corpus("map_batches_numpy").deserialize::<Token>().unwrap();
    assert_eq!(indices, [0, 1, 2, 3].map(|index| Some(Token { index })));
}

#[test]
fn a_member_fills_the_variant_of_its_name_or_value() {
    #[derive(Debug, Deserialize, PartialEq)]
    enum Color {
        DarkGreen,
        Blue,
        Red,
    }
    #[derive(Debug, Deserialize, PartialEq)]
    enum Level {
        #[serde(alias = "9")]
        High,
        #[serde(alias = "1")]
        Low,
    }
    #[derive(Debug, Deserialize, PartialEq)]
    enum Shape {
        Square { side: f64 },
        Circle { radius: f64 },
    }
    fills("enum DARK_GREEN", Color::DarkGreen);
    fills("int enum", Level::High);
    fills("int enum", 9);
    fills("flags", 5);
    fills("str enum", "train".to_owned());
    fills("circle", Shape::Circle { radius: 0.5 });
    // An imported enum's pickle has the value 1 and no name, and 1 is not the index of a variant.
    for case in named("enum RED") {
        assert_eq!(
            read(case).ok(),
            is_embedded(case).then_some(Color::Red),
            "{case}"
        );
    }
}

#[test]
fn times_fill_chrono() {
    use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};

    fills_parsed::<NaiveDateTime>("datetime naive", "2024-02-29T13:14:15.123456");
    fills_parsed::<NaiveDateTime>("datetime min", "0001-01-01T00:00:00");
    fills_parsed::<NaiveDateTime>("Timestamp", "2024-02-29T01:02:03.123456789");
    fills_parsed::<NaiveDateTime>("scalar M8[ns]", "1970-01-01T00:00:00.000000055");
    fills_parsed::<DateTime<Utc>>("datetime paris", "2024-10-27T00:30:00Z");
    fills_parsed::<DateTime<Utc>>("datetime pytz winter", "2024-11-03T06:30:00Z");
    fills_parsed::<DateTime<Utc>>("Timestamp fold", "2024-10-27T01:30:00Z");
    fills_parsed::<DateTime<FixedOffset>>("datetime fixed", "2024-10-27T02:30:00+05:30");
    fills_parsed::<NaiveDate>("date", "1969-07-20");
    fills_parsed::<NaiveDate>("scalar M8[D]", "1970-02-25");
    fills_parsed::<NaiveTime>("time", "23:59:59.999999");
    fills("timedelta negative", TimeDelta::milliseconds(-1250));
    for missing in ["NaT", "NA", "scalar NaT"] {
        fills(missing, None::<NaiveDateTime>);
    }
    refuses::<DateTime<Utc>>("datetime naive");
    refuses::<NaiveDateTime>("datetime paris");
}

#[test]
fn times_fill_jiff_and_std() {
    use jiff::{SignedDuration, Timestamp, ZonedDateTime, civil};

    fills_parsed::<civil::DateTime>("datetime max", "9999-12-31T23:59:59.999999");
    fills_parsed::<civil::Date>("date", "1969-07-20");
    fills_parsed::<civil::Time>("time", "23:59:59.999999");
    fills_parsed::<Timestamp>("datetime seconds west", "2024-10-27T03:31:01Z");
    fills_parsed::<ZonedDateTime>("Timestamp fold", "2024-10-27T02:30+01:00[Europe/Paris]");
    fills_parsed::<ZonedDateTime>("datetime utc", "2024-10-27T02:30[UTC]");
    fills_parsed::<ZonedDateTime>("datetime fixed", "2024-10-27T02:30[+05:30]");
    fills("timedelta negative", SignedDuration::from_millis(-1250));
    fills("timedelta", Duration::from_millis(90_500));
    fills("timedelta", 90.5);
    fills("Timedelta seconds", 90_u8);
    fills(
        "Timestamp utc",
        SystemTime::UNIX_EPOCH + Duration::from_secs(1_704_067_200),
    );
    refuses::<Duration>("timedelta negative");
    refuses::<u64>("timedelta");
    refuses::<SystemTime>("datetime naive");
}

#[test]
fn the_standard_library_fills_its_counterparts() {
    fills_parsed::<uuid::Uuid>("uuid", "f2345678-9abc-4def-8123-456789abcdef");
    fills("uuid", 0xf2345678_9abc_4def_8123_456789abcdef_u128);
    fills("uuid nil", [0_u8; 16]);
    fills("decimal -12.3400", "-12.3400".to_owned());
    fills("fraction", (-2, 3));
    fills("fraction", "-2/3".to_owned());
    fills("complex", (1.0, 0.0));
    fills("path", PathBuf::from("data/a.jpg"));
    fills("range", vec![10, 7, 4]);
    for name in [
        "deque",
        "UserList",
        "list subclass",
        "tuple subclass",
        "set subclass",
    ] {
        fills(name, vec![1, 2]);
    }
    fills("empty list subclass", Vec::<u8>::new());
    fills("typed named tuple", (0, 'é'));
    fills("str subclass", "n".to_owned());
    fills("int subclass", 7);
    fills("float subclass", 0.5);
    fills("bytes subclass", vec![0_u8, 255]);
    fills("xy Counter", BTreeMap::from([('x', 1), ('y', 2)]));
    fills(
        "xy namespace",
        json!({"__class__": "types.SimpleNamespace", "x": 1, "y": 2}),
    );
    refuses::<String>("builtin exception");
}

#[test]
fn arrays_fill_vectors_in_logical_order() {
    #[derive(Debug, Deserialize, PartialEq)]
    struct Shaped {
        shape: Vec<usize>,
        data: Vec<u8>,
    }
    #[derive(Debug, Deserialize, PartialEq)]
    struct Record {
        n: i16,
        xy: [f32; 2],
        s: Vec<u8>,
    }
    fills("vector", vec![0.5_f32, 0.1]);
    let numbers = Vec::from_iter((0..24_u8).map(f32::from));
    for layout in ["c", "fortran", "permuted", "strided", "reversed"] {
        let name = format!("layout {layout}");
        fills(&name, numbers.clone());
        fills(
            &name,
            Vec::from_iter(numbers.chunks(4).map(<[f32]>::to_vec))
                .chunks(3)
                .map(<[_]>::to_vec)
                .collect::<Vec<_>>(),
        );
    }
    for code in ["i1", ">i4", "u8", "f2", ">f4", "f8"] {
        fills(
            &format!("array {code}"),
            [[0.0_f32, 1.0, 2.0], [3.0, 4.0, 55.0]],
        );
    }
    fills(
        "array >U2",
        ["0", "1", "2", "3", "4", "55"].map(String::from).to_vec(),
    );
    fills(
        "array u1",
        Shaped {
            shape: vec![2, 3],
            data: vec![0, 1, 2, 3, 4, 55],
        },
    );
    fills("masked", [[Some(1), Some(2)], [None, Some(4)]]);
    fills("objects", ((1, 'a'), ((), 2.5)));
    fills(
        "records",
        vec![Record {
            n: 1,
            xy: [0.5, 1.5],
            s: b"abc".to_vec(),
        }],
    );
    fills("zero dimensions", 7);
    fills("scalar i2", 55_u8);
    fills("empty", vec![Vec::<f32>::new(); 2]);
    fills(
        "image L",
        [[90, 91, 92], [93, 94, 95]].map(|row| row.map(|level| [level])),
    );
    #[derive(Debug, Deserialize, PartialEq)]
    struct Image {
        mode: String,
        size: (u32, u32),
        data: Vec<u8>,
    }
    fills(
        "image L",
        Image {
            mode: "L".to_owned(),
            size: (3, 2),
            data: Vec::from_iter(90..96),
        },
    );
    refuses::<Vec<i64>>("masked");
    refuses::<Vec<i64>>("vector");
    refuses::<[f32; 3]>("vector");
    refuses::<f32>("vector");
}
