//! An object store in which no file appears until all of them are whole.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use datafusion::object_store::path::Path;
use datafusion::object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart,
};
use futures::stream::{self, BoxStream, StreamExt};

/// How many files are made to appear at once.
const REQUESTS: usize = 16;

/// Passes everything on to another store, except the last step that makes a file appear.
#[derive(Debug)]
pub(super) struct StagedStore {
    inner: Arc<dyn ObjectStore>,
    files: Mutex<Vec<(Path, Staged)>>,
}

#[derive(Debug)]
enum Staged {
    /// A file that fitted in its writer's buffer.
    Small(PutPayload, PutOptions),
    Large(Upload),
}

impl StagedStore {
    pub(super) fn new(inner: Arc<dyn ObjectStore>) -> Self {
        let files = Mutex::default();
        Self { inner, files }
    }

    /// Makes the files appear. If one fails to, the others are removed as far as the store allows.
    pub(super) async fn commit(&self) -> Result<()> {
        let files = std::mem::take(&mut *lock(&self.files));
        let writes = Vec::from_iter(files.into_iter().map(|file| self.publish(file)));
        let written: Vec<_> = stream::iter(writes).buffered(REQUESTS).collect().await;
        if written.iter().any(Result::is_err) {
            for path in written.iter().flatten() {
                let _ = self.inner.delete(path).await;
            }
        }
        written.into_iter().try_for_each(|path| path.map(drop))
    }

    async fn publish(&self, (path, file): (Path, Staged)) -> Result<Path> {
        match file {
            Staged::Small(bytes, options) => self.inner.put_opts(&path, bytes, options).await?,
            Staged::Large(upload) => upload.take().complete().await?,
        };
        Ok(path)
    }

    /// Aborts the uploads, as far as the store allows.
    pub(super) async fn discard(&self) {
        let files = std::mem::take(&mut *lock(&self.files));
        for (_, file) in files {
            if let Staged::Large(upload) = file {
                let _ = upload.take().abort().await;
            }
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The answer to a write that has been put off.
fn accepted() -> Result<PutResult> {
    Ok(PutResult {
        e_tag: None,
        version: None,
        extensions: Default::default(),
    })
}

impl fmt::Display for StagedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.inner, f)
    }
}

#[async_trait]
impl ObjectStore for StagedStore {
    async fn put_opts(
        &self,
        path: &Path,
        bytes: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        lock(&self.files).push((path.clone(), Staged::Small(bytes, options)));
        accepted()
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        let upload = self.inner.put_multipart_opts(path, options).await?;
        let upload = Upload(Arc::new(Mutex::new(Some(upload))));
        lock(&self.files).push((path.clone(), Staged::Large(upload.clone())));
        Ok(Box::new(upload))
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

/// An upload that its writer fills, and that only the store completes or aborts.
#[derive(Clone, Debug)]
struct Upload(Arc<Mutex<Option<Box<dyn MultipartUpload>>>>);

impl Upload {
    fn take(self) -> Box<dyn MultipartUpload> {
        lock(&self.0).take().expect("the store ends an upload once")
    }
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, bytes: PutPayload) -> UploadPart {
        match &mut *lock(&self.0) {
            Some(upload) => upload.put_part(bytes),
            // The output has been discarded, and this writer is about to be stopped.
            None => Box::pin(async { Ok(()) }),
        }
    }

    async fn complete(&mut self) -> Result<PutResult> {
        accepted()
    }

    async fn abort(&mut self) -> Result<()> {
        Ok(())
    }
}
