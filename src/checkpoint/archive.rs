//! The ZIP layout.

use std::io::{Cursor, Read};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use foldhash::HashSet;
use zip::read::ZipReadOptions;
use zip::{CompressionMethod, ZipArchive};

use super::contents::Contents;
use super::file::{Storage, Storages};
use super::rules::{self, broken};
use crate::error::{Error, Result};
use crate::limits::{Budget, Limits};
use crate::pickle::opcode;

/// The pickle of a checkpoint in this layout, once it has passed the rules, and its storages.
pub(crate) fn load(file: &Contents, strict: bool, limits: Limits) -> Result<(Vec<u8>, Storages)> {
    let mut archive = Archive::try_new(file, strict, &limits)?;
    match archive.member("byteorder", 2)? {
        None if strict => return Err(broken(2, "the member byteorder is missing")),
        Some(member) if member.bytes()?.trim_ascii() != b"little" => {
            return Err(broken(2, "the member byteorder does not read \"little\""));
        }
        _ => {}
    }
    let member = archive.member("data.pkl", 1)?;
    let pickle = archive.pickle_in(&member.expect("the root was found by this member"))?;
    rules::scan(&pickle, strict)?;
    let mut storages = Storages::default();
    for (key, id) in rules::check(&rules::decode(&pickle, limits)?, strict, false)? {
        let (name, count, len) = (format!("data/{key}"), id.count, id.len);
        let fault = |what: &str| broken(7, format_args!("the member {name} {what}"));
        let member = archive.member(&name, 7)?;
        let member = member.ok_or_else(|| fault("is missing"))?;
        if member.len != len {
            let has = member.len;
            return Err(fault(&format!(
                "has {has} bytes, and its {count} elements need {len}"
            )));
        }
        storages.insert(key.to_owned(), Storage::Member(Box::new(member)));
    }
    Ok((pickle, storages))
}

/// An archive with one `<root>/data.pkl`.
pub(crate) struct Archive {
    contents: Contents,
    zip: ZipArchive<Cursor<Contents>>,
    /// With its slash.
    root: Vec<u8>,
    /// The names that the central directory has more than once.
    repeated: HashSet<Vec<u8>>,
    strict: bool,
    /// The size of the file less that of each member that has been looked up. It would go below
    /// zero if members overlapped to repeat the same bytes.
    unclaimed: u64,
    inflation: Budget,
}

/// A member whose bytes are found and checked when they are first asked for.
pub(crate) struct Member {
    contents: Contents,
    zip: ZipArchive<Cursor<Contents>>,
    index: usize,
    name: String,
    pub(crate) len: usize,
    /// `None` if it is not to be checked.
    crc: Option<u32>,
    deflated: bool,
    /// The file or an inflated copy, and the member's place in it. A failure is kept too, so that a
    /// damaged member is read once however many tensors use it.
    loaded: OnceLock<Result<(Contents, Range<usize>)>>,
}

/// The root of a member named `<root>/data.pkl`, with its slash.
pub(crate) fn root_of(name: &[u8]) -> Option<&[u8]> {
    let root = name.strip_suffix(b"data.pkl")?;
    let folder = root.strip_suffix(b"/")?;
    (!matches!(folder, b"" | b"." | b"..") && !folder.contains(&b'/')).then_some(root)
}

impl Archive {
    pub(crate) fn try_new(contents: &Contents, strict: bool, limits: &Limits) -> Result<Self> {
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
        let (file, mut seen) = (contents.as_ref(), HashSet::default());
        let names = directory_names(directory(&zip, file));
        let repeats = names.filter(|&name| !seen.insert(name));
        let repeated = repeats.map(<[u8]>::to_vec).collect();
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

    /// The bytes of a member that is to be decoded. Each opcode of a deflated one counts against
    /// the budget, because one inflated byte can become a value that takes far more memory.
    pub(crate) fn pickle_in(&mut self, member: &Member) -> Result<Vec<u8>> {
        let pickle = member.bytes()?.to_vec();
        let mut cursor = opcode::Cursor::new(&pickle);
        while member.deflated && cursor.skip_instruction().is_ok() {
            let paid = self.inflation.spend_values(1);
            paid.map_err(|error| error.context(format_args!("inflating {}", member.name)))?;
        }
        Ok(pickle)
    }

    /// Looks up a member under the root in the central directory. `rule` is the one that names it.
    fn member(&mut self, name: &str, rule: u8) -> Result<Option<Member>> {
        let path = [&self.root, name.as_bytes()].concat();
        self.member_at(&path, name, rule)
    }

    /// The name of every member, if all ZIP readers would find the same members under them.
    pub(crate) fn unambiguous_names(&self) -> Result<Vec<Vec<u8>>> {
        let directory = directory(&self.zip, self.contents.as_ref());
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
    pub(crate) fn member_at(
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
            contents: self.contents.clone(),
            zip: self.zip.clone(),
            index,
            name: name.to_owned(),
            len: len
                .try_into()
                .map_err(|_| fault("is too large for this machine"))?,
            // torch writes 0 when its checksums are turned off.
            crc: Some(entry.crc32()).filter(|&crc| crc != 0 || self.strict),
            deflated,
            loaded: OnceLock::new(),
        }))
    }
}

impl Member {
    /// The member's bytes, once they have passed their CRC.
    pub(crate) fn bytes(&self) -> Result<&[u8]> {
        let loaded = self.loaded.get_or_init(|| {
            let (contents, range) = match self.range()? {
                Some(range) => (self.contents.clone(), range),
                None => (Contents::Memory(Arc::new(self.inflate()?)), 0..self.len),
            };
            let bytes = &contents.as_ref()[range.clone()];
            if self.crc.is_some_and(|crc| crc != crc32fast::hash(bytes)) {
                return Err(broken(2, format!("the member {} fails its CRC", self.name)));
            }
            Ok((contents, range))
        });
        let (contents, range) = loaded.as_ref().map_err(Error::clone)?;
        Ok(&contents.as_ref()[range.clone()])
    }

    /// Where the member's bytes are in the file; `None` if it is deflated.
    pub(crate) fn range(&self) -> Result<Option<Range<usize>>> {
        if self.deflated {
            return Ok(None);
        }
        let mut zip = self.zip.clone();
        let entry = zip.by_index_raw(self.index).map_err(|e| self.damaged(e))?;
        let start = entry.data_start().and_then(|at| usize::try_from(at).ok());
        match start.map(|start| start..start.saturating_add(self.len)) {
            Some(range) if range.end <= self.contents.as_ref().len() => Ok(Some(range)),
            _ => Err(self.damaged("it ends past the end of the file")),
        }
    }

    fn inflate(&self) -> Result<Vec<u8>> {
        let (mut zip, options) = (self.zip.clone(), ZipReadOptions::new().ignore_crc32(true));
        let file = zip.by_index_with_options(self.index, options);
        let file = file.map_err(|error| self.damaged(error))?;
        let (mut bytes, name, declared) = (Vec::new(), &self.name, self.len);
        // One byte more than is declared is enough to know that there is too much.
        let cause = match file.take(declared as u64 + 1).read_to_end(&mut bytes) {
            Ok(len) if len == declared => return Ok(bytes),
            Ok(len) if len < declared => format!("it ends after {len}"),
            Ok(_) => "it goes on past them".to_owned(),
            Err(error) => error.to_string(),
        };
        let how = format!("the member {name} does not inflate to its declared {declared} bytes");
        Err(broken(7, format_args!("{how}: {cause}")))
    }

    fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        Error::malformed(format_args!("the member {} is damaged: {cause}", self.name))
    }
}

/// `file` from the start of its central directory.
fn directory<'a>(zip: &ZipArchive<Cursor<Contents>>, file: &'a [u8]) -> &'a [u8] {
    let start = zip.central_directory_start() as usize;
    file.get(start..).unwrap_or_default()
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
