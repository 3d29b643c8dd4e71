//! Files in an [`ObjectStore`].

mod failure;
mod runtime;
mod s3;
mod staging;
mod upload;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use arrow_buffer::Buffer;
use futures::TryStreamExt;
use object_store::path::Path as Key;
use object_store::{Error as StoreError, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};

use self::runtime::run;
use super::file_system::path_text;
use super::url::Url;
use super::{Remote, Source, changed, hash_of, is_hidden, split_url};
use crate::error::{Error, Result};

pub(super) use staging::{ObjectStaging, discard_all};

#[derive(Clone, Debug)]
pub(super) struct Objects(pub(super) Arc<dyn ObjectStore>);

impl Objects {
    pub(super) fn s3(url: Url<'_>) -> Result<Self> {
        s3::client(url.bucket, url.settings).map(Self)
    }

    /// Every object under `prefix`, with the rest of its key. The store pages the listing.
    fn below(&self, prefix: &Key) -> Result<Vec<(PathBuf, ObjectMeta)>> {
        let (store, owned) = (self.0.clone(), prefix.clone());
        let objects: Vec<_> = run(async move {
            match store.list(Some(&owned)).try_collect().await {
                Err(StoreError::InvalidPath { .. }) => list_by_levels(&*store, owned).await,
                listed => listed,
            }
        })?;
        let relative = |object: ObjectMeta| {
            let rest = Key::from_iter(object.location.prefix_match(prefix)?);
            (!rest.is_root()).then(|| (rest.as_ref().into(), object))
        };
        Ok(objects.into_iter().filter_map(relative).collect())
    }
}

/// One key that the client refuses, such as one with `//`, fails a whole listing. Listing each
/// directory by itself lets such a key lie in a hidden one, of which then only the name is known.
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

/// These files as a store.
#[cfg(feature = "delta")]
pub(super) fn in_memory<'a>(
    files: impl Iterator<Item = (&'a PathBuf, Buffer)>,
) -> Result<Arc<dyn ObjectStore>> {
    let store: Arc<dyn ObjectStore> = Arc::new(object_store::memory::InMemory::new());
    for (path, bytes) in files {
        upload::put(&store, &key(path)?, bytes::Bytes::from(bytes).into(), true)?;
    }
    Ok(store)
}

/// The key of a path, which may have `scheme://bucket/` in front.
fn key(path: &Path) -> Result<Key> {
    let text = path_text(path)?;
    let key = split_url(Path::new(&text)).map_or(&*text, |url| url.key);
    Key::parse(key).map_err(|error| Error::invalid_argument(format_args!("not a key: {error}")))
}

impl Remote for Objects {
    fn size(&self, path: &Path) -> Result<Option<u64>> {
        let (store, key) = (self.0.clone(), key(path)?);
        if key.is_root() || path_text(path)?.ends_with('/') {
            return Ok(None);
        }
        run(async move {
            match store.head(&key).await {
                Ok(object) => Ok(Some(object.size)),
                // A policy may allow only what is under a directory, and this refusal has no
                // reason in it. If the listing that follows is refused too, that one has.
                Err(StoreError::NotFound { .. } | StoreError::PermissionDenied { .. }) => Ok(None),
                Err(error) => Err(error),
            }
        })
    }

    fn list(&self, directory: &Path) -> Result<Vec<(PathBuf, u64)>> {
        let objects = self.below(&key(directory)?)?.into_iter();
        Ok(objects.map(|(file, object)| (file, object.size)).collect())
    }

    fn open(&self, path: &Path, size: u64) -> Result<Box<dyn Source>> {
        Ok(Box::new(Object {
            store: self.0.clone(),
            key: key(path)?,
            size,
            e_tag: OnceLock::new(),
        }))
    }

    fn as_objects(&self) -> Option<&Objects> {
        Some(self)
    }
}

struct Object {
    store: Arc<dyn ObjectStore>,
    key: Key,
    size: u64,
    /// That of the first answer, so that the parts of two versions are never mixed.
    e_tag: OnceLock<Option<String>>,
}

impl Source for Object {
    fn len(&self) -> u64 {
        self.size
    }

    fn version(&self) -> Option<u64> {
        self.e_tag.get()?.as_ref().map(hash_of)
    }

    fn fetch(&self, offset: u64, len: usize) -> Result<Buffer> {
        let (store, key) = (self.store.clone(), self.key.clone());
        let options = GetOptions::new().with_range(Some(offset..offset + len as u64));
        let (object, bytes) = run(async move {
            let answer = store.get_opts(&key, options).await?;
            Ok((answer.meta.clone(), answer.bytes().await?))
        })?;
        let first = self.e_tag.get_or_init(|| object.e_tag.clone());
        match object.size == self.size && object.e_tag == *first {
            true => Ok(bytes.into()),
            false => Err(changed()),
        }
    }
}
