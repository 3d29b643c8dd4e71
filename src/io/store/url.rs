//! Paths of the form `scheme://bucket/key`.

use std::path::Path;

use crate::error::Error;

/// The key is taken as it is written, with no escapes, as the AWS tools take it.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "object-store"), expect(dead_code))]
pub(super) struct Url<'a> {
    scheme: &'a str,
    pub(super) bucket: &'a str,
    pub(super) key: &'a str,
}

pub(super) fn split_url(path: &Path) -> Option<Url<'_>> {
    let (scheme, rest) = path.to_str()?.split_once("://")?;
    // One letter is a Windows drive.
    let is_scheme = scheme.len() > 1 && scheme.bytes().all(|b| b.is_ascii_alphanumeric());
    let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
    is_scheme.then_some(Url {
        scheme,
        bucket,
        key,
    })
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
