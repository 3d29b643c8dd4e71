//! The state of one deserialization, and a Rust type's request for one value.

use serde::de::Visitor;

use super::hint::Hint;
use crate::error::Result;
use crate::limits::Limits;
use crate::pickle::{Graph, Value, bytes_within, str_within};
use crate::python::walk::Walk;

/// Gives the parts of a graph the lifetime of the result, where they have it.
pub(super) enum Lender<'de, 'g> {
    /// The result lives no longer than the graph. The functions give back their argument.
    Graph(fn(&'g str) -> &'de str, fn(&'g [u8]) -> &'de [u8]),
    /// The result outlives the graph, so it can borrow only what lies in this cell.
    Cell(&'de [u8]),
}

pub(super) struct Context<'de, 'g> {
    lender: Lender<'de, 'g>,
    limits: &'g Limits,
    pub(super) walk: Walk<'g>,
}

impl<'de, 'g> Context<'de, 'g> {
    #[inline]
    pub(super) fn new(lender: Lender<'de, 'g>, graph: &'g Graph<'g>) -> Self {
        Self {
            lender,
            limits: graph.limits(),
            walk: Walk::new(graph.budget()),
        }
    }

    #[inline]
    pub(super) fn request<V>(&mut self, hint: Hint, visitor: V) -> Request<'_, 'de, 'g, V> {
        Request {
            cx: self,
            hint,
            visitor,
        }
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
    pub(super) fn lend_str(&self, text: &'g str) -> Option<&'de str> {
        match self.lender {
            Lender::Graph(lend, _) => Some(lend(text)),
            Lender::Cell(cell) => str_within(cell, text),
        }
    }
}

/// What a Rust type asks for, and the visitor that makes it. Each method answers with one kind of
/// Python value.
pub(super) struct Request<'w, 'de, 'g, V> {
    pub(super) cx: &'w mut Context<'de, 'g>,
    pub(super) hint: Hint,
    pub(super) visitor: V,
}

impl<'de, 'g, V: Visitor<'de>> Request<'_, 'de, 'g, V> {
    /// Text that lies in the graph, which is borrowed if it can be.
    #[inline]
    pub(super) fn lent_str(self, text: &'g str) -> Result<V::Value> {
        match self.cx.lend_str(text) {
            Some(text) => self.visitor.visit_borrowed_str(text),
            None => self.visitor.visit_str(text),
        }
    }

    pub(super) fn lent_bytes(self, bytes: &'g [u8]) -> Result<V::Value> {
        let lent = match self.cx.lender {
            Lender::Graph(_, lend) => Some(lend(bytes)),
            Lender::Cell(cell) => bytes_within(cell, bytes),
        };
        match lent {
            Some(bytes) => self.visitor.visit_borrowed_bytes(bytes),
            None => self.visitor.visit_bytes(bytes),
        }
    }

    /// A value that stands for the object that holds it.
    pub(super) fn inner_value(self, value: Value<'g>) -> Result<V::Value> {
        let Self { cx, hint, visitor } = self;
        cx.nested(|cx| cx.request(hint, visitor).value(value))
    }
}
