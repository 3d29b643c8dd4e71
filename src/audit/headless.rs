//! Recognising a file of pickles that has neither a signature nor a telling name.

use crate::audit::sniff::makes_call;
use crate::error::ErrorKind;
use crate::pickle::Decoder;
use crate::pickle::opcode::{self as op, Cursor};

/// What the start of a file says about it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Guess {
    Pickle,
    Other,
    /// The opcodes are sound as far as they have been read.
    ReadMore,
}

/// Whether a file of `len` bytes that starts with `head` is one or more pickles.
pub(crate) fn guess(head: &[u8], len: u64, decoder: &mut Decoder) -> Guess {
    let unread = len.saturating_sub(head.len() as u64);
    let mut rest = head;
    loop {
        let (graph, decoded) = decoder.decode_until_fault(rest);
        if makes_call(&graph) {
            return Guess::Pickle;
        }
        let Err(error) = decoded else {
            rest = &rest[rest.len() - graph.trailing_bytes().len()..];
            if graph.imports().next().is_some() || (rest.is_empty() && unread == 0) {
                return Guess::Pickle;
            }
            continue;
        };
        // Python has no such limits as ours, and would go on to the later opcodes.
        let is_past_limit = error.kind() == ErrorKind::Limit;
        let (has_call, end) = skim(rest);
        if is_past_limit && has_call {
            return Guess::Pickle;
        }
        let is_sound = is_past_limit || end as u64 <= error.offset().unwrap_or(0);
        return match missing_bytes(&rest[end..]) {
            Some(missing) if is_sound && missing <= unread => Guess::ReadMore,
            _ => Guess::Other,
        };
    }
}

/// Steps over the instructions. Gives whether one calls what another has imported, and the offset
/// of the first that is STOP or cannot be read.
fn skim(bytes: &[u8]) -> (bool, usize) {
    let mut cursor = Cursor::new(bytes);
    let (mut has_import, mut has_call) = (false, false);
    loop {
        let offset = cursor.position();
        match cursor.skip_instruction() {
            Ok(op::STOP) | Err(_) => return (has_call, offset),
            Ok(op::GLOBAL | op::STACK_GLOBAL) => has_import = true,
            Ok(op::REDUCE | op::OBJ | op::NEWOBJ | op::NEWOBJ_EX) => has_call |= has_import,
            Ok(op::INST) => has_call |= bytes[..offset].contains(&op::MARK),
            Ok(_) => {}
        }
    }
}

/// How many more bytes an instruction that is cut short needs at least. `None` if it is STOP or is
/// no instruction.
fn missing_bytes(instruction: &[u8]) -> Option<u64> {
    let Some((&opcode, rest)) = instruction.split_first() else {
        return Some(1);
    };
    let width = match opcode {
        op::BINSTRING | op::BINUNICODE | op::BINBYTES | op::LONG4 => 4,
        op::BINUNICODE8 | op::BINBYTES8 | op::BYTEARRAY8 => 8,
        _ if opcode == op::STOP || op::name(opcode).is_none() => return None,
        _ => 0,
    };
    let (digits, present) = rest.split_at_checked(width).unwrap_or_default();
    let declared = (digits.iter().rev()).fold(0, |len, &byte| len << 8 | u64::from(byte));
    Some(declared.saturating_sub(present.len() as u64).max(1))
}
