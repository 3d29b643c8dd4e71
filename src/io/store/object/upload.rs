//! One object, sent in parts that nobody sees until it is published.
//!
//! `object_store`'s `WriteMultipart` cannot send the last part without also publishing the object,
//! so the files of a directory would each hold up to 8 MiB until the whole job ends.

use std::mem::take;
use std::sync::Arc;

use bytes::Bytes;
use object_store::path::Path as Key;
use object_store::{Error as StoreError, MultipartUpload, ObjectStore, ObjectStoreExt, PutMode};
use tokio::task::JoinSet;

use super::request::run;
use crate::error::Result;
use crate::io::store::output::{discarded, exists};

const PARTS_IN_FLIGHT: usize = 3;

pub(super) struct Upload {
    store: Arc<dyn ObjectStore>,
    pub(super) key: Key,
    /// What has not been sent yet.
    rest: Vec<u8>,
    multipart: Option<Box<dyn MultipartUpload>>,
    parts: usize,
    in_flight: JoinSet<object_store::Result<()>>,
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
            in_flight: JoinSet::new(),
            broken: false,
        }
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
            run(upload.wait_for_parts(0))
        })
    }

    /// Makes the object appear. If it has parts, the rest must have been sent, and it replaces any
    /// object of the same key, because stores take no condition for a multipart upload.
    pub(super) fn publish(&mut self, overwrite: bool) -> Result<()> {
        self.step(|upload| match &mut upload.multipart {
            None => put(
                &*upload.store,
                &upload.key,
                take(&mut upload.rest).into(),
                overwrite,
            ),
            Some(multipart) => run(multipart.complete()).map(|_| upload.multipart = None),
        })
    }

    /// Asks the store to drop the parts that it holds.
    pub(super) fn abort(&mut self) -> Result<()> {
        self.broken = true;
        let Some(mut multipart) = self.multipart.take() else {
            return Ok(());
        };
        run(async {
            // A part that arrives after the abort would stay.
            while self.in_flight.join_next().await.is_some() {}
            multipart.abort().await
        })
    }

    fn step<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.broken {
            return Err(discarded());
        }
        step(self).inspect_err(|_| self.broken = true)
    }

    async fn wait_for_parts(&mut self, most_in_flight: usize) -> object_store::Result<()> {
        while self.in_flight.len() > most_in_flight
            && let Some(sent) = self.in_flight.join_next().await
        {
            sent??;
        }
        Ok(())
    }

    fn send_part(&mut self) -> Result<()> {
        run(async {
            self.wait_for_parts(PARTS_IN_FLIGHT - 1).await?;
            let multipart = match &mut self.multipart {
                Some(multipart) => multipart,
                none => none.insert(self.store.put_multipart(&self.key).await?),
            };
            let part = multipart.put_part(take(&mut self.rest).into());
            self.in_flight.spawn(part);
            self.parts += 1;
            Ok(())
        })
    }
}

/// Writes an object with one request.
pub(in crate::io::store) fn put(
    store: &dyn ObjectStore,
    key: &Key,
    bytes: Bytes,
    overwrite: bool,
) -> Result<()> {
    let mode = if overwrite {
        PutMode::Overwrite
    } else {
        PutMode::Create
    };
    let written = run(async {
        match store.put_opts(key, bytes.clone().into(), mode.into()).await {
            // If an answer is lost and the client tries again, it finds its own object.
            Err(StoreError::AlreadyExists { .. }) => Ok(match store.get(key).await {
                Ok(found) if found.meta.size == bytes.len() as u64 => {
                    found.bytes().await.is_ok_and(|found| found == bytes)
                }
                _ => false,
            }),
            // The store has no conditional writes. The caller has just checked the name.
            Err(StoreError::NotImplemented { .. } | StoreError::NotSupported { .. }) => {
                store.put(key, bytes.clone().into()).await.map(|_| true)
            }
            outcome => outcome.map(|_| true),
        }
    })?;
    if written { Ok(()) } else { Err(exists()) }
}
