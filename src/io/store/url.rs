//! Paths of the form `scheme://bucket/key`.

use std::borrow::Cow;
use std::path::Path;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::error::{Error, Result};

/// The settings that Ray and pyarrow take after a `?`.
const SETTINGS: [&str; 3] = ["region", "endpoint_override", "scheme"];

/// What the query of a web address is called among its settings.
const QUERY: &str = "query=";

/// A kind of storage that an address can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Service {
    S3,
    Azure,
    Google,
    Web,
}

/// The key is taken as it is written, with no escapes, as the AWS tools take it.
#[derive(Clone, Copy)]
pub(super) struct Url<'a> {
    pub(super) scheme: &'a str,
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
    if let Some(url) = split_url(path).filter(|url| url.service() == Some(Service::Web)) {
        return Ok(with_query_in_front(path, url));
    }
    let is_setting = |pair: &str| {
        pair.split_once('=')
            .is_some_and(|p| SETTINGS.contains(&p.0))
    };
    let split = path.to_str().and_then(|text| text.rsplit_once('?'));
    let Some((url, query)) = split
        .filter(|(_, query)| query.split('&').any(is_setting))
        .and_then(|(rest, query)| Some((split_url(Path::new(rest))?, query)))
        .filter(|(url, _)| url.service() == Some(Service::S3))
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

/// A web address with its whole query, escaped, as its one setting.
fn with_query_in_front<'a>(path: &'a Path, url: Url<'_>) -> Cow<'a, Path> {
    let (Some((key, query)), "") = (url.key.split_once('?'), url.settings) else {
        return path.into();
    };
    let query = utf8_percent_encode(query, NON_ALPHANUMERIC);
    Cow::Owned(format!("{}://{QUERY}{query}@{}/{key}", url.scheme, url.bucket).into())
}

impl Url<'_> {
    pub(super) fn service(self) -> Option<Service> {
        match &*self.scheme.to_ascii_lowercase() {
            "s3" | "s3a" => Some(Service::S3),
            "az" | "abfs" | "abfss" => Some(Service::Azure),
            "gs" | "gcs" => Some(Service::Google),
            "http" | "https" => Some(Service::Web),
            _ => None,
        }
    }

    /// The address as it was before it was [`normalized`]. `None` if it has a user.
    #[cfg(feature = "object-store")]
    pub(super) fn web_address(self) -> Option<String> {
        let address = format!("{}://{}/{}", self.scheme, self.bucket, self.key);
        if self.settings.is_empty() {
            return Some(address);
        }
        let query = percent_encoding::percent_decode_str(self.settings.strip_prefix(QUERY)?);
        Some(format!("{address}?{}", query.decode_utf8_lossy()))
    }

    pub(super) fn unsupported(self) -> Error {
        let scheme = self.scheme;
        Error::unsupported(match self.service() {
            Some(_) => format!(
                "this build cannot reach {scheme}://; build it with `--features object-store`"
            ),
            None => format!(
                "{scheme}:// is not supported; give a local path, s3://, az://, gs:// or https://"
            ),
        })
    }
}
