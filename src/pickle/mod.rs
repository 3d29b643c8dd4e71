//! The pickle codec: bytes to an object graph and back.
//!
//! Nothing that a pickle names is imported or called. A call is recorded as an [`Object`]: what
//! would be called, with which arguments, and what would then be done to the result. The
//! [`python`](crate::python) module recognises datetimes, arrays and instances in such records.
//!
//! ```
//! use arrow_pickle::pickle::Graph;
//!
//! // pickle.dumps({"tags": ["a", "b"]})
//! let cell = b"\x80\x04}\x94\x8c\x04tags\x94]\x94(\x8c\x01a\x94\x8c\x01b\x94es.";
//! let graph = Graph::decode(cell)?;
//! let tags = graph.root().as_dict().and_then(|dict| dict.get("tags"));
//! let first = tags.and_then(|tags| tags.as_sequence()?.get(0)?.as_str());
//! assert_eq!(first, Some("a"));
//! # Ok::<(), arrow_pickle::Error>(())
//! ```

mod arena;
pub(crate) mod bigint;
mod builder;
mod collections;
mod compat;
mod copy;
mod debug;
mod decoder;
mod definitions;
mod depth;
mod derived;
mod encoder;
mod equality;
mod fold;
mod graph;
mod inline;
mod literal;
mod machine;
mod object;
pub(crate) mod opcode;
mod operands;
mod pickler;
mod sample;
mod scanner;
mod ser;
#[cfg(feature = "pickle-files")]
pub(crate) mod split;
mod template;
pub(crate) mod text;
mod value;
mod writer;

pub use bigint::BigInt;
pub use builder::{GraphBuilder, Node};
pub use collections::{Entries, EntriesIter, Items, ItemsIter};
pub use decoder::Decoder;
pub(crate) use derived::DerivedGraph;
pub use encoder::Encoder;
#[cfg(feature = "checkpoint")]
pub(crate) use graph::Externals;
pub use graph::Graph;
pub(crate) use graph::{bytes_within, str_within};
pub(crate) use inline::{Gap, InlineArray, Wrappers};
pub(crate) use literal::{Constants, Literal};
pub use object::{Construction, Global, Object};
pub(crate) use operands::{HEAD, head, same_bytes};
pub(crate) use pickler::{Memo, write_value};
pub(crate) use sample::{Sample, Written};
pub(crate) use scanner::{Atom, Entry, Scanner};
pub(crate) use template::Template;
pub use text::Text;
pub use value::{Id, Kind, Value};
pub(crate) use writer::{Collection, Writer};
