//! The encoder, the graph builder and serde. That CPython loads what they write is tested in
//! `python-interop/tests/test_encode.py`.

use std::collections::{BTreeMap, BTreeSet};

use arrow_pickle::pickle::{Decoder, Encoder, Graph, GraphBuilder, Node, Value};
use arrow_pickle::{Error, ErrorKind, Limits, Result};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde::{Serialize, Serializer};

use crate::decoder::{BUFFERS, Case};

fn encode(value: Value<'_>) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    Encoder::new().encode(value, &mut out).map(|()| out)
}

fn build(make: impl FnOnce(&GraphBuilder) -> Node) -> Result<Graph<'static>> {
    let builder = GraphBuilder::new();
    let root = make(&builder);
    builder.finish(root)
}

fn shown(pickle: &[u8]) -> String {
    format!("{:?}", Graph::decode(pickle).unwrap().root())
}

#[test]
fn what_cpython_wrote_decodes_the_same_again() {
    let mut decoder = Decoder::new();
    for case in Case::all() {
        let bytes = case.bytes();
        let graph = decoder.decode_with_buffers(&bytes, BUFFERS).unwrap();
        let again = encode(graph.root()).unwrap();
        assert_eq!(again[..2], [0x80, 5]);
        if !(case.python == 2 && format!("{graph:?}").contains("py2") || case.name == "long_bytes")
        {
            let again = Graph::decode(&again).unwrap();
            assert_eq!(again.root(), graph.root(), "{case:?}");
        }
    }
}

#[test]
fn python_2_strings_become_str_if_ascii() {
    let graph = Graph::decode(b"U\x01aU\x02\xc3\xa9\x86.").unwrap();
    let again = encode(graph.root()).unwrap();
    assert_eq!(shown(&again), r#"("a", b"\xc3\xa9")"#);
}

#[test]
fn what_is_shared_is_written_once() {
    let graph = build(|b| {
        let large = [
            b.str(&"x".repeat(1000)),
            b.bytes(&[1; 1000]),
            b.big_int(&[1; 1000]),
        ];
        let leaf = b.list(large.repeat(100));
        (0..40).fold(leaf, |half, _| b.tuple([half, half]))
    });
    let graph = graph.unwrap();
    let pickle = encode(graph.root()).unwrap();
    assert!(pickle.len() < 4000, "{} bytes", pickle.len());
    assert_eq!(Graph::decode(&pickle).unwrap().root(), graph.root());
}

#[test]
fn a_tuple_that_every_element_leads_back_to_is_bounded() {
    let b = GraphBuilder::new().with_limits(Limits::new().with_max_expansion(0));
    let lists = Vec::from_iter((0..1000).map(|_| b.list([])));
    let tuple = b.tuple(lists.clone());
    lists.into_iter().for_each(|list| b.append(list, tuple));
    let error = encode(b.finish(tuple).unwrap().root()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit);
}

#[test]
fn what_cpython_cannot_load_is_refused_with_its_path() {
    type Make = fn(&GraphBuilder) -> Node;
    let cases: [(Make, &str); 7] = [
        (
            |b| b.dict([(b.list([]), b.none())]),
            "a dict key cannot be a list",
        ),
        (
            |b| b.dict([(b.tuple([b.tuple([b.set([])])]), b.none())]),
            "a dict key cannot be a tuple that holds a set",
        ),
        (
            |b| b.set([b.int(1), b.bytearray(b"")]),
            "a set member cannot be a bytearray",
        ),
        (
            |b| b.frozenset([b.dict([])]),
            "a set member cannot be a dict",
        ),
        (
            |b| b.set([b.call(b.global("collections", "deque"), [])]),
            "a set member cannot be a deque",
        ),
        (
            |b| {
                let ordered = b.call(b.global("collections", "OrderedDict"), []);
                b.insert(ordered, b.list([]), b.none());
                ordered
            },
            "a dict key cannot be a list",
        ),
        (
            |b| b.call(b.int(1), []),
            "Python cannot call a value of type int",
        ),
    ];
    for (make, cause) in cases {
        let graph = build(|b| b.instance("m", "C", [("rows", b.list([b.none(), make(b)]))]));
        let mut out = b"kept".to_vec();
        let result = Encoder::new().encode(graph.unwrap().root(), &mut out);
        let message = result.unwrap_err().to_string();
        assert!(
            message.starts_with(&format!("at rows[1]: {cause}")),
            "{message}"
        );
        assert_eq!(out, b"kept");
    }
}

#[test]
fn misused_nodes_fail_the_graph() {
    let other = GraphBuilder::new();
    let (text, list) = (other.str("ab"), other.list([]));
    let results = [
        build(|b| b.tuple([b.bytes(b"\xff\xff"), text])),
        build(|_| list),
        build(|b| b.call(list, [])),
        build(|b| {
            b.append(list, b.none());
            b.none()
        }),
        build(|b| {
            b.insert(b.list([]), b.none(), b.none());
            b.none()
        }),
    ];
    for result in results {
        assert_eq!(result.unwrap_err().kind(), ErrorKind::InvalidArgument);
    }
}

#[test]
fn built_graphs_obey_their_limits() {
    let limits = Limits::new();
    for limits in [limits.with_max_depth(5), limits.with_max_nodes(5)] {
        let b = GraphBuilder::new().with_limits(limits);
        let root = (0..10).fold(b.none(), |inner, _| b.list([inner]));
        assert_eq!(b.finish(root).unwrap_err().kind(), ErrorKind::Limit);
    }
}

fn serialize(value: &impl Serialize) -> Result<String> {
    let mut out = Vec::new();
    Encoder::new().serialize(value, &mut out)?;
    Ok(shown(&out))
}

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
enum Shape {
    Dot,
    Circle(u8),
    Line(u8, u8),
    Square { side: u8 },
}

#[test]
fn serde_types_become_their_python_kin() {
    #[derive(Serialize)]
    struct Unit;
    #[derive(Serialize)]
    struct Meters(f32);

    let shapes = [
        Shape::Dot,
        Shape::Circle(1),
        Shape::Line(1, 2),
        Shape::Square { side: 3 },
    ];
    assert_eq!(
        serialize(&shapes.as_slice()).unwrap(),
        r#"["Dot", {"Circle": 1}, {"Line": [1, 2]}, {"Square": {"side": 3}}]"#
    );
    let bytes = serde_bytes::Bytes::new(b"\xff");
    let mixed = (Unit, (), Meters(0.5), 'é', bytes, vec![1_u8], [0_u8; 0]);
    assert_eq!(
        serialize(&mixed).unwrap(),
        r#"(None, None, 0.5, "é", b"\xff", [1], ())"#
    );
    let ints = (i128::MIN, u128::MAX, -1_i128, u64::MAX, i64::MIN, -128_i8);
    assert_eq!(serialize(&ints).unwrap(), format!("{ints:?}"));
    let keys = BTreeMap::from([((1, Some(Shape::Dot)), true)]);
    assert_eq!(serialize(&keys).unwrap(), r#"{(1, "Dot"): True}"#);
}

#[test]
fn unhashable_serde_keys_are_refused_with_their_path() {
    fn refusal(key: impl Serialize + Ord) -> String {
        let maps = vec![BTreeMap::new(), BTreeMap::from([(key, 0)])];
        let value = BTreeMap::from([("a b", BTreeMap::from([(7, maps)]))]);
        serialize(&value).unwrap_err().to_string()
    }
    let at = |what| {
        format!(r#"at ["a b"][7][1]: a dict key cannot be {what}, which Python cannot hash"#)
    };
    assert_eq!(refusal(vec![1]), at("a list"));
    assert_eq!(refusal(Some(BTreeSet::from([1]))), at("a list"));
    assert_eq!(refusal(Shape::Line(1, 2)), at("a dict"));
    assert_eq!(
        refusal((1, (Shape::Circle(1),))),
        at("a tuple that holds a dict")
    );
}

#[test]
fn a_failing_serialize_gets_its_path() {
    struct Fails;
    impl Serialize for Fails {
        fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
            Err(serde::ser::Error::custom("no"))
        }
    }
    #[derive(Serialize)]
    enum Outer {
        Variant { field: (u8, Fails) },
    }
    let error = serialize(&Outer::Variant { field: (0, Fails) }).unwrap_err();
    assert_eq!(error.to_string(), "at Variant.field[1]: no");
}

#[test]
fn serde_recursion_is_bounded() {
    struct Endless {
        nests: bool,
    }
    impl Serialize for Endless {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            match self.nests {
                true => serializer.collect_seq([self]),
                false => serializer.serialize_some(self),
            }
        }
    }
    for nests in [true, false] {
        let error: Error = serialize(&Endless { nests }).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Limit);
    }
    let mut encoder = Encoder::new().with_limits(Limits::new().with_max_serde_depth(2));
    encoder.serialize(&[[1]], &mut Vec::new()).unwrap();
    encoder.serialize(&[[[1]]], &mut Vec::new()).unwrap_err();
}

/// A step in building a graph. Indices pick among the nodes made so far.
#[derive(Clone, Debug)]
enum Step {
    Int(i128),
    Float(f64),
    Str(String),
    Bytes(Vec<u8>),
    Tuple(Vec<Index>),
    Call(Vec<Index>),
    List,
    Dict,
    /// Puts the second into the first, which is how cycles come about.
    Put(Index, Index),
}

fn step() -> impl Strategy<Value = Step> {
    let picks = || prop::collection::vec(any::<Index>(), 0..6);
    prop_oneof![
        1 => (any::<i128>(), 0..128).prop_map(|(int, shift)| Step::Int(int >> shift)),
        1 => any::<f64>().prop_map(Step::Float),
        1 => any::<String>().prop_map(Step::Str),
        1 => prop::collection::vec(any::<u8>(), 0..300).prop_map(Step::Bytes),
        2 => picks().prop_map(Step::Tuple),
        2 => picks().prop_map(Step::Call),
        1 => Just(Step::List),
        1 => Just(Step::Dict),
        6 => any::<(Index, Index)>().prop_map(|(into, what)| Step::Put(into, what)),
    ]
}

fn follow(b: &GraphBuilder, steps: &[Step]) -> Node {
    let mut nodes = vec![b.list([])];
    let mut mutable = vec![(nodes[0], &Step::List)];
    for step in steps {
        let pick = |index: &Index| *index.get(&nodes);
        let node = match step {
            Step::Int(int) => b.int(*int),
            Step::Float(float) => b.float(*float),
            Step::Str(text) => b.str(text),
            Step::Bytes(bytes) => b.bytes(bytes),
            Step::Tuple(items) => b.tuple(items.iter().map(pick)),
            Step::Call(args) => b.call(b.global("m", "f"), args.iter().map(pick)),
            Step::List => b.list([]),
            Step::Dict => b.dict([]),
            Step::Put(into, what) => {
                match *into.get(&mutable) {
                    (list, Step::List) => b.append(list, pick(what)),
                    (dict, Step::Dict) => b.insert(dict, b.int(nodes.len() as u64), pick(what)),
                    (object, _) => b.set_state(object, pick(what)),
                }
                continue;
            }
        };
        if matches!(step, Step::List | Step::Dict | Step::Call(_)) {
            mutable.push((node, step));
        }
        nodes.push(node);
    }
    b.tuple(nodes.into_iter().rev())
}

/// Decoding may fail. What decodes can be shown and compared, and what then encodes is stable.
fn survive(bytes: &[u8]) {
    let mut decoder = Decoder::new();
    let graph = match decoder.decode_with_buffers(bytes, BUFFERS) {
        Ok(graph) => graph,
        Err(error) => return assert!(error.offset().unwrap() <= bytes.len() as u64),
    };
    assert!(!format!("{graph:?}").is_empty());
    let copy = build(|b| b.copy(graph.root())).unwrap();
    assert_eq!(copy.root(), graph.root());
    if let Ok(first) = encode(graph.root()) {
        let second = encode(Graph::decode(&first).unwrap().root()).unwrap();
        assert_eq!(shown(&first), shown(&second));
    }
}

/// Instructions that often fit together, which random bytes seldom do.
#[rustfmt::skip]
const INSTRUCTIONS: &[&[u8]] = &[
    b"(", b"(", b"N", b"]", b"}", b")", b"\x8f", b"2", b"2", b"0", b"1", b"a", b"e", b"s", b"u",
    b"\x90", b"\x91", b"t", b"l", b"d", b"\x85", b"\x86", b"\x94", b"h\0", b"h\x01", b"q\x01",
    b"R", b"b", b"o", b"Q", b"\x81", b"\x92", b"\x97", b"\x98", b"U\x01a", b"\x82\x01",
    b"ca\nb\n", b"ca\nb\n)R", b"cbuiltins\nset\n",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_graph_survives_a_round_trip(steps in prop::collection::vec(step(), 0..30)) {
        let graph = build(|b| follow(b, &steps)).unwrap();
        let pickle = encode(graph.root()).unwrap();
        let again = Graph::decode(&pickle).unwrap();
        prop_assert_eq!(again.root(), graph.root());
        // Equal values may differ in what they share, but then their pickles do.
        prop_assert_eq!(&encode(again.root()).unwrap(), &pickle);
    }

    #[test]
    fn serde_pickle_reads_back_what_is_serialized(
        value in any::<(Option<i64>, u32, String, BTreeMap<i16, (bool, char)>)>(),
    ) {
        let mut pickle = Vec::new();
        Encoder::new().serialize(&value, &mut pickle).unwrap();
        prop_assert_eq!(value, serde_pickle::from_slice(&pickle, Default::default()).unwrap());
    }

    #[test]
    fn arbitrary_bytes_never_panic(bytes in any::<Vec<u8>>()) {
        survive(&bytes);
    }

    #[test]
    fn arbitrary_instructions_never_panic(
        instructions in prop::collection::vec(select(INSTRUCTIONS), 0..60),
    ) {
        // Those that fail are left out, so that the rest get to run.
        let mut bytes = Vec::new();
        for instruction in instructions {
            let longer = [&bytes, instruction, b"N."].concat();
            if Decoder::new().decode_with_buffers(&longer, BUFFERS).is_ok() {
                bytes.extend(instruction);
            }
        }
        survive(&[&bytes[..], b"."].concat());
        survive(&[b"(", &bytes[..], b"t."].concat());
    }
}

#[test]
fn damaged_pickles_never_panic() {
    for bytes in Case::all().iter().map(Case::bytes) {
        for at in 0..bytes.len().min(100) {
            for flip in [0x01, 0x80] {
                let mut damaged = bytes.clone();
                damaged[at] ^= flip;
                survive(&damaged);
            }
        }
    }
}
