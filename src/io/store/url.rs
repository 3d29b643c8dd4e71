//! Paths of the form `scheme://bucket/key`.

use std::borrow::Cow;
use std::path::Path;

use crate::error::{Error, Result};

/// The settings that Ray and pyarrow take after a `?`.
const SETTINGS: [&str; 3] = ["region", "endpoint_override", "scheme"];

/// The key is taken as it is written, with no escapes, as the AWS tools take it.
#[derive(Clone, Copy)]
pub(super) struct Url<'a> {
    scheme: &'a str,
    /// The text before an `@`: `anonymous`, and each `name=value` that [`normalized`] moved there,
    /// joined with `&`.
    pub(super) settings: &'a str,
    pub(super) bucket: &'a str,
    pub(super) key: &'a str,
}

pub(super) fn split_url(path: &Path) -> Option<Url<'_>> {
    let (scheme, rest) = path.to_str()?.split_once("://")?;
    // One letter is a Windows drive.
    let is_scheme = scheme.len() > 1 && scheme.bytes().all(|b| b.is_ascii_alphanumeric());
    let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
    let (settings, bucket) = authority.rsplit_once('@').unwrap_or(("", authority));
    is_scheme.then_some(Url {
        scheme,
        settings,
        bucket,
        key,
    })
}

/// `path` with the settings of `s3://bucket/key?region=..` in front of its bucket, so that it ends
/// in its key, and names can be joined to it. Any other `?` is a wildcard, or part of the key.
pub(crate) fn normalized(path: &Path) -> Result<Cow<'_, Path>> {
    let is_setting = |pair: &str| {
        pair.split_once('=')
            .is_some_and(|p| SETTINGS.contains(&p.0))
    };
    let split = path.to_str().and_then(|text| text.rsplit_once('?'));
    let Some((url, query)) = split
        .filter(|(_, query)| query.split('&').any(is_setting))
        .and_then(|(rest, query)| Some((split_url(Path::new(rest))?, query)))
        .filter(|(url, _)| url.is_s3())
    else {
        return Ok(path.into());
    };
    if let Some(unknown) = query.split('&').find(|pair| !is_setting(pair)) {
        let message = format_args!("no setting {unknown:?}; the settings are {SETTINGS:?}");
        return Err(Error::invalid_argument(message).in_file(path));
    }
    let query = query.replace('/', "%2F");
    let settings = Vec::from_iter([url.settings, &query].into_iter().filter(|s| !s.is_empty()));
    let Url {
        scheme,
        bucket,
        key,
        ..
    } = url;
    Ok(Cow::Owned(
        format!("{scheme}://{}@{bucket}/{key}", settings.join("&")).into(),
    ))
}

impl Url<'_> {
    pub(super) fn is_s3(self) -> bool {
        ["s3", "s3a"]
            .iter()
            .any(|s3| self.scheme.eq_ignore_ascii_case(s3))
    }

    pub(super) fn unsupported(self) -> Error {
        Error::unsupported(match self.is_s3() {
            true => "this build has no S3 support; build it with `--features object-store`".into(),
            false => format!(
                "{}:// is not supported; give a local path or s3://",
                self.scheme
            ),
        })
    }
}
