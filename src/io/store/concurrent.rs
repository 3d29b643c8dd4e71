//! Waiting for many requests at once.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{io, thread};

use rayon::prelude::*;

use crate::error::{Error, ErrorKind, Result};

/// Maps `items` on up to `threads` threads. The error is that of the first item that fails, and no
/// later item is started once it has.
pub(crate) fn concurrently<I: Sync, T: Send>(
    items: &[I],
    threads: usize,
    work: impl Fn(&I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    if threads < 2 || items.len() < 2 {
        return items.iter().map(work).collect();
    }
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.min(items.len()));
    let pool = pool.build().map_err(io::Error::other)?;
    let failed = AtomicUsize::new(usize::MAX);
    let results = (items.par_iter().enumerate().with_max_len(1))
        .filter(|(index, _)| *index < failed.load(Relaxed))
        .map(|(index, item)| work(item).inspect_err(|_| _ = failed.fetch_min(index, Relaxed)));
    let results: Vec<_> = on_new_thread(|| pool.install(|| results.collect()))?;
    results.into_iter().collect()
}

/// Waits for `work` in a way that any thread may. A worker of tokio must not block on a future,
/// and a worker of rayon would run other jobs while it waits, with the caller's locks held.
pub(super) fn on_new_thread<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T> {
    let outcome = thread::scope(|scope| {
        io::Result::Ok(thread::Builder::new().spawn_scoped(scope, work)?.join())
    });
    outcome?.map_err(|_| Error::new(ErrorKind::Io, "a request to the storage panicked"))
}
