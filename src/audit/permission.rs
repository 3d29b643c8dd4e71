//! What a pickle may name if it is made from an input that was not itself a pickle.

use indexmap::IndexSet;

use super::{Auditor, Verdict};
use crate::column::CellPolicy;
use crate::error::{Error, Result};
use crate::limits::Limits;

/// A message lists no more names than this.
const MOST_NAMES: usize = 200;

/// The allowlist, and what the user has added to it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Permission {
    pub(crate) allowed: Vec<String>,
    /// Whether the user trusts the input, so that it may name anything.
    pub(crate) is_trusted: bool,
}

impl Permission {
    /// Checks that an audit of `pickle` is clean, and adds any findings to `refused`.
    pub(crate) fn check(&self, pickle: &[u8], limits: Limits, refused: &mut Refused) -> Result<()> {
        match self.audit([pickle], limits, refused)? {
            own if own.is_empty() => Ok(()),
            own => Err(own.to_error()),
        }
    }

    /// The findings of an audit of `pickles`, which are added to `refused` too.
    pub(crate) fn audit<'p>(
        &self,
        pickles: impl IntoIterator<Item = &'p [u8]>,
        limits: Limits,
        refused: &mut Refused,
    ) -> Result<Refused> {
        let mut auditor = Auditor::new()
            .with_allowed(&self.allowed)
            .with_policy(CellPolicy::new().with_limits(limits));
        (pickles.into_iter()).try_for_each(|pickle| auditor.add_pickle(pickle))?;
        let mut own = Refused::default();
        for finding in auditor.finish().findings() {
            own.add(finding.verdict(), finding.name());
            refused.add(finding.verdict(), finding.name());
        }
        Ok(own)
    }
}

/// The findings for which pickles were refused.
#[derive(Debug, Default)]
pub(crate) struct Refused {
    /// Those that `--allow` clears.
    names: IndexSet<String>,
    /// The first finding that only `--trusted` clears.
    other: Option<String>,
}

impl Refused {
    pub(crate) fn is_empty(&self) -> bool {
        self.names.is_empty() && self.other.is_none()
    }

    fn add(&mut self, verdict: Verdict, name: &str) {
        let is_named = matches!(
            verdict,
            Verdict::NotAllowed | Verdict::Misused | Verdict::ComputedCall
        );
        // The user will paste the flags into a shell, so a name must be neither a wildcard, nor a
        // list, nor anything that a shell interprets.
        let is_word = name.len() <= 500
            && !name.starts_with('.')
            && (name.chars()).all(|c| c.is_alphanumeric() || "._".contains(c));
        if !is_named || !is_word {
            let what = verdict.as_str().replace('_', " ");
            (self.other).get_or_insert_with(|| format!("{name:.200} ({what})"));
        } else if self.names.len() < MOST_NAMES {
            self.names.insert(name.to_owned());
        }
    }

    /// The error that says which flags would let the input pass.
    pub(crate) fn to_error(&self) -> Error {
        self.to_error_of("tagged JSON")
    }

    /// As [`to_error`](Self::to_error), for another `source` of the names.
    pub(crate) fn to_error_of(&self, source: &str) -> Error {
        let danger = format!("{source} names code that Python would run on loading the output");
        if let Some(other) = &self.other {
            return Error::unsupported(format_args!(
                "{danger}, such as {other}, which cannot be allowed by name; \
                 if you trust the input, pass --trusted (with_trusted)"
            ));
        }
        let flags = Vec::from_iter(self.names.iter().map(|name| format!("--allow {name}")));
        Error::unsupported(format_args!(
            "{danger}; if you trust the input, pass --trusted (with_trusted), \
             or allow these names (with_allowed): {}",
            flags.join(" ")
        ))
    }
}
