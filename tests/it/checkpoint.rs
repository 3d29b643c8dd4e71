//! Torch checkpoints. `make_checkpoint_fixtures.py` writes those that are not in the corpus.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, RecordBatch};
use arrow_pickle::checkpoint::{
    Checkpoint, CheckpointOptions, NamedTensor, TensorReader, is_checkpoint,
};
use arrow_pickle::pickle::Value;
use arrow_pickle::python::View;
use arrow_pickle::{Error, ErrorKind, Limits, OnError};
use serde_json::{Value as Json, json};

use crate::corpus_arrays::torch_text;
use crate::corpus_text::describe;
use crate::support::data;
use crate::tensor_text::hex;

fn fixture(name: &str) -> PathBuf {
    data(&format!("checkpoint/{name}.pt"))
}

fn tensors(name: &str) -> Vec<NamedTensor> {
    Checkpoint::open(fixture(name)).unwrap().tensors().unwrap()
}

fn names(tensors: &[NamedTensor]) -> Vec<&str> {
    tensors.iter().map(NamedTensor::name).collect()
}

fn entries(mapping: Value<'_>) -> impl Iterator<Item = (Value<'_>, Value<'_>)> {
    mapping
        .as_dict()
        .unwrap_or_else(|| mapping.as_object().unwrap().entries())
        .iter()
}

fn class_name(module: Value<'_>) -> &str {
    module
        .as_object()
        .unwrap()
        .callable()
        .as_global()
        .unwrap()
        .name()
}

/// Checks the classes in a module's `repr`, which has `(name): Class(settings)` for each child.
fn check_module(module: Value<'_>, repr: &str) {
    assert!(repr.starts_with(class_name(module)));
    let attributes = module
        .as_object()
        .unwrap()
        .state()
        .unwrap()
        .as_dict()
        .unwrap();
    let children = Vec::from_iter(entries(attributes.get("_modules").unwrap()));
    assert_eq!(children.len(), repr.matches("): ").count());
    for (name, child) in children {
        assert!(repr.contains(&format!(
            "({}): {}(",
            name.as_str().unwrap(),
            class_name(child)
        )));
    }
}

#[test]
fn every_line_of_the_corpus_holds_in_the_graph_and_in_the_list() {
    for name in [
        "dtypes",
        "legacy",
        "optimizer",
        "shared_storage",
        "state_dict",
        "whole_module",
    ] {
        let path = data(&format!("corpus/torch/{name}.pt"));
        assert!(is_checkpoint(&path).unwrap());
        let checkpoint = Checkpoint::open(&path).unwrap();
        let graph = checkpoint.graph().unwrap();
        let mut listed = checkpoint.tensors().unwrap().into_iter();
        for line in fs::read_to_string(path.with_extension("expected.txt"))
            .unwrap()
            .lines()
        {
            let (place, expected) = line.split_once('=').unwrap();
            let keys = Vec::from_iter(
                place
                    .split('[')
                    .skip(1)
                    .map(|key| key.trim_end_matches(']')),
            );
            if place == "top" {
                check_module(graph.root(), expected);
            } else if place.starts_with("top[") {
                let value = keys.iter().fold(graph.root(), |mapping, key| {
                    entries(mapping)
                        .find(|(found, _)| describe(*found) == *key)
                        .unwrap()
                        .1
                });
                assert_eq!(describe(value), expected, "{name}: {place}");
            }
            if expected.starts_with("Tensor(") {
                let named = listed.next().unwrap();
                assert_eq!(named.name(), keys.join(".").replace('\'', ""));
                assert_eq!(
                    torch_text("Tensor", &named.tensor().unwrap()),
                    expected,
                    "{name}: {place}"
                );
            }
        }
        assert!(listed.next().is_none(), "{name}");
    }
}

#[test]
fn tensors_are_named_and_packed_as_torch_has_them() {
    for name in ["module", "nested", "nested_legacy", "bare", "unreadable"] {
        let path = fixture(&format!("real/{name}"));
        let expected = fs::read_to_string(path.with_extension("jsonl")).unwrap();
        let expected = Vec::from_iter(expected.lines().map(|line| line.parse::<Json>().unwrap()));
        let listed = Checkpoint::open(path).unwrap().tensors().unwrap();
        assert_eq!(
            names(&listed),
            Vec::from_iter(
                expected
                    .iter()
                    .map(|facts| &facts["name"])
                    .flat_map(Json::as_str)
            )
        );
        for (named, expected) in listed.iter().zip(expected) {
            if let Some(kind) = expected["unreadable"].as_str() {
                assert!(named.unreadable().unwrap().contains(kind));
                assert_eq!(named.tensor().unwrap_err().kind(), ErrorKind::Unsupported);
                continue;
            }
            let found = json!({
                "name": named.name(),
                "dtype": named.dtype().unwrap().to_string(),
                "shape": named.shape(),
                "packed": hex(&named.tensor().unwrap().to_packed_bytes().unwrap()),
            });
            assert_eq!(found, expected);
        }
    }
}

#[test]
fn what_a_state_dict_leaves_out_is_marked() {
    let mut listed = tensors("real/module");
    listed.retain(NamedTensor::is_auxiliary);
    assert_eq!(names(&listed), ["cache", "scale"]);
}

/// Checks that each file of a folder is refused with its message, and no two with the same.
fn check_refusals(folder: &str, options: CheckpointOptions, messages: &[(&str, &str)]) {
    assert_eq!(
        fs::read_dir(data("checkpoint").join(folder))
            .unwrap()
            .count(),
        messages.len()
    );
    let mut seen = HashSet::new();
    for (name, message) in messages {
        let path = fixture(&format!("{folder}/{name}"));
        let error = options
            .open(&path)
            .and_then(|checkpoint| checkpoint.verify())
            .expect_err(name);
        assert_eq!(
            (error.kind(), error.file()),
            (ErrorKind::Malformed, Some(&*path))
        );
        assert!(error.to_string().contains(message), "{error}");
        assert!(seen.insert(message) || name.starts_with("1_root"), "{name}");
    }
}

#[test]
fn each_broken_rule_has_its_own_message() {
    let messages = [
        ("1_no_pickle", "rule 1: no member is named"),
        ("1_root_is_dots", "rule 1: no member is named"),
        ("1_root_is_nested", "rule 1: no member is named"),
        ("1_two_roots", "rule 1: more than one folder"),
        (
            "1_pickle_twice",
            "rule 1: the member data.pkl occurs more than once",
        ),
        ("2_big_endian", "rule 2: the member byteorder does not read"),
        (
            "2_byteorder_twice",
            "rule 2: the member byteorder occurs more than once",
        ),
        ("2_pickle_crc", "rule 2: the member data.pkl fails its CRC"),
        ("2_storage_crc", "rule 2: the member data/0 fails its CRC"),
        (
            "3_extension_code",
            "byte 2: checkpoint rule 3: the opcode EXT1",
        ),
        ("3_no_stop", "rule 3: the pickle is cut short"),
        (
            "5_six_items",
            "rule 5: a persistent id is not a tuple of five",
        ),
        (
            "5_not_storage",
            "rule 5: a persistent id does not start with",
        ),
        (
            "5_unknown_class",
            "rule 5: a persistent id names collections.Counter",
        ),
        ("5_location", "rule 5: a persistent id has a location"),
        ("5_bool_count", "rule 5: a persistent id has a count"),
        ("6_key_is_path", "rule 6: the storage key \"../0\" is not"),
        ("6_key_is_empty", "rule 6: the storage key \"\" is not"),
        ("6_key_disagrees", "rule 6: the storage key \"0\" repeats"),
        ("7_missing", "rule 7: the member data/0 is missing"),
        ("7_twice", "rule 7: the member data/0 occurs more than once"),
        ("7_wrong_size", "rule 7: the member data/0 has 15 bytes"),
        (
            "7_stores_less",
            "rule 7: the member data/0 declares 16 bytes and stores 8",
        ),
        (
            "7_inflates_too_far",
            "rule 7: the member data/0 does not inflate to its declared 16",
        ),
        ("8_storage", "rule 8: a tensor is malformed: its storage"),
        ("8_offset", "rule 8: a tensor is malformed: its offset"),
        ("8_shape", "rule 8: a tensor is malformed: its shape is"),
        ("8_stride", "rule 8: a tensor is malformed: its stride"),
        (
            "8_ranks_differ",
            "rule 8: a tensor is malformed: its shape and its stride",
        ),
        (
            "8_requires_grad",
            "rule 8: a tensor is malformed: its requires_grad",
        ),
        ("8_hooks", "rule 8: a tensor is malformed: its hooks"),
        ("8_unknown_flag", "rule 8: a tensor is malformed: its flags"),
        (
            "9_past_the_end",
            "rule 9: a view of shape [2, 2] reaches past the 4 elements",
        ),
        ("9_empty_past_the_end", "rule 9: a view of shape [0]"),
        ("9_overflow", "rule 9: a view of shape [3]"),
        (
            "10_not_a_tensor",
            "rule 10: a parameter or tensor subclass is malformed: its first",
        ),
        (
            "10_requires_grad",
            "rule 10: a parameter or tensor subclass is malformed: its requires",
        ),
        ("zip_cut_short", "the ZIP archive is damaged or cut short"),
        ("legacy_cut_short", "is cut short"),
        ("legacy_wrong_count", "has 3 elements, and its id says 4"),
        ("legacy_big_endian", "little_endian is not True"),
    ];
    check_refusals("broken", CheckpointOptions::new(), &messages);
    for (name, _) in messages {
        let error = CheckpointOptions::new()
            .with_strict(true)
            .open(fixture(&format!("broken/{name}")));
        let error = error
            .and_then(|checkpoint| checkpoint.verify())
            .expect_err(name);
        assert_eq!(error.kind(), ErrorKind::Malformed);
    }
}

#[test]
fn the_default_takes_what_the_strict_profile_refuses() {
    let strict = CheckpointOptions::new().with_strict(true);
    let messages = [
        ("2_no_byteorder", "rule 2: the member byteorder is missing"),
        ("2_zero_crc", "rule 2: the member data/0 fails its CRC"),
        ("2_deflated", "rule 2: the member byteorder is deflated"),
        (
            "3_bytearray",
            "rule 3: the opcode BYTEARRAY8 is not allowed in the strict",
        ),
        (
            "4_tuple_state",
            "rule 4: the state of a numpy.dtype is not a dict",
        ),
        (
            "4_items",
            "rule 4: a collections.defaultdict is given items",
        ),
        (
            "5_double",
            "rule 5: storage \"0\" is not of Half, Float or Long",
        ),
        ("8_flags", "rule 8: a tensor has 7 arguments"),
    ];
    check_refusals("not_strict", strict, &messages);
    for (name, _) in messages {
        let listed = tensors(&format!("not_strict/{name}"));
        assert_eq!(names(&listed), ["w"]);
        assert_eq!(
            listed[0].tensor().unwrap().to_vec::<f32>().unwrap(),
            [1.0, 2.0, 3.0, 4.0]
        );
    }
    for name in ["state_dict", "whole_module"] {
        let checkpoint = strict
            .open(data(&format!("corpus/torch/{name}.pt")))
            .unwrap();
        checkpoint.verify().unwrap();
        assert_eq!(checkpoint.tensors().unwrap().len(), 9);
    }
    assert!(strict.open(data("corpus/torch/legacy.pt")).is_err());
}

#[test]
fn a_damaged_storage_is_listed_and_never_handed_out() {
    let checkpoint = Checkpoint::open(fixture("broken/2_storage_crc")).unwrap();
    let listed = checkpoint.tensors().unwrap();
    assert_eq!(listed[0].shape(), Some(&[2, 2][..]));
    let error = listed[0].tensor().unwrap_err().to_string();
    assert!(error.contains("tensor \"w\": checkpoint rule 2"), "{error}");
    let graph = checkpoint.graph().unwrap();
    let tensor = graph.root().as_dict().unwrap().get("w").unwrap();
    assert!(!matches!(tensor.view(), View::Array(_)));
}

#[test]
fn cycles_and_sharing_are_bounded() {
    assert_eq!(names(&tensors("odd/cycle")), ["w.0"]);
    assert_eq!(names(&tensors("odd/shared_numbers")), ["w.1"]);
    let options = CheckpointOptions::new().with_limits(Limits::new().with_max_expansion(1 << 20));
    let bomb = options.open(fixture("odd/shared_tensors")).unwrap();
    assert_eq!(bomb.tensors().unwrap_err().kind(), ErrorKind::Limit);
    let repeated = Checkpoint::open(fixture("odd/zero_stride")).unwrap();
    let error = TensorReader::try_new(&repeated)
        .unwrap()
        .next()
        .unwrap()
        .unwrap_err();
    assert_eq!(Error::from(error).kind(), ErrorKind::Limit);
}

#[test]
fn checkpoints_are_told_by_content() {
    assert!(is_checkpoint(fixture("odd/strays")).unwrap());
    assert_eq!(names(&tensors("odd/strays")), ["w"]);
    assert!(is_checkpoint(fixture("broken/zip_cut_short")).unwrap());
    assert!(!is_checkpoint(fixture("broken/1_no_pickle")).unwrap());
    assert!(!is_checkpoint(data("corpus/README.md")).unwrap());
    assert!(CheckpointOptions::new().open_bytes([]).is_err());
}

#[test]
fn a_damaged_file_gives_an_error_or_tensors_in_bounds() {
    for name in ["real/nested_legacy", "real/bare", "not_strict/2_deflated"] {
        let file = fs::read(fixture(name)).unwrap();
        for at in 0..file.len() {
            assert!(
                CheckpointOptions::new()
                    .open_bytes(file[..at].to_vec())
                    .is_err()
            );
            for flip in [1, 0x80] {
                let mut damaged = file.clone();
                damaged[at] ^= flip;
                let listed = CheckpointOptions::new()
                    .open_bytes(damaged)
                    .and_then(|checkpoint| checkpoint.tensors());
                for tensor in listed.iter().flatten().flat_map(NamedTensor::tensor) {
                    assert_eq!(tensor.scalars().unwrap().count(), tensor.len());
                }
            }
        }
    }
}

#[test]
fn the_reader_gives_a_row_for_each_tensor_in_bounded_batches() {
    let checkpoint = Checkpoint::open(data("corpus/torch/shared_storage.pt")).unwrap();
    let read = |bytes| -> Vec<RecordBatch> {
        TensorReader::try_new(&checkpoint)
            .unwrap()
            .with_batch_bytes(bytes)
            .map(Result::unwrap)
            .collect()
    };
    let rows = |bytes| Vec::from_iter(read(bytes).iter().map(RecordBatch::num_rows));
    assert_eq!(
        (rows(0), rows(200), rows(1000)),
        (vec![1; 5], vec![2, 2, 1], vec![5])
    );

    let step = &read(0)[4];
    assert_eq!(step["name"].as_string::<i32>().value(0), "step");
    assert_eq!(step["dtype"].as_string::<i32>().value(0), "float32");
    assert_eq!(
        step["shape"]
            .as_list::<i32>()
            .value(0)
            .as_primitive::<Int64Type>()
            .values(),
        &[2, 2]
    );
    let packed = [4.0, 6.0, 8.0, 10.0].map(f32::to_le_bytes);
    assert_eq!(
        step["data"].as_binary::<i64>().value(0),
        packed.as_flattened()
    );
}

#[test]
fn the_reader_fails_on_an_unreadable_tensor_unless_told_otherwise() {
    let checkpoint = Checkpoint::open(fixture("real/unreadable")).unwrap();
    let error = TensorReader::try_new(&checkpoint)
        .unwrap()
        .next()
        .unwrap()
        .unwrap_err();
    assert!(
        error
            .to_string()
            .ends_with("tensor \"sparse\": a sparse tensor is not supported")
    );

    let mut reader = TensorReader::try_new(&checkpoint)
        .unwrap()
        .with_on_error(OnError::Null);
    let batch = reader.next().unwrap().unwrap();
    assert_eq!(
        (
            batch.num_rows(),
            batch["data"].null_count(),
            reader.take_errors().len()
        ),
        (5, 4, 4)
    );
}
