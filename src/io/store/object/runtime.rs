//! Running a store's futures for callers that block.
//!
//! The futures run on a runtime of this crate's, and the caller waits on a channel. That works on
//! any thread, inside another runtime or not.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, sync_channel};

use tokio::runtime::{Builder, Runtime};

use super::failure::failure;
use crate::error::{Error, ErrorKind, Result};
use crate::io::store::lock;

/// A request that is under way. It goes on if this is dropped.
pub(super) struct Task<T>(Receiver<object_store::Result<T>>);

impl<T: Send + 'static> Task<T> {
    pub(super) fn start(
        request: impl Future<Output = object_store::Result<T>> + Send + 'static,
    ) -> Result<Self> {
        let (sender, receiver) = sync_channel(1);
        runtime()?.spawn(async move { drop(sender.send(request.await)) });
        Ok(Self(receiver))
    }

    pub(super) fn wait(self) -> Result<T> {
        let stopped = |_| Error::new(ErrorKind::Io, "the store's client panicked");
        self.0.recv().map_err(stopped)?.map_err(failure)
    }
}

pub(super) fn run<T: Send + 'static>(
    request: impl Future<Output = object_store::Result<T>> + Send + 'static,
) -> Result<T> {
    Task::start(request)?.wait()
}

fn runtime() -> Result<&'static Runtime> {
    // With the id of its process, since the child of a fork has none of its threads.
    static RUNTIME: Mutex<Option<(u32, &Runtime)>> = Mutex::new(None);
    let (mut known, process) = (lock(&RUNTIME), std::process::id());
    if let Some((_, runtime)) = known.filter(|(owner, _)| *owner == process) {
        return Ok(runtime);
    }
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(2).thread_name("arrow-pickle-io");
    let runtime = Box::leak(Box::new(builder.enable_all().build()?));
    Ok(known.insert((process, runtime)).1)
}
