//! A Parquet or IPC file, with its schema repaired if need be, or a ZANJ archive.
#![no_main]

use std::io::{Cursor, sink};

use arrow_pickle::audit::Auditor;
use arrow_pickle::io::{ReadOptions, Reader, silence_caught_panics};
use arrow_pickle::json;
use arrow_pickle::print::Printer;
use arrow_pickle::{CellPolicy, OnError};
use arrow_pickle_fuzz::{LIMITS, consume};

// libFuzzer's hook aborts on any panic, also on those of arrow-rs that a reader turns into errors.
libfuzzer_sys::fuzz_target!(init: silence_caught_panics(), |file: &[u8]| {
    let reader = json::Reader::new().with_limits(LIMITS);
    if let Ok(graph) = reader.read_zanj(Cursor::new(file)) {
        consume(graph.root());
    }

    let options = ReadOptions::new().with_batch_bytes(1 << 16);
    let Ok(reader) = Reader::from_bytes(file.to_vec(), &options) else {
        return;
    };
    let policy = CellPolicy::new().with_limits(LIMITS);
    let mut printer = Printer::json_lines(sink(), &reader.schema(), json::Options::new())
        .with_policy(policy.with_on_error(OnError::Null));
    let mut auditor = Auditor::new().with_policy(policy);
    for batch in reader.map_while(Result::ok).take(2) {
        let batch = batch.slice(0, batch.num_rows().min(4));
        let _ = printer.write(&batch);
        let _ = auditor.add_batch(&batch);
    }
});
