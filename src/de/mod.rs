//! A serde `Deserializer` over the data of a graph. `docs/values.md` has the mapping.

mod array;
mod compound;
mod context;
mod enums;
mod hint;
mod instance;
mod leaf;
mod part;
mod pickle_value;
mod value;

use serde::Deserialize;

use self::context::{Context, Lender};
use self::part::Reader;
use crate::error::Result;
use crate::pickle::Value;

impl<'g> Value<'g> {
    /// Fills a Rust type from this value. Strings and bytes can be borrowed from the graph.
    ///
    /// A dict or an instance of any class fills a struct, and attributes that the struct lacks
    /// are not looked at. `docs/values.md` says what fills what.
    ///
    /// ```
    /// use arrow_pickle::pickle::GraphBuilder;
    ///
    /// #[derive(serde::Deserialize)]
    /// struct Token<'a> {
    ///     text: &'a str,
    /// }
    ///
    /// let b = GraphBuilder::new();
    /// let attributes = [("text", b.str("hi")), ("score", b.global("math", "sqrt"))];
    /// let root = b.instance("nlp", "Token", attributes);
    /// let graph = b.finish(root)?;
    /// assert_eq!(graph.root().deserialize::<Token>()?.text, "hi");
    /// # Ok::<(), arrow_pickle::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the value does not fit `T`, if an int would change, or if the parts that `T` reads are
    /// cyclic or past the [`Limits`](crate::Limits). The error has the path to the part at fault.
    pub fn deserialize<T: Deserialize<'g>>(&self) -> Result<T> {
        let lender = Lender::Graph(|text| text, |bytes| bytes);
        T::deserialize(Reader(&mut Context::new(lender, self.graph()), *self))
    }
}

/// Fills a type that borrows from `cell`, which `value` was decoded from, and not from the graph.
#[inline]
pub(crate) fn from_cell<'de, T: Deserialize<'de>>(cell: &'de [u8], value: Value<'_>) -> Result<T> {
    let cx = &mut Context::new(Lender::Cell(cell), value.graph());
    T::deserialize(Reader(cx, value))
}
