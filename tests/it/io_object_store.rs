//! Datasets in any `ObjectStore`. S3 itself is tested in python-interop/tests/test_s3.py.

use std::sync::Arc;

use arrow_pickle::io::{
    Dataset, DatasetWriter, Format, ReadOptions, WriteOptions, Writer, convert,
};
use futures::TryStreamExt;
use object_store::local::LocalFileSystem;
use object_store::memory::InMemory;
use object_store::{ObjectStore, ObjectStoreExt};
use tokio::runtime::Builder;

use crate::io_file_system::{rows, wide};

type Store = Arc<dyn ObjectStore>;

fn corpus(case: &str) -> Dataset {
    Dataset::open(format!("tests/data/corpus/ray/{case}"), &ReadOptions::new()).unwrap()
}

fn open(store: &Store, path: &str) -> arrow_pickle::Result<Dataset> {
    Dataset::open(path, &ReadOptions::new().with_object_store(store.clone()))
}

fn into(store: &Store) -> WriteOptions {
    WriteOptions::new().with_object_store(store.clone())
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    let runtime = Builder::new_current_thread().build();
    runtime.unwrap().block_on(future)
}

fn keys(store: &Store) -> Vec<String> {
    let keys = store.list(None).map_ok(|meta| meta.location.to_string());
    block_on(keys.try_collect()).unwrap()
}

fn put(store: &Store, key: &str, bytes: Vec<u8>) {
    block_on(store.put(&key.into(), bytes.into())).unwrap();
}

#[test]
fn datasets_go_through_any_store() {
    let directory = tempfile::tempdir().unwrap();
    let local = LocalFileSystem::new_with_prefix(&directory).unwrap();
    let input = corpus("partitioned");
    for store in [Arc::new(InMemory::new()) as Store, Arc::new(local)] {
        for out in ["a b/100%", "x.parquet", "x.arrow", "mem://any/x.arrows"] {
            convert(&input, out, &into(&store), |_| Ok(())).unwrap();
            assert_eq!(rows(&open(&store, out).unwrap()), rows(&input), "{out}");
        }
        let some = open(&store, "a b/100%/year=2023/*").unwrap();
        assert_eq!(some.partition_columns(), ["place"]);
    }
}

#[test]
fn it_works_inside_a_runtime() {
    let round_trip = || {
        let (store, input) = (Arc::new(InMemory::new()) as Store, corpus("many_files"));
        convert(&input, "out", &into(&store), |_| Ok(())).unwrap();
        assert_eq!(rows(&open(&store, "out").unwrap()), rows(&input));
    };
    for mut builder in [Builder::new_current_thread(), Builder::new_multi_thread()] {
        builder.build().unwrap().block_on(async move {
            round_trip();
            tokio::spawn(async move { round_trip() }).await.unwrap();
            tokio::task::spawn_blocking(round_trip).await.unwrap();
        });
    }
}

#[test]
fn nothing_has_a_key_before_the_output_is_finished() {
    let (store, batch) = (Arc::new(InMemory::new()) as Store, wide(20_000, 1000));
    for out in ["out", "out.arrow"] {
        let start = || {
            let mut writer = DatasetWriter::create(out, &batch.schema(), &into(&store)).unwrap();
            writer.write(&batch).unwrap();
            writer
        };
        let before = keys(&store);
        drop(start());
        let writer = start();
        assert_eq!(keys(&store), before);
        writer.finish().unwrap();
        assert!(rows(&open(&store, out).unwrap()) == batch);
    }
}

#[test]
fn overwriting_follows_the_rules_of_local_outputs() {
    let store = Arc::new(InMemory::new()) as Store;
    let (first, second) = (corpus("partitioned"), corpus("many_files"));
    let overwrite = into(&store).with_overwrite(true);
    let refusal = |input, out, options| {
        convert(input, out, options, |_| Ok(()))
            .unwrap_err()
            .to_string()
    };
    let plain = into(&store);
    for out in ["out", "out.parquet"] {
        convert(&first, out, &plain, |_| Ok(())).unwrap();
        assert!(refusal(&second, out, &plain).contains("already exists"));
        assert_eq!(rows(&open(&store, out).unwrap()), rows(&first));
        convert(&second, out, &overwrite, |_| Ok(())).unwrap();
        assert_eq!(rows(&open(&store, out).unwrap()), rows(&second));
    }
    assert_eq!(keys(&store).len(), second.files().len() + 1);

    put(&store, "top/notes.txt", b"mine".into());
    assert!(refusal(&first, "top", &overwrite).contains("notes.txt"));
    put(&store, "top/notes", b"mine".into());
    assert!(refusal(&first, "top/notes", &overwrite).contains("something else"));
    let stored = open(&store, "out").unwrap();
    for (out, relation) in [
        ("out/", "is the"),
        ("out/sub", "is inside"),
        ("", "contains"),
    ] {
        assert!(refusal(&stored, out, &overwrite).contains(relation));
    }
    convert(&stored, "out2", &plain, |_| Ok(())).unwrap();
}

#[test]
fn a_name_taken_meanwhile_is_not_replaced() {
    let (store, schema) = (Arc::new(InMemory::new()) as Store, wide(1, 4).schema());
    let writer = Writer::create("a.arrow", Format::IpcFile, &schema, &into(&store)).unwrap();
    put(&store, "a.arrow", b"theirs".into());
    let error = writer.finish().unwrap_err();
    assert!(error.to_string().contains("already exists"), "{error}");
}

#[test]
fn versions_of_an_object_are_never_mixed() {
    let (store, batch) = (Arc::new(InMemory::new()) as Store, wide(60_000, 1000));
    let write = || {
        let options = into(&store).with_overwrite(true);
        let mut writer = DatasetWriter::create("a.arrow", &batch.schema(), &options).unwrap();
        writer.write(&batch).unwrap();
        writer.finish().unwrap();
    };
    write();
    let mut batches = open(&store, "a.arrow").unwrap().batches();
    batches.next().unwrap().unwrap();
    write();
    let error = batches.find_map(Result::err).unwrap();
    assert!(error.to_string().contains("changed"), "{error}");
}
