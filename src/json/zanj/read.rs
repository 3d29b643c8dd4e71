//! Reading a ZANJ archive.

use std::io::{Read, Seek, SeekFrom};

use foldhash::HashSet;
use zip::ZipArchive;

use super::{TREE, npy, zip_error};
use crate::error::{Error, Result};
use crate::json::parsed::{Document, External, containers, reference};
use crate::json::{Reader, parse};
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
        let document = parse_archive(archive, self.rules.limits)?;
        let builder = GraphBuilder::new().with_limits(self.rules.limits);
        let root = builder.written(|w| self.rules.write_tree(&document, w))?;
        builder.finish(root)
    }
}

/// The archive's tree, and every member that is reached from it.
pub(crate) fn parse_archive(mut file: impl Read + Seek, limits: Limits) -> Result<Document> {
    let len = file.seek(SeekFrom::End(0))?;
    let mut members = Members {
        zip: ZipArchive::new(file).map_err(|e| zip_error(e).context("not a ZANJ archive"))?,
        taken: HashSet::default(),
        inflation: limits.budget(len as usize),
        inflated: 0,
    };
    let mut document = members.take(TREE, |text| parse(&text, limits))?;
    let mut pending = references(&document.tree)?;
    while let Some(name) = pending.pop() {
        let external = members.take(&name, |bytes| match name.ends_with(".jsonl") {
            true => parse_lines(&bytes, limits).map(External::List),
            false => npy::read(bytes).map(External::Array),
        })?;
        if let External::List(list) = &external {
            pending.extend(references(list)?);
        }
        document.externals.insert(name, external);
    }
    document.budget = limits.budget(members.inflated);
    Ok(document)
}

fn references(json: &Graph<'_>) -> Result<Vec<String>> {
    let names = containers(json.root()).filter_map(|json| reference(json).transpose());
    names.map(|name| name.map(str::to_owned)).collect()
}

fn parse_lines(text: &[u8], limits: Limits) -> Result<Graph<'static>> {
    let lines = text.split(|&byte| byte == b'\n');
    let lines = Vec::from_iter(lines.filter(|line| !line.trim_ascii().is_empty()));
    Ok(parse(&[b"[", &lines.join(&b',')[..], b"]"].concat(), limits)?.tree)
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
