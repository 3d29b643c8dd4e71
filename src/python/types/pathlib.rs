//! The paths of `pathlib`.

use std::fmt;

use super::{Entry, Form};
use crate::limits::Budget;
use crate::pickle::Items;
use crate::python::reduction::Reduction;
use crate::python::{Data, Formatted, Leaf};

#[rustfmt::skip]
pub(super) const ENTRIES: &[Entry] = &[
    Entry::new("pathlib pathlib._local", "Path PosixPath WindowsPath PurePath PurePosixPath PureWindowsPath")
        .allowed_as(Form::Value).read_by(path),
];

fn path<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let path = Path::of(call)?;
    Some(Data::Leaf(Leaf::Formatted(Formatted {
        name: "Path",
        cost: path.cost(),
        text: Box::new(path),
    })))
}

/// A `pathlib` path. It displays as Python's `str()`, whatever system this runs on.
#[derive(Clone, Copy, Debug)]
pub struct Path<'g> {
    /// Strings to be joined. Python 3.13 writes them as they were given, not normalised.
    segments: Items<'g>,
    windows: bool,
    pure: bool,
}

impl<'g> Path<'g> {
    pub(crate) fn of(call: &Reduction<'g>) -> Option<Self> {
        let (class, segments) = (call.name(), call.plain_args()?);
        let flavour = class.strip_prefix("Pure").unwrap_or(class);
        let windows = match flavour {
            "PosixPath" => false,
            "WindowsPath" => true,
            _ => return None,
        };
        let all_text = segments.iter().all(|segment| segment.as_str().is_some());
        all_text.then_some(Self {
            segments,
            windows,
            pure: flavour != class,
        })
    }

    /// Whether it follows the rules of Windows.
    pub fn is_windows(&self) -> bool {
        self.windows
    }

    /// Whether its class is one of those that cannot touch the file system.
    pub fn is_pure(&self) -> bool {
        self.pure
    }

    /// What joining the segments costs, in bytes of budget. An empty one takes time too.
    fn cost(&self) -> usize {
        self.segments()
            .map(|segment| segment.len() + Budget::PER_VALUE as usize)
            .fold(1, usize::saturating_add)
    }

    fn segments(&self) -> impl Iterator<Item = &'g str> + use<'g> {
        self.segments.iter().filter_map(|segment| segment.as_str())
    }

    fn is_separator(&self, c: char) -> bool {
        c == '/' || (self.windows && c == '\\')
    }

    /// The drive, the number of separators that make the root, and the rest.
    fn split(&self, segment: &'g str) -> (&'g str, usize, &'g str) {
        let (drive, rest) = segment.split_at(if self.windows {
            self.drive_len(segment)
        } else {
            0
        });
        let relative = rest.trim_start_matches(|c| self.is_separator(c));
        let root = match rest.len() - relative.len() {
            // POSIX leaves the meaning of exactly two slashes open, so Python keeps them.
            2 if !self.windows => 2,
            0 => usize::from(self.is_share(drive)),
            _ => 1,
        };
        (drive, root, relative)
    }

    /// Whether `drive` is a whole `\\host\share`, which always has a root.
    fn is_share(&self, drive: &str) -> bool {
        let parts = Vec::from_iter(drive.split(|c| self.is_separator(c)));
        match parts[..] {
            ["", "", host, share] => !matches!(host, "" | "?" | ".") && !share.is_empty(),
            ["", "", "?", _, _, share] => !share.is_empty(),
            _ => false,
        }
    }

    fn drive_len(&self, segment: &str) -> usize {
        let mut separators = segment
            .match_indices(|c| self.is_separator(c))
            .map(|(index, _)| index);
        if separators.clone().take(2).eq([0, 1]) {
            let long_share = segment
                .get(2..7)
                .is_some_and(|start| start.replace('/', "\\").eq_ignore_ascii_case(r"?\UNC"));
            return separators
                .nth(if long_share { 5 } else { 3 })
                .unwrap_or(segment.len());
        }
        match segment.char_indices().nth(1) {
            Some((colon, ':')) if !segment.starts_with(|c| self.is_separator(c)) => colon + 1,
            _ => 0,
        }
    }
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A root or another drive discards the segments before it.
        let (mut drive, mut root, mut first) = ("", 0, 0);
        for (index, segment) in self.segments().enumerate() {
            let (new_drive, new_root, _) = self.split(segment);
            if new_root > 0 || !(new_drive.is_empty() || new_drive.eq_ignore_ascii_case(drive)) {
                (root, first) = (new_root, index);
            }
            if !new_drive.is_empty() {
                drive = new_drive;
            }
        }
        let separator = if self.windows { "\\" } else { "/" };
        f.write_str(&drive.replace('/', separator))?;
        (0..root).try_for_each(|_| f.write_str(separator))?;
        let names = self
            .segments()
            .skip(first)
            .flat_map(|segment| self.split(segment).2.split(|c| self.is_separator(c)));
        let mut before = "";
        for name in names.filter(|name| !matches!(*name, "" | ".")) {
            write!(f, "{}{name}", std::mem::replace(&mut before, separator))?;
        }
        if drive.is_empty() && root == 0 && before.is_empty() {
            f.write_str(".")?;
        }
        Ok(())
    }
}
