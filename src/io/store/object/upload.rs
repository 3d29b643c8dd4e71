//! One object, sent in parts that nobody sees until it is published.

use std::collections::VecDeque;
use std::mem::take;
use std::sync::Arc;

use object_store::path::Path as Key;
use object_store::{
    Error as StoreError, MultipartUpload, ObjectStore, ObjectStoreExt, PutMode, PutPayload,
};

use super::runtime::{Task, run};
use crate::error::{Error, ErrorKind, Result};
use crate::io::store::output::exists;

const PARTS_IN_FLIGHT: usize = 3;

pub(super) struct Upload {
    store: Arc<dyn ObjectStore>,
    key: Key,
    /// What has not been sent yet.
    rest: Vec<u8>,
    multipart: Option<Box<dyn MultipartUpload>>,
    parts: usize,
    in_flight: VecDeque<Task<()>>,
    /// Set by a failure or an abort, so that an object that lacks a part is never published.
    broken: bool,
}

impl Upload {
    pub(super) fn new(store: Arc<dyn ObjectStore>, key: Key) -> Self {
        Self {
            store,
            key,
            rest: Vec::new(),
            multipart: None,
            parts: 0,
            in_flight: VecDeque::new(),
            broken: false,
        }
    }

    pub(super) fn key(&self) -> &Key {
        &self.key
    }

    /// The memory that [`send_rest`](Self::send_rest) would free.
    pub(super) fn held_bytes(&self) -> usize {
        self.rest.capacity() + self.in_flight.len() * self.part_size()
    }

    pub(super) fn has_parts(&self) -> bool {
        self.parts > 0
    }

    /// S3 takes at most 10,000 parts, so those of a huge object are larger.
    fn part_size(&self) -> usize {
        if self.parts < 2000 { 8 << 20 } else { 64 << 20 }
    }

    /// Takes as much of `bytes` as the current part has room for.
    pub(super) fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        self.step(|upload| {
            if upload.rest.len() == upload.part_size() {
                upload.send_part()?;
                upload.rest.reserve_exact(upload.part_size());
            }
            let len = bytes.len().min(upload.part_size() - upload.rest.len());
            upload.rest.extend_from_slice(&bytes[..len]);
            Ok(len)
        })
    }

    /// Sends the last part, and waits until the store has them all.
    pub(super) fn send_rest(&mut self) -> Result<()> {
        self.step(|upload| {
            if !upload.rest.is_empty() {
                upload.send_part()?;
            }
            upload.in_flight.drain(..).try_for_each(Task::wait)
        })
    }

    /// Makes the object appear. One with parts must have sent the rest, and replaces whatever has
    /// its key: stores take no condition for that.
    pub(super) fn publish(&mut self, overwrite: bool) -> Result<()> {
        self.step(|upload| {
            let Some(mut multipart) = upload.multipart.take() else {
                let bytes = take(&mut upload.rest).into();
                return put(&upload.store, &upload.key, bytes, overwrite);
            };
            let (multipart, completed) = run(async move {
                let completed = multipart.complete().await;
                Ok((multipart, completed))
            })?;
            upload.multipart = completed.is_err().then_some(multipart);
            completed.map(drop).map_err(super::failure::failure)
        })
    }

    /// Asks the store to drop the parts that it holds.
    pub(super) fn abort(&mut self) -> Result<()> {
        self.broken = true;
        let Some(mut multipart) = self.multipart.take() else {
            return Ok(());
        };
        // A part that arrives after the abort would stay.
        for part in self.in_flight.drain(..) {
            let _ = part.wait();
        }
        run(async move { multipart.abort().await })
    }

    fn step<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.broken {
            return Err(Error::new(ErrorKind::Io, "the output was discarded"));
        }
        step(self).inspect_err(|_| self.broken = true)
    }

    fn send_part(&mut self) -> Result<()> {
        if self.in_flight.len() == PARTS_IN_FLIGHT {
            self.in_flight.pop_front().map_or(Ok(()), Task::wait)?;
        }
        let (store, key, started) = (self.store.clone(), self.key.clone(), self.multipart.take());
        let bytes = take(&mut self.rest).into();
        // Even starting a part may need a runtime.
        let (multipart, part) = run(async move {
            let mut multipart = match started {
                Some(multipart) => multipart,
                None => store.put_multipart(&key).await?,
            };
            let part = multipart.put_part(bytes);
            Ok((multipart, part))
        })?;
        self.multipart = Some(multipart);
        self.parts += 1;
        self.in_flight.push_back(Task::start(part)?);
        Ok(())
    }
}

/// Writes an object with one request.
pub(super) fn put(
    store: &Arc<dyn ObjectStore>,
    key: &Key,
    bytes: PutPayload,
    overwrite: bool,
) -> Result<()> {
    let (store, key) = (store.clone(), key.clone());
    let written = run(async move {
        if !overwrite {
            match store
                .put_opts(&key, bytes.clone(), PutMode::Create.into())
                .await
            {
                // If an answer is lost and the client tries again, it finds its own object.
                Err(StoreError::AlreadyExists { .. }) => {
                    return Ok(has_content(&*store, &key, bytes).await.unwrap_or(false));
                }
                // The store has no conditional writes. The caller has just looked.
                Err(StoreError::NotImplemented { .. } | StoreError::NotSupported { .. }) => {}
                outcome => return outcome.map(|_| true),
            }
        }
        store.put(&key, bytes).await.map(|_| true)
    })?;
    written.then_some(()).ok_or_else(exists)
}

async fn has_content(
    store: &dyn ObjectStore,
    key: &Key,
    content: PutPayload,
) -> object_store::Result<bool> {
    let found = store.get(key).await?;
    Ok(found.meta.size == content.content_length() as u64
        && found.bytes().await? == bytes::Bytes::from(content))
}
