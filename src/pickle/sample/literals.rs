//! Takes [`Literal`]s from a sample, and gives numbers to the values that they put in the memo.

use std::ops::Range;

use super::{Node, Sample, Written, fetched};
use crate::pickle::literal::{Constants, Indexed, Literal, Run};
use crate::pickle::opcode::{self as op, Cursor};
use crate::pickle::scanner::{Atom, Entry};
use crate::pickle::value::Value;

/// The most bytes of a constant or of a value's literals, and how many constants one may refer through.
const LONGEST_CONSTANT: usize = 1 << 16;
const MOST_LINKS: usize = 16;
/// A longer string that a literal fetches must have come from a literal too.
const LONGEST_STRING: usize = 64;

impl Sample<'_> {
    /// The opcodes of a value before, between and after `holes`, which are in the order written.
    /// `None` if what they do can depend on what is in the holes, or they are very long.
    pub(crate) fn literals(
        &mut self,
        written: Written,
        holes: &[Written],
        constants: &mut Constants,
    ) -> Option<Vec<Literal>> {
        let whole = self.span(written);
        let open: usize = holes.iter().map(|&hole| self.span(hole).len()).sum();
        if whole.len() - open > LONGEST_CONSTANT {
            return None;
        }
        let spans = Vec::from_iter(holes.iter().map(|&hole| self.span(hole)));
        let starts = [whole.start].into_iter().chain(spans.iter().map(|s| s.end));
        let ends = spans.iter().map(|span| span.start).chain([whole.end]);
        let literal = |(start, end)| self.literal(start..end, &spans, constants);
        starts.zip(ends).map(literal).collect()
    }

    fn literal(
        &mut self,
        span: Range<usize>,
        holes: &[Range<usize>],
        constants: &mut Constants,
    ) -> Option<Literal> {
        if self.foldable.iter().any(|at| span.contains(at)) {
            return None;
        }
        let is_inside = |node: &Node| span.start <= node.span.start && node.span.end <= span.end;
        // What has a hole in it is not what it was in the sample.
        let is_constant = |source: Range<usize>| {
            let hole = holes.get(holes.partition_point(|hole| hole.start < source.start));
            let is_apart_or_within = |hole: &Range<usize>| {
                source.end <= hole.start || (source.start == hole.start && source.end <= hole.end)
            };
            source.end <= span.start && hole.is_none_or(is_apart_or_within)
        };
        let first = self.puts.partition_point(|&put| put < span.start);
        let mut literal = Literal {
            protocol: self.protocol,
            verbatim: Run::default(),
            memo_len: None,
            fetched: Vec::new(),
            pieces: Vec::new(),
        };
        let (mut run, mut next, mut previous) = (Run::default(), first, 0);
        for opcode in opcodes(&self.input[span.clone()]) {
            let then = match (opcode[0], fetched(opcode)) {
                (op::MEMOIZE | op::BINPUT | op::LONG_BINPUT, _) => {
                    let (written, node) = (self.memo[next], &self.nodes[self.memo[next].0]);
                    let (is_string, is_inside) = (node.atom.is_some(), is_inside(node));
                    let constant = is_inside.then(|| self.constant(written, constants, 0));
                    // The opcode before this one is the string's.
                    let entry = |run: &Run| {
                        let string = (is_string && is_inside).then(|| run.bytes.len() - previous);
                        Entry::new(constant.flatten().unwrap_or(0), string)
                    };
                    next += 1;
                    literal.verbatim.push_entry(entry(&literal.verbatim));
                    match opcode[0] {
                        op::MEMOIZE => run.push_entry(entry(&run)),
                        _ => literal.memo_len = Some(first),
                    }
                    (opcode[0] != op::MEMOIZE).then(|| Indexed::Put(entry(&run)))
                }
                (_, Some(index)) if is_inside(&self.nodes[self.memo[index].0]) => {
                    literal.memo_len = Some(first);
                    Some(Indexed::GetOwn(index - first))
                }
                (_, Some(index)) if is_constant(self.span(self.memo[index])) => {
                    let constant = self.constant(self.memo[index], constants, 0)?;
                    literal.fetched.push((index, constant));
                    let string = self.atom(self.memo[index]).map(Atom::slot);
                    let string = string.filter(|string| string.len() <= LONGEST_STRING);
                    let string = string.map(|s| (s.tag(), self.input[s.range()].into()));
                    Some(Indexed::Get(constant, string))
                }
                (_, Some(_)) => return None,
                (_, None) => None,
            };
            previous = opcode.len();
            literal.verbatim.push_opcode(opcode);
            match then {
                Some(then) => literal.pieces.push((std::mem::take(&mut run), then)),
                None => run.push_opcode(opcode),
            }
        }
        literal
            .pieces
            .extend((!run.bytes.is_empty()).then_some((run, Indexed::Nothing)));
        literal.fetched.sort_unstable();
        literal.fetched.dedup();
        Some(literal)
    }

    /// The number of a value that is in the memo. Two that have the same number are equal.
    fn constant(
        &mut self,
        written: Written,
        constants: &mut Constants,
        links: usize,
    ) -> Option<u32> {
        if let Some(known) = self.nodes[written.0].constant {
            return known;
        }
        let number = (self.describe(written, constants, links)).and_then(|d| constants.number(d));
        self.nodes[written.0].constant = Some(number);
        number
    }

    /// A global's name, or else the opcodes, with numbers in place of memo indices.
    fn describe(
        &mut self,
        written: Written,
        constants: &mut Constants,
        links: usize,
    ) -> Option<Vec<u8>> {
        let node = &self.nodes[written.0];
        let (span, first) = (node.span.clone(), node.memo_start);
        if span.len() > LONGEST_CONSTANT || links > MOST_LINKS {
            return None;
        }
        let global = |value: Value<'_>| Some(format!("{:?}", value.as_global()?.parts()));
        if let Some(name) = self.look(written, [], global) {
            return Some(name.into_bytes());
        }
        let mut description = vec![self.protocol];
        for bytes in opcodes(&self.input[span.clone()]) {
            match (bytes[0], fetched(bytes)) {
                (op::BINPUT | op::LONG_BINPUT, _) => description.push(op::MEMOIZE),
                (_, None) => description.extend_from_slice(bytes),
                (_, Some(index)) => {
                    let source = self.memo[index];
                    let (opcode, number) = match self.span(source) {
                        own if own.start >= span.start => (op::BINGET, (index - first) as u32),
                        earlier if earlier.end <= span.start => {
                            let number = self.constant(source, constants, links + 1)?;
                            (op::LONG_BINGET, number)
                        }
                        _ => return None,
                    };
                    description.push(opcode);
                    description.extend(number.to_le_bytes());
                }
            }
        }
        Some(description)
    }
}

/// Each opcode of `bytes` with its argument, but for FRAMEs.
fn opcodes(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut cursor = Cursor::new(bytes);
    let all = std::iter::from_fn(move || {
        let start = Some(cursor.position).filter(|&start| start < bytes.len())?;
        cursor.skip_instruction().ok()?;
        Some(&bytes[start..cursor.position])
    });
    all.filter(|opcode| opcode[0] != op::FRAME)
}
