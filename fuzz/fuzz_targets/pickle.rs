//! One pickle, through the decoder, the encoder and every reader of values.
#![no_main]

use arrow_pickle::CellPolicy;
use arrow_pickle::audit::Auditor;
use arrow_pickle_fuzz::{LIMITS, consume, decoder, survives_encoding};

libfuzzer_sys::fuzz_target!(|pickle: &[u8]| {
    let mut auditor = Auditor::new().with_policy(CellPolicy::new().with_limits(LIMITS));
    let audited = auditor.add_pickle(pickle);
    let report = auditor.finish();
    let _ = report.to_json();

    match decoder().decode(pickle) {
        Ok(graph) => {
            consume(graph.root());
            assert!(survives_encoding(graph.root()) || has_python2_str(pickle));
        }
        Err(error) => assert!(audited.is_err() || !report.is_clean(), "{error}"),
    }
});

/// Python 2's `str` is written back as `str` or `bytes`. A byte is one of its opcodes, and not
/// data, if decoding stops right there once it is spoilt.
fn has_python2_str(pickle: &[u8]) -> bool {
    let mut candidates = (0..pickle.len()).filter(|&at| b"STU".contains(&pickle[at]));
    candidates.any(|at| {
        let spoilt = [&pickle[..at], b"\xff", &pickle[at + 1..]].concat();
        let error = decoder().decode(&spoilt).err();
        error.and_then(|error| error.offset()) == Some(at as u64)
    })
}
