//! The reusable decoder.

use std::sync::OnceLock;

use super::arena::{Arena, Slot};
use super::definitions;
use super::graph::{Graph, Held};
use super::inline::{Gap, Wrappers};
use super::machine::{Machine, Stacks};
use crate::error::Result;
use crate::limits::Limits;

/// Decodes pickles of protocols 0 to 5, reusing its memory from one to the next.
///
/// ```
/// use arrow_pickle::pickle::Decoder;
///
/// let mut decoder = Decoder::new();
/// let mut sum = 0;
/// for cell in [b"\x80\x05K\x01.", b"\x80\x05K\x02."] {
///     sum += decoder.decode(cell)?.root().as_i64().unwrap_or(0);
/// }
/// assert_eq!(sum, 3);
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Decoder {
    arena: Arena,
    stacks: Stacks,
    is_plain: bool,
}

impl Decoder {
    /// A decoder with the default limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the limits on decoding, and on all that is done with the graphs afterwards.
    pub fn with_limits(mut self, limits: Limits) -> Self {
        self.arena.limits = limits;
        self.arena.forget_definitions();
        self
    }

    /// Sets whether a class definition that cloudpickle repeats from pickle to pickle is decoded
    /// only once, as it is by default. Graphs and errors are the same either way.
    pub fn with_shortcuts(mut self, shortcuts: bool) -> Self {
        self.is_plain = !shortcuts;
        self
    }

    /// Decodes the pickle at the start of `bytes`.
    ///
    /// # Errors
    ///
    /// If the pickle is malformed, cut short or past a limit. The error has the
    /// [offset](crate::Error::offset) of the opcode at fault, and the decoder stays usable.
    #[inline]
    pub fn decode<'a>(&'a mut self, bytes: &'a [u8]) -> Result<Graph<'a>> {
        self.decode_with_buffers(bytes, &[])
    }

    /// Decodes a protocol 5 pickle whose out-of-band buffers are `buffers`, in order.
    ///
    /// # Errors
    ///
    /// As for [`decode`](Self::decode), and if the pickle takes more buffers than are given.
    #[inline]
    pub fn decode_with_buffers<'a>(
        &'a mut self,
        bytes: &'a [u8],
        buffers: &'a [&'a [u8]],
    ) -> Result<Graph<'a>> {
        let (root, end) = self.run(bytes, buffers)?;
        let arena = Held::Borrowed(&self.arena);
        Ok(Graph {
            arena,
            input: bytes,
            buffers,
            externals: None,
            root,
            end,
            derived: OnceLock::new(),
            salt: 0,
        })
    }

    /// Decodes one pickle into a graph that does not borrow the decoder.
    ///
    /// # Errors
    ///
    /// As for [`decode`](Self::decode).
    pub fn into_graph(mut self, bytes: &[u8]) -> Result<Graph<'_>> {
        let (root, end) = self.run_afresh(bytes)?;
        Ok(Graph {
            input: bytes,
            end,
            ..Graph::from_arena(self.arena, root)
        })
    }

    /// Decodes as far as it can. After a fault the graph's root is `None`, and it has the imports
    /// and the calls that came before.
    pub(crate) fn decode_until_fault<'a>(&'a mut self, bytes: &'a [u8]) -> (Graph<'a>, Result<()>) {
        let outcome = self.run_afresh(bytes);
        let (root, end) = *outcome.as_ref().unwrap_or(&(Slot::NONE, 0));
        (
            Graph::over(&self.arena, bytes, root, end),
            outcome.map(drop),
        )
    }

    /// As [`decode_until_fault`](Self::decode_until_fault), for a pickle that may have arrays between
    /// its opcodes. Where those are is added to `gaps`.
    pub(crate) fn decode_with_arrays<'a>(
        &'a mut self,
        bytes: &'a [u8],
        wrappers: Wrappers,
        gaps: &mut Vec<Gap>,
    ) -> (Graph<'a>, Result<()>) {
        let outcome = self.run_with_arrays(bytes, wrappers, gaps);
        let (root, end) = *outcome.as_ref().unwrap_or(&(Slot::NONE, 0));
        (
            Graph::over(&self.arena, bytes, root, end),
            outcome.map(drop),
        )
    }

    /// As [`into_graph`](Self::into_graph), for such a pickle.
    #[cfg(feature = "pickle-files")]
    pub(crate) fn into_graph_with_arrays<'a>(
        mut self,
        bytes: &'a [u8],
        wrappers: Wrappers,
        gaps: &mut Vec<Gap>,
    ) -> Result<Graph<'a>> {
        let (root, end) = self.run_with_arrays(bytes, wrappers, gaps)?;
        Ok(Graph {
            input: bytes,
            end,
            ..Graph::from_arena(self.arena, root)
        })
    }

    /// Runs the plain way, and again if that has come to a wrapper's class.
    fn run_with_arrays(
        &mut self,
        bytes: &[u8],
        wrappers: Wrappers,
        gaps: &mut Vec<Gap>,
    ) -> Result<(Slot, usize)> {
        let outcome = self.run_afresh(bytes);
        let plain = Graph::over(&self.arena, bytes, Slot::NONE, 0);
        if !(plain.imports()).any(|import| import.as_global().is_some_and(wrappers.is_class)) {
            return outcome;
        }
        let machine = Machine::new(bytes, &[], &mut self.arena, &mut self.stacks);
        let (root, end) = machine.run_with_arrays(wrappers, gaps)?;
        super::depth::check(&self.arena, root).map_err(|error| error.at_offset(end - 1))?;
        Ok((root, end))
    }

    #[inline]
    fn run(&mut self, bytes: &[u8], buffers: &[&[u8]]) -> Result<(Slot, usize)> {
        let definitions = &mut self.arena.definitions;
        // Cached nodes are not counted, so a pickle that could have too many goes the plain way.
        if (definitions.met_unknown || !definitions.is_empty())
            && !self.is_plain
            && bytes.len().saturating_mul(8) < self.arena.limits.max_nodes()
        {
            if definitions.is_time_to_learn() {
                definitions::learn(bytes, &mut self.arena, &mut self.stacks);
            }
            if self.arena.definitions.is_worth_a_look()
                && let Ok(done) = self.run_machine::<true>(bytes, buffers)
            {
                return Ok(done);
            }
        }
        self.run_machine::<false>(bytes, buffers)
    }

    #[inline(never)]
    fn run_machine<const CACHED: bool>(
        &mut self,
        bytes: &[u8],
        buffers: &[&[u8]],
    ) -> Result<(Slot, usize)> {
        let (root, end) =
            Machine::new(bytes, buffers, &mut self.arena, &mut self.stacks).run::<CACHED>()?;
        super::depth::check(&self.arena, root).map_err(|error| error.at_offset(end - 1))?;
        Ok((root, end))
    }

    /// Runs the plain way in an empty arena, which then has every node of the pickle and no other.
    fn run_afresh(&mut self, bytes: &[u8]) -> Result<(Slot, usize)> {
        self.arena.forget_definitions();
        self.run_machine::<false>(bytes, &[])
    }
}

impl std::fmt::Debug for Decoder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Decoder")
            .field("limits", &self.arena.limits)
            .finish_non_exhaustive()
    }
}
