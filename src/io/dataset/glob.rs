//! Patterns of paths.

use std::path::Path;

use glob::{MatchOptions, Pattern};

use crate::error::{Error, Result};

pub(super) struct Glob {
    whole: Pattern,
    /// A pattern for each level before the first `**`.
    levels: Vec<Pattern>,
    recursive: bool,
}

impl Glob {
    pub(super) fn new(path: &Path) -> Result<Self> {
        let parse = |text: &str| {
            let bad =
                |error| Error::invalid_argument(format_args!("not a file or a glob: {error}"));
            Pattern::new(text).map_err(bad)
        };
        let parts = Vec::from_iter(path.iter().map(|part| part.to_string_lossy()));
        let levels = parts.iter().take_while(|part| *part != "**");
        let levels = levels.map(|part| parse(part)).collect::<Result<Vec<_>>>()?;
        Ok(Self {
            whole: parse(&parts.join("/"))?,
            recursive: levels.len() < parts.len(),
            levels,
        })
    }

    pub(super) fn matches(&self, path: &Path) -> bool {
        let options = MatchOptions {
            require_literal_separator: true,
            ..MatchOptions::new()
        };
        self.whole.matches_with(&path.to_string_lossy(), options)
    }

    /// Whether `path`, or a directory above it, matches.
    pub(super) fn covers(&self, path: &Path) -> bool {
        let mut above = path.ancestors().filter(|up| !up.as_os_str().is_empty());
        above.any(|up| self.matches(up))
    }

    /// Whether something inside `directory` could match.
    pub(super) fn may_continue(&self, directory: &Path) -> bool {
        let mut levels = self.levels.iter().zip(directory);
        (self.recursive || directory.iter().count() < self.levels.len())
            && levels.all(|(level, name)| level.matches(&name.to_string_lossy()))
    }
}

pub(super) fn has_wildcard(path: &Path) -> bool {
    path.to_string_lossy().contains(['*', '?', '['])
}
