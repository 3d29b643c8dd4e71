//! The rules and the limits of the serde deserializer, and `serde_pickle::Value`.

use std::collections::{BTreeMap, BTreeSet};

use arrow_pickle::pickle::{Encoder, Graph, GraphBuilder, Node};
use arrow_pickle::tensor::Tensor;
use arrow_pickle::{ErrorKind, PickledObjectArray, Result};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use serde_pickle::{HashableValue, Value as Tree};

fn graph(make: impl FnOnce(&GraphBuilder) -> Node) -> Graph<'static> {
    let builder = GraphBuilder::new();
    let root = make(&builder);
    builder.finish(root).unwrap()
}

fn read<T: DeserializeOwned>(make: impl FnOnce(&GraphBuilder) -> Node) -> Result<T> {
    graph(make).root().deserialize()
}

#[track_caller]
fn assert_limit<T>(result: Result<T>) {
    assert_eq!(
        result.err().map(|error| error.kind()),
        Some(ErrorKind::Limit)
    );
}

#[test]
fn what_is_serialized_comes_back() {
    #[derive(Debug, Deserialize, PartialEq, Serialize)]
    enum Event {
        Start,
        Move(i8, i8),
        Say(String),
        Stop { code: Option<u64> },
    }
    #[derive(Debug, Deserialize, PartialEq, Serialize)]
    struct Marker;
    #[derive(Debug, Deserialize, PartialEq, Serialize)]
    struct Log<'a> {
        name: &'a str,
        #[serde(with = "serde_bytes")]
        raw: &'a [u8],
        events: Vec<Event>,
        cells: BTreeMap<(u8, bool), f32>,
        wide: (i128, u128),
        units: (Marker, ()),
    }
    let log = Log {
        name: "é",
        raw: b"\0\xff",
        events: vec![
            Event::Start,
            Event::Move(-1, 1),
            Event::Say("hi".into()),
            Event::Stop {
                code: Some(u64::MAX),
            },
        ],
        cells: BTreeMap::from([((1, true), 0.1)]),
        wide: (i128::MIN, u128::MAX),
        units: (Marker, ()),
    };
    let cells = PickledObjectArray::try_from_serialize([Some(&log), None]).unwrap();
    assert_eq!(cells.deserialize().unwrap(), [Some(log), None]);
}

#[test]
fn ints_never_change_and_floats_round() {
    assert_eq!(read::<f32>(|b| b.float(1.0 / 3.0)).unwrap(), 1.0 / 3.0);
    assert_eq!(
        read::<f32>(|b| b.float(f64::INFINITY)).unwrap(),
        f32::INFINITY
    );
    assert_eq!(read::<f64>(|b| b.int(3)).unwrap(), 3.0);
    let doubles = Tensor::from_slice(&[2], &[1.0_f64 / 3.0, 2.0]).unwrap();
    assert_eq!(
        read::<Vec<f32>>(|b| b.ndarray(&doubles).unwrap()).unwrap(),
        [1.0 / 3.0, 2.0]
    );
    for error in [
        read::<f32>(|b| b.float(1e39)).unwrap_err(),
        read::<f64>(|b| b.int((1_i64 << 53) + 1)).unwrap_err(),
        read::<u8>(|b| b.int(256)).unwrap_err(),
        read::<u64>(|b| b.int(-1)).unwrap_err(),
        read::<i64>(|b| b.float(1.5)).unwrap_err(),
        read::<i64>(|b| b.bool(true)).unwrap_err(),
        read::<i128>(|b| b.big_int(&[1; 20])).unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::Mismatch);
    }
}

#[test]
fn an_error_has_the_path_to_the_part() {
    let error = read::<BTreeMap<String, Vec<u8>>>(|b| {
        b.instance("m", "C", [("sizes", b.list([b.int(1), b.str("x")]))])
    });
    let error = error.unwrap_err();
    assert_eq!(error.path(), Some("sizes[1]"));
    assert!(error.to_string().contains("expected u8"), "{error}");
}

#[test]
fn a_pydantic_root_model_has_one_field() {
    let fields = read::<BTreeMap<String, u8>>(|b| {
        let state = [
            ("__dict__", b.dict([(b.str("root"), b.int(1))])),
            ("__pydantic_fields_set__", b.set([b.str("root")])),
        ];
        b.instance("m", "Count", state)
    });
    assert_eq!(fields.unwrap(), BTreeMap::from([("root".to_owned(), 1)]));
}

#[test]
fn a_byte_array_is_lent_and_survives_buffering() {
    #[derive(Deserialize)]
    struct Array {
        shape: Vec<usize>,
        data: Vec<u8>,
    }
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Buffered {
        Array(Array),
    }
    let array = graph(|b| {
        b.ndarray(&Tensor::from_slice(&[2], &[7_u8, 8]).unwrap())
            .unwrap()
    });
    assert_eq!(array.root().deserialize::<&[u8]>().unwrap(), [7, 8]);
    let Buffered::Array(Array { shape, data }) = array.root().deserialize().unwrap();
    assert_eq!((shape, data), (vec![2], vec![7, 8]));
}

#[test]
fn the_class_can_choose_a_variant() {
    #[derive(Debug, Deserialize, PartialEq)]
    #[serde(tag = "__class__")]
    enum Shape {
        #[serde(rename = "shapes.Circle")]
        Round { radius: f64 },
    }
    let shape = read::<Shape>(|b| b.instance("shapes", "Circle", [("radius", b.float(2.0))]));
    assert_eq!(shape.unwrap(), Shape::Round { radius: 2.0 });
}

#[test]
fn a_json_value_takes_what_json_lacks() {
    let value = read::<Json>(|b| {
        b.list([
            b.bytes(b"\xff"),
            b.float(f64::NAN),
            b.dict([(b.int(1), b.none())]),
        ])
    });
    assert_eq!(value.unwrap(), json!(["/w==", "NaN", [[1, null]]]));
}

#[test]
fn serde_pickle_values_convert_both_ways() {
    // pickle.dumps({"a": [None, True, 2**70, 0.5, b"x"], (1, frozenset([2])): {3}}, 4), unframed.
    let cell = b"\x80\x04}(\x8c\x01a](N\x88\x8a\t\0\0\0\0\0\0\0\0@G?\xe0\0\0\0\0\0\0C\x01xe\
                 K\x01(K\x02\x91\x86\x8f(K\x03\x90u.";
    let expected = serde_pickle::value_from_slice(cell, Default::default()).unwrap();
    let tree = Tree::try_from(Graph::decode(cell).unwrap().root()).unwrap();
    assert_eq!(tree, expected);
    let mut written = Vec::new();
    Encoder::new()
        .encode(Graph::try_from(&tree).unwrap().root(), &mut written)
        .unwrap();
    assert_eq!(
        serde_pickle::value_from_slice(&written, Default::default()).unwrap(),
        expected
    );
    let set = Tree::Set(BTreeSet::from([HashableValue::I64(3)]));
    assert_eq!(Graph::try_from(&set).unwrap().root().to_string(), "{3}");
}

#[test]
fn a_serde_pickle_value_loses_nothing_silently() {
    let instance = graph(|b| b.list([b.instance("m", "C", [("a", b.none())])]));
    let error = Tree::try_from(instance.root()).unwrap_err();
    assert!(error.to_string().contains("an instance of m.C"), "{error}");
    let twins = graph(|b| b.set([b.float(f64::NAN), b.int(1), b.float(1.0)]));
    assert!(Tree::try_from(twins.root()).is_err());
}

/// Any nesting of lists.
#[derive(Deserialize)]
struct Lists(#[expect(dead_code)] Vec<Lists>);

#[test]
fn deep_nesting_and_cycles_are_errors() {
    let deep = graph(|b| (0..100_000).fold(b.list([]), |inner, _| b.list([inner])));
    let cycle = graph(|b| {
        let list = b.list([]);
        b.append(list, list);
        list
    });
    for value in [deep.root(), cycle.root()] {
        assert_limit(value.deserialize::<Lists>());
        assert_limit(value.deserialize::<Json>());
        assert_limit(Tree::try_from(value));
        value.deserialize::<Vec<IgnoredAny>>().unwrap();
    }
    assert_limit(Graph::try_from(
        &(0..1000).fold(Tree::None, |inner, _| Tree::List(vec![inner])),
    ));
}

/// A graph whose walks get little more than its size allows, so that they end soon.
fn tight(make: impl FnOnce(&GraphBuilder) -> Node) -> Graph<'static> {
    let limits = arrow_pickle::Limits::new().with_max_expansion(1 << 20);
    let builder = GraphBuilder::new().with_limits(limits);
    let root = make(&builder);
    builder.finish(root).unwrap()
}

#[test]
fn shared_leaves_are_paid_for() {
    let doubled = tight(|b| (0..40).fold(b.list([]), |inner, _| b.list([inner, inner])));
    assert_limit(doubled.root().deserialize::<Lists>());
    assert_limit(doubled.root().deserialize::<Json>());
    assert_limit(Tree::try_from(doubled.root()));

    let repeated = tight(|b| b.list(vec![b.str(&"x".repeat(1 << 20)); 1_000_000]));
    assert_limit(repeated.root().deserialize::<Vec<&str>>());

    let range = |b: &GraphBuilder| {
        b.call(
            b.global("builtins", "range"),
            [0, i64::MAX, 1].map(|n| b.int(n)),
        )
    };
    assert_limit(read::<Vec<i64>>(range));
}

#[test]
fn a_view_that_declines_is_paid_for() {
    #[derive(Deserialize)]
    struct Nothing {}
    let parts = |b: &GraphBuilder| Vec::from_iter((0..10_000).map(|_| b.str("")).chain([b.none()]));
    let makers: [&dyn Fn(&GraphBuilder) -> Node; 3] = [
        &|b| b.call(b.global("pathlib", "PosixPath"), parts(b)),
        &|b| {
            b.call(
                b.global("decimal", "Decimal"),
                [b.str(&("1".repeat(10_000) + "x"))],
            )
        },
        &|b| {
            let object = b.call(b.global("m", "C"), []);
            b.set_state(
                object,
                b.dict(parts(b).into_iter().map(|key| (key, b.none()))),
            );
            object
        },
    ];
    for make in makers {
        let repeated = tight(|b| b.list(vec![make(b); 10_000]));
        assert_limit(repeated.root().deserialize::<Vec<Nothing>>());
    }
}

#[test]
fn an_object_of_a_library_fills_what_its_data_fills() {
    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Pattern {
        pattern: String,
        flags: u32,
    }

    // pickle.dumps((re.compile("a+", re.I), array.array("h", [1, -2])), 0)
    let cell = b"(cre\n_compile\n(Va+\nI34\ntRcarray\narray\n(Vh\n(lI1\naI-2\natRt.";
    let graph = arrow_pickle::pickle::Graph::decode(cell).unwrap();
    let pattern = Pattern {
        pattern: "a+".to_owned(),
        flags: 34,
    };
    assert_eq!(
        graph.root().deserialize::<(Pattern, Vec<i16>)>().unwrap(),
        (pattern, vec![1, -2])
    );
}
