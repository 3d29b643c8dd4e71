//! Virtual arrays. The values are those that `make_manifest_fixtures.py` saved; the Python tests
//! compare with numpy, zarr, xarray and VirtualiZarr.

use std::fs;

use arrow_pickle::manifest::{
    Chunk, ManifestArray, ManifestGroup, ManifestOptions, concatenate, result_type, stack,
};
use arrow_pickle::tensor::{ByteOrder, DType, Scalar};
use arrow_pickle::{CellPolicy, ErrorKind, OnError, Result};

use crate::support::data;

fn skipping() -> CellPolicy {
    CellPolicy::new().with_on_error(OnError::Null)
}

fn one(file: &str, name: &str, stored_order: bool) -> Result<ManifestArray> {
    let options = ManifestOptions::new()
        .with_columns([name])
        .with_stored_order(stored_order);
    let group = options.open(data(file))?;
    Ok(group.iter().next().unwrap().1.clone())
}

fn missing(dtype: DType, shape: &[usize], chunk_shape: &[usize]) -> ManifestArray {
    let grid = shape.iter().zip(chunk_shape).map(|(n, &c)| n.div_ceil(c));
    let chunks = std::iter::repeat_n(Chunk::Missing, grid.product());
    ManifestArray::try_new(dtype, shape, chunk_shape, chunks).unwrap()
}

#[track_caller]
pub(crate) fn assert_fails<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

#[test]
fn a_column_has_a_chunk_for_each_row_and_a_null_is_missing() {
    let frames = one("manifest/rows.arrow", "frames", false).unwrap();
    assert_eq!(frames.shape(), [3, 2, 3]);
    assert_eq!(frames.chunk_shape(), [1, 2, 3]);
    assert_eq!(frames.byte_order(), ByteOrder::Big);
    assert_eq!(frames.chunk(&[1, 0, 0]), Some(Chunk::Missing));
    assert_eq!(frames.chunk(&[3, 0, 0]), None);
    let last = frames.read_chunk(&[2, 0, 0]).unwrap();
    assert_eq!(
        last.to_vec::<f32>().unwrap(),
        [20., 21., 22., 23., 24., 25.]
    );
    let flags = frames.isnan().unwrap().to_vec::<bool>().unwrap();
    assert_eq!(flags, [[false; 6], [true; 6], [false; 6]].concat());

    let tensors = one("manifest/rows.arrow", "tensors", false).unwrap();
    let values = tensors.read().unwrap().to_vec::<i64>().unwrap();
    assert_eq!(values, [0, 0, 1, -1, 2, -2]);
}

#[test]
fn permuted_data_is_taken_only_on_request_and_transposes_back() {
    for (file, name, stored, len) in [
        ("manifest/views.pt", "transposed", &[2, 3][..], 0),
        ("manifest/views.pt", "channels_last", &[1, 3, 4, 2], 24),
        ("manifest/rows.arrow", "fortran", &[3, 3, 2], 6),
    ] {
        assert_fails(one(file, name, false), "--stored-order");
        let array = one(file, name, true).unwrap();
        assert_eq!(array.shape(), stored);
        let array = stack([&array, &array], 0).unwrap();
        let axes = array.transpose_axes().unwrap();
        let original = array.read().unwrap().permute(axes).unwrap();
        let values = original.to_vec::<f32>().unwrap();
        match len {
            0 => assert_eq!(values[..6], [0., 3., 1., 4., 2., 5.]),
            _ => assert_eq!(values[..len], Vec::from_iter((0..len).map(|n| n as f32))),
        }
    }
}

#[test]
fn tensors_that_are_no_range_of_bytes_are_refused_or_skipped() {
    let views = "manifest/views.pt";
    assert_fails(
        one(views, "gaps", true),
        "tensor \"gaps\": the elements have",
    );
    assert_fails(one(views, "repeated", true), "contiguous()");
    assert_fails(one(views, "conjugated", true), "resolve_conj()");
    assert_fails(one(views, "nothing", true), "no tensor \"nothing\"");

    let mut skipped = 0;
    let group = ManifestOptions::new()
        .with_policy(skipping())
        .open_reporting(data(views), |_| skipped += 1);
    let group = group.unwrap();
    let names = Vec::from_iter(group.iter().map(|(name, _)| name));
    assert_eq!((skipped, names), (5, vec!["row", "a%2Fb", "empty"]));
    let read = |name| group.get(name).unwrap().read().unwrap();
    assert_eq!(read("row").to_vec::<f32>().unwrap(), [3., 4., 5.]);
    assert_eq!(read("a%2Fb").item(), Some(Scalar::Int(7)));
    assert_eq!(read("empty").shape(), [0, 3]);
}

#[test]
fn every_usable_tensor_of_the_corpus_reads_as_the_checkpoint_gives_it() {
    for name in [
        "dtypes",
        "legacy",
        "optimizer",
        "state_dict",
        "whole_module",
    ] {
        let path = data(&format!("corpus/torch/{name}.pt"));
        let group = ManifestOptions::new()
            .with_policy(skipping())
            .open(&path)
            .unwrap();
        let checkpoint = arrow_pickle::checkpoint::Checkpoint::open(&path).unwrap();
        let tensors = checkpoint.tensors().unwrap();
        for (name, array) in group.iter() {
            let named = tensors.iter().find(|named| named.name() == name).unwrap();
            let (found, expected) = (array.read().unwrap(), named.tensor().unwrap());
            assert_eq!(found.shape(), expected.shape());
            assert_eq!(found.as_bytes(), expected.as_bytes());
        }
    }
}

#[test]
fn a_directory_of_checkpoints_is_stacked_in_natural_order() {
    let directory = tempfile::tempdir().unwrap();
    let copy = |from: &str, to: &str| fs::copy(data(from), directory.path().join(to)).unwrap();
    copy("manifest/step-1.pt", "step-9.pt");
    copy("manifest/step-2.pt", "step-10.bin");
    fs::write(directory.path().join("config.json"), "{}").unwrap();
    let group = ManifestGroup::open(directory.path()).unwrap();
    let bias = group.get("bias").unwrap();
    assert_eq!(bias.dimensions().unwrap(), ["checkpoint", "bias_dim_1"]);
    let values = bias.read().unwrap().to_vec::<f32>().unwrap();
    assert_eq!(values, [1., -1., 2., -2.]);

    copy("corpus/torch/whole_module.pt", "step-11.pt");
    let options = ManifestOptions::new().with_columns(["bias"]);
    let absent = "step-11.pt: no tensor \"bias\", which other";
    assert_fails(options.open(directory.path()), absent);
    let group = options
        .clone()
        .with_policy(skipping())
        .open(directory.path())
        .unwrap();
    let last = group.get("bias").unwrap().chunk(&[2, 0]);
    assert_eq!(last, Some(Chunk::Missing));

    fs::write(directory.path().join("step-11.pt"), "").unwrap();
    assert_fails(options.open(directory.path()), "step-11.pt: not a torch");
}

#[test]
fn parquet_and_compressed_files_say_how_to_rewrite_them() {
    for (name, why) in [
        ("numpy_arrays", "Parquet encodes"),
        ("ipc_file_lz4", "is compressed"),
        ("ipc_stream_zstd", "is compressed"),
    ] {
        let open = || ManifestGroup::open(data("corpus/ray").join(name));
        assert_fails(open(), why);
        assert_fails(open(), "arrow-pickle convert PATH OUT.arrow");
    }
}

#[test]
fn a_source_that_has_shrunk_grown_or_gone_is_an_error_on_reading() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("model.pt");
    let bytes = fs::read(data("manifest/step-1.pt")).unwrap();
    fs::write(&path, &bytes).unwrap();
    let group = ManifestGroup::open(&path).unwrap();
    let mut json = Vec::new();
    group.to_kerchunk(&mut json).unwrap();
    let imported = ManifestGroup::from_kerchunk(json).unwrap();
    let [bias, imported] = [&group, &imported].map(|group| group.get("bias").unwrap());

    fs::write(&path, [&bytes[..], b"more"].concat()).unwrap();
    assert_fails(bias.read(), "has grown");
    fs::write(&path, &bytes[..bytes.len() - 1]).unwrap();
    assert_fails(bias.isnan(), "model.pt: chunk [0]: the file has shrunk");
    fs::write(&path, &bytes[..100]).unwrap();
    assert_fails(imported.read_chunk(&[0]), "may have shrunk");
    fs::remove_file(&path).unwrap();
    assert_eq!(bias.read().unwrap_err().kind(), ErrorKind::Io);
}

#[test]
fn damaged_files_give_errors_and_never_panic() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("rows.arrow");
    let bytes = fs::read(data("manifest/rows.arrow")).unwrap();
    let (options, mut refused) = (ManifestOptions::new().with_stored_order(true), 0);
    arrow_pickle::io::silence_caught_panics();
    for at in (0..bytes.len()).step_by(3) {
        let mut damaged = bytes.clone();
        damaged[at] ^= 0x85;
        fs::write(&path, damaged).unwrap();
        match options.open(&path) {
            Ok(group) => group.iter().for_each(|(_, array)| drop(array.read())),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 100);
}

#[test]
fn construction_checks_the_chunks() {
    let new = |chunk_shape: &[usize], chunks: &[Chunk<'_>]| {
        ManifestArray::try_new(DType::Int16, &[3], chunk_shape, chunks.iter().copied())
    };
    let far = Chunk::Reference {
        path: "x",
        offset: u64::MAX,
        length: 6,
    };
    assert_fails(new(&[2], &[Chunk::Missing]), "needs 2 chunks, found 1");
    assert_fails(new(&[3], &[Chunk::Missing; 2]), "found more");
    let short = [Chunk::Missing, Chunk::Inline(&[0; 2])];
    assert_fails(new(&[2], &short), "chunk 1: the chunk has 2 bytes");
    assert_fails(new(&[3], &[far]), "no file has a chunk at offset");
    assert_fails(new(&[0], &[]), "positive length");
    assert_fails(new(&[1, 1], &[]), "positive length");
}

#[test]
fn combining_names_the_rule_that_is_broken() {
    let float = |shape: &[usize], chunks: &[usize]| missing(DType::Float32, shape, chunks);
    let base = float(&[4, 2], &[2, 2]);
    let big = base.clone().with_byte_order(ByteOrder::Big);
    let filled = base.clone().with_fill_value(Scalar::Int(0)).unwrap();
    for (other, words) in [
        (&big, "2 dtypes: float32, >f4"),
        (&float(&[4], &[2]), "differ in rank"),
        (&float(&[4, 2], &[1, 2]), "differ in chunk shape"),
        (&float(&[4, 4], &[2, 2]), "array 2 has [4, 4]"),
        (&filled, "array 0 has NaN, and array 2 has 0.0"),
    ] {
        assert_fails(concatenate([&base, &base, other], 0), words);
        assert_fails(stack([&base, &base, other], 0), words);
    }
    let partial = float(&[3, 2], &[2, 2]);
    assert_fails(concatenate([&base, &partial], 0), "array 1 ends in a part");
    assert_fails(concatenate([], 0), "at least one");
    assert_fails(result_type([]), "at least one");
    assert_fails(concatenate([&base], -3), "axis -3 is out of bounds");
    assert_fails(concatenate([&float(&[], &[])], 0), "out of bounds");
    assert_fails(stack([&base], 3), "out of bounds");
    assert_fails(base.expand_dims(isize::MIN), "out of bounds");
    assert_fails(float(&[1; 64], &[1; 64]).expand_dims(0), "65 axes");
    assert_fails(base.broadcast_to(&[2]), "fewer axes");
    assert_fails(base.broadcast_to(&[8, 2]), "axis 0 has length 4");
    assert_fails(float(&[1], &[2]).broadcast_to(&[4]), "in chunks of 2");
    let too_many = base.broadcast_to(&[1 << 28, 4, 2]);
    assert_eq!(too_many.unwrap_err().kind(), ErrorKind::Limit);
    assert_fails(base.broadcast_to(&[usize::MAX, 4, 2]), "overflows");
}

#[test]
fn a_fill_value_must_fit_and_integers_need_one() {
    let bytes = missing(DType::UInt8, &[2], &[1]);
    assert_fails(bytes.read(), "give a fill value");
    for value in [Scalar::Int(-1), Scalar::Int(256), Scalar::Float(1.5)] {
        assert_fails(bytes.clone().with_fill_value(value), "uint8 cannot hold");
    }
    let overflow = bytes.full_like(Scalar::Float(1e6), Some(DType::Float16));
    assert_fails(overflow, "float16 cannot hold");
    let full = bytes.full_like(Scalar::Float(1.5), Some(DType::Float8E4M3Fn));
    assert_eq!(full.unwrap().as_bytes().unwrap(), [0x3c, 0x3c]);
    let full = bytes.full_like(Scalar::Bool(true), None).unwrap();
    assert_eq!(full.to_vec::<u8>().unwrap(), [1, 1]);
}

#[test]
fn an_array_too_large_for_memory_is_an_error() {
    let huge = missing(DType::Float32, &[1 << 60], &[1 << 60]);
    assert_eq!(huge.read().unwrap_err().kind(), ErrorKind::Limit);
}
