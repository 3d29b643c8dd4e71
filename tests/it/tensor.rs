//! Tensors, alone and in pickles. `make_array_fixtures.py` asks numpy and torch what to expect.

use arrow_pickle::pickle::{Decoder, Graph, Value};
use arrow_pickle::python::{Elements, NdArray, View};
use arrow_pickle::tensor::{ByteOrder, DType, Scalar, Tensor};
use arrow_pickle::{ErrorKind, Limits};
use base64::prelude::*;
use proptest::prelude::*;
use serde_json::{Value as Json, json};

use crate::support::data;
use crate::tensor_text::{hex, ndarray_text};

/// Each case's facts, and each of its pickles followed by that pickle's buffers.
fn cases() -> impl Iterator<Item = (Json, Vec<Vec<Vec<u8>>>)> {
    let text = std::fs::read_to_string(data("tensor/arrays.jsonl")).unwrap();
    let cases = Vec::from_iter(text.lines().map(|line| {
        let mut facts: Json = serde_json::from_str(line).unwrap();
        let pickles = facts.as_object_mut().unwrap().remove("pickles").unwrap();
        let pickles: Vec<Vec<String>> = serde_json::from_value(pickles).unwrap();
        let decode = |parts: &Vec<String>| {
            parts
                .iter()
                .map(|part| BASE64_STANDARD.decode(part).unwrap())
                .collect()
        };
        (facts, pickles.iter().map(decode).collect())
    }));
    assert!(cases.len() > 80);
    cases.into_iter()
}

fn last_pickle(name: &str) -> Vec<u8> {
    let (_, pickles) = cases().find(|(facts, _)| facts["name"] == name).unwrap();
    pickles
        .into_iter()
        .rfind(|parts| parts.len() == 1)
        .unwrap()
        .remove(0)
}

fn elements(tensor: &Tensor<'_>) -> Json {
    let float = |value: f64| match value.is_nan() {
        true => json!("nan"),
        false => json!(hex(&value.to_be_bytes())),
    };
    let element = |scalar| match scalar {
        Scalar::Bool(value) => json!(value),
        Scalar::Int(value) => json!(value),
        Scalar::UInt(value) => json!(value),
        Scalar::Float(value) => float(value),
        Scalar::Complex(re, im) => json!([float(re), float(im)]),
        Scalar::Text(text) => json!(text.to_string()),
        Scalar::Bytes(bytes) => json!(hex(bytes)),
        Scalar::DateTime(count, _) | Scalar::TimeDelta(count, _) => json!(count),
        Scalar::Record(record) => record
            .fields()
            .map(|(name, field)| (name, elements(&field)))
            .collect(),
        other => panic!("{other:?}"),
    };
    tensor.scalars().unwrap().map(element).collect()
}

fn object(value: Value<'_>) -> Json {
    match value.as_sequence() {
        Some(fields) => fields.iter().map(object).collect(),
        None => value
            .as_str()
            .map_or(json!(value.as_i64()), |text| json!(text)),
    }
}

fn tensor_facts(tensor: &Tensor<'_>) -> Json {
    json!({
        "dtype": tensor.dtype().numpy_name(tensor.byte_order()),
        "shape": tensor.shape(),
        "elements": elements(tensor),
        "packed": hex(&tensor.to_packed_bytes().unwrap()),
    })
}

fn array_facts(array: &NdArray<'_>) -> Json {
    let mut facts = match array.elements() {
        Elements::Tensor(tensor) => tensor_facts(tensor),
        Elements::Objects(objects) => json!({
            "dtype": array.dtype().to_string(),
            "shape": array.shape(),
            "elements": Json::from_iter(objects.values().iter().map(object)),
        }),
    };
    facts["class"] = match array.subclass().and_then(|class| class.as_global()) {
        Some(class) => json!(class.to_string()),
        None => json!(array.origin().class_name()),
    };
    if let Some(mask) = array.mask() {
        facts["mask"] = elements(mask);
    }
    facts
}

fn facts(value: Value<'_>) -> Option<Json> {
    match value.view() {
        View::Array(array) => Some(array_facts(&array)),
        View::Scalar(tensor) => Some(tensor_facts(&tensor)),
        _ => None,
    }
}

fn tensor_of<'g>(graph: &'g Graph<'_>) -> Tensor<'g> {
    match graph.root().view() {
        View::Array(array) => array.tensor().unwrap().clone(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn pickled_arrays_hold_what_numpy_and_torch_say() {
    let mut decoder = Decoder::new();
    for (expected, pickles) in cases() {
        for (index, parts) in pickles.iter().enumerate() {
            let buffers = Vec::from_iter(parts[1..].iter().map(Vec::as_slice));
            let graph = decoder.decode_with_buffers(&parts[0], &buffers).unwrap();
            let mut found = facts(graph.root()).unwrap_or_default();
            found["name"] = expected["name"].clone();
            assert_eq!(found, expected, "pickle {index}");
        }
    }
}

#[test]
#[cfg(feature = "parquet")]
fn the_corpus_has_the_same_arrays_under_numpy_1_and_2() {
    use arrow_array::cast::AsArray;
    use arrow_pickle::tensor::DType::{Bytes, DateTime64, Object, Record, String, TimeDelta64};

    let read = |case: &str| {
        let expected =
            std::fs::read_to_string(data(&format!("corpus/ray/{case}/expected.txt"))).unwrap();
        let mut found = serde_json::Map::new();
        for batch in crate::tensor_column::batches(case) {
            for cell in batch["obj"].as_binary::<i64>() {
                let graph = Graph::decode(cell.unwrap()).unwrap();
                let row = graph.root().as_dict().unwrap();
                let name = row.get("name").unwrap().as_str().unwrap();
                let View::Array(array) = row.get("array").unwrap().view() else {
                    panic!("{case}: {name}")
                };
                let numbers_or_text = !matches!(
                    array.dtype(),
                    Bytes(_) | DateTime64(_) | TimeDelta64(_) | Record(_) | Object | String
                );
                if numbers_or_text && array.mask().is_none() {
                    let text = ndarray_text(array.tensor().unwrap());
                    assert!(
                        expected.contains(&format!("'{name}', 'array': {text}")),
                        "{case}: {text}"
                    );
                }
                // Not the packed bytes: numpy leaves the gaps in a record uninitialised.
                found.insert(
                    name.to_owned(),
                    json!([
                        array.shape(),
                        array.dtype().to_string(),
                        array.tensor().map(elements),
                        array.mask().map(elements)
                    ]),
                );
            }
        }
        assert_eq!(found.len(), expected.lines().count());
        found
    };
    let newest = read("numpy_arrays");
    for (name, facts) in ["ray2_51_numpy_arrays", "ray2_40_numpy_arrays"]
        .into_iter()
        .flat_map(read)
    {
        assert_eq!(facts, newest[&name], "{name}");
    }
}

#[test]
fn python_2_arrays_are_read() {
    // numpy 1.16: np.array([(200, "1970-01-03")], [("a", "u1"), ("t", "M8[D]")]), protocol 0
    let record = b"cnumpy.core.multiarray\n_reconstruct\np1\n(cnumpy\nndarray\np2\n(I0\ntS'b'\ntRp3\n(I1\n(I1\n\
        tcnumpy\ndtype\np4\n(S'V9'\nI0\nI1\ntRp5\n(I3\nS'|'\nN(S'a'\nS't'\ntp6\n(dp7\nS'a'\n(g4\n(S'u1'\nI0\nI1\n\
        tRp8\n(I3\nS'|'\nNNNI-1\nI-1\nI0\ntbI0\ntp9\nsS't'\n(g4\n(S'M8'\nI0\nI1\ntRp10\n(I4\nS'<'\nNNNI-1\nI-1\nI0\n\
        ((d(S'D'\nI1\nI1\nI1\ntttbI1\ntp11\nsI9\nI1\nI16\ntbI00\n\
        S'\\xc8\\x02\\x00\\x00\\x00\\x00\\x00\\x00\\x00'\ntb.";
    let graph = Graph::decode(record).unwrap();
    let tensor = tensor_of(&graph);
    assert_eq!(tensor.dtype().to_string(), "[('a', 'u1'), ('t', '<M8[D]')]");
    assert_eq!(elements(&tensor), json!([{"a": [200], "t": [2]}]));

    // np.array([[1, 200], [3, 4]], ">u2").T, protocol 2
    let fortran = b"\x80\x02cnumpy.core.multiarray\n_reconstruct\nq\x01cnumpy\nndarray\nq\x02K\x00\x85U\x01b\x87R\
        q\x03(K\x01K\x02K\x02\x86cnumpy\ndtype\nq\x04U\x02u2K\x00K\x01\x87Rq\x05(K\x03U\x01>NNNJ\xff\xff\xff\xff\
        J\xff\xff\xff\xffK\x00tb\x88U\x08\x00\x01\x00\xc8\x00\x03\x00\x04tb.";
    let graph = Graph::decode(fortran).unwrap();
    assert_eq!(
        ndarray_text(&tensor_of(&graph)),
        "ndarray(>u2, shape=(2, 2), [[1, 3], [200, 4]])"
    );
}

#[test]
fn elements_are_borrowed_from_the_cell() {
    for name in ["c_order", "torch_float32"] {
        let cell = last_pickle(name);
        let graph = Graph::decode(&cell).unwrap();
        let start = tensor_of(&graph).as_bytes().unwrap().as_ptr();
        assert!(cell.as_ptr_range().contains(&start), "{name}");
    }
}

#[test]
fn a_storage_with_an_unusual_header_gives_the_same_tensor() {
    let usual = last_pickle("torch_offset");
    let at = usual
        .windows(7)
        .position(|bytes| bytes == b"longq\x07K")
        .unwrap()
        + 7;
    let mut unusual = usual.clone();
    unusual[at] = 8;
    let [usual, unusual] =
        [usual, unusual].map(|cell| facts(Graph::decode(&cell).unwrap().root()).unwrap());
    assert_eq!(usual, unusual);
}

#[test]
fn whatever_a_damaged_pickle_gives_is_in_bounds() {
    let mut decoder = Decoder::new();
    for name in [
        "permuted",
        "record",
        "masked_record",
        "torch_offset",
        "torch_conj_neg",
    ] {
        let mut cell = last_pickle(name);
        for at in 0..cell.len() {
            let original = cell[at];
            for byte in [0, 0xff, original.wrapping_add(1), original.wrapping_sub(1)] {
                cell[at] = byte;
                if let Ok(graph) = decoder.decode(&cell)
                    && let View::Array(array) = graph.root().view()
                    && let Some(tensor) = array.tensor()
                    && let Ok(packed) = tensor.to_packed_bytes()
                {
                    assert_eq!(packed.len(), tensor.len() * tensor.dtype().width());
                    assert_eq!(elements(tensor).as_array().unwrap().len(), tensor.len());
                }
            }
            cell[at] = original;
        }
    }
}

#[test]
fn dtype_names_parse_back() {
    for (facts, _) in cases() {
        let name = facts["dtype"].as_str().unwrap();
        if !name.starts_with(['[', '{', '(']) {
            let (dtype, order) = DType::parse(name).unwrap();
            assert_eq!(dtype.numpy_name(order), name);
            let spellings = [dtype.numpy_code(order), dtype.torch_name()];
            assert!(
                spellings
                    .iter()
                    .flatten()
                    .all(|text| DType::parse(text).unwrap().0 == dtype)
            );
        }
    }
    for name in [
        "", "<", "f16", "U", "U-1", "M8[", "M8[3]", "torch.f4", "int16 ",
    ] {
        assert!(DType::parse(name).is_err(), "{name}");
    }
}

#[test]
fn layouts_that_do_not_fit_are_refused() {
    let strided = |shape: &[usize], strides: &[usize], offset| {
        Tensor::try_new_strided(DType::Int16, shape, strides, offset, &[0; 8]).is_ok()
    };
    assert!(strided(&[2], &[6], 0) && strided(&[], &[], 6) && strided(&[0], &[99], 8));
    assert!(strided(&[1], &[usize::MAX], 0));
    assert!(!strided(&[2], &[6], 1) && !strided(&[], &[], 7) && !strided(&[0], &[2], 9));
    assert!(!strided(&[3], &[usize::MAX / 2 + 1], 0) && !strided(&[2], &[], 0));
    assert!(!strided(&[usize::MAX, 2], &[0, 0], 0) && !strided(&[1; 65], &[0; 65], 0));
    assert!(Tensor::try_new(DType::Int16, &[3], &[0; 8]).is_err());
    assert!(Tensor::try_new(DType::Object, &[1], &[0; 8]).is_err());
    assert!(
        Tensor::from_slice(&[1, 1], &[true])
            .unwrap()
            .permute(&[0, 0])
            .is_err()
    );
}

#[test]
fn a_few_bytes_cannot_expand_without_limit() {
    let huge = 1_000_000_000_000;
    let repeated = Tensor::try_new_strided(DType::UInt8, &[huge], &[0], 0, &[7]).unwrap();
    assert_eq!(repeated.get(&[huge - 1]), Some(Scalar::UInt(7)));
    let weightless = Tensor::try_new(DType::Bytes(0), &[huge], &[]).unwrap();
    let empty_lists = Tensor::try_new(DType::UInt8, &[huge, 0], &[]).unwrap();
    let small = Tensor::try_new_strided(DType::UInt8, &[100], &[0], 0, &[7]).unwrap();
    assert_eq!(small.to_vec::<u8>().unwrap(), [7; 100]);
    let errors = [
        repeated.to_packed_bytes().unwrap_err(),
        repeated.to_vec::<f32>().unwrap_err(),
        repeated.scalars().err().unwrap(),
        weightless.scalars().err().unwrap(),
        empty_lists.scalars().err().unwrap(),
        small
            .with_limits(Limits::new().with_max_expansion(0))
            .to_vec::<u8>()
            .unwrap_err(),
    ];
    assert!(errors.iter().all(|error| error.kind() == ErrorKind::Limit));
}

#[test]
fn to_vec_converts_only_what_is_exact() {
    let integers = Tensor::from_slice(&[2], &[255_i64, (1 << 24) + 1]).unwrap();
    assert_eq!(integers.to_vec::<u32>().unwrap(), [255, (1 << 24) + 1]);
    assert_eq!(integers.to_vec::<f64>().unwrap(), [255.0, 16_777_217.0]);
    assert!(integers.to_vec::<u8>().is_err() && integers.to_vec::<f32>().is_err());
    let floats = Tensor::from_slice(&[2], &[0.5, 0.1]).unwrap();
    assert_eq!(
        floats.to_vec::<f32>().unwrap_err().to_string(),
        "element 1 of a tensor of float64 does not fit float32"
    );
}

proptest! {
    #[test]
    fn packing_agrees_with_indexing(
        axes in prop::collection::vec((0..4_usize, prop::sample::select(vec![0_usize, 1, 2, 4, 6, 12])), 0..6),
        offset in 0..5_usize,
        big in any::<bool>(),
    ) {
        let (shape, strides): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
        let bytes = Vec::from_iter(0..=255_u8);
        let order = if big { ByteOrder::Big } else { ByteOrder::Little };
        let tensor = Tensor::try_new_strided(DType::UInt16, &shape, &strides, offset, &bytes)?.with_byte_order(order);
        let expected = Vec::from_iter((0..tensor.len()).map(|mut flat| {
            let mut at = offset;
            for (len, stride) in shape.iter().zip(&strides).rev() {
                at += flat % len * stride;
                flat /= len;
            }
            let pair = [bytes[at], bytes[at + 1]];
            if big { u16::from_be_bytes(pair) } else { u16::from_le_bytes(pair) }
        }));
        prop_assert_eq!(&tensor.to_vec::<u16>()?, &expected);
        prop_assert_eq!(tensor.into_owned().to_vec::<u32>()?, Vec::from_iter(expected.into_iter().map(u32::from)));
    }
}

#[test]
fn zero_strides_cannot_fill_a_vector_without_limit() {
    let cell = last_pickle("torch_expanded");
    let expanded = Graph::decode(&cell).unwrap();
    let row = [1.0, 2.0, 3.0, 4.0];
    assert_eq!(
        expanded.root().deserialize::<[[f32; 4]; 2]>().unwrap(),
        [row; 2]
    );

    let (call, b) = (
        expanded.root().as_object().unwrap(),
        arrow_pickle::pickle::GraphBuilder::new(),
    );
    let mut args = Vec::from_iter(call.args().iter().map(|arg| b.copy(arg)));
    args[2] = b.tuple([b.int(1_i64 << 40), b.int(4)]);
    let root = b.call(b.copy(call.callable()), args);
    let huge = b.finish(root).unwrap();
    assert_eq!(tensor_of(&huge).shape(), [1 << 40, 4]);
    let error = huge.root().deserialize::<Vec<f32>>().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit);
}
