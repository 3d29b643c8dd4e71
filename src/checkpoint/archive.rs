//! The ZIP layout.

use std::io::{Cursor, Read};
use std::ops::Range;
use std::sync::OnceLock;

use foldhash::HashSet;
use zip::read::ZipReadOptions;
use zip::{CompressionMethod, ZipArchive};

use super::contents::Contents;
use super::rules::{StorageSpec, broken};
use crate::error::{Error, Result};
use crate::limits::{Budget, Limits};
use crate::pickle::opcode;

/// An archive with one `<root>/data.pkl`.
pub(super) struct Archive {
    contents: Contents,
    zip: ZipArchive<Cursor<Contents>>,
    /// With its slash.
    root: Vec<u8>,
    repeated: HashSet<Vec<u8>>,
    strict: bool,
    /// The size of the file less that of each member that has been looked up. It would go below
    /// zero if members overlapped to repeat the same bytes.
    unclaimed: u64,
    inflation: Budget,
}

/// A member whose bytes are found and checked when they are first asked for.
pub(super) struct Member {
    index: usize,
    name: String,
    len: usize,
    crc: u32,
    deflated: bool,
    /// A failure is kept too, so that a damaged member is read once however many tensors use it.
    loaded: OnceLock<Result<Loaded, String>>,
}

enum Loaded {
    Stored(Range<usize>),
    Inflated(Vec<u8>),
}

/// The root of a member named `<root>/data.pkl`, with its slash.
pub(super) fn root_of(name: &[u8]) -> Option<&[u8]> {
    let root = name.strip_suffix(b"data.pkl")?;
    let folder = root.strip_suffix(b"/")?;
    (!matches!(folder, b"" | b"." | b"..") && !folder.contains(&b'/')).then_some(root)
}

impl Archive {
    pub(super) fn try_new(contents: &Contents, strict: bool, limits: &Limits) -> Result<Self> {
        let zip = ZipArchive::new(Cursor::new(contents.clone())).map_err(|error| {
            Error::malformed(format_args!(
                "the ZIP archive is damaged or cut short: {error}"
            ))
        })?;
        let roots = Vec::from_iter(zip.file_names_raw().filter_map(root_of));
        let root = match roots[..] {
            [root] => root.to_vec(),
            [] => return Err(broken(1, "no member is named <root>/data.pkl")),
            _ => return Err(broken(1, "more than one folder has a data.pkl")),
        };
        let file = contents.as_ref();
        let repeated = match zip.has_duplicate_names() {
            true => repeated_names(
                file.get(zip.central_directory_start() as usize..)
                    .unwrap_or_default(),
            ),
            false => HashSet::default(),
        };
        Ok(Self {
            contents: contents.clone(),
            zip,
            root,
            repeated,
            strict,
            unclaimed: file.len() as u64,
            inflation: limits.budget(file.len()),
        })
    }

    /// The bytes of `data.pkl`.
    pub(super) fn pickle(&mut self) -> Result<Vec<u8>> {
        let member = self
            .member("data.pkl", 1)?
            .expect("the root was found by this member");
        self.pickle_in(&member)
    }

    /// The bytes of a member that is to be decoded. Each opcode of a deflated one counts against
    /// the budget, because one inflated byte can become a value that takes far more memory.
    pub(super) fn pickle_in(&mut self, member: &Member) -> Result<Vec<u8>> {
        let pickle = self.bytes(member)?.to_vec();
        let mut cursor = opcode::Cursor::new(&pickle);
        while member.deflated && cursor.skip_instruction().is_ok() {
            let paid = self.inflation.spend_values(1);
            paid.map_err(|error| error.context(format_args!("inflating {}", member.name)))?;
        }
        Ok(pickle)
    }

    pub(super) fn check_byte_order(&mut self) -> Result<()> {
        match self.member("byteorder", 2)? {
            None if self.strict => Err(broken(2, "the member byteorder is missing")),
            Some(member) if self.bytes(&member)?.trim_ascii() != b"little" => {
                Err(broken(2, "the member byteorder does not read \"little\""))
            }
            _ => Ok(()),
        }
    }

    /// Looks up the member that holds a storage, and checks its size.
    pub(super) fn storage(&mut self, spec: &StorageSpec) -> Result<Member> {
        let (name, count, len) = (format!("data/{}", spec.key), spec.count, spec.len);
        let fault = match self.member(&name, 7)? {
            Some(member) if member.len == len => return Ok(member),
            Some(member) => format!(
                "has {} bytes, and its {count} elements need {len}",
                member.len
            ),
            None => "is missing".to_owned(),
        };
        Err(broken(7, format_args!("the member {name} {fault}")))
    }

    /// Looks up a member under the root in the central directory. `rule` is the one that names it.
    fn member(&mut self, name: &str, rule: u8) -> Result<Option<Member>> {
        let path = [&self.root, name.as_bytes()].concat();
        self.member_at(&path, name, rule)
    }

    /// The name of every member, if all ZIP readers would find the same members under them.
    pub(super) fn unambiguous_names(&self) -> Result<Vec<Vec<u8>>> {
        let (file, start) = (self.contents.as_ref(), self.zip.central_directory_start());
        let directory = file.get(start as usize..).unwrap_or_default();
        let names = Vec::from_iter(directory_names(directory).map(<[u8]>::to_vec));
        // Readers differ on a second end record, on bytes before the archive and on the extra
        // field that renames a member.
        let end_records = directory.windows(4).filter(|w| w == b"PK\x05\x06").count();
        let is_known = |name: &Vec<u8>| self.zip.index_for_name_raw(name).is_some();
        match end_records == 1 && self.zip.offset() == 0 && names.iter().all(is_known) {
            true => Ok(names),
            false => Err(Error::malformed(
                "ZIP readers would disagree on the archive's members",
            )),
        }
    }

    /// Looks up a member by its whole path. Errors call it `name`.
    pub(super) fn member_at(
        &mut self,
        path: &[u8],
        name: &str,
        rule: u8,
    ) -> Result<Option<Member>> {
        let Some(index) = self.zip.index_for_name_raw(path) else {
            return Ok(None);
        };
        let fault = |what: &str| broken(rule, format_args!("the member {name} {what}"));
        if self.repeated.contains(path) {
            return Err(fault("occurs more than once"));
        }
        let entry = self
            .zip
            .by_index_data(index)
            .map_err(|error| fault(&error.to_string()))?;
        let deflated = match entry.compression() {
            _ if entry.encrypted() => return Err(fault("is encrypted")),
            CompressionMethod::Stored => false,
            CompressionMethod::Deflated if !self.strict => true,
            CompressionMethod::Deflated => {
                return Err(fault("is deflated, which the strict profile refuses"));
            }
            _ => return Err(fault("is neither stored nor deflated")),
        };
        let (len, stored_len) = (entry.size(), entry.compressed_size());
        if deflated {
            self.inflation
                .spend(len)
                .map_err(|error| error.context(format_args!("inflating {name}")))?;
        } else if len != stored_len {
            return Err(fault(&format!(
                "declares {len} bytes and stores {stored_len}"
            )));
        }
        let unclaimed = self.unclaimed.checked_sub(stored_len);
        self.unclaimed =
            unclaimed.ok_or_else(|| fault("needs more bytes than the file has left"))?;
        Ok(Some(Member {
            index,
            name: name.to_owned(),
            len: len
                .try_into()
                .map_err(|_| fault("is too large for this machine"))?,
            crc: entry.crc32(),
            deflated,
            loaded: OnceLock::new(),
        }))
    }

    /// The member's bytes, once they have passed their CRC.
    pub(super) fn bytes<'a>(&'a self, member: &'a Member) -> Result<&'a [u8]> {
        let loaded = member
            .loaded
            .get_or_init(|| self.load(member).map_err(|error| error.to_string()));
        Ok(self.resolve(loaded.as_ref().map_err(Error::malformed)?))
    }

    /// Where a stored member's bytes are in the file; `None` if it is deflated.
    #[cfg(feature = "manifest")]
    pub(super) fn range(&self, member: &Member) -> Result<Option<Range<usize>>> {
        (!member.deflated)
            .then(|| self.stored_range(member))
            .transpose()
    }

    fn resolve<'a>(&'a self, loaded: &'a Loaded) -> &'a [u8] {
        match loaded {
            Loaded::Stored(range) => &self.contents.as_ref()[range.clone()],
            Loaded::Inflated(bytes) => bytes,
        }
    }

    fn load(&self, member: &Member) -> Result<Loaded> {
        let loaded = match member.deflated {
            true => Loaded::Inflated(self.inflate(member)?),
            false => Loaded::Stored(self.stored_range(member)?),
        };
        // torch writes 0 when its checksums are turned off.
        let unchecked = member.crc == 0 && !self.strict;
        if !unchecked && crc32fast::hash(self.resolve(&loaded)) != member.crc {
            return Err(broken(
                2,
                format_args!("the member {} fails its CRC", member.name),
            ));
        }
        Ok(loaded)
    }

    fn stored_range(&self, member: &Member) -> Result<Range<usize>> {
        let mut zip = self.zip.clone();
        let start = zip
            .by_index_raw(member.index)
            .map_err(|error| damaged(member, error))?
            .data_start();
        let range = start.and_then(|start| {
            let start = usize::try_from(start).ok()?;
            Some(start..start.checked_add(member.len)?)
        });
        (range.filter(|range| range.end <= self.contents.as_ref().len()))
            .ok_or_else(|| damaged(member, "it ends past the end of the file"))
    }

    fn inflate(&self, member: &Member) -> Result<Vec<u8>> {
        let mut zip = self.zip.clone();
        let options = ZipReadOptions::new().ignore_crc32(true);
        let file = zip
            .by_index_with_options(member.index, options)
            .map_err(|error| damaged(member, error))?;
        let (mut bytes, declared) = (Vec::new(), member.len);
        // One byte more than is declared is enough to know that there is too much.
        let read = file.take(declared as u64 + 1).read_to_end(&mut bytes);
        let cause = match read {
            Ok(len) if len == declared => return Ok(bytes),
            Ok(len) if len < declared => format!("it ends after {len}"),
            Ok(_) => "it goes on past them".to_owned(),
            Err(error) => error.to_string(),
        };
        Err(broken(
            7,
            format_args!(
                "the member {} does not inflate to its declared {declared} bytes: {cause}",
                member.name
            ),
        ))
    }
}

fn damaged(member: &Member, cause: impl std::fmt::Display) -> Error {
    Error::malformed(format_args!(
        "the member {} is damaged: {cause}",
        member.name
    ))
}

/// The names that a central directory has more than once. The `zip` crate only says that it has.
fn repeated_names(directory: &[u8]) -> HashSet<Vec<u8>> {
    let mut seen = HashSet::default();
    let repeats = directory_names(directory).filter(|&name| !seen.insert(name));
    repeats.map(<[u8]>::to_vec).collect()
}

/// The names in a central directory, as they are written there.
fn directory_names(mut directory: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (header, rest) = directory.split_first_chunk::<46>()?;
        let [name, extra, comment] =
            [28, 30, 32].map(|at| usize::from(u16::from_le_bytes([header[at], header[at + 1]])));
        directory = rest.get(name + extra + comment..).unwrap_or_default();
        rest.get(..name)
            .filter(|_| header.starts_with(b"PK\x01\x02"))
    })
}
