//! Waiting for many requests at once.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use super::lock;
use crate::error::Result;

/// Maps `items` on up to `threads` threads, this one included. Nothing is started after a failure,
/// and the error is that of the first item that failed.
pub(crate) fn concurrently<I: Sync, T: Send>(
    items: &[I],
    threads: usize,
    work: impl Fn(&I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let results = Vec::from_iter(items.iter().map(|_| Mutex::new(None)));
    let next = AtomicUsize::new(0);
    let take_items = || {
        while let index = next.fetch_add(1, Relaxed)
            && let Some(item) = items.get(index)
        {
            if lock(&results[index]).insert(work(item)).is_err() {
                next.store(items.len(), Relaxed);
            }
        }
    };
    thread::scope(|scope| {
        for _ in 1..threads.min(items.len()) {
            // Where no more threads can be had, those that run do the work.
            let _ = thread::Builder::new().spawn_scoped(scope, take_items);
        }
        take_items();
    });
    results
        .iter()
        .map_while(|result| lock(result).take())
        .collect()
}
