//! The decoder, on pickles from `python-interop/tools/make_pickles.py` and on bad input.

use std::collections::BTreeSet;

use arrow_pickle::pickle::{Construction, Decoder, Encoder, Graph, GraphBuilder, Kind, Value};
use arrow_pickle::{Error, ErrorKind, Limits};
use serde::Deserialize;

use crate::support::data;

/// The out-of-band buffers of the case `buffers`.
pub(crate) const BUFFERS: &[&[u8]] = &[b"rw", b"ro"];

#[derive(Debug, Deserialize)]
pub(crate) struct Case {
    pub(crate) name: String,
    pub(crate) python: u8,
    protocol: u8,
    opcodes: Vec<String>,
    hex: String,
}

impl Case {
    pub(crate) fn all() -> Vec<Self> {
        serde_json::from_slice(&std::fs::read(data("pickles.json")).unwrap()).unwrap()
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        let byte = |at| u8::from_str_radix(&self.hex[at..at + 2], 16).unwrap();
        (0..self.hex.len()).step_by(2).map(byte).collect()
    }
}

fn item(value: Value<'_>, index: usize) -> Value<'_> {
    value.as_sequence().unwrap().get(index).unwrap()
}

fn check(case: &Case, value: Value<'_>) {
    let expected = match (case.name.as_str(), case.python) {
        ("constants", _) => "[None, True, False]",
        ("ints", _) => {
            "[0, 255, 256, 65536, -1, -2147483648, 2147483648, 9223372036854775807, \
             -9223372036854775808, 9223372036854775808, -1000000000000000000000000000000]"
        }
        ("floats", _) => "[1.5, -0.0, 1e300, inf, NaN]",
        ("text", _) => r#"["", "café 東 🦀", "a\\b\n\\u0041", "lone \u{d800}"]"#,
        ("bytes", 2) => r#"[py2"", py2"\x00\xff\'\"\\\n", bytearray(b"a\xff")]"#,
        ("bytes", _) => r#"[b"", b"\x00\xff\'\"\\\n", bytearray(b"a\xff")]"#,
        ("tuples", _) => "[(), (1), (1, 2), (1, 2, 3), (1, 2, 3, 4)]",
        ("containers", _) => "[[], [1], {}, {1: 2}, {1: 2, 3: 4}, set(1, 2), frozenset(3), set()]",
        ("global", _) => "[builtins.len, collections.deque, builtins.str]",
        ("extensions", _) => "[extension(7), extension(700), extension(70000)]",
        ("persistent", 2) if case.protocol > 0 => r#"[persistent(py2"key")]"#,
        ("persistent", _) => r#"[persistent("key")]"#,
        ("instance", 2) => r#"__main__.Point() state {py2"x": 1}"#,
        ("instance", _) => r#"__main__.Point() state {"x": 1}"#,
        ("keywords", _) => r#"__main__.Keywords(1) kwargs {"k": 2}"#,
        ("filled", _) => {
            "[collections.deque() items [1, 2], collections.OrderedDict() entries {2: 1, 1: 2}]"
        }
        ("buffers", _) => r#"[bytearray(b"rw"), b"ro"]"#,
        ("dup", _) => "(1, 1)",
        ("lengths_of_8_bytes", _) => r#"("a", b"b")"#,
        ("classic", _) => {
            let construction = value.as_object().unwrap().construction();
            assert_eq!(construction, Construction::Classic);
            "__main__.Classic(1, 2) state {}"
        }
        ("long_text", _) => return assert_eq!(value.as_str().unwrap(), "x".repeat(256)),
        ("long_bytes", _) => {
            return assert_eq!(value.as_bytes().unwrap(), [b'x'; 256]);
        }
        ("huge_int", _) => {
            let Kind::BigInt(int) = value.kind() else {
                panic!("{case:?} gave {value:?}")
            };
            return assert_eq!(int.as_le_bytes(), [&[0; 262][..], &[0xf0]].concat());
        }
        ("short_cycle" | "long_cycle", _) => {
            return assert_eq!(item(item(value, 0), 0).id(), value.id(), "{case:?}");
        }
        ("large_memo", _) => {
            let id = |index| item(value, index).id();
            assert_ne!(id(0), id(256));
            return assert_eq!((id(257), id(258)), (id(0), id(256)));
        }
        _ => panic!("nothing is expected of {case:?}"),
    };
    assert_eq!(format!("{value:?}"), expected, "{case:?}");
}

#[test]
fn reads_every_opcode_as_cpython_writes_it() {
    let mut decoder = Decoder::new();
    let mut opcodes = BTreeSet::new();
    for case in Case::all() {
        let bytes = case.bytes();
        let graph = decoder.decode_with_buffers(&bytes, BUFFERS).unwrap();
        check(&case, graph.root());
        opcodes.extend(case.opcodes);
    }
    assert_eq!(opcodes.len(), 68, "{opcodes:?}");
}

#[test]
fn every_truncation_is_an_error_with_its_offset() {
    let mut decoder = Decoder::new();
    for case in Case::all() {
        let bytes = case.bytes();
        for len in 0..bytes.len() {
            let error = decoder
                .decode_with_buffers(&bytes[..len], BUFFERS)
                .unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Malformed, "{error}");
            assert!(error.to_string().contains("cut short"), "{error}");
            assert!(error.offset().unwrap() <= len as u64, "{error}");
        }
    }
}

#[test]
fn malformed_pickles_name_the_byte_and_the_cause() {
    let cases: &[(&[u8], u64, &str)] = &[
        (b"N\xff", 1, "0xff is not a pickle opcode"),
        (b"\x80\x06N.", 0, "protocol 6"),
        (b".", 0, "too few values"),
        (b"N(.", 2, "too few values"),
        (b"N(N\x86.", 3, "too few values"),
        (b"]Ne.", 2, "no MARK"),
        (b"}(Nu.", 3, "a key has no value"),
        (b")Na.", 2, "type tuple"),
        (b"]Nb.", 2, "type list"),
        (b"Nh\x05.", 1, "no entry 5"),
        (b"\x8c\x01\xff.", 0, "not UTF-8"),
        (b"NN\x93.", 2, "must be strings"),
        (b"ca\nb\nNR.", 6, "not a tuple"),
        (b"ca\nb\n)N\x92.", 7, "not a dict"),
        (b"\x82\x00.", 0, "must be positive"),
        (b"I1x\n.", 0, "not a valid number"),
        (b"Sabc\n.", 0, "not quoted"),
        (b"V\\u12\n.", 0, "escape"),
        (b"N\x98.", 1, "not a buffer"),
    ];
    for &(bytes, offset, cause) in cases {
        let error = Graph::decode(bytes).unwrap_err();
        let found = (error.kind(), error.offset());
        assert_eq!(found, (ErrorKind::Malformed, Some(offset)), "{error}");
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_length_past_the_end_is_refused() {
    for opcode in *b"BTX\x8b\x8d\x8e\x95\x96" {
        let bytes = [&[b'N', opcode][..], &[0xff; 8], b"."].concat();
        let error = Graph::decode(&bytes).unwrap_err();
        assert_eq!(error.offset(), Some(1));
        assert!(error.to_string().contains("cut short"), "{error}");
    }
}

#[test]
fn a_missing_buffer_is_an_error() {
    let mut decoder = Decoder::new();
    let error = decoder
        .decode_with_buffers(b"\x80\x05\x97\x97\x86.", &[b"one"])
        .unwrap_err();
    let found = (error.kind(), error.offset());
    assert_eq!(found, (ErrorKind::InvalidArgument, Some(3)));
}

#[test]
fn payloads_are_borrowed_and_bytes_after_stop_are_kept() {
    let bytes = b"\x8c\x02hi.rest";
    let graph = Graph::decode(bytes).unwrap();
    assert_eq!(graph.root().as_str().unwrap().as_ptr(), bytes[2..].as_ptr());
    assert_eq!(graph.trailing_bytes(), b"rest");
}

fn assert_past(error: &Error, option: &str) {
    assert_eq!(error.kind(), ErrorKind::Limit, "{error}");
    assert!(error.to_string().contains(option), "{error}");
}

fn nested_lists(depth: usize) -> Vec<u8> {
    [b"]".repeat(depth), b"a".repeat(depth - 1), b".".to_vec()].concat()
}

fn nested_tuples(depth: usize) -> Vec<u8> {
    [&b"N"[..], &b"\x85".repeat(depth), b"."].concat()
}

#[test]
fn each_limit_refuses_what_the_default_takes() {
    let limits = Limits::new();
    // One list of 100 members, made into a set 1,000 times.
    let sets = [
        &b"c__builtin__\nset\nq\x00]("[..],
        &b"K\x01".repeat(100),
        b"e\x85q\x01",
        &b"h\x00h\x01R0".repeat(1000),
        b".",
    ];
    let cases = [
        (limits.with_max_depth(9), nested_lists(10), "max_depth"),
        (limits.with_max_depth(9), nested_tuples(10), "max_depth"),
        (limits.with_max_nodes(5), b"(NNNNNNl.".to_vec(), "max_nodes"),
        (limits.with_max_expansion(0), sets.concat(), "max_expansion"),
        (
            limits.with_max_int_digits(20),
            b"L100000000000000000000L\n.".to_vec(),
            "max_int_digits",
        ),
    ];
    for (limits, bytes, option) in cases {
        Graph::decode(&bytes).unwrap();
        let error = Decoder::new().with_limits(limits).into_graph(&bytes);
        assert_past(&error.unwrap_err(), option);
    }
    let mut decoder = Decoder::new().with_limits(limits.with_max_depth(9));
    decoder.decode(&nested_lists(9)).unwrap();
    decoder.decode(&nested_tuples(9)).unwrap();
}

#[test]
fn a_million_levels_are_past_the_default_limit() {
    let million = 1_000_000;
    let marks = b"(".repeat(million);
    for bytes in [nested_lists(million), nested_tuples(million), marks] {
        let error = Graph::decode(&bytes).unwrap_err();
        assert_past(&error, "max_depth");
        assert!(error.offset().is_some());
    }
}

#[test]
fn a_huge_integer_decodes_but_is_not_printed() {
    let bytes = [&b"\x8b\x00\x00\x10\x00"[..], &vec![1; 1 << 20], b"."].concat();
    let graph = Graph::decode(&bytes).unwrap();
    assert_past(&graph.root().to_decimal().unwrap_err(), "max_int_digits");
}

#[test]
fn a_memo_index_is_only_a_name() {
    let graph = Graph::decode(b"]r\x00\x00\x00\x30j\x00\x00\x00\x30\x86.").unwrap();
    assert_eq!(item(graph.root(), 0).id(), item(graph.root(), 1).id());
    let error = Graph::decode(b"Nr\xff\xff\xff\xff.").unwrap_err();
    assert_past(&error, "max_nodes");
}

#[test]
fn depth_does_not_use_the_call_stack() {
    let walk = || {
        let depth = 30_000;
        let calls = [&b"ca\nb\n"[..], &b")R".repeat(depth), b"."].concat();
        for bytes in [nested_lists(depth), nested_tuples(depth), calls] {
            let graph = Graph::decode(&bytes).unwrap();
            assert!(format!("{graph:?}").contains(".."));
            let builder = GraphBuilder::new();
            let root = builder.copy(graph.root());
            let copy = builder.finish(root).unwrap();
            let mut again = Vec::new();
            Encoder::new().encode(copy.root(), &mut again).unwrap();
            assert_eq!(Graph::decode(&again).unwrap().root(), graph.root());
        }
    };
    let thread = std::thread::Builder::new().stack_size(128 << 10);
    thread.spawn(walk).unwrap().join().unwrap();
}

#[test]
fn equality_sees_any_difference() {
    let pickles: &[&[u8]] = &[
        b"K\x01.",
        b"\x88.",
        b"F1.0\n.",
        b"].",
        b").",
        b"]K\x01a.",
        b"]K\x02a.",
        b"]2a.",
        b"ca\nb\n.",
        b"ca\nc\n.",
        b"ca\nb\n)R.",
        b"ca\nb\n)\x81.",
        b"ca\nb\n)RNb.",
        b"ca\nb\n)RNa.",
    ];
    for left in pickles {
        for right in pickles {
            let (a, b) = (Graph::decode(left).unwrap(), Graph::decode(right).unwrap());
            assert_eq!(a.root() == b.root(), left == right, "{a:?} and {b:?}");
        }
    }
}
