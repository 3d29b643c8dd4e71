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
use futures::channel::oneshot;
use futures::stream::BoxStream;
use tokio::task::JoinHandle;

/// Passes everything on to another store, but finishes no file once it has been revoked.
#[derive(Clone, Debug)]
pub(super) struct RevocableStore {
    inner: Arc<dyn ObjectStore>,
    state: Arc<Mutex<State>>,
}

#[derive(Debug, Default)]
struct State {
    is_revoked: bool,
    /// Each gives the path of its file, if it has finished that.
    writes: Vec<JoinHandle<Option<Path>>>,
    /// The uploads that were begun. Each is `None` once it has been completed or aborted.
    uploads: Vec<Option<Box<dyn MultipartUpload>>>,
}

impl RevocableStore {
    pub(super) fn new(inner: Arc<dyn ObjectStore>) -> Self {
        let state = Arc::default();
        Self { inner, state }
    }

    pub(super) fn revoke(&self) {
        self.state().is_revoked = true;
    }

    /// Removes the files that were begun or finished, as far as the store allows.
    pub(super) async fn remove_written(&self) {
        let uploads = Vec::from_iter(self.state().uploads.iter_mut().filter_map(Option::take));
        for mut upload in uploads {
            let _ = upload.abort().await;
        }
        let writes = std::mem::take(&mut self.state().writes);
        for write in writes {
            if let Ok(Some(path)) = write.await {
                let _ = self.inner.delete(&path).await;
            }
        }
    }

    /// Runs the step that makes a file appear. It is a task of its own, because DataFusion drops
    /// its other writers when one fails, and their files would then appear without our knowing.
    async fn finish(
        &self,
        path: Path,
        write: impl Future<Output = Result<PutResult>> + Send + 'static,
    ) -> Result<PutResult> {
        let (sender, outcome) = oneshot::channel();
        {
            let mut state = self.state();
            if state.is_revoked {
                return Err(stopped());
            }
            state.writes.push(tokio::spawn(async move {
                let written = write.await;
                let path = written.is_ok().then_some(path);
                let _ = sender.send(written);
                path
            }));
        }
        outcome.await.unwrap_or_else(|_| Err(stopped()))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn stopped() -> Error {
    let (store, source) = ("COPY TO", "the query has stopped".into());
    Error::Generic { store, source }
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
        let (inner, target) = (self.inner.clone(), path.clone());
        let write = async move { inner.put_opts(&target, bytes, options).await };
        self.finish(path.clone(), write).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        if self.state().is_revoked {
            return Err(stopped());
        }
        let upload = self.inner.put_multipart_opts(path, options).await?;
        let mut state = self.state();
        state.uploads.push(Some(upload));
        Ok(Box::new(Upload {
            index: state.uploads.len() - 1,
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

/// One of the uploads of a store, which keeps them so that it can abort them.
#[derive(Debug)]
struct Upload {
    index: usize,
    store: RevocableStore,
    path: Path,
}

impl Upload {
    fn take(&self) -> Result<Box<dyn MultipartUpload>> {
        let mut state = self.store.state();
        if state.is_revoked {
            return Err(stopped());
        }
        state.uploads[self.index].take().ok_or_else(stopped)
    }
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, bytes: PutPayload) -> UploadPart {
        match &mut self.store.state().uploads[self.index] {
            Some(upload) => upload.put_part(bytes),
            None => Box::pin(async { Err(stopped()) }),
        }
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let mut upload = self.take()?;
        let write = async move { upload.complete().await };
        self.store.finish(self.path.clone(), write).await
    }

    async fn abort(&mut self) -> Result<()> {
        self.take()?.abort().await
    }
}
