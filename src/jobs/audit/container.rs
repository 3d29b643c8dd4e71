//! Auditing what is inside compressed files, archives and `.npy` files.

use std::path::Path;

use super::archive::may_hold_pickles;
use super::path::{Content, content};
use crate::audit::Auditor;
use crate::audit::containers::not_audited;
use crate::error::{Error, Result};
use crate::io::pickled::archive::{TarMembers, Zip};
use crate::io::pickled::content::{MOST_WRAPPINGS, too_wrapped};
use crate::io::pickled::sniff::Wrapping;
use crate::io::{HEAD_BYTES, Source, Whole, WholeSource};
use crate::limits::Budget;
use crate::pickle::Decoder;
use crate::tensor::npy::{self, Header};

/// The audit of one file.
struct Walk<'a> {
    auditor: &'a mut Auditor,
    decoder: &'a mut Decoder,
    file: &'a Path,
    /// Pays for all that is decompressed.
    budget: Budget,
    has_pickles: bool,
    /// The first error that did not end the walk.
    first_unread: Result<()>,
    /// An error in a pickle, after which the policy ends the whole audit.
    fatal: Option<Error>,
}

/// What has come of the audit of a container.
pub(super) struct Outcome {
    pub(super) has_pickles: bool,
    pub(super) first_unread: Result<()>,
}

impl Auditor {
    pub(super) fn container_file(
        &mut self,
        file: &Path,
        source: &dyn Source,
        decoder: &mut Decoder,
    ) -> Result<Outcome> {
        let mut walk = Walk {
            budget: self.limits().budget(source.len() as usize),
            auditor: self,
            decoder,
            file,
            has_pickles: false,
            first_unread: Ok(()),
            fatal: None,
        };
        let opened = Whole::of(source).and_then(|bytes| walk.open(None, &bytes, 0));
        walk.note(None, opened);
        let (has_pickles, first_unread) = (walk.has_pickles, walk.first_unread);
        walk.fatal.map_or(
            Ok(Outcome {
                has_pickles,
                first_unread,
            }),
            Err,
        )
    }
}

impl Walk<'_> {
    /// Audits what is in `bytes`, which are the file or its `member`.
    fn open(&mut self, member: Option<&str>, bytes: &Whole, depth: usize) -> Result<()> {
        let name = member.map_or(self.file, Path::new);
        let within =
            |inner: &str| member.map_or(inner.to_owned(), |outer| format!("{outer}/{inner}"));
        match Wrapping::of(name, bytes) {
            _ if depth > MOST_WRAPPINGS => return Err(too_wrapped()),
            None => return self.arrays(member, bytes, depth),
            Some(Wrapping::Compressed(codec)) => {
                let head = codec.head(bytes, HEAD_BYTES as usize)?;
                let len = if head.len() < HEAD_BYTES as usize {
                    head.len() as u64
                } else {
                    u64::MAX
                };
                if may_hold_pickles(&name.with_extension(""), &head, len, self.decoder) {
                    let inner = codec.decompress(bytes, &mut self.budget)?;
                    self.inner(member, inner, depth)?;
                }
            }
            Some(Wrapping::Tar) => {
                TarMembers::refuse_checkpoint(bytes)?;
                for found in TarMembers::new(bytes) {
                    let found = found?;
                    let name = within(&found.name);
                    let audited = self.inner(Some(&name), found.bytes, depth);
                    if !self.note(Some(&name), audited) {
                        break;
                    }
                }
            }
            Some(Wrapping::Zip) => {
                let mut zip = Zip::open(bytes)?;
                for (index, name) in std::mem::take(&mut zip.members) {
                    let name = within(&name);
                    let audited = zip.head(index, HEAD_BYTES).and_then(|(head, len)| {
                        if !may_hold_pickles(Path::new(&name), &head, len, self.decoder) {
                            return Ok(());
                        }
                        let inner = zip.read(index, &mut self.budget)?;
                        self.inner(Some(&name), inner, depth)
                    });
                    if !self.note(Some(&name), audited) {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// Audits bytes that were found in a container, as if they were a file.
    fn inner(&mut self, member: Option<&str>, bytes: Whole, depth: usize) -> Result<()> {
        let name = member.map_or(self.file, Path::new);
        let audited = match content(name, &WholeSource(bytes.clone()), false, self.decoder)? {
            Content::NoPickles => Ok(()),
            Content::Container => return self.open(member, &bytes, depth + 1),
            Content::Unread(error) => return Err(error),
            Content::Table => return Err(not_audited("a compressed or archived table")),
            Content::Pickle => self.enter(member).add_whole_pickle_file(&bytes),
            Content::Checkpoint => self
                .enter(member)
                .add_checkpoint_contents(bytes.into_contents()),
        };
        self.fatal = audited.err();
        Ok(())
    }

    /// Audits `.npy` arrays end to end, and whatever follows them.
    fn arrays(&mut self, member: Option<&str>, bytes: &Whole, depth: usize) -> Result<()> {
        let mut start = 0;
        while bytes[start..].starts_with(npy::MAGIC) {
            let (file, locate) = (&bytes[start..], |error: Error| error.after_bytes(start));
            let header = Header::parse(file).map_err(locate)?;
            if header.dtype.has_objects() {
                self.fatal = self
                    .enter(member)
                    .add_pickle_file(&file[header.len..])
                    .err();
                return Ok(());
            }
            start += header.data(file).map_err(locate)?.end;
        }
        match start < bytes.len() {
            true => self.inner(member, bytes.slice(start..bytes.len()), depth),
            false => Ok(()),
        }
    }

    /// The auditor, with its place at `member`. The file counts from the first time on.
    fn enter(&mut self, member: Option<&str>) -> &mut Auditor {
        if !std::mem::replace(&mut self.has_pickles, true) {
            self.auditor.start_file(self.file);
        }
        self.auditor.enter_member(member);
        self.auditor
    }

    /// Counts the error of something that could not be read. Says whether the walk goes on.
    fn note(&mut self, member: Option<&str>, audited: Result<()>) -> bool {
        if let Err(error) = audited {
            let counted = self.enter(member).add_error(error);
            self.first_unread = self.first_unread.clone().and(counted);
        }
        self.fatal.is_none()
    }
}
