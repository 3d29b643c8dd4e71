//! Files in an [`ObjectStore`].

mod clients;
mod output;
mod request;
mod s3;
mod upload;
pub(super) mod web;

use std::ops::Range;
use std::path::Path;

use futures::TryStreamExt;
use object_store::path::Path as Key;
use object_store::{Error as StoreError, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};

use self::request::run;
use super::remote::{Fetched, path_text};
use super::{hash_of, is_hidden, split_url};
use crate::error::{Error, Result};

pub(super) use clients::client;
pub(super) use output::ObjectOutput;
pub(super) use upload::put;

/// The key of a path, which may have `scheme://bucket/` in front.
pub(super) fn key(path: &Path) -> Result<Key> {
    let text = path_text(path)?;
    let key = split_url(Path::new(&text)).map_or(&*text, |url| url.key);
    Key::parse(key).map_err(|error| Error::invalid_argument(format_args!("not a key: {error}")))
}

pub(super) fn size(store: &dyn ObjectStore, path: &Path) -> Result<Option<u64>> {
    let key = key(path)?;
    if key.is_root() || path_text(path)?.ends_with('/') {
        return Ok(None);
    }
    run(async {
        match store.head(&key).await {
            Ok(object) => Ok(Some(object.size)),
            // A policy may allow only what is under a directory. A refused HEAD gives no reason,
            // so it is left to the listing that follows to succeed or to say why not.
            Err(StoreError::NotFound { .. } | StoreError::PermissionDenied { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    })
}

pub(super) fn read(store: &dyn ObjectStore, path: &Path, range: Range<u64>) -> Result<Fetched> {
    let (key, options) = (key(path)?, GetOptions::new().with_range(Some(range)));
    run(async {
        let answer = store.get_opts(&key, options).await?;
        Ok(Fetched {
            size: Some(answer.meta.size),
            version: answer.meta.e_tag.as_ref().map(hash_of),
            bytes: answer.bytes().await?.into(),
        })
    })
}

/// The rest of the key, and the size, of every object under `directory`.
pub(super) fn list(store: &dyn ObjectStore, directory: &Path) -> Result<Vec<(String, u64)>> {
    let prefix = key(directory)?;
    let objects: Vec<_> = run(async {
        match store.list(Some(&prefix)).try_collect().await {
            Err(StoreError::InvalidPath { .. }) => list_by_levels(store, prefix.clone()).await,
            listed => listed,
        }
    })?;
    let relative = |object: ObjectMeta| {
        let rest = Key::from_iter(object.location.prefix_match(&prefix)?);
        (!rest.is_root()).then(|| (rest.into(), object.size))
    };
    Ok(objects.into_iter().filter_map(relative).collect())
}

/// Lists each directory by itself. One key that the client refuses, such as one with `//`, fails
/// a whole listing; this way it is an error only if it lies outside the hidden directories.
async fn list_by_levels(
    store: &dyn ObjectStore,
    root: Key,
) -> object_store::Result<Vec<ObjectMeta>> {
    let (mut objects, mut pending) = (Vec::new(), vec![(root, false)]);
    while let Some((directory, is_in_hidden)) = pending.pop() {
        match store.list_with_delimiter(Some(&directory)).await {
            Ok(level) => {
                objects.extend(level.objects);
                pending.extend(level.common_prefixes.into_iter().map(|below| {
                    let name = below.filename().unwrap_or_default();
                    let is_hidden = is_hidden(Path::new(name)) && !name.contains('=');
                    (below, is_in_hidden || is_hidden)
                }));
            }
            Err(StoreError::InvalidPath { .. }) if is_in_hidden => {}
            Err(error) => return Err(error),
        }
    }
    Ok(objects)
}
