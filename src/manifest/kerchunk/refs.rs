//! Streams the keys and values of a Kerchunk file, which may list millions.

use std::collections::HashMap;
use std::fmt;
use std::io::{BufRead, BufReader, Read};

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, Visitor};
use serde_json::Value;

use crate::error::{Error, Result};

/// Gives each reference of a file of version 0 or 1 to `visit`, and returns its templates.
pub(super) fn for_each(
    source: impl Read,
    visit: &mut dyn FnMut(&str, Value) -> Result<()>,
) -> Result<HashMap<String, String>> {
    let mut source = BufReader::new(source);
    if source.fill_buf()?.starts_with("\u{feff}".as_bytes()) {
        source.consume(3);
    }
    let mut refs = RefsVisitor {
        visit,
        templates: HashMap::new(),
        in_refs: false,
        failure: None,
    };
    let mut json = serde_json::Deserializer::from_reader(source);
    let parsed = (&mut refs).deserialize(&mut json).and_then(|()| json.end());
    match (refs.failure, parsed) {
        (Some(failure), _) => Err(failure),
        (None, Err(error)) if error.is_io() => Err(std::io::Error::from(error).into()),
        (None, Err(error)) => Err(Error::malformed(error).context("not Kerchunk's JSON")),
        (None, Ok(())) => Ok(refs.templates),
    }
}

struct RefsVisitor<'a> {
    visit: &'a mut dyn FnMut(&str, Value) -> Result<()>,
    templates: HashMap<String, String>,
    in_refs: bool,
    /// Kept here because serde would reduce it to text.
    failure: Option<Error>,
}

impl RefsVisitor<'_> {
    fn entry(&mut self, key: &str, value: Value) -> Result<()> {
        match key {
            // Version 0 has its references at the top.
            _ if self.in_refs || !matches!(key, "version" | "gen" | "templates") => {
                (self.visit)(key, value).map_err(|e| e.context(format_args!("key {key:?}")))
            }
            "version" if value == 1 => Ok(()),
            "version" => Err(Error::unsupported(format_args!(
                "Kerchunk version {value} is not supported"
            ))),
            "gen" if value.as_array().is_some_and(Vec::is_empty) => Ok(()),
            "gen" => Err(Error::unsupported(
                "generated references (\"gen\") are not supported; list them",
            )),
            _ => {
                let templates = serde_json::from_value(value);
                self.templates = templates.map_err(|e| Error::malformed(e).context(key))?;
                Ok(())
            }
        }
    }
}

impl<'de> DeserializeSeed<'de> for &mut RefsVisitor<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for &mut RefsVisitor<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of references")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if key == "refs" && !self.in_refs {
                self.in_refs = true;
                map.next_value_seed(&mut *self)?;
                self.in_refs = false;
            } else if let Err(failure) = self.entry(&key, map.next_value()?) {
                self.failure = Some(failure);
                return Err(de::Error::custom("stopped"));
            }
        }
        Ok(())
    }
}
