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
mod auditor;
mod columns;
pub(crate) mod containers;
mod definitions;
mod forms;
#[cfg(feature = "parquet")]
pub(crate) mod headless;
mod judge;
pub(crate) mod outline;
mod permission;
mod reach;
mod report;
mod sequels;
pub(crate) mod sniff;
// The features of a build decide which of these steps a job takes.
#[allow(dead_code)]
mod steps;
mod text;

pub use auditor::Auditor;
pub(crate) use permission::{Permission, Refused};
pub use report::{Entry, Report, Verdict};
