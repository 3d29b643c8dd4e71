//! What the values of a graph mean in Python: datetimes, arrays, images, instances and more.
//!
//! [`Value::view`](crate::pickle::Value::view) recognises a value by the name and the shape of the
//! call that the pickle records. Nothing is imported or called.
//!
//! ```
//! use arrow_pickle::pickle::Graph;
//! use arrow_pickle::python::View;
//!
//! // pickle.dumps(datetime.date(1969, 7, 20))
//! let cell = b"\x80\x04\x8c\x08datetime\x8c\x04date\x93C\x04\x07\xb1\x07\x14\x85R.";
//! let graph = Graph::decode(cell)?;
//! let View::Date(date) = graph.root().view() else { panic!() };
//! assert_eq!(date.to_string(), "1969-07-20");
//! # Ok::<(), arrow_pickle::Error>(())
//! ```

pub(crate) mod blueprint;
pub(crate) mod class;
mod class_name;
mod cost;
mod data;
mod enums;
mod instance;
pub(crate) mod lowered;
mod ndarray;
pub(crate) mod original;
mod pydantic;
pub(crate) mod recipe;
mod reduction;
mod repeats;
mod repr;
mod repr_text;
mod temporal;
pub(crate) mod types;
mod view;
pub(crate) mod walk;
pub(crate) mod write;
pub(crate) mod write_numpy;
pub(crate) mod write_times;

pub use class::Name;
pub(crate) use data::{Data, Formatted, Leaf, Leaves, Plain, RichRecord};
pub use enums::Enum;
pub(crate) use enums::flag_names;
pub(crate) use instance::CLASS;
pub use instance::{Fields, Instance};
pub(crate) use lowered::Lowered;
pub use ndarray::{ArrayOrigin, Elements, NdArray, ObjectElements};
#[doc(hidden)]
pub use recipe::Rebuild;
pub(crate) use recipe::{Recipe, Recipes};
pub(crate) use repeats::{as_assigned, has_repeats};
pub(crate) use repr::write_repr;
pub(crate) use repr_text::FloatText;
pub use temporal::{Date, DateTime, Time, TimeDelta, TimeZone};
pub use types::collections::{Mapping, MappingKind, Sequence, SequenceKind};
pub use types::decimal::Decimal;
pub use types::fractions::Fraction;
#[doc(hidden)]
pub use types::pandas::FrameParts;
pub use types::pathlib::Path;
pub use types::pillow::Image;
pub(crate) use types::torch::{self, storage as torch_storage};
pub use types::uuid::Uuid;
pub use view::{Missing, View};
