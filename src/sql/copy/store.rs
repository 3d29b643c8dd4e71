//! An object store whose writes can be called off.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use datafusion::object_store::path::Path;
use datafusion::object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
    UploadPart,
};
use futures::stream::BoxStream;

/// Passes everything on to another store, but finishes no file once it has been revoked.
#[derive(Clone, Debug)]
pub(super) struct RevocableStore {
    inner: Arc<dyn ObjectStore>,
    state: Arc<Mutex<State>>,
}

#[derive(Debug, Default)]
struct State {
    is_revoked: bool,
    written: Vec<Path>,
}

impl RevocableStore {
    pub(super) fn new(inner: Arc<dyn ObjectStore>) -> Self {
        let state = Arc::default();
        Self { inner, state }
    }

    pub(super) fn revoke(&self) {
        self.state().is_revoked = true;
    }

    /// Removes the files that were finished, as far as the store allows.
    pub(super) async fn remove_written(&self) {
        let written = std::mem::take(&mut self.state().written);
        for path in written {
            let _ = self.inner.delete(&path).await;
        }
    }

    fn check(&self) -> Result<()> {
        if self.state().is_revoked {
            let (store, source) = ("COPY TO", "the query has failed".into());
            return Err(Error::Generic { store, source });
        }
        Ok(())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Display for RevocableStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.inner, f)
    }
}

#[async_trait]
impl ObjectStore for RevocableStore {
    async fn put_opts(
        &self,
        path: &Path,
        bytes: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        self.check()?;
        let put = self.inner.put_opts(path, bytes, options).await?;
        self.state().written.push(path.clone());
        Ok(put)
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        Ok(Box::new(Upload {
            inner: self.inner.put_multipart_opts(path, options).await?,
            store: self.clone(),
            path: path.clone(),
        }))
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.inner.get_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.inner.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.inner.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.inner.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.inner.copy_opts(from, to, options).await
    }
}

#[derive(Debug)]
struct Upload {
    inner: Box<dyn MultipartUpload>,
    store: RevocableStore,
    path: Path,
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, bytes: PutPayload) -> UploadPart {
        self.inner.put_part(bytes)
    }

    async fn complete(&mut self) -> Result<PutResult> {
        if let Err(revoked) = self.store.check() {
            self.inner.abort().await?;
            return Err(revoked);
        }
        let put = self.inner.complete().await?;
        self.store.state().written.push(self.path.clone());
        Ok(put)
    }

    async fn abort(&mut self) -> Result<()> {
        self.inner.abort().await
    }
}
