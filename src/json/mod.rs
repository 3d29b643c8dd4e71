//! Python values and arrays as JSON.
//!
//! The *plain* form is for reading: any JSON tool takes it, and it forgets some types. The
//! *tagged* form forgets nothing. A [`Writer`] writes either, and a [`Reader`] reads both.
//! `docs/json.md` defines them.
//!
//! ```
//! use arrow_pickle::json;
//! use arrow_pickle::pickle::Graph;
//!
//! // pickle.dumps({"box": (1, 2.0)})
//! let cell = b"\x80\x04}\x8c\x03boxK\x01G@\x00\x00\x00\x00\x00\x00\x00\x86s.";
//! let graph = Graph::decode(cell)?;
//! assert_eq!(json::to_string(graph.root())?, r#"{"box":[1,2.0]}"#);
//! # Ok::<(), arrow_pickle::Error>(())
//! ```

mod array;
mod load;
mod load_array;
mod options;
mod parse;
mod parsed;
mod plain;
mod reader;
mod sink;
mod tagged;
mod writer;
#[cfg(feature = "zanj")]
mod zanj;

pub(crate) use load::{Loader, is_marked};
pub use options::{ArrayMode, Options};
pub(crate) use parse::{Parser, parse};
pub(crate) use parsed::{Document, expected};
pub(crate) use plain::PlainWriter;
pub use reader::Reader;
pub(crate) use reader::Rules;
pub(crate) use tagged::enveloped_float;
pub use writer::{Writer, to_string};
#[cfg(feature = "zanj")]
pub use zanj::write_zanj;
#[cfg(feature = "zanj")]
pub(crate) use zanj::{Archive, parse_archive};
