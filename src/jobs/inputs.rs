//! An input as the front ends take it: several paths, and columns that may be nested.

use std::path::Path;

use super::input::Input;
use crate::error::Result;
use crate::io::{Listing, ReadOptions};
use crate::unpack::Options;

impl Input {
    /// As [`open`](Self::open) for one path. Several are [one dataset](Listing::find_all).
    ///
    /// The columns that `options` choose may be [nested](crate::io::Dataset::with_nested), and
    /// `job` should be the options of the job that reads them.
    ///
    /// # Errors
    ///
    /// As for those three.
    pub fn open_all(
        paths: &[impl AsRef<Path>],
        options: &ReadOptions,
        job: &Options,
    ) -> Result<Self> {
        let mut options = options.clone().with_limits(job.policy.limits());
        let nested =
            (options.columns).take_if(|names| names.iter().any(|n| n.contains(['.', '['])));
        let input = match paths {
            [path] => Self::open(path, &options, job.policy.limits())?,
            _ => Self::Dataset(Listing::find_all(paths, &options)?.open(&options)?),
        };
        Ok(match (input, nested) {
            (Self::Dataset(all), Some(names)) => {
                Self::Dataset(all.with_nested(&names, job)?.select(&names)?)
            }
            (input, _) => input,
        })
    }
}
