//! Every text that we parse: JSON in all its forms, plans, summaries, paths, dtypes and Kerchunk.
#![no_main]

use std::io::Cursor;

use arrow_pickle::CellPolicy;
use arrow_pickle::json::Reader;
use arrow_pickle::manifest::ManifestGroup;
use arrow_pickle::pack::{JsonOptions, JsonReader};
use arrow_pickle::tensor::DType;
use arrow_pickle::unpack::{Plan, Summary, ValuePath};
use arrow_pickle_fuzz::{
    LIMITS, batch, consume, consume_tensor, options, survives_encoding, unpack,
};

/// `None`, `1`, `"a"`, `[1.5]` and `{"a": (1, None)}`.
const CELLS: &[&[u8]] = &[
    b"N.",
    b"K\x01.",
    b"\x8c\x01a.",
    b"]F1.5\na.",
    b"}\x8c\x01aK\x01N\x86s.",
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    read_json(input);
    if let Ok(mut summary) = Summary::from_bytes(input) {
        summary.merge(summary.clone());
        let _ = summary.update(&batch(CELLS), &options());
        let _ = unpack(&batch(CELLS), &summary.plan(), &options());
    }
    // The arrays are never read, since the input may name any file.
    if let Ok(group) = ManifestGroup::from_kerchunk(input) {
        let _ = group.to_kerchunk(std::io::sink());
    }

    let Ok(text) = str::from_utf8(input) else {
        return;
    };
    if let Ok(plan) = Plan::from_json(text) {
        Plan::from_json(&plan.to_json()).unwrap();
        let _ = unpack(&batch(CELLS), &plan, &options());
    }
    if let Ok(path) = text.parse::<ValuePath>() {
        assert_eq!(path.to_string().parse::<ValuePath>().unwrap(), path);
    }
    if let Ok((dtype, order)) = DType::parse(text) {
        let _ = (dtype.numpy_name(order), dtype.width());
    }
});

fn read_json(text: &[u8]) {
    let mut reader = Reader::new().with_limits(LIMITS);
    if let Ok(graph) = reader.read(text) {
        consume(graph.root());
        assert!(survives_encoding(graph.root()));
    }
    reader.read_tensor(text).iter().for_each(consume_tensor);

    let options = JsonOptions::new().with_policy(CellPolicy::new().with_limits(LIMITS));
    let lines = JsonReader::try_new(Cursor::new(text.to_vec()), &options);
    let batches = lines.into_iter().flatten();
    batches.map_while(Result::ok).for_each(drop);
}
