//! The auditor: its options, and how it audits the bytes of one pickle.

use super::allowlist::Trusted;
use super::containers::{container, not_audited};
use super::judge::{Judge, storage_ids};
use super::outline::outline;
use super::report::{Place, Report, Tally, Verdict};
use super::sequels::check_not_opcodes;
use crate::column::CellPolicy;
use crate::error::{Error, ErrorKind, Result};
use crate::limits::Budget;
use crate::pickle::Decoder;
use crate::python::types::joblib::WRAPPERS;

/// Collects what a load of pickles, columns and files would import and call.
///
/// Every error is counted in the [`Report`] too, so an audit that met one is never clean.
///
/// ```
/// use arrow_pickle::audit::Auditor;
///
/// let mut auditor = Auditor::new().with_allowed(["shapes.*"]);
/// auditor.add_pickle(b"cshapes\nPoint\n)R.")?;
/// assert!(auditor.finish().is_clean());
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct Auditor {
    trusted: Trusted,
    pub(super) policy: CellPolicy,
    pub(super) decoder: Decoder,
    pub(super) pickled: Vec<String>,
    pub(super) tally: Tally,
    /// Whether some pickle has imported anything.
    met_names: bool,
}

/// What would load a pickle, and so what its persistent ids mean.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Loader {
    Pickle,
    Torch,
}

impl Auditor {
    /// An auditor with the documented allowlist and the default limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds to the allowlist. `module.name` passes in any form; `package.*` passes the undotted
    /// names of a package and its submodules. Nothing passes an embedded class or function.
    pub fn with_allowed(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        for name in names {
            self.trusted.add(name.into());
        }
        self
    }

    /// Treats these untagged binary columns as pickled. A nested one is named with dots.
    pub fn with_pickled(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.pickled = names.into_iter().map(Into::into).collect();
        self
    }

    /// Sets the limits on each pickle. If the policy makes bad cells null, the audit goes on past a
    /// cell or a file that cannot be read.
    pub fn with_policy(mut self, policy: CellPolicy) -> Self {
        self.decoder = self.decoder.with_limits(policy.limits());
        self.policy = policy;
        self
    }

    /// Audits one pickle, and any that follow its STOP.
    ///
    /// # Errors
    ///
    /// If it cannot be parsed or is past a limit. What comes before the fault is still reported.
    pub fn add_pickle(&mut self, bytes: &[u8]) -> Result<()> {
        self.tally.place = Place::default();
        self.pickle(bytes, Loader::Pickle)
    }

    /// The report on all that was added.
    pub fn finish(self) -> Report {
        self.tally.report
    }

    /// Audits the pickle at the current place.
    pub(super) fn pickle(&mut self, bytes: &[u8], loader: Loader) -> Result<()> {
        self.tally.report.pickles += 1;
        let mut budget = self.policy.limits().budget(bytes.len());
        let outcome = self.with_nested(bytes, loader, &mut budget).map(|len| {
            let mut rest = &bytes[len..];
            if !rest.is_empty() {
                self.tally
                    .note(Verdict::TrailingBytes, "bytes after STOP", 0);
            }
            // Those bytes are a finding even if they do not parse. If they do, a second
            // `pickle.load` would run them, so they are audited too.
            while !rest.is_empty()
                && let Ok(len) = self.with_nested(rest, loader, &mut budget)
            {
                rest = &rest[len..];
            }
        });
        outcome.or_else(|error| {
            self.add_error(container(bytes, bytes.len() as u64).map_or(error, not_audited))
        })
    }

    /// Audits a file of one or more pickles. Unlike in a cell, a second pickle is no finding, unless
    /// what it does depends on how the file is read.
    #[cfg_attr(not(feature = "parquet"), allow(dead_code))]
    pub(crate) fn add_pickle_file(&mut self, bytes: &[u8]) -> Result<()> {
        let mut budget = self.policy.limits().budget(bytes.len());
        let (mut ends, mut has_names) = (Vec::new(), false);
        loop {
            let start = ends.last().copied().unwrap_or(0);
            match self.with_nested(&bytes[start..], Loader::Pickle, &mut budget) {
                Ok(len) => ends.push(start + len),
                Err(error) if start == 0 => {
                    self.tally.report.pickles += 1;
                    return self.add_error(
                        container(bytes, bytes.len() as u64).map_or(error, not_audited),
                    );
                }
                Err(_) => break,
            }
            self.tally.report.pickles += 1;
            has_names |= std::mem::take(&mut self.met_names);
            if ends.last() == Some(&bytes.len()) {
                if ends.len() == 1 || !has_names || self.are_clean_with_one_memo(bytes, &ends) {
                    return Ok(());
                }
                break;
            }
        }
        self.tally
            .note(Verdict::TrailingBytes, "bytes after STOP", 0);
        Ok(())
    }

    /// Another auditor that has seen nothing.
    pub(super) fn with_same_options(&self) -> Self {
        let trusted = self.trusted.clone();
        Self {
            trusted,
            ..Self::new()
        }
        .with_policy(self.policy)
    }

    /// Counts an error, adds the current place to it, and gives it back unless the audit goes on.
    pub(crate) fn add_error(&mut self, error: Error) -> Result<()> {
        let error = self.record(error);
        self.policy.tolerate(error).map(drop)
    }

    /// Counts an error and adds the current place to it.
    pub(super) fn record(&mut self, error: Error) -> Error {
        let error = self.tally.place.locate(error);
        self.tally.note_error(&error);
        error
    }

    /// Audits the first pickle of `bytes` and those inside it, and gives its length.
    fn with_nested(&mut self, bytes: &[u8], loader: Loader, budget: &mut Budget) -> Result<usize> {
        let mut nested = Vec::new();
        let len = self.single(bytes, loader, budget, &mut nested);
        while let Some(pickle) = nested.pop() {
            self.single(&pickle, Loader::Torch, budget, &mut nested)
                .map_err(|error| error.context("a torch storage"))?;
        }
        len
    }

    fn single(
        &mut self,
        bytes: &[u8],
        loader: Loader,
        budget: &mut Budget,
        nested: &mut Vec<Vec<u8>>,
    ) -> Result<usize> {
        // Python runs each opcode as it reads it, so those before a fault count.
        let mut gaps = Vec::new();
        let (graph, decoded) = self.decoder.decode_with_arrays(bytes, WRAPPERS, &mut gaps);
        self.met_names |= graph.imports().next().is_some();
        let mut judge = Judge {
            trusted: &self.trusted,
            tally: &mut self.tally,
            budget,
            nested,
        };
        let judged = judge.judge(&graph);
        decoded.map_err(|error| match error.kind() {
            ErrorKind::Unsupported => error.context("not audited"),
            _ => error,
        })?;
        judged?;
        if let Some(first) = gaps.first() {
            check_not_opcodes(bytes, first.range.start)?;
        }
        let (len, ids) = outline(bytes, &gaps)?;
        if ids > 0 && (loader == Loader::Pickle || ids > storage_ids(&graph)) {
            self.tally.note(Verdict::PersistentId, "persistent id", 0);
        }
        Ok(len)
    }
}
