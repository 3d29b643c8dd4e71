//! Reading a ZANJ archive.

use std::io::{Read, Seek, SeekFrom};

use foldhash::HashSet;
use zip::ZipArchive;

use super::{TREE, npy, zip_error};
use crate::audit::Refused;
use crate::error::{Error, Result};
use crate::json::Reader;
use crate::json::array::FORMAT;
use crate::json::tape::{Attachment, Json, Tape};
use crate::limits::{Budget, Limits};
use crate::pickle::{Graph, GraphBuilder};

impl Reader {
    /// Reads a whole ZANJ archive into memory. Its arrays and torch tensors become numpy arrays, and
    /// a data frame becomes a list of its rows.
    ///
    /// # Errors
    ///
    /// If the archive is damaged, lacks a member that its tree names, or inflates past the limits,
    /// or as for [`read`](Self::read).
    pub fn read_zanj(&self, archive: impl Read + Seek) -> Result<Graph<'static>> {
        let (tape, mut budget) = parse_archive(archive, &self.rules.limits)?;
        let builder = GraphBuilder::new().with_limits(self.rules.limits);
        let root = builder.written(|w| {
            self.rules
                .write(tape.get(0), w, &mut budget, &mut Refused::default())
        })?;
        builder.finish(root)
    }
}

/// The archive's tree at index 0 of a tape, with its externals attached, and a budget to read it.
pub(crate) fn parse_archive(mut file: impl Read + Seek, limits: &Limits) -> Result<(Tape, Budget)> {
    let len = file.seek(SeekFrom::End(0))?;
    let mut members = Members {
        zip: ZipArchive::new(file).map_err(|e| zip_error(e).context("not a ZANJ archive"))?,
        taken: HashSet::default(),
        inflation: limits.budget(len as usize),
        inflated: 0,
    };
    let mut tape = Tape::default();
    members.take(TREE, |text| tape.parse(&text, limits))?;
    // The tape grows as lists are attached, and they may have externals of their own.
    let mut index = 0;
    while index < tape.tokens.len() {
        if let Some(name) = reference(tape.get(index))? {
            let attachment = members.take(&name, |bytes| match name.ends_with(".jsonl") {
                true => tape.parse(&as_array(&bytes), limits).map(Attachment::Items),
                false => npy::read(bytes).map(Attachment::Array),
            })?;
            tape.attachments.insert(index, attachment);
        }
        index += 1;
    }
    Ok((tape, limits.budget(members.inflated)))
}

/// The member that an external object names.
fn reference(json: Json<'_>) -> Result<Option<String>> {
    let format = json.get(FORMAT).and_then(Json::as_str);
    let external = format.is_some_and(|format| format.ends_with(":external"));
    let name = external.then(|| json.member("$ref", Json::str));
    Ok(name.transpose()?.map(str::to_owned))
}

fn as_array(lines: &[u8]) -> Vec<u8> {
    let lines = lines.split(|&byte| byte == b'\n');
    let lines = Vec::from_iter(lines.filter(|line| !line.trim_ascii().is_empty()));
    [b"[", &lines.join(&b',')[..], b"]"].concat()
}

struct Members<R> {
    zip: ZipArchive<R>,
    taken: HashSet<String>,
    inflation: Budget,
    inflated: usize,
}

impl<R: Read + Seek> Members<R> {
    fn take<T>(&mut self, name: &str, read: impl FnOnce(Vec<u8>) -> Result<T>) -> Result<T> {
        let taken = self.inflate(name).and_then(read);
        taken.map_err(|error| error.context(format_args!("the member {name:?}")))
    }

    fn inflate(&mut self, name: &str) -> Result<Vec<u8>> {
        if !self.taken.insert(name.to_owned()) {
            return Err(Error::malformed("it is referred to twice"));
        }
        let member = self.zip.by_name(name).map_err(zip_error)?;
        let (declared, mut bytes) = (member.size(), Vec::new());
        self.inflation.spend(declared)?;
        // The byte past the end makes the ZIP reader check the CRC.
        let mut member = member.take(declared.saturating_add(1));
        member.read_to_end(&mut bytes)?;
        self.inflated += bytes.len();
        if name == TREE || name.ends_with(".jsonl") {
            // A parsed value takes far more room than its text. Each follows one of these bytes.
            let values = bytes.iter().filter(|byte| b"[,:\n".contains(byte));
            self.inflation.spend_values(values.count())?;
        }
        match bytes.len() as u64 == declared {
            true => Ok(bytes),
            false => Err(Error::malformed("it is not of its declared size")),
        }
    }
}
