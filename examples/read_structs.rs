//! Reads the Python objects of a Ray dataset into Rust structs.
//!
//!     cargo run --example read_structs [DATASET]
//!
//! The default dataset is from the tests. Its column `obj` holds instances of:
//!
//! ```python
//! @dataclass
//! class Detection:
//!     label: str
//!     score: float
//!     box: Point  # a named tuple
//!     color: Color  # an enum
//!     note: str | None
//! ```

use std::error::Error;
use std::io::{Write, stdout};

use arrow_pickle::PickledObjectArray;
use arrow_pickle::io::{Dataset, ReadOptions};
use serde::Deserialize;

#[derive(Deserialize)]
struct Detection<'a> {
    /// Borrowed from the Arrow buffer.
    label: &'a str,
    score: f32,
    #[serde(rename = "box")]
    corner: Point,
    color: Color,
    note: Option<&'a str>,
}

#[derive(Deserialize)]
struct Point {
    x: u32,
    y: u32,
}

#[derive(Debug, Deserialize)]
enum Color {
    /// The pickle of an imported enum has only the value, so the alias gives that.
    #[serde(alias = "1")]
    Red,
    Green,
}

fn main() -> Result<(), Box<dyn Error>> {
    let default = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/data/corpus/ray/dataclass_main"
    );
    let path = std::env::args_os().nth(1).unwrap_or(default.into());
    let dataset = Dataset::open(path, &ReadOptions::new().with_columns(["obj"]))?;
    let schema = dataset.schema();
    let mut out = stdout().lock();
    for batch in dataset.reader() {
        let objects = PickledObjectArray::try_new(schema.field(0), batch?.column(0))?;
        for row in objects.deserialize_iter() {
            let Some(Detection {
                label,
                score,
                corner,
                color,
                note,
            }) = row?
            else {
                continue;
            };
            let (Point { x, y }, note) = (corner, note.unwrap_or_default());
            writeln!(out, "{label:?}\t{score}\t({x}, {y})\t{color:?}\t{note:?}")?;
        }
    }
    Ok(())
}
