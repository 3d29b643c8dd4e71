//! Writes a Parquet file whose column `obj` Ray reads as Python objects.
//!
//!     cargo run --example write_objects objects.parquet

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::File;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_pickle::PickledObjectBuilder;
use arrow_pickle::pickle::{GraphBuilder, Node};
use arrow_pickle::python::{Date, DateTime, Time, TimeZone};
use arrow_pickle::tensor::Tensor;
use arrow_schema::Schema;
use parquet::arrow::ArrowWriter;
use serde::Serialize;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Serialize)]
struct Reading {
    sensor: &'static str,
    serial: u128,
    cells: BTreeMap<(u8, u8), f64>,
    status: Status,
    note: Option<String>,
}

#[derive(Serialize)]
enum Status {
    Failed { code: i32 },
}

fn builtins(b: &GraphBuilder) -> Result<Node> {
    Ok(b.dict([
        (b.int(1), b.set([b.str("a"), b.bytes(b"b")])),
        (b.none(), b.frozenset([b.int(-(1_i128 << 100))])),
        (b.float(0.5), b.tuple([b.bool(true), b.bytearray(b"c")])),
        (b.str("from serde"), b.serialize(&vec![1, 2])?),
    ]))
}

fn library_types(b: &GraphBuilder) -> Result<Node> {
    // The clocks went back that night, so they showed 02:30 twice. This is the second time.
    let date = Date::new(2024, 10, 27).ok_or("no such date")?;
    let time = Time::new(2, 30, 0, 0).ok_or("no such time")?;
    let time = time.with_zone(TimeZone::Named("Europe/Paris"));
    let moment = DateTime::new(date, time.with_fold(true)).ok_or("no such zone")?;
    let matrix = Tensor::from_slice(&[2, 2], &[1.0_f32, 2.0, 3.0, 4.0])?;
    Ok(b.list([
        b.datetime(moment)?,
        b.decimal("-12.3400")?,
        b.uuid(0xf2345678_9abc_4def_8123_456789abcdef_u128.to_be_bytes()),
        b.call(b.global("fractions", "Fraction"), [b.int(1), b.int(3)]),
        b.ndarray(&matrix)?,
    ]))
}

/// Instances of a class that Python imports, which refer to each other.
fn tree(b: &GraphBuilder) -> Result<Node> {
    let children = b.list([]);
    let parent = b.instance("types", "SimpleNamespace", [("children", children)]);
    let child = b.instance("types", "SimpleNamespace", [("parent", parent)]);
    b.append(children, child);
    Ok(parent)
}

fn main() -> Result<()> {
    let path = std::env::args_os().nth(1).ok_or("give an output path")?;

    let mut objects = PickledObjectBuilder::new();
    objects.append_serialize(&Reading {
        sensor: "t1",
        serial: u128::MAX,
        cells: BTreeMap::from([((0, 1), 20.5)]),
        status: Status::Failed { code: -3 },
        note: None,
    })?;
    for make in [builtins, library_types, tree] {
        let builder = GraphBuilder::new();
        let root = make(&builder)?;
        objects.append_value(builder.finish(root)?.root())?;
    }

    let (field, array) = objects.finish().with_name("obj").to_arrow()?;
    let batch = RecordBatch::try_new(Arc::new(Schema::new([field])), vec![array])?;
    let mut writer = ArrowWriter::try_new(File::create(path)?, batch.schema(), None)?;
    writer.write(&batch)?;
    writer.close()?;
    Ok(())
}
