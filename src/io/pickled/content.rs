//! What is left of a file once its compression and its archive are taken off.

use std::path::Path;

use super::archive::{TarMembers, Zip};
use super::sniff::{HEAD_BYTES, OLD_JOBLIB, Wrapping, has_telling_name, may_be_values};
use crate::checkpoint::root_of;
use crate::error::{Error, Result};
use crate::io::store::Whole;
use crate::limits::Limits;
use crate::python::torch_storage::after_legacy_magic;

/// The most compressions and archives around one content. An archive can be made to hold itself.
pub(crate) const MOST_WRAPPINGS: usize = 4;

pub(super) enum Content {
    /// One or more pickles, joblib dumps or `.npy` arrays, end to end.
    Values(Whole),
    /// The members of an `.npz` archive, under numpy's keys.
    Npz(Vec<(String, Whole)>),
    /// A WebDataset tar archive.
    Shard(Whole),
}

impl Content {
    /// Of an `.npz` archive that has the key `wanted`, no other member is read.
    pub(super) fn of(
        name: &Path,
        mut bytes: Whole,
        wanted: Option<&str>,
        limits: &Limits,
    ) -> Result<Self> {
        let mut budget = limits.budget(bytes.len());
        for _ in 0..=MOST_WRAPPINGS {
            bytes = match Wrapping::of(name, &bytes) {
                None => {
                    return check_values(name, &bytes, bytes.len() as u64)
                        .map(|()| Self::Values(bytes));
                }
                Some(Wrapping::Compressed(codec)) => {
                    // Something else may be large, and is not worth decompressing.
                    let head = codec.head(&bytes, HEAD_BYTES)?;
                    if Wrapping::of(name, &head).is_none() {
                        check_values(Path::new(""), &head, u64::MAX)?;
                    }
                    codec.decompress(&bytes, &mut budget)?
                }
                Some(Wrapping::Tar) => match only_member(name, &bytes)? {
                    Some(member) => member,
                    None => return Ok(Self::Shard(bytes)),
                },
                Some(Wrapping::Zip) => {
                    let mut zip = Zip::open(&bytes)?;
                    let mut members = std::mem::take(&mut zip.members);
                    members.retain(|(_, name)| !name.starts_with("__MACOSX/"));
                    let has = |test: fn(&str) -> bool| members.iter().any(|(_, name)| test(name));
                    if has(|name| root_of(name.as_bytes()).is_some()) && members.len() > 1 {
                        return Err(checkpoint());
                    }
                    let mut read = |(index, name): &(usize, String)| {
                        let member = zip.read(*index, &mut budget);
                        member.map_err(|error| error.context(format_args!("member {name:?}")))
                    };
                    if members.is_empty() || has(|name| name.ends_with(".npy")) {
                        let key = |name: &str| name.strip_suffix(".npy").unwrap_or(name).to_owned();
                        let is_wanted = |(_, name): &(usize, String)| Some(&*key(name)) == wanted;
                        if members.iter().any(is_wanted) {
                            members.retain(is_wanted);
                        }
                        let members = members.iter().map(|m| Ok((key(&m.1), read(m)?)));
                        return members.collect::<Result<_>>().map(Self::Npz);
                    }
                    let [member] = &members[..] else {
                        return Err(Error::unsupported(format_args!(
                            "this ZIP archive has {} members, and only one of a single pickle or \
                             of .npy arrays is read; extract it first",
                            members.len()
                        )));
                    };
                    read(member)?
                }
            };
        }
        Err(too_wrapped())
    }
}

pub(crate) fn too_wrapped() -> Error {
    Error::unsupported(format_args!(
        "more than {MOST_WRAPPINGS} archives and compressions are inside each other"
    ))
}

/// Checks that content of `len` bytes that starts with `head` is worth decoding.
fn check_values(name: &Path, head: &[u8], len: u64) -> Result<()> {
    let head = &head[..head.len().min(HEAD_BYTES)];
    if head.starts_with(OLD_JOBLIB) {
        Err(Error::unsupported(
            "this is the compressed layout of joblib before 0.10, which is not read; load it with \
             joblib and dump it again",
        ))
    } else if after_legacy_magic(head).is_some() {
        Err(checkpoint())
    } else if has_telling_name(name) || may_be_values(head, len) {
        Ok(())
    } else {
        Err(Error::malformed(
            "the content is not a pickle, a numpy file or a tar archive",
        ))
    }
}

fn checkpoint() -> Error {
    Error::unsupported("a torch checkpoint is read only on its own and without compression")
}

/// The member of an archive that is no shard: pandas puts one file into `name.tar`, as `name`.
fn only_member(name: &Path, archive: &Whole) -> Result<Option<Whole>> {
    TarMembers::refuse_checkpoint(archive)?;
    let mut members = TarMembers::new(archive);
    let (Some(member), None) = (members.next().transpose()?, members.next()) else {
        return Ok(None);
    };
    let name = name.file_name().unwrap_or_default().to_string_lossy();
    let is_alone = !member.name.contains('.') || name.starts_with(&member.name);
    Ok(is_alone.then_some(member.bytes))
}
