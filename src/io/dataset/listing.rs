//! Which files a path stands for, and in what order.

use std::cmp::Ordering;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

use crate::error::{Error, ErrorKind, Result};
use crate::io::Format;
use crate::io::store::{self, Kind, has_data_suffix, is_hidden};

/// The data files that a path stands for.
pub(crate) struct Listing {
    /// The directory itself, a file's directory, or the part of a glob before its first wildcard.
    pub(crate) root: PathBuf,
    /// Relative to the root, in natural order.
    pub(crate) files: Vec<PathBuf>,
    /// The directories whose every data file was taken.
    pub(super) directories: Vec<PathBuf>,
}

impl Listing {
    /// Lists a file, a directory or a glob. A name that exists is never taken for a glob.
    pub(crate) fn of(path: &Path) -> Result<Self> {
        let mut listing = match store::kind(path) {
            Some(Kind::Directory) => Self {
                root: path.to_owned(),
                files: data_files(path, store::list(path, &is_visible)?)?,
                directories: vec![path.to_owned()],
            },
            Some(_) => Self {
                root: path.parent().unwrap_or(path).to_owned(),
                files: Vec::from_iter(path.file_name().map(PathBuf::from)),
                directories: Vec::new(),
            },
            None if has_wildcard(path) => Self::glob(path).map_err(|e| e.in_file(path))?,
            None => {
                return Err(Error::new(ErrorKind::Io, "no such file or directory").in_file(path));
            }
        };
        if listing.files.is_empty() {
            return Err(Error::invalid_argument("no Parquet or Arrow IPC files").in_file(path));
        }
        listing.files.sort_by(|a, b| natural_order(a, b));
        Ok(listing)
    }

    fn glob(path: &Path) -> Result<Self> {
        let is_literal = |up: &&Path| !has_wildcard(up) || store::kind(up).is_some();
        let root = path.ancestors().find(is_literal).unwrap_or(Path::new(""));
        let rest = path.strip_prefix(root).unwrap_or(path);
        let glob = Glob::new(rest)?;
        let enter = |path: &Path, kind| {
            is_visible(path, kind)
                && (glob.covers(path) || (kind == Kind::Directory && glob.may_continue(path)))
        };
        let found = match store::kind(&Path::new(".").join(root)) {
            Some(Kind::Directory) => store::list(root, &enter)?,
            _ => Vec::new(),
        };
        let files = data_files(root, found)?;
        let above = files.iter().flat_map(|file| file.ancestors().skip(1));
        let above = above.filter(|up| !up.as_os_str().is_empty() && glob.matches(up));
        let mut directories = Vec::from_iter(above.map(|up| root.join(up)));
        directories.sort();
        directories.dedup();
        Ok(Self {
            root: root.to_owned(),
            files,
            directories,
        })
    }
}

struct Glob {
    whole: Pattern,
    /// A pattern for each level before the first `**`.
    levels: Vec<Pattern>,
    recursive: bool,
}

impl Glob {
    fn new(path: &Path) -> Result<Self> {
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

    fn matches(&self, path: &Path) -> bool {
        let options = MatchOptions {
            require_literal_separator: true,
            ..MatchOptions::new()
        };
        self.whole.matches_with(&path.to_string_lossy(), options)
    }

    /// Whether `path`, or a directory above it, matches.
    fn covers(&self, path: &Path) -> bool {
        let mut above = path.ancestors().filter(|up| !up.as_os_str().is_empty());
        above.any(|up| self.matches(up))
    }

    /// Whether something inside `directory` could match.
    fn may_continue(&self, directory: &Path) -> bool {
        let mut levels = self.levels.iter().zip(directory);
        (self.recursive || directory.iter().count() < self.levels.len())
            && levels.all(|(level, name)| level.matches(&name.to_string_lossy()))
    }
}

fn has_wildcard(path: &Path) -> bool {
    path.to_string_lossy().contains(['*', '?', '['])
}

fn is_visible(path: &Path, kind: Kind) -> bool {
    // A partition column may be called `_id`.
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    !is_hidden(path) || (kind == Kind::Directory && name.starts_with('_') && name.contains('='))
}

/// A file whose name says that it is data counts whatever it holds, so that a broken one is
/// reported. Others count if they start like data, unless their name marks a leftover copy.
fn data_files(root: &Path, found: Vec<(PathBuf, Kind)>) -> Result<Vec<PathBuf>> {
    const LEFTOVERS: [&str; 7] = ["bak", "crc", "old", "orig", "part", "swp", "tmp"];
    let mut files = Vec::new();
    for (file, kind) in found {
        let suffix = file.extension().unwrap_or_default().to_string_lossy();
        let leftover = suffix.ends_with('~') || LEFTOVERS.contains(&&*suffix.to_lowercase());
        let starts_like_data = || -> Result<bool> {
            let path = root.join(&file);
            let format = Format::sniff(&*store::open(&path)?);
            Ok(format.map_err(|error| error.in_file(path))?.is_some())
        };
        if has_data_suffix(&file) || (kind == Kind::File && !leftover && starts_like_data()?) {
            files.push(file);
        }
    }
    Ok(files)
}

/// Compares name by name, and runs of digits as numbers: `x-2` comes before `x-10`.
fn natural_order(a: &Path, b: &Path) -> Ordering {
    fn keys(path: &Path) -> impl Iterator<Item = (u8, usize, &[u8])> {
        path.iter().flat_map(|name| {
            let both_digits = |a: &u8, b: &u8| a.is_ascii_digit() && b.is_ascii_digit();
            let runs = name.as_encoded_bytes().chunk_by(both_digits);
            let keys = runs.map(|run| match run[0] {
                b'0'..=b'9' => {
                    let digits = &run[run.iter().take_while(|&&d| d == b'0').count()..];
                    (b'0', digits.len(), digits)
                }
                other => (other, 0, &run[..0]),
            });
            keys.chain([(0, 0, &[][..])])
        })
    }
    keys(a).cmp(keys(b)).then_with(|| a.cmp(b))
}
