//! The state of one deserialization: its limits, and what the result may borrow.

use serde::de::Visitor;

use super::value::ValueDeserializer;
use crate::error::Result;
use crate::limits::Limits;
use crate::pickle::{Graph, Value, bytes_within, str_within};
use crate::python::walk::Walk;

/// Gives the parts of a graph the lifetime of the result, where they have it.
pub(super) trait Lender<'de, 'g> {
    fn str(&self, text: &'g str) -> Option<&'de str>;
    fn bytes(&self, bytes: &'g [u8]) -> Option<&'de [u8]>;
}

/// The result lives no longer than the graph.
pub(super) struct FromGraph;

impl<'g> Lender<'g, 'g> for FromGraph {
    #[inline]
    fn str(&self, text: &'g str) -> Option<&'g str> {
        Some(text)
    }

    #[inline]
    fn bytes(&self, bytes: &'g [u8]) -> Option<&'g [u8]> {
        Some(bytes)
    }
}

/// The result outlives the graph, so it can borrow only what lies in the cell.
pub(super) struct FromCell<'de>(pub(super) &'de [u8]);

impl<'de, 'g> Lender<'de, 'g> for FromCell<'de> {
    #[inline]
    fn str(&self, text: &'g str) -> Option<&'de str> {
        str_within(self.0, text)
    }

    #[inline]
    fn bytes(&self, bytes: &'g [u8]) -> Option<&'de [u8]> {
        bytes_within(self.0, bytes)
    }
}

pub(super) struct Context<'g, L> {
    lender: L,
    limits: &'g Limits,
    pub(super) walk: Walk<'g>,
}

impl<'g, L> Context<'g, L> {
    #[inline]
    pub(super) fn new(lender: L, graph: &'g Graph<'g>) -> Self {
        Self {
            lender,
            limits: graph.limits(),
            walk: Walk::new(graph.budget()),
        }
    }

    #[inline]
    pub(super) fn value(&mut self, value: Value<'g>) -> ValueDeserializer<'_, 'g, L> {
        ValueDeserializer { cx: self, value }
    }

    /// Runs `inner` one level down. A cycle is no fault until it reaches the limit on depth, since
    /// the Rust type may stop following it.
    #[inline]
    pub(super) fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.limits.check_serde_depth(self.walk.depth() + 1)?;
        self.walk.enter(None);
        let result = inner(self);
        self.walk.leave();
        result
    }

    #[inline]
    pub(super) fn lend_str<'de>(&self, text: &'g str) -> Option<&'de str>
    where
        L: Lender<'de, 'g>,
    {
        self.lender.str(text)
    }

    #[inline]
    pub(super) fn visit_str<'de, V: Visitor<'de>>(
        &self,
        text: &'g str,
        visitor: V,
    ) -> Result<V::Value>
    where
        L: Lender<'de, 'g>,
    {
        match self.lender.str(text) {
            Some(text) => visitor.visit_borrowed_str(text),
            None => visitor.visit_str(text),
        }
    }

    pub(super) fn visit_bytes<'de, V: Visitor<'de>>(
        &self,
        bytes: &'g [u8],
        visitor: V,
    ) -> Result<V::Value>
    where
        L: Lender<'de, 'g>,
    {
        match self.lender.bytes(bytes) {
            Some(bytes) => visitor.visit_borrowed_bytes(bytes),
            None => visitor.visit_bytes(bytes),
        }
    }
}
