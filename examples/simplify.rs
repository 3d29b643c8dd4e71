//! Rewrites pickles so that loading them needs neither torch, pandas nor pytz: a tensor becomes a
//! plain numpy array, and a timestamp a `datetime`. Other values are copied as they are.
//!
//!     cargo run --example simplify < old.pkl > new.pkl

use std::io::{Read, Write};

use arrow_pickle::Result;
use arrow_pickle::pickle::{Encoder, Graph, GraphBuilder, Node, Value};
use arrow_pickle::python::View;

fn simplify(b: &GraphBuilder, value: Value<'_>) -> Result<Node> {
    match value.view() {
        View::Array(array) => match array.tensor() {
            Some(tensor) if array.mask().is_none() => b.ndarray(tensor),
            _ => Ok(b.copy(value)),
        },
        View::DateTime(moment) => b.datetime(moment),
        View::Date(date) => Ok(b.date(date)),
        View::Time(time) => b.time(time),
        View::TimeDelta(delta) => b.timedelta(delta),
        _ => Ok(b.copy(value)),
    }
}

fn main() -> Result<()> {
    let mut input = Vec::new();
    std::io::stdin().read_to_end(&mut input)?;

    let mut encoder = Encoder::new();
    let mut output = Vec::new();
    let mut rest = input.as_slice();
    while !rest.is_empty() {
        let old = Graph::decode(rest)?;
        let builder = GraphBuilder::new();
        let root = simplify(&builder, old.root())?;
        encoder.encode(builder.finish(root)?.root(), &mut output)?;
        rest = old.trailing_bytes();
    }
    Ok(std::io::stdout().write_all(&output)?)
}
