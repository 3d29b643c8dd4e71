//! Makes the output of `COPY TO` appear whole or not at all.
//!
//! When a query fails midway, DataFusion ends the file in good order, and it then looks complete.

use std::path::Path;

use datafusion::logical_expr::dml::CopyTo;

use crate::error::{Error, Result};
use crate::io::{Staging, WriteOptions};

const SINGLE_FILE: &str = "single_file_output";

/// Points `copy` to a hidden place, which takes the name of its target on commit.
pub(super) fn redirect(copy: &mut CopyTo, options: &WriteOptions) -> Result<Staging> {
    let url = &copy.output_url;
    let target = Path::new(url.strip_prefix("file://").unwrap_or(url));
    let is_file =
        copy.partition_by.is_empty() && !url.ends_with('/') && target.extension().is_some();
    let staging = options.stage(target, !is_file)?;
    let hidden = staging.local_path().filter(|path| path.to_str().is_some());
    let hidden = hidden.ok_or_else(|| {
        Error::unsupported("COPY TO needs a local path of UTF-8; use --output").in_file(target)
    })?;
    if !is_file {
        std::fs::create_dir(&hidden)?;
    }
    copy.output_url = hidden.to_string_lossy().into_owned();
    copy.options.insert(SINGLE_FILE.into(), is_file.to_string());
    Ok(staging)
}
