//! A torch checkpoint, as a ZIP archive or in the legacy layout.
#![no_main]

use arrow_pickle::checkpoint::{CheckpointOptions, TensorReader};
use arrow_pickle::unpack::inspect_checkpoint;
use arrow_pickle_fuzz::{LIMITS, consume, consume_tensor};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let [strict, lenient] = [true, false].map(|strict| {
        let options = CheckpointOptions::new().with_limits(LIMITS);
        options.with_strict(strict).open_bytes(file.to_vec())
    });
    let checkpoint = match lenient {
        Ok(checkpoint) => checkpoint,
        Err(error) => return assert!(strict.is_err(), "{error}"),
    };
    let _ = checkpoint.verify();
    let _ = inspect_checkpoint(&checkpoint).map(|inspection| inspection.to_json());
    if let Ok(graph) = checkpoint.graph() {
        consume(graph.root());
    }
    for named in checkpoint.tensors().iter().flatten().take(32) {
        named.tensor().iter().for_each(consume_tensor);
    }
    let batches = TensorReader::try_new(&checkpoint).into_iter().flatten();
    for batch in batches.map_while(Result::ok) {
        for column in batch.columns() {
            column.to_data().validate_full().unwrap();
        }
    }
});
