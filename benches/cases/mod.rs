//! The jobs that are timed, on the workloads of `python-interop/tools/workloads.py`.

use std::any::Any;
use std::hint::black_box;
use std::path::PathBuf;

use arrow_array::RecordBatch;
use arrow_pickle::PickledObjectArray;
use arrow_pickle::io::{ReadOptions, Reader};
use arrow_pickle::pack::pack;
use arrow_pickle::pickle::Decoder;
use arrow_pickle::python::View;
use arrow_pickle::unpack::{Extractor, Options, Plan, Summary, Unpacker};
use arrow_schema::{DataType, Field};
use serde::Deserialize;

/// One pass over a workload. What it gives is dropped after the clock has stopped.
pub(crate) type Job<'a> = Box<dyn Fn() -> Box<dyn Any> + 'a>;

pub(crate) struct Workload {
    pub(crate) name: String,
    pub(crate) rows: usize,
    /// Of the column `obj` alone.
    batches: Vec<RecordBatch>,
    plan: Plan,
}

#[derive(Deserialize)]
#[expect(dead_code, reason = "filling it is what is timed")]
struct Record<S> {
    id: i64,
    user: S,
    title: S,
    score: f64,
    count: i64,
    timestamp: i64,
    active: bool,
    note: Option<S>,
    tags: Vec<S>,
    geo: Geo<S>,
}

#[derive(Deserialize)]
#[expect(dead_code, reason = "filling it is what is timed")]
struct Geo<S> {
    lat: f64,
    lon: f64,
    city: S,
}

/// Each `.arrow` file of `$ARROW_PICKLE_WORKLOADS`, or else of `target/workloads`, read when asked.
pub(crate) fn workloads(
    wanted: impl Fn(&str) -> bool,
    most_rows: usize,
) -> impl Iterator<Item = Workload> {
    let directory = std::env::var_os("ARROW_PICKLE_WORKLOADS")
        .map_or_else(|| PathBuf::from("target/workloads"), PathBuf::from);
    let mut files = Vec::from_iter(
        directory
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path()),
    );
    files.retain(|path| path.extension().is_some_and(|suffix| suffix == "arrow"));
    files.sort();
    if files.is_empty() {
        eprintln!(
            "no workloads: run python-interop/tools/workloads.py {}",
            directory.display()
        );
    }
    files.into_iter().filter_map(move |path| {
        let name = path
            .file_stem()?
            .to_str()
            .filter(|name| wanted(name))?
            .to_owned();
        let reader = Reader::open(&path, &ReadOptions::new().with_columns(["obj"])).unwrap();
        let (mut batches, mut rows) = (Vec::new(), 0);
        for batch in reader.map(Result::unwrap) {
            batches.extend(
                (rows < most_rows).then(|| batch.slice(0, batch.num_rows().min(most_rows - rows))),
            );
            rows = most_rows.min(rows + batch.num_rows());
        }
        let plan = infer(&batches, &Options::new());
        Some(Workload {
            name,
            rows,
            batches,
            plan,
        })
    })
}

fn infer(batches: &[RecordBatch], options: &Options) -> Plan {
    let mut summary = Summary::new();
    batches
        .iter()
        .for_each(|batch| summary.update(batch, options).unwrap());
    summary.plan()
}

impl Workload {
    fn arrays(&self) -> impl Iterator<Item = PickledObjectArray> {
        self.batches
            .iter()
            .map(|batch| PickledObjectArray::try_from_storage(batch.column(0)).unwrap())
    }

    fn each_cell(&self, mut visit: impl FnMut(&[u8])) -> Box<dyn Any> {
        self.arrays()
            .for_each(|array| array.iter_bytes().flatten().for_each(&mut visit));
        Box::new(())
    }

    fn decode(&self, shortcuts: bool) -> Box<dyn Any> {
        let mut decoder = Decoder::new().with_shortcuts(shortcuts);
        self.each_cell(|cell| {
            black_box(decoder.decode(cell).unwrap().root());
        })
    }

    fn unpack(&self, batches: &[RecordBatch], shortcuts: bool) -> Vec<RecordBatch> {
        let options = Options::new().with_shortcuts(shortcuts);
        let mut unpacker =
            Unpacker::try_new(self.batches[0].schema_ref(), &self.plan, &options).unwrap();
        let mut unpacked = Vec::new();
        for batch in batches {
            unpacked.extend(unpacker.unpack(batch).map(Result::unwrap));
        }
        unpacked
    }

    fn unpack_on_two_threads(&self) -> Box<dyn Any> {
        let halves = |second: usize| {
            let half = |batch: &RecordBatch| {
                batch.slice(
                    second * (batch.num_rows() / 2),
                    (batch.num_rows() + second) / 2,
                )
            };
            self.unpack(&Vec::from_iter(self.batches.iter().map(half)), true)
        };
        std::thread::scope(|scope| {
            let other = scope.spawn(|| halves(1));
            Box::new((halves(0), other.join().unwrap()))
        })
    }

    fn extract(&self, path: &str, shortcuts: bool) -> Box<dyn Any> {
        let field = Field::new(path, DataType::Float64, true);
        let options = Options::new().with_shortcuts(shortcuts);
        let mut extractor = Extractor::try_new(path.parse().unwrap(), field, &options).unwrap();
        let parts = self
            .arrays()
            .map(|cells| extractor.extract(&cells).unwrap());
        Box::new(Vec::from_iter(parts))
    }

    /// The jobs that apply to this workload, by name.
    pub(crate) fn jobs(&self) -> Vec<(&'static str, Job<'_>)> {
        let lenient = || serde_pickle::DeOptions::new().replace_unresolved_globals();
        let mut jobs: Vec<(_, Job<'_>)> = vec![
            ("decode", Box::new(|| self.decode(true))),
            ("decode_plain", Box::new(|| self.decode(false))),
            (
                "serde_pickle_value",
                Box::new(move || {
                    self.each_cell(|cell| {
                        drop(black_box(serde_pickle::value_from_slice(cell, lenient())))
                    })
                }),
            ),
            (
                "infer",
                Box::new(|| Box::new(infer(&self.batches, &Options::new()))),
            ),
            (
                "to_arrow",
                Box::new(|| Box::new(self.unpack(&self.batches, true))),
            ),
            (
                "to_arrow_plain",
                Box::new(|| Box::new(self.unpack(&self.batches, false))),
            ),
            (
                "to_arrow_two_threads",
                Box::new(|| self.unpack_on_two_threads()),
            ),
        ];
        let path = match self.name.as_str() {
            "records" => Some("geo.lat"),
            "dataclass_module" | "dataclass_main" => Some("score"),
            "unique_classes" => Some("id"),
            _ => None,
        };
        if let Some(path) = path {
            jobs.push(("extract", Box::new(|| self.extract(path, true))));
            jobs.push(("extract_plain", Box::new(|| self.extract(path, false))));
        }
        if self.name == "records" {
            let borrowed = |array: PickledObjectArray| {
                array
                    .deserialize_iter::<Record<&str>>()
                    .for_each(|row| drop(black_box(row.unwrap())))
            };
            let owned = |array: PickledObjectArray| {
                array
                    .deserialize_iter::<Record<String>>()
                    .for_each(|row| drop(black_box(row.unwrap())))
            };
            let theirs = move |cell: &[u8]| {
                drop(black_box(
                    serde_pickle::from_slice::<Record<String>>(cell, lenient()).unwrap(),
                ))
            };
            let native = self.unpack(&self.batches, true);
            let packed = move || {
                Vec::from_iter(
                    native
                        .iter()
                        .map(|batch| pack(batch.schema_ref().field(0), batch.column(0)).unwrap()),
                )
            };
            jobs.push((
                "struct",
                Box::new(move || Box::new(self.arrays().map(borrowed).count())),
            ));
            jobs.push((
                "struct_owned",
                Box::new(move || Box::new(self.arrays().map(owned).count())),
            ));
            jobs.push((
                "serde_pickle_struct",
                Box::new(move || self.each_cell(theirs)),
            ));
            jobs.push(("pack", Box::new(move || Box::new(packed()))));
        }
        if self.name == "images" {
            jobs.push(("pixels", Box::new(|| self.reach_pixels())));
        }
        jobs
    }

    fn reach_pixels(&self) -> Box<dyn Any> {
        let mut decoder = Decoder::new();
        self.each_cell(|cell| {
            let graph = decoder.decode(cell).unwrap();
            let View::Image(image) = graph.root().view() else {
                panic!("not an image")
            };
            assert!(
                cell.as_ptr_range().contains(&image.pixels().as_ptr()),
                "the pixels are a copy"
            );
        })
    }
}
