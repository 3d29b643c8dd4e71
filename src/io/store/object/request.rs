//! Running a store's requests for callers that block, and wording their errors.

use std::error::Error as _;
use std::sync::Mutex;

use tokio::runtime::{Builder, Runtime};

use crate::error::{Error, ErrorKind, Result};
use crate::io::store::concurrent::on_new_thread;
use crate::io::store::lock;

/// Waits for `request`, on any thread, inside another runtime or not.
pub(super) fn run<T: Send>(
    request: impl Future<Output = object_store::Result<T>> + Send,
) -> Result<T> {
    let runtime = runtime()?;
    on_new_thread(|| runtime.block_on(request))?.map_err(failure)
}

fn runtime() -> Result<&'static Runtime> {
    // The child of a fork has none of the runtime's threads, so each process makes its own.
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

/// The store's own code and message if it sent them, or else why the connection failed.
pub(super) fn failure(error: object_store::Error) -> Error {
    let text = error.to_string();
    let element = |name: &str| {
        let (_, rest) = text.split_once(&format!("<{name}>"))?;
        Some(rest.split_once('<')?.0)
    };
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    let cause = causes.last().map(ToString::to_string);
    let message = match (element("Code").zip(element("Message")), cause) {
        (Some((code, message)), _) => format!("the store answered {code}: {message}"),
        (_, Some(cause)) if !text.contains(&cause) => format!("the store failed: {cause} ({text})"),
        _ => format!("the store failed: {text}"),
    };
    Error::from_source(ErrorKind::Io, Failure(message, error))
}

/// A store's error under a shorter message.
#[derive(Debug)]
struct Failure(String, object_store::Error);

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Failure {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.1)
    }
}
