//! The files that the latest version of a Delta table consists of, as delta_kernel reads its log.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_schema::{Fields, Schema};
use delta_kernel::Snapshot;
use delta_kernel::engine::arrow_conversion::TryFromKernel;
use delta_kernel::scan::state::ScanFile;
use delta_kernel::table_features::ColumnMappingMode;
use delta_kernel_default_engine::DefaultEngine;
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::listing::natural_order;
use super::partition::Partition;
use super::tables::DELTA_LOG;
use crate::error::{Error, Result};
use crate::io::store::{Found, Storage};

/// The live files of the table at `root`, relative to it and in natural order, and its columns.
pub(super) fn read_log(root: &Path, storage: &Storage) -> Result<(Vec<PathBuf>, Fields)> {
    let ((live, schema), mut files) = (scan(root, storage)?, Vec::new());
    for file in live {
        if file.dv_info.has_vector() {
            return Err(unsupported("deletion vectors"));
        }
        let path = percent_decode_str(&file.path).decode_utf8();
        let path = PathBuf::from(&*path.map_err(Error::malformed)?);
        if path.has_root() || file.path.contains(":/") {
            return Err(unsupported("files outside its directory"));
        }
        // A dataset takes its partitions from the paths, and Delta from the log.
        let in_path = Partition::of(&path);
        let mut values = file.partition_values.iter();
        if values.any(|(key, value)| in_path.value(key).unwrap_or_default() != value) {
            return Err(unsupported("partition values that are not in its paths"));
        }
        files.push(path);
    }
    files.sort_by(|a, b| natural_order(a, b));
    Ok((files, schema.fields))
}

fn scan(root: &Path, storage: &Storage) -> Result<(Vec<ScanFile>, Schema)> {
    let damaged = |error| Error::malformed(format_args!("cannot read the {DELTA_LOG}: {error}"));
    // The kernel reads from an `ObjectStore`, and misses commits unless that lists them in order.
    let store = storage.load(root, &log_files(root, storage)?)?;
    let engine = DefaultEngine::builder(store).build();
    let snapshot = Snapshot::builder_for("memory:///").build(&engine);
    let snapshot: Arc<Snapshot> = snapshot.map_err(damaged)?;
    let mapping = snapshot.table_properties().column_mapping_mode;
    if mapping.is_some_and(|mode| mode != ColumnMappingMode::None) {
        return Err(unsupported("column mapping"));
    }
    let schema = Schema::try_from_kernel(&*snapshot.schema())?;
    let (scan, mut files) = (snapshot.scan_builder().build(), Vec::new());
    for found in scan
        .map_err(damaged)?
        .scan_metadata(&engine)
        .map_err(damaged)?
    {
        let visited = found.and_then(|found| found.visit_scan_files(files, Vec::push));
        files = visited.map_err(damaged)?;
    }
    Ok((files, schema))
}

/// The files of the log that the latest version depends on: none from before the last checkpoint.
fn log_files(root: &Path, storage: &Storage) -> Result<Vec<PathBuf>> {
    #[derive(Deserialize)]
    struct LastCheckpoint {
        version: u64,
    }
    let log = root.join(DELTA_LOG);
    // The file is only a hint, and without it the whole log is read.
    let hint = storage.read_whole(&log.join("_last_checkpoint")).ok();
    let hint = hint.and_then(|bytes| serde_json::from_slice::<LastCheckpoint>(&bytes).ok());
    let is_needed = |path: &Path, _| {
        let version = path.to_str().and_then(|name| name.get(..20)?.parse().ok());
        (hint.as_ref().zip(version)).is_none_or(|(hint, version)| hint.version <= version)
    };
    let Found::Directory(files) = storage.find(&log, &is_needed)? else {
        return Ok(Vec::new());
    };
    let files = files.into_iter();
    Ok(Vec::from_iter(
        files.map(|(file, _)| Path::new(DELTA_LOG).join(file)),
    ))
}

fn unsupported(feature: &str) -> Error {
    Error::unsupported(format_args!(
        "this Delta table has {feature}, and such a table is not read; write its rows to plain \
         Parquet with a Delta reader first"
    ))
}
