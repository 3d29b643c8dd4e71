//! Reading and writing single files.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::builder::{BinaryViewBuilder, ListBuilder, MapBuilder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::{Int8Type, Int32Type};
use arrow_array::*;
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_cast::cast;
use arrow_ipc::writer::{FileWriter, IpcWriteOptions};
use arrow_pickle::io::{Compression, Encoder, Format, ReadOptions, Reader, WriteOptions, Writer};
use arrow_pickle::{Error, ErrorKind, PickledObjectType, object_columns};
use arrow_schema::{DataType, Field, FieldRef, Schema};
use arrow_select::concat::concat_batches;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::support::data;

const FORMATS: [Format; 3] = [Format::Parquet, Format::IpcFile, Format::IpcStream];

pub(crate) fn corpus_file(case: &str) -> PathBuf {
    let entries = fs::read_dir(data("corpus/ray").join(case)).unwrap();
    let mut paths = entries.map(|entry| entry.unwrap().path());
    paths.find(|path| !path.ends_with("expected.txt")).unwrap()
}

pub(crate) fn whole(reader: impl RecordBatchReader) -> RecordBatch {
    let schema = reader.schema();
    concat_batches(&schema, &Vec::from_iter(reader.map(Result::unwrap))).unwrap()
}

fn read(path: impl AsRef<Path>) -> RecordBatch {
    whole(Reader::open(path, &ReadOptions::new()).unwrap())
}

fn encode(batches: &[RecordBatch], format: Format, options: &WriteOptions) -> Vec<u8> {
    let schema = batches[0].schema();
    let mut encoder = Encoder::try_new(Vec::new(), format, &schema, options).unwrap();
    for batch in batches {
        encoder.write(batch).unwrap();
    }
    encoder.finish().unwrap()
}

fn decode(bytes: Vec<u8>) -> RecordBatch {
    whole(Reader::from_bytes(bytes, &ReadOptions::new()).unwrap())
}

fn tagged(name: &str, storage: &DataType) -> FieldRef {
    Arc::new(PickledObjectType::field(name).with_data_type(storage.clone()))
}

fn objects(cells: ArrayRef) -> RecordBatch {
    let schema = Schema::new(vec![tagged("obj", cells.data_type())]);
    RecordBatch::try_new(Arc::new(schema), vec![cells]).unwrap()
}

#[test]
fn reads_what_arrow_rs_reads() {
    let cases = ["none", "gzip", "zstd", "lz4", "brotli"].map(|c| format!("compression_{c}"));
    let more = [
        "row_groups",
        "list_of_objects",
        "struct_of_objects",
        "tensors_v2",
        "large_cells",
    ];
    for case in cases.iter().map(String::as_str).chain(more) {
        let path = corpus_file(case);
        let plain = ParquetRecordBatchReaderBuilder::try_new(File::open(&path).unwrap()).unwrap();
        let expected = whole(plain.build().unwrap());
        for bytes in [1, 1000, 1 << 20] {
            let reader = Reader::open(&path, &ReadOptions::new().with_batch_bytes(bytes)).unwrap();
            assert_eq!(reader.num_rows(), expected.num_rows() as u64);
            assert_eq!(whole(reader).columns(), expected.columns(), "{case}");
        }
    }
    let plain = File::open(corpus_file("ipc_file")).unwrap();
    let expected = whole(arrow_ipc::reader::FileReader::try_new(plain, None).unwrap());
    for case in ["ipc_file", "ipc_file_lz4", "ipc_stream", "ipc_stream_zstd"] {
        for bytes in [1, 1 << 20] {
            let options = ReadOptions::new().with_batch_bytes(bytes);
            let found = whole(Reader::open(corpus_file(case), &options).unwrap());
            assert_eq!(found.columns(), expected.columns(), "{case}");
        }
    }
}

#[test]
fn every_format_and_compression_keeps_the_cells() {
    let batch = read(corpus_file("ipc_file"));
    for format in FORMATS {
        for name in ["none", "snappy", "gzip", "brotli", "lz4", "zstd"] {
            let options = WriteOptions::new().with_compression(name.parse().unwrap());
            if format == Format::Parquet || ["none", "lz4", "zstd"].contains(&name) {
                let bytes = encode(std::slice::from_ref(&batch), format, &options);
                assert_eq!(decode(bytes), batch, "{format} {name}");
            } else {
                let error = Encoder::try_new(vec![], format, &batch.schema(), &options);
                assert_eq!(error.unwrap_err().kind(), ErrorKind::InvalidArgument);
            }
        }
    }
}

#[test]
fn columns_come_in_the_order_asked() {
    for case in ["row_groups", "ipc_file", "ipc_stream"] {
        let (path, all) = (corpus_file(case), read(corpus_file(case)));
        let options = ReadOptions::new().with_columns(["obj", "id"]);
        let found = whole(Reader::open(&path, &options).unwrap());
        assert_eq!(found.columns(), [all["obj"].clone(), all["id"].clone()]);

        let none = ReadOptions::new().with_columns([""; 0]);
        assert_eq!(
            whole(Reader::open(&path, &none).unwrap()).num_rows(),
            all.num_rows()
        );

        let error = Reader::open(&path, &ReadOptions::new().with_columns(["x"])).unwrap_err();
        assert!(
            error
                .to_string()
                .contains(r#"no column "x"; the columns are ["id", "#),
            "{error}"
        );
    }
}

#[test]
fn other_writers_object_columns_come_out_as_large_binary() {
    let object = PickledObjectType::field("obj");
    assert_eq!(
        read(corpus_file("via_polars"))
            .schema()
            .field_with_name("obj")
            .unwrap(),
        &object
    );

    let path = corpus_file("via_duckdb");
    assert!(object_columns(&read(&path).schema()).is_empty());
    let found = whole(Reader::open(&path, &ReadOptions::new().with_pickled(["obj"])).unwrap());
    assert_eq!(object_columns(&found.schema()), [["obj"]]);
    assert!(
        found["obj"]
            .as_binary::<i64>()
            .value(0)
            .starts_with(b"\x80\x05")
    );
    let error = Reader::open(&path, &ReadOptions::new().with_pickled(["id"])).unwrap_err();
    assert!(
        error
            .to_string()
            .contains(r#"the binary columns are ["obj"]"#),
        "{error}"
    );
}

/// Three rows of each container of object cells, the second of them null.
fn containers(storage: &DataType) -> RecordBatch {
    let cells = BinaryArray::from_iter_values([b"a", b"b", b"c", b"d", b"e", b"f"]);
    let cells = cast(&cells, storage).unwrap();
    let item = tagged("item", storage);
    let nulls = || Some(NullBuffer::from(vec![true, false, true]));
    let pairs = || OffsetBuffer::<i32>::from_lengths([2; 3]);
    let list = ListArray::new(item.clone(), pairs(), cells.clone(), nulls());
    let keys: ArrayRef = Arc::new(Int32Array::from_iter_values(0..6));
    let key = Arc::new(Field::new("key", DataType::Int32, false));
    let entries = StructArray::from(vec![(key, keys), (item.clone(), cells.clone())]);
    let entry = Arc::new(Field::new("entries", entries.data_type().clone(), false));
    let record = StructArray::new(vec![item.clone()].into(), vec![cells.slice(0, 3)], nulls());
    let columns: [(_, ArrayRef); 5] = [
        ("view", Arc::new(ListViewArray::from(list.clone()))),
        ("list", Arc::new(list)),
        (
            "fixed",
            Arc::new(FixedSizeListArray::new(item, 2, cells, nulls())),
        ),
        (
            "map",
            Arc::new(MapArray::new(entry, pairs(), entries, nulls(), false)),
        ),
        ("struct", Arc::new(record)),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

#[test]
fn nested_object_columns_are_written_as_large_binary() {
    let dictionary = DataType::Dictionary(DataType::Int8.into(), DataType::Binary.into());
    let expected = containers(&DataType::LargeBinary).slice(1, 2);
    assert_eq!(
        object_columns(&expected.schema())[3],
        ["map", "entries", "item"]
    );
    for storage in [DataType::Binary, DataType::BinaryView, dictionary] {
        for format in FORMATS {
            let bytes = encode(
                &[containers(&storage).slice(1, 2)],
                format,
                &WriteOptions::new(),
            );
            assert_eq!(decode(bytes), expected, "{storage} {format}");
        }
    }
}

#[test]
fn encodings_around_object_columns_are_expanded() {
    let plain = containers(&DataType::LargeBinary)["struct"].clone();
    let keys = Int8Array::from(vec![2, 2, 0]);
    let expected = arrow_select::take::take(&plain, &keys, None).unwrap();
    let ends = Int32Array::from(vec![2, 3]);
    let runs = RunArray::<Int32Type>::try_new(&ends, &expected.slice(1, 2)).unwrap();
    let columns: [(_, ArrayRef); 2] = [
        ("dictionary", Arc::new(DictionaryArray::new(keys, plain))),
        ("runs", Arc::new(runs)),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    assert_eq!(
        object_columns(&batch.schema()),
        [["dictionary", "item"], ["runs", "item"]]
    );
    let found = decode(encode(&[batch], Format::IpcStream, &WriteOptions::new()));
    assert_eq!(found.columns(), [expected.clone(), expected]);
}

#[test]
fn batches_are_bounded_when_cells_repeat_and_are_skewed() {
    let large = vec![7; 50_000];
    let cells = (0..5200).map(|row| if row < 5000 { &large[..3] } else { &large[..] });
    let batch = objects(Arc::new(LargeBinaryArray::from_iter_values(cells)));
    let mut dictionary_encoded = Vec::new();
    let mut writer = ArrowWriter::try_new(&mut dictionary_encoded, batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
    assert!(dictionary_encoded.len() < 200_000);
    let ipc = encode(
        std::slice::from_ref(&batch),
        Format::IpcFile,
        &WriteOptions::new(),
    );
    for bytes in [dictionary_encoded, ipc] {
        let options = ReadOptions::new().with_batch_bytes(200_000);
        let reader = Reader::from_bytes(bytes, &options).unwrap();
        let batches = Vec::from_iter(reader.map(Result::unwrap));
        for batch in &batches {
            // The whole buffer, which a slice of a larger batch would not pass.
            assert!(batch["obj"].as_binary::<i64>().values().len() <= 200_000);
        }
        assert!(batches.len() < 120);
        assert_eq!(concat_batches(&batch.schema(), &batches).unwrap(), batch);
    }
}

#[test]
fn huge_parquet_pages_read_in_parts_equal_the_pages() {
    use parquet::basic::Compression as Codec;
    let cell =
        |row: usize| (row % 11 > 1).then(|| format!("{}ab", row % 500).repeat(row % 500 * 8));
    let mut lists = ListBuilder::new(StringBuilder::new());
    for row in 0..900 {
        lists.append_option((row % 13 > 0).then(|| (row..row + row % 3).map(cell)));
    }
    let required = (0..900).map(|row| cell(row).unwrap_or_default());
    let columns: [(_, ArrayRef); 3] = [
        (
            "optional",
            Arc::new(LargeBinaryArray::from_iter((0..900).map(cell))),
        ),
        (
            "required",
            Arc::new(BinaryArray::from_iter_values(required)),
        ),
        ("lists", Arc::new(lists.finish())),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let cases = [
        (Codec::UNCOMPRESSED, 1 << 30),
        (Codec::SNAPPY, 1),
        (Codec::SNAPPY, 1 << 30),
        (Codec::ZSTD(Default::default()), 1 << 20),
    ];
    use parquet::file::properties::WriterVersion::{PARQUET_1_0, PARQUET_2_0};
    let cases = cases
        .into_iter()
        .flat_map(|case| [(case, PARQUET_1_0), (case, PARQUET_2_0)]);
    for ((codec, dictionary_bytes), version) in cases {
        let properties = parquet::file::properties::WriterProperties::builder()
            .set_compression(codec)
            .set_writer_version(version)
            .set_encoding(parquet::basic::Encoding::PLAIN)
            .set_dictionary_page_size_limit(dictionary_bytes)
            .set_data_page_size_limit(1 << 30)
            .set_write_page_header_statistics(true)
            .set_write_batch_size(50);
        let mut writer =
            ArrowWriter::try_new(vec![], batch.schema(), Some(properties.build())).unwrap();
        writer.write(&batch).unwrap();
        let options = ReadOptions::new().with_batch_bytes(100_000);
        let reader = Reader::from_bytes(writer.into_inner().unwrap(), &options).unwrap();
        assert!(whole(reader) == batch, "{codec} {dictionary_bytes}");
    }
}

#[test]
fn seconds_and_long_dates_get_types_that_parquet_has() {
    let day = 86_400_000;
    let columns: [(_, ArrayRef); 3] = [
        ("at", Arc::new(TimestampSecondArray::from(vec![2]))),
        ("time", Arc::new(Time32SecondArray::from(vec![3]))),
        ("date", Arc::new(Date64Array::from(vec![4 * day]))),
    ];
    let expected: [ArrayRef; 3] = [
        Arc::new(TimestampMillisecondArray::from(vec![2000])),
        Arc::new(Time32MillisecondArray::from(vec![3000])),
        Arc::new(Date32Array::from(vec![4])),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let found = decode(encode(&[batch], Format::Parquet, &WriteOptions::new()));
    assert_eq!(found.columns(), expected);
}

#[test]
fn a_large_ipc_batch_read_by_rows_equals_the_batch() {
    let text = |row: usize| (!row.is_multiple_of(7)).then(|| "é".repeat(row % 23));
    let rows = || 0..700;
    let mut lists = ListBuilder::new(BinaryViewBuilder::new().with_fixed_block_size(500));
    let mut maps = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
    for row in rows() {
        lists.append_option(text(row).map(|_| (row..row + row % 4).map(text)));
        maps.keys().append_value("k");
        maps.values().append_option(text(row));
        maps.append(true).unwrap();
    }
    let views = StringViewArray::from_iter(rows().map(text));
    let backwards = UInt32Array::from_iter_values((0..700).rev());
    let flags = BooleanArray::from_iter(rows().map(|row| text(row).map(|_| row % 3 == 0)));
    let flag = Arc::new(Field::new("flag", DataType::Boolean, true));
    let pairs = rows().map(|row| text(row).map(|_| [Some(row as i32), None]));
    let labels = rows().map(|row| ["a", "b", "c"][row % 3]);
    let columns: [(_, ArrayRef); 8] = [
        ("text", Arc::new(StringArray::from_iter(rows().map(text)))),
        ("lists", Arc::new(lists.finish())),
        ("maps", Arc::new(maps.finish())),
        ("null", Arc::new(NullArray::new(700))),
        (
            "views",
            arrow_select::take::take(&views, &backwards, None).unwrap(),
        ),
        (
            "struct",
            Arc::new(StructArray::from(vec![(flag, Arc::new(flags) as ArrayRef)])),
        ),
        (
            "pairs",
            Arc::new(FixedSizeListArray::from_iter_primitive::<Int32Type, _, _>(
                pairs, 2,
            )),
        ),
        (
            "labels",
            Arc::new(DictionaryArray::<Int8Type>::from_iter(labels)),
        ),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    use arrow_ipc::CompressionType as Codec;
    for codec in [None, Some(Codec::LZ4_FRAME), Some(Codec::ZSTD)] {
        let ipc = IpcWriteOptions::default()
            .try_with_compression(codec)
            .unwrap();
        let mut writer = FileWriter::try_new_with_options(vec![], &batch.schema(), ipc).unwrap();
        writer.write(&batch).unwrap();
        let options = ReadOptions::new().with_batch_bytes(2000);
        let reader = Reader::from_bytes(writer.into_inner().unwrap(), &options).unwrap();
        assert_eq!(whole(reader), batch, "{codec:?}");
    }
}

#[test]
fn row_groups_are_capped_and_pickles_get_no_dictionary_or_statistics() {
    let cells = (0..100u8).map(|row| vec![row; 992]);
    let batch = objects(Arc::new(LargeBinaryArray::from_iter_values(cells)));
    for threads in [1, 3] {
        let options = WriteOptions::new()
            .with_row_group_bytes(10_000)
            .with_threads(threads);
        let bytes = encode(
            &[batch.slice(0, 33), batch.slice(33, 67)],
            Format::Parquet,
            &options,
        );
        let plain = ParquetRecordBatchReaderBuilder::try_new(bytes::Bytes::from(bytes)).unwrap();
        for group in plain.metadata().row_groups() {
            assert_eq!(group.num_rows(), 10);
            assert_eq!(group.column(0).compression().to_string(), "SNAPPY");
            assert!(group.column(0).statistics().is_none());
            assert!(group.column(0).dictionary_page_offset().is_none());
        }
        assert_eq!(whole(plain.build().unwrap()), batch);
    }
}

#[test]
fn dictionaries_may_change_between_batches() {
    let parts = [
        [Some("a"), Some("b")],
        [Some("c"), None],
        [Some("b"), Some("a")],
    ];
    let batches = Vec::from_iter(parts.iter().cycle().take(300).map(|part| {
        let labels: ArrayRef = Arc::new(DictionaryArray::<Int8Type>::from_iter(*part));
        RecordBatch::try_from_iter_with_nullable([("label", labels, true)]).unwrap()
    }));
    let expected = StringArray::from_iter(parts.concat().repeat(100));
    for format in FORMATS {
        let bytes = encode(&batches, format, &WriteOptions::new());
        let found = decode(bytes);
        assert_eq!(found.schema(), batches[0].schema());
        let found = cast(&found["label"], &DataType::Utf8).unwrap();
        assert_eq!(found.as_string::<i32>(), &expected, "{format}");
    }
}

#[test]
fn pickled_tensor_metadata_becomes_json() {
    let (old, json) = (
        read(corpus_file("ray2_51_tensors")),
        read(corpus_file("ray2_40_tensors")),
    );
    assert_eq!(old, json);
    let fixed = old.schema().field_with_name("fixed").unwrap().clone();
    assert_eq!(
        fixed.extension_type_name(),
        Some("ray.data.arrow_tensor_v2")
    );
    assert_eq!(fixed.extension_type_metadata(), Some("[2, 3]"));
}

#[test]
fn pickled_tensor_metadata_is_repaired_in_nested_fields() {
    for name in ["nested.parquet", "nested.arrow", "nested.arrows"] {
        let batch = read(data("io/pickled_metadata").join(name));
        assert_eq!(object_columns(&batch.schema()), [["obj"]]);
        let record = batch["s"].as_struct();
        assert_eq!(
            record.fields()[0].extension_type_metadata(),
            Some("[2, 300]")
        );
        assert_eq!(record.fields()[1].extension_type_metadata(), Some("[]"));
        let DataType::List(item) = batch["l"].data_type() else {
            panic!("not a list");
        };
        assert_eq!(
            item.extension_type_name(),
            Some("ray.data.arrow_variable_shaped_tensor")
        );
        assert_eq!(item.extension_type_metadata(), Some("2"));
    }
}

#[test]
fn a_file_appears_whole_or_not_at_all() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("out.parquet");
    let batch = read(corpus_file("row_groups"));
    let create = |options| Writer::create(&path, Format::Parquet, &batch.schema(), options);
    let (plain, overwrite) = (
        WriteOptions::new(),
        WriteOptions::new().with_overwrite(true),
    );

    let mut late = create(&plain).unwrap();
    late.write(&batch).unwrap();
    fs::write(&path, "older").unwrap();
    assert!(
        late.finish()
            .unwrap_err()
            .to_string()
            .contains("already exists")
    );
    assert_eq!(create(&plain).unwrap_err().file(), Some(&*path));

    let mut failed = create(&overwrite).unwrap();
    assert!(failed.write(&batch.project(&[0]).unwrap()).is_err());
    assert!(failed.finish().is_err());
    drop(create(&overwrite).unwrap());
    assert_eq!(fs::read(&path).unwrap(), b"older");

    let mut writer = create(&overwrite).unwrap();
    writer.write(&batch).unwrap();
    writer.finish().unwrap();
    assert_eq!(read(&path), batch);
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
}

#[test]
fn a_full_sink_is_an_io_error() {
    let batch = read(corpus_file("large_cells"));
    for format in FORMATS {
        let (mut room, options) = (
            [0; 4000],
            WriteOptions::new().with_compression(Compression::None),
        );
        let mut encoder =
            Encoder::try_new(&mut room[..], format, &batch.schema(), &options).unwrap();
        let error = encoder
            .write(&batch)
            .and_then(|()| encoder.finish().map(drop));
        assert_eq!(error.unwrap_err().kind(), ErrorKind::Io, "{format}");
    }
}

const DAMAGED: [&str; 7] = [
    "compression_none",
    "list_of_objects",
    "ray2_51_tensors",
    "ipc_file",
    "ipc_file_lz4",
    "ipc_stream_zstd",
    "via_polars",
];

fn count_rows(path: &Path, batch_bytes: usize) -> Result<usize, Error> {
    let reader = Reader::open(path, &ReadOptions::new().with_batch_bytes(batch_bytes))?;
    reader.map(|batch| Ok(batch?.num_rows())).sum()
}

#[test]
fn a_file_cut_short_is_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for case in DAMAGED {
        let len = fs::copy(corpus_file(case), file.path()).unwrap();
        for len in (0..len).rev().filter(|at| at % 8 == 0 || at + 16 > len) {
            file.as_file().set_len(len).unwrap();
            let error = count_rows(file.path(), 1 << 20).unwrap_err();
            assert_eq!(
                (error.file(), error.kind()),
                (Some(file.path()), ErrorKind::Malformed)
            );
        }
    }
}

#[test]
fn flipped_bytes_and_absurd_lengths_give_rows_or_an_error() {
    arrow_pickle::io::silence_caught_panics();
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut random = move || {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        state as usize
    };
    let rounds = std::env::var("DAMAGE_ROUNDS").map_or(300, |rounds| rounds.parse().unwrap());
    let file = tempfile::NamedTempFile::new().unwrap();
    for case in DAMAGED {
        let original = fs::read(corpus_file(case)).unwrap();
        let mut errors = 0;
        for round in 0..rounds {
            let mut bytes = original.clone();
            let at = random() % (bytes.len() - 8);
            match round % 4 {
                0 => bytes[at] ^= 1 << (random() % 8),
                1 => bytes[at] = random() as u8,
                2 => bytes[at..at + 5].copy_from_slice(&[0xfe, 0xff, 0xff, 0xff, 0x07]),
                _ => bytes[at & !7..][..8].copy_from_slice(&(1u64 << 40).to_le_bytes()),
            }
            fs::write(file.path(), bytes).unwrap();
            if let Err(error) = count_rows(file.path(), [10, 1 << 20][random() % 2]) {
                assert_eq!(error.file(), Some(file.path()));
                errors += 1;
            }
        }
        assert!(errors > 0, "{case}");
    }
}
