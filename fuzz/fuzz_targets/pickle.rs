//! One pickle, through the decoder, the encoder and every reader of values.
#![no_main]

use arrow_pickle::audit::Auditor;
use arrow_pickle_fuzz::{LIMITS, assert_round_trip, consume, decoder};

/// The opcodes of Python 2's `str`, which is written back as `str` or `bytes`.
const PYTHON2_TEXT: &[u8] = b"STU";

libfuzzer_sys::fuzz_target!(|pickle: &[u8]| {
    let mut auditor = Auditor::new().with_limits(LIMITS);
    let audited = auditor.add_pickle(pickle);
    let report = auditor.finish();
    let _ = report.to_json();

    match decoder().decode(pickle) {
        Ok(graph) => {
            consume(graph.root());
            let python2 = pickle.iter().any(|byte| PYTHON2_TEXT.contains(byte));
            assert_round_trip(graph.root(), python2);
        }
        Err(error) => assert!(audited.is_err() || !report.is_clean(), "{error}"),
    }
});
