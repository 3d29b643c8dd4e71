//! Rewrites pickles of any protocol as protocol 5, without running them.
//!
//!     cargo run --example reencode < old.pkl > new.pkl
//!
//! The input may hold many pickles, as when `pickle.dump` was called in a loop.

use std::io::{Read, Write};

use arrow_pickle::pickle::{Decoder, Encoder};

fn main() -> arrow_pickle::Result<()> {
    let mut input = Vec::new();
    std::io::stdin().read_to_end(&mut input)?;

    let (mut decoder, mut encoder) = (Decoder::new(), Encoder::new());
    let mut output = Vec::new();
    let mut start = 0;
    while start < input.len() {
        let graph = decoder.decode(&input[start..])?;
        encoder.encode(graph.root(), &mut output)?;
        start = input.len() - graph.trailing_bytes().len();
    }
    Ok(std::io::stdout().write_all(&output)?)
}
