//! The members of tar and ZIP archives.

use std::io::{Cursor, Read};

use zip::{CompressionMethod, ZipArchive};

use crate::error::{Error, Result};
use crate::io::store::{Spool, Whole};
use crate::limits::Budget;

const TAR_BLOCK: usize = 512;

pub(crate) struct TarMember {
    pub(crate) name: String,
    pub(crate) bytes: Whole,
    /// If not, it is a link or a device.
    pub(crate) is_file: bool,
}

/// The members of a tar archive, without its directories. There are none after an error.
pub(crate) struct TarMembers {
    archive: Whole,
    /// Where the next member's first header is. `None` after the end.
    offset: Option<usize>,
}

impl TarMembers {
    pub(crate) fn new(archive: &Whole) -> Self {
        Self {
            archive: archive.clone(),
            offset: Some(0),
        }
    }

    /// Refuses the archive that `torch.save` wrote before version 0.1.10.
    pub(crate) fn refuse_checkpoint(archive: &Whole) -> Result<()> {
        let names = Self::new(archive)
            .take(4)
            .flatten()
            .map(|member| member.name);
        let is_torchs = |name: &String| matches!(&**name, "pickle" | "storages" | "tensors");
        match names.filter(is_torchs).count() {
            ..3 => Ok(()),
            _ => Err(Error::unsupported(
                "this is a checkpoint in torch's oldest layout, a tar archive, which is not read; \
                 load it with torch and save it again",
            )),
        }
    }

    /// The entry at `start`, unless it is a directory, and the offset after it.
    fn entry(&self, start: usize) -> Result<(Option<TarMember>, usize)> {
        let damaged = |cause: std::io::Error| {
            Error::malformed(format_args!(
                "the tar archive is damaged or cut short: {cause}"
            ))
        };
        let mut archive = tar::Archive::new(Cursor::new(&self.archive[start..]));
        let entry = archive.entries_with_seek().and_then(|mut entries| {
            (entries.next()).unwrap_or_else(|| Err(std::io::ErrorKind::UnexpectedEof.into()))
        });
        let entry = entry.map_err(damaged)?;
        let name = String::from_utf8(entry.path_bytes().into_owned())
            .map_err(|_| Error::unsupported("the name of a tar member is not UTF-8"))?;
        let (kind, size) = (entry.header().entry_type(), entry.size());
        let data_start = start + entry.raw_file_position() as usize;
        let left = self.archive.len() - data_start;
        if kind.is_gnu_sparse() || name.contains("GNUSparseFile.") {
            return Err(Error::unsupported(format_args!(
                "the tar member {name:?} is sparse"
            )));
        }
        if size > left as u64 {
            return Err(Error::malformed(format_args!(
                "the tar archive is cut short: {name:?} has {size} bytes, and {left} are left"
            )));
        }
        let data = data_start..data_start + size as usize;
        let is_empty = data.is_empty() && (kind.is_dir() || name.ends_with('/'));
        let member = (!is_empty && !kind.is_pax_global_extensions()).then(|| TarMember {
            name,
            bytes: self.archive.slice(data.clone()),
            is_file: kind.is_file() || kind.is_contiguous(),
        });
        Ok((member, data.end.next_multiple_of(TAR_BLOCK)))
    }
}

impl Iterator for TarMembers {
    type Item = Result<TarMember>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let offset = self.offset.take()?;
            // Blocks of zeros end an archive, and another may have been put after it.
            let (blocks, rest) = self.archive.get(offset..).unwrap_or_default().as_chunks();
            let zeros = blocks
                .iter()
                .take_while(|&block| *block == [0; TAR_BLOCK])
                .count();
            if zeros == blocks.len() && rest.iter().all(|&byte| byte == 0) {
                let message =
                    "the tar archive is cut short: it lacks the block of zeros that ends it";
                let error = Error::malformed(message).at_offset(self.archive.len());
                return (zeros == 0).then_some(Err(error));
            }
            let start = offset + zeros * TAR_BLOCK;
            let (member, end) = match self.entry(start) {
                Ok(found) => found,
                Err(error) => return Some(Err(error.at_offset(start))),
            };
            self.archive.note_read(end - offset);
            self.offset = Some(end);
            if member.is_some() {
                return member.map(Ok);
            }
        }
    }
}

pub(crate) struct Zip {
    file: Whole,
    archive: ZipArchive<Cursor<Whole>>,
    /// The position and the name of each member that is not a directory.
    pub(crate) members: Vec<(usize, String)>,
}

impl Zip {
    pub(crate) fn open(file: &Whole) -> Result<Self> {
        let archive = ZipArchive::new(Cursor::new(file.clone())).map_err(|cause| {
            let message = format_args!("the ZIP archive is damaged or cut short: {cause}");
            Error::malformed(message).at_offset(file.len())
        })?;
        if archive.has_duplicate_names() {
            return Err(Error::malformed(
                "the ZIP archive has two members of one name",
            ));
        }
        let names = archive.file_names_raw().map(String::from_utf8_lossy);
        let members = names.map(String::from).enumerate();
        Ok(Self {
            members: members.filter(|(_, name)| !name.ends_with('/')).collect(),
            file: file.clone(),
            archive,
        })
    }

    /// The first `len` bytes of a member, and its size.
    pub(crate) fn head(&mut self, index: usize, len: u64) -> Result<(Vec<u8>, u64)> {
        let member = self.archive.by_index(index).map_err(damaged)?;
        let (size, mut head) = (member.size(), Vec::new());
        member.take(len).read_to_end(&mut head).map_err(damaged)?;
        Ok((head, size))
    }

    /// The bytes of a member, once they have passed their CRC. They are in place unless deflated.
    pub(crate) fn read(&mut self, index: usize, budget: &mut Budget) -> Result<Whole> {
        let mut member = self.archive.by_index(index).map_err(damaged)?;
        let start = member.data_start().unwrap_or_default() as usize;
        let (size, is_stored) = (
            member.size(),
            member.compression() == CompressionMethod::Stored,
        );
        let (mut spool, mut len) = (Spool::default(), 0);
        let mut chunk = vec![0; size.clamp(1, 256 << 10) as usize];
        loop {
            let read = member.read(&mut chunk);
            let read = read.map_err(|cause| damaged(cause).at_offset(start))?;
            if read == 0 {
                break;
            }
            // Members can overlap, so those that are stored pay too.
            (budget.spend(read as u64)).map_err(|error| error.context("decompressing ZIP"))?;
            self.file.note_read(read);
            len += read;
            if !is_stored {
                spool.push(&chunk[..read])?;
            }
        }
        match is_stored {
            _ if len as u64 != size => {
                Err(damaged(format_args!("it has {len} of {size} bytes")).at_offset(start))
            }
            true => Ok(self.file.slice(start..start + len)),
            false => spool.finish(),
        }
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::malformed(format_args!("a ZIP member cannot be read: {cause}"))
}
