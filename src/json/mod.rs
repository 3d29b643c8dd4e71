//! Python values and arrays as JSON.
//!
//! The *plain* form is for reading: any JSON tool takes it, and it forgets some types.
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
mod options;
mod plain;
mod sink;
mod writer;

pub use options::{ArrayMode, Options};
pub(crate) use writer::{Enclosing, SubtreeWriter};
pub use writer::{Writer, to_string};
