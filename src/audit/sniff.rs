//! Recognising pickles among bytes that nothing says are pickles.
//!
//! Protocols 0 and 1 have no signature, and much text starts with valid opcodes. Such bytes count
//! as a pickle if a load would get as far as a call.

use crate::error::ErrorKind;
use crate::pickle::opcode::{PROTO, STOP};
use crate::pickle::{Decoder, Graph};

/// Whether `bytes` start as a pickle of protocol 2 or later does.
pub(crate) fn starts_like_pickle(bytes: &[u8]) -> bool {
    matches!(bytes, [PROTO, 2..=5, ..])
}

/// Whether a cell is a whole pickle of protocol 2 or later, or anything on which a load would make
/// a call. Random bytes are neither.
pub(crate) fn looks_pickled(cell: &[u8], decoder: &mut Decoder) -> bool {
    let (graph, decoded) = decoder.decode_until_fault(cell);
    let is_whole = match decoded {
        Ok(()) => graph.trailing_bytes().is_empty(),
        Err(error) => error.kind() != ErrorKind::Malformed && cell.ends_with(&[STOP]),
    };
    (is_whole && starts_like_pickle(cell)) || makes_call(&graph)
}

/// Whether a load would have called something, and not merely met text that starts with `c`.
pub(crate) fn makes_call(graph: &Graph<'_>) -> bool {
    let is_module = |name: &str| (name.chars()).all(|c| c.is_alphanumeric() || "._".contains(c));
    let mut globals = graph.imports().filter_map(|import| import.as_global());
    graph.calls().next().is_some() && globals.any(|global| is_module(global.module()))
}
