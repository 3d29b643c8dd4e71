//! What Python would import and call if it loaded some pickles, without loading them.
//!
//! An [`Auditor`] takes pickles, columns and files, and judges each name against an allowlist of
//! constructors that only build data. `docs/audit.md` has the list, and says what a clean
//! [`Report`] does not promise.
//!
//! ```
//! use arrow_pickle::audit::{Auditor, Verdict};
//!
//! let mut auditor = Auditor::new();
//! // Calls os.getcwd(), throws the result away and gives None.
//! auditor.add_pickle(b"cos\ngetcwd\n)R0N.")?;
//! let report = auditor.finish();
//! let finding = report.findings().next().unwrap();
//! assert_eq!((finding.name(), finding.calls()), ("os.getcwd", 1));
//! assert_eq!(finding.verdict(), Verdict::NotAllowed);
//! # Ok::<(), arrow_pickle::Error>(())
//! ```

mod allowlist;
#[cfg(all(feature = "checkpoint", feature = "parquet"))]
mod archive;
mod auditor;
#[cfg(feature = "checkpoint")]
mod checkpoint;
mod columns;
mod containers;
mod definitions;
#[cfg(feature = "parquet")]
mod files;
mod forms;
#[cfg(feature = "parquet")]
mod headless;
mod judge;
mod outline;
mod permission;
mod reach;
mod report;
mod sniff;
mod text;

/// Runs the manual's example.
#[cfg(all(doctest, feature = "parquet"))]
#[doc = include_str!("../../docs/audit.md")]
struct Manual;

pub use auditor::Auditor;
pub(crate) use permission::{Permission, Refused};
pub use report::{Entry, Report, Verdict};
#[cfg(feature = "parquet")]
pub(crate) use sniff::looks_pickled;
