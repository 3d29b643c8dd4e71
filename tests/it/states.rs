//! What serde and display make of states and keys in which one value could hide another.
//!
//! `python-interop/tests/test_hidden_values.py` compares the other consumers with CPython.

use std::collections::BTreeMap;

use arrow_pickle::pickle::Graph;

const NAMESPACE: &[u8] = b"\x80\x04\x8c\x08argparse\x8c\x09Namespace\x93)\x81";

#[test]
fn two_builds_are_both_applied() {
    // CPython loads `Namespace(a=3, b=2)`.
    let cell = [
        NAMESPACE,
        b"}\x8c\x01aK\x01sb}(\x8c\x01bK\x02\x8c\x01aK\x03ub.",
    ]
    .concat();
    let graph = Graph::decode(&cell).unwrap();
    assert_eq!(graph.root().to_string(), "Namespace(a=3, b=2)");
    let attributes: BTreeMap<String, u8> = graph.root().deserialize().unwrap();
    assert_eq!(attributes, [("a".into(), 3), ("b".into(), 2)].into());
}

#[test]
fn states_that_are_not_all_attributes_are_all_shown() {
    let cell = [NAMESPACE, b"K\x01b}\x8c\x01aK\x02sb."].concat();
    let shown = Graph::decode(&cell).unwrap().root().to_string();
    assert_eq!(shown, "Namespace(__states__=(None, 1, None, {'a': 2}))");
}

#[test]
fn two_dicts_with_one_key_stay_a_state() {
    #[derive(serde::Deserialize)]
    struct Stats {
        #[serde(rename = "__state__")]
        state: [BTreeMap<String, u8>; 2],
    }
    let cell = [NAMESPACE, b"}\x8c\x01aK\x01s}\x8c\x01aK\x02s\x86b."].concat();
    let graph = Graph::decode(&cell).unwrap();
    assert_eq!(
        graph.root().to_string(),
        "Namespace(__state__=({'a': 1}, {'a': 2}))"
    );
    let Stats { state } = graph.root().deserialize().unwrap();
    assert_eq!(state.map(|dict| dict["a"]), [1, 2]);
}
