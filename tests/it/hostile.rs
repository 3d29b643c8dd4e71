//! The bombs of `python-interop/tools/hostile.py` through serde and path extraction, and what
//! review and fuzzing have found.

use arrow_pickle::io::{ReadOptions, Reader};
use arrow_pickle::json;
use arrow_pickle::pickle::{Decoder, Graph};
use arrow_pickle::unpack::{Extractor, Options};
use arrow_pickle::{Error, ErrorKind, Limits, PickledObjectArray};
use arrow_schema::extension::Json;
use arrow_schema::{DataType, Field};

use crate::support::data;

const LIMITS: Limits = Limits::new().with_max_expansion(1 << 20);

const BOMBS: [(&str, &str); 10] = [
    ("nested_lists", "max_depth"),
    ("length_past_the_end", "cut short"),
    ("shared_leaves", "max_expansion"),
    ("shared_string", "max_expansion"),
    ("shared_escapes", "max_expansion"),
    ("shared_python2_key", "max_expansion"),
    ("marks", "max_depth"),
    ("memo_index", "max_nodes"),
    ("huge_integer", "max_int_digits"),
    ("zero_stride", "max_expansion"),
];

fn bomb(name: &str) -> PickledObjectArray {
    let options = ReadOptions::new().with_columns([name]);
    let mut reader = Reader::open(data("hostile.parquet"), &options).unwrap();
    let batch = reader.next().unwrap().unwrap();
    let objects = PickledObjectArray::try_new(batch.schema_ref().field(0), batch.column(0));
    objects.unwrap().with_limits(LIMITS)
}

fn extractor(path: &str, field: Field) -> Extractor {
    let options = Options::new().with_policy(arrow_pickle::CellPolicy::new().with_limits(LIMITS));
    Extractor::try_new(path.parse().unwrap(), field, &options).unwrap()
}

#[track_caller]
fn assert_refusal(error: &Error, name: &str, cause: &str) {
    assert!(error.to_string().contains(cause), "{name}: {error}");
    assert_eq!((error.column(), error.row()), (Some(name), Some(0)));
}

#[test]
fn serde_refuses_every_bomb() {
    for (name, cause) in BOMBS {
        let error = bomb(name).deserialize::<serde_json::Value>().unwrap_err();
        // serde has no integers past 128 bits, so none is ever converted.
        let cause = if name == "huge_integer" {
            "128 bits"
        } else {
            cause
        };
        assert_refusal(&error, name, cause);
    }
}

#[test]
fn extraction_refuses_every_bomb() {
    let field = Field::new("json", DataType::Utf8, true).with_extension_type(Json::default());
    for (name, cause) in BOMBS {
        let error = extractor("", field.clone()).extract(&bomb(name));
        assert_refusal(&error.unwrap_err(), name, cause);
    }
}

#[test]
fn extraction_reaches_one_leaf_without_expanding_the_rest() {
    use arrow_array::cast::AsArray;
    use arrow_array::types::Float64Type;

    let field = Field::new("leaf", DataType::Float64, true);
    for (name, path, expected) in [
        ("shared_leaves", "[1]".repeat(40), 1.0),
        ("zero_stride", "[999999][-1]".to_owned(), 1.5),
    ] {
        let leaves = extractor(&path, field.clone()).extract(&bomb(name));
        assert_eq!(
            leaves.unwrap().as_primitive::<Float64Type>().value(0),
            expected
        );
    }
}

#[test]
fn escapes_in_json_count_as_expansion() {
    let write = |byte: u8| {
        let cell = [b"](\x8c\xff", &[byte; 255][..], &[b'2'; 2000], b"e."].concat();
        let graph = Decoder::new().with_limits(LIMITS).into_graph(&cell)?;
        json::to_string(graph.root())
    };
    assert!(write(b'x').unwrap().len() < 1 << 20);
    assert_eq!(write(1).unwrap_err().kind(), ErrorKind::Limit);
}

/// Scanning the key at each use would take hours.
#[test]
fn a_shared_python2_string_is_not_scanned_at_each_use() {
    let (len, uses) = (1_u32 << 24, 1 << 18);
    let key = [b"T", &len.to_le_bytes()[..], &vec![b'x'; len as usize]].concat();
    let cell = [b"}(", &key[..], &vec![b'2'; 2 * uses - 1], b"u."].concat();
    let graph = Graph::decode(&cell).unwrap();
    let entries = graph.root().as_dict().unwrap().iter();
    assert_eq!(entries.filter_map(|(key, _)| key.as_str()).count(), uses);
}

#[test]
fn an_error_shortens_long_keys() {
    let key = [b"X\xa0\x86\x01\x00", &[b'k'; 100_000][..], b"\x940"].concat();
    let cell = [&key[..], &b"}h\x00".repeat(200), b"N", &[b's'; 200], b"."].concat();
    let error = json::to_string(
        Decoder::new()
            .with_limits(LIMITS)
            .decode(&cell)
            .unwrap()
            .root(),
    );
    let step = format!(r#"["{}..."]"#, "k".repeat(200));
    assert_eq!(error.unwrap_err().path(), Some(&*step.repeat(32)));
}

#[test]
fn values_that_are_slow_to_read_cost_more_than_their_text() {
    let empty_segments = [b"cpathlib\nPosixPath\n(\x8c\x00", &[b'2'; 9][..], b"tR"].concat();
    let date = b"cdatetime\ndate\nC\x04\x07\xe8\x01\x02\x85R";
    let write = |value: &[u8]| {
        let cell = [b"](", value, &[b'2'; 1000], b"e."].concat();
        let decoder = Decoder::new().with_limits(LIMITS.with_max_expansion(0));
        json::to_string(decoder.into_graph(&cell)?.root())
    };
    assert!(write(b"\x8c\x0a2024-01-02").is_ok());
    for value in [&empty_segments[..], date] {
        assert_eq!(write(value).unwrap_err().kind(), ErrorKind::Limit);
    }
}

/// An archive of one deflated member.
#[cfg(all(feature = "checkpoint", feature = "zanj"))]
fn zipped(name: &str, contents: &[u8]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default();
    zip.start_file(name, options).unwrap();
    std::io::Write::write_all(&mut zip, contents).unwrap();
    zip.finish().unwrap().into_inner()
}

#[cfg(all(feature = "checkpoint", feature = "zanj"))]
#[test]
fn a_member_that_inflates_to_many_values_pays_for_each() {
    let open = |count| {
        let pickle = [b"(", &vec![b'N'; count][..], b"t."].concat();
        let options = arrow_pickle::checkpoint::CheckpointOptions::new().with_limits(LIMITS);
        options.open_bytes(zipped("m/data.pkl", &pickle)).map(drop)
    };
    let read = |count| {
        let tree = format!("[{}0]", "0,".repeat(count));
        let archive = std::io::Cursor::new(zipped("__zanj__.json", tree.as_bytes()));
        let reader = json::Reader::new().with_limits(LIMITS);
        reader.read_zanj(archive).map(drop)
    };
    open(20_000).and(read(20_000)).unwrap();
    for outcome in [open(200_000), read(200_000)] {
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Limit);
    }
}
