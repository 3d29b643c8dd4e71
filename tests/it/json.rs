//! Reading JSON, and the tagged form.

use arrow_pickle::json::{Options, Reader, Writer, to_string};
use arrow_pickle::pickle::Graph;
use arrow_pickle::tensor::DType;
use arrow_pickle::{ErrorKind, Limits};
use proptest::prelude::*;

use crate::support::data;

fn tagged(graph: &Graph<'_>) -> Vec<u8> {
    let (mut writer, mut text) = (Writer::new(Options::new().with_tagged(true)), Vec::new());
    writer.write(graph.root(), &mut text).unwrap();
    text
}

/// CPython's pickles, each with its tagged form.
fn fixture() -> Vec<(Vec<u8>, String)> {
    let lines = std::fs::read_to_string(data("json/tagged_v1.jsonl")).unwrap();
    let cell = |line: &str| {
        let (hex, text) = line
            .strip_prefix(r#"{"pickle":""#)?
            .split_once(r#"","obj":"#)?;
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        let pickle = (0..hex.len()).step_by(2).map(byte).collect();
        Some((pickle, text.strip_suffix('}')?.to_owned()))
    };
    lines.lines().map(|line| cell(line).unwrap()).collect()
}

#[test]
fn version_1_of_the_tagged_form_reads_as_the_original_pickles() {
    let (mut reader, cells) = (Reader::new().with_trusted(true), fixture());
    assert_eq!(cells.len(), 8);
    for (pickle, text) in cells {
        let original = Graph::decode(&pickle).unwrap();
        assert_eq!(
            reader.read(text.as_bytes()).unwrap().root(),
            original.root()
        );
        assert_eq!(tagged(&original), text.as_bytes());
    }
}

#[test]
fn depth_does_not_use_the_call_stack() {
    let text = "[".repeat(100_000) + &"]".repeat(100_000);
    let mut reader = Reader::new();
    let again = tagged(&reader.read(text.as_bytes()).unwrap());
    assert_eq!(
        to_string(reader.read(&again).unwrap().root()).unwrap(),
        text
    );

    let mut shallow = Reader::new().with_limits(Limits::new().with_max_depth(2));
    assert!(shallow.read(b"[[1]]").is_ok());
    assert_eq!(
        shallow.read(b"[[[1]]]").unwrap_err().kind(),
        ErrorKind::Limit
    );
}

#[test]
fn bare_lists_get_the_dtype_that_numpy_gives_them() {
    let cases: [(&str, DType, &[usize]); 7] = [
        ("[true]", DType::Bool, &[1]),
        ("[[1, true]]", DType::Int64, &[1, 2]),
        ("[18446744073709551615]", DType::UInt64, &[1]),
        ("[-1, 18446744073709551615]", DType::Float64, &[2]),
        ("[1, NaN]", DType::Float64, &[2]),
        ("[[], []]", DType::Float64, &[2, 0]),
        ("7", DType::Int64, &[]),
    ];
    for (text, dtype, shape) in cases {
        let tensor = Reader::new().read_tensor(text.as_bytes()).unwrap();
        assert_eq!((tensor.dtype(), tensor.shape()), (&dtype, shape), "{text}");
    }
    for ragged in ["[[1], [2, 3]]", "[1, [2]]", "[[1], 2]"] {
        assert!(Reader::new().read_tensor(ragged.as_bytes()).is_err());
    }
}

#[test]
fn raw_elements_are_read_in_their_byte_order() {
    let text = br#"{"__muutils_format__": "numpy.ndarray:array_b64_meta", "data": "AAEAAg==",
                    "shape": [2], "dtype": ">i2", "n_elements": 2}"#;
    let tensor = Reader::new().read_tensor(text).unwrap();
    assert_eq!(tensor.to_vec::<i16>().unwrap(), [1, 2]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(1000)
    })]

    #[test]
    fn damaged_text_is_refused_or_is_json(cell in 0..8_usize, at: usize, byte in b' '..b'~') {
        let mut text = fixture().swap_remove(cell).1.into_bytes();
        let at = at % text.len();
        text[at] = byte;
        if Reader::new().read(&text).is_ok() {
            prop_assert!(serde_json::from_slice::<serde::de::IgnoredAny>(&text).is_ok());
        }
    }
}
