//! Lists the tensors of a torch checkpoint, one JSON object to a line.
//!
//! ```text
//! cargo run --example checkpoint_tensors -- model.pt [packed.bin]
//! ```
//!
//! With a second path, it also writes each tensor's packed bytes there, one after another.

use std::fs::File;
use std::io::{Write, stdout};

use arrow_pickle::checkpoint::Checkpoint;
use serde_json::json;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut paths = std::env::args_os().skip(1);
    let checkpoint = paths.next().ok_or("usage: checkpoint_tensors FILE [OUT]")?;
    let checkpoint = Checkpoint::open(checkpoint)?;
    let mut packed = paths.next().map(File::create_new).transpose()?;
    for named in checkpoint.tensors()? {
        let line = json!({
            "name": named.name(),
            "dtype": named.dtype().and_then(|dtype| dtype.torch_name()),
            "shape": named.shape(),
            "unreadable": named.unreadable(),
        });
        writeln!(stdout(), "{line}")?;
        if let (Some(file), None) = (&mut packed, named.unreadable()) {
            file.write_all(&named.tensor()?.to_packed_bytes()?)?;
        }
    }
    Ok(())
}
