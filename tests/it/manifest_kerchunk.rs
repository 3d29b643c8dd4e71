//! Kerchunk references, written and read.

use std::fs;

use arrow_pickle::ErrorKind;
use arrow_pickle::manifest::{Chunk, ManifestArray, ManifestGroup, ManifestOptions, concatenate};
use arrow_pickle::tensor::DType;
use serde_json::{Value, json};

use crate::manifest::assert_fails;
use crate::support::data;

fn text(group: &ManifestGroup) -> String {
    let mut out = Vec::new();
    group.to_kerchunk(&mut out).unwrap();
    String::from_utf8(out).unwrap()
}

/// The array `x` of four bytes in two chunks, with changes to its `.zarray`, and other keys.
fn references(changes: Value, mut keys: Value) -> Value {
    let mut zarray = json!({"zarr_format": 2, "shape": [4], "chunks": [2], "dtype": "|u1",
        "order": "C", "fill_value": 9, "compressor": null, "filters": null});
    for (key, value) in changes.as_object().unwrap() {
        zarray[key] = value.clone();
    }
    keys["x/.zarray"] = zarray.to_string().into();
    keys
}

fn import(references: Value) -> arrow_pickle::Result<ManifestArray> {
    let group = ManifestGroup::from_kerchunk(references.to_string())?;
    Ok(group.get("x").unwrap().clone())
}

/// The fixture's paths are relative to the repository, where tests run.
#[test]
fn the_fixture_reads_and_is_what_is_written_today() {
    let fixture = data("manifest/references.json");
    let group = ManifestGroup::read_kerchunk(&fixture).unwrap();
    let values = |name| group.get(name).unwrap().read().unwrap().to_vec::<f32>();
    assert_eq!(values("scale").unwrap(), [0.5, 1., 0.5, 2.]);
    assert_eq!(values("tensors").unwrap(), [0., 0., 1., -1., 2., -2.]);
    assert_eq!(values("inline").unwrap(), [1., 2., 3.]);
    assert!(values("frames").unwrap()[6].is_nan());
    assert_eq!(*group.get("scale").unwrap().dtype(), DType::BFloat16);
    let axes = group.get("fortran").unwrap().transpose_axes();
    assert_eq!(axes.unwrap(), [0, 2, 1]);
    let expected = fs::read_to_string(fixture).unwrap();
    assert_eq!(text(&group), expected);

    let options = ManifestOptions::new().with_stored_order(true);
    let mut fresh = options.open(data("manifest/rows.arrow")).unwrap();
    for (name, array) in options.open(data("manifest/step-*.pt")).unwrap().iter() {
        fresh.insert(name, array.clone()).unwrap();
    }
    let chunks = [Chunk::Inline(&[1, 2]), Chunk::Inline(&[3, 0])];
    let inline = ManifestArray::try_new(DType::UInt8, &[3], &[2], chunks).unwrap();
    fresh.insert("inline", inline).unwrap();
    let root = fs::canonicalize(env!("CARGO_MANIFEST_DIR")).unwrap();
    let root = json!(root.join("")).to_string();
    assert_eq!(text(&fresh).replace(root.trim_matches('"'), ""), expected);
}

#[test]
fn what_other_writers_give_is_read() {
    let directory = tempfile::tempdir().unwrap();
    let whole = directory.path().join("whole");
    fs::write(&whole, [3, 4]).unwrap();
    let url = format!("file://{}", whole.display());
    let none = || json!({});
    let templated = references(none(), json!({"x/0": "ab", "x/1": ["{{u}}/whole", 0, 2]}));
    let nested = json!({"shape": [2, 2], "chunks": [1, 2], "dimension_separator": "/"});
    let attributes = r#"{"a": NaN, "b": "NaN \" NaN", "c": [-Infinity]}"#;
    for (file, expected) in [
        (references(none(), json!({"x/1": [url]})), [9, 9, 3, 4]),
        (
            json!({"refs": templated, "templates": {"u": directory.path()}, "version": 1}),
            [97, 98, 3, 4],
        ),
        (
            references(nested, json!({"x/1/0": "base64:AQI="})),
            [9, 9, 1, 2],
        ),
        (
            references(json!({"filters": []}), json!({"x/.zattrs": attributes})),
            [9; 4],
        ),
    ] {
        let group = ManifestGroup::from_kerchunk(format!("\u{feff}{file}\r\n")).unwrap();
        let read = group.get("x").unwrap().read().unwrap();
        assert_eq!(read.to_vec::<u8>().unwrap(), expected, "{file}");
    }
}

#[test]
fn what_would_read_wrongly_is_refused_by_key() {
    for (changes, words) in [
        (json!({"compressor": {"id": "zlib"}}), "zlib"),
        (json!({"filters": [{"id": "delta"}]}), "delta"),
        (json!({"shape": [2, 2], "order": "F"}), "order \"F\""),
        (json!({"zarr_format": 3}), "Zarr format 3"),
        (json!({"dtype": "|O"}), "elements of object"),
        (
            json!({"dtype": "<U999999999", "fill_value": ""}),
            "65536 bytes",
        ),
        (json!({"chunks": [0]}), "positive length"),
        (json!({"shape": [-1]}), "key \"x/.zarray\""),
        (json!({"fill_value": 300}), "300 is no fill value for uint8"),
    ] {
        assert_fails(import(references(changes, json!({}))), words);
    }
    for (keys, words) in [
        (json!({"x/2": "ab"}), "key \"x/2\": no such chunk"),
        (json!({"x/0.0": "ab"}), "no such chunk"),
        (json!({"y/0": "ab"}), "belongs to no array"),
        (json!({"x/0": ["f", 0, 3]}), "the chunk has 3 bytes"),
        (json!({"x/0": ["f", -1, 2]}), "expected text, [path]"),
        (json!({"x/0": "base64:!"}), "bad base64"),
        (json!({"version": 2}), "Kerchunk version 2"),
        (json!({"gen": [{}]}), "generated references"),
        (json!({"x/.zattrs": {"_ARRAY_DIMENSIONS": []}}), "each axis"),
    ] {
        assert_fails(import(references(json!({}), keys)), words);
    }
    for text in ["", "[]", "{}", "{\"refs\": {", &"{\"a\":".repeat(100_000)] {
        assert_fails(ManifestGroup::from_kerchunk(text), "not Kerchunk's JSON");
    }
    let sparse = import(references(json!({"shape": [1 << 28]}), json!({})));
    assert_eq!(sparse.unwrap_err().kind(), ErrorKind::Limit);
    let remote = import(references(json!({}), json!({"x/0": ["s3://b/k", 0, 2]})));
    assert_fails(remote.unwrap().read(), "only local files");
}

#[test]
fn attributes_survive_and_those_that_scale_values_must_agree() {
    let with =
        |attributes| import(references(json!({}), json!({"x/.zattrs": attributes}))).unwrap();
    let a = with(json!({"scale_factor": 2, "note": "a", "_ARRAY_DIMENSIONS": ["t"]}));
    let b = with(json!({"scale_factor": 2, "note": "b", "_ARRAY_DIMENSIONS": ["t"]}));
    let mut group = ManifestGroup::new();
    let joined = concatenate([&a, &b], 0).unwrap();
    group.insert("in/x", joined).unwrap();
    let written: Value = serde_json::from_str(&text(&group)).unwrap();
    assert_eq!(
        written["refs"]["in/x/.zattrs"],
        r#"{"_ARRAY_DIMENSIONS":["t"],"scale_factor":2}"#
    );
    assert_eq!(written["refs"]["in/.zgroup"], r#"{"zarr_format":2}"#);
    assert_fails(concatenate([&a, &with(json!({}))], 0), "scale_factor");

    assert_fails(group.insert("in/..", a.clone()), "Zarr cannot have");
    group.insert("in/y", a.clone()).unwrap();
    assert_fails(group.to_kerchunk(Vec::new()), "\"t\" has length 8");
    group.insert("in", a).unwrap();
    assert_fails(group.to_kerchunk(Vec::new()), "both an array and a group");
}

#[test]
fn an_output_is_whole_or_absent_and_never_a_source() {
    let directory = tempfile::tempdir().unwrap();
    let [source, out] = ["model.pt", "out.json"].map(|name| directory.path().join(name));
    fs::copy(data("manifest/step-1.pt"), &source).unwrap();
    let mut group = ManifestGroup::open(&source).unwrap();
    assert_fails(group.write_kerchunk(&source, true), "is the input");
    group.write_kerchunk(&out, false).unwrap();
    assert_fails(group.write_kerchunk(&out, false), "already exists");

    let before = text(&group);
    let gap = ManifestArray::try_new(DType::Int8, &[], &[], [Chunk::Missing]).unwrap();
    group.insert("gap", gap).unwrap();
    assert_fails(
        group.write_kerchunk(&out, true),
        "\"gap\": chunks are missing",
    );
    assert_eq!(fs::read_to_string(&out).unwrap(), before);
    assert_eq!(directory.path().read_dir().unwrap().count(), 2);
}
