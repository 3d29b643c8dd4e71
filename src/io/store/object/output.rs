//! Outputs in a store, which has no rename.
//!
//! Nothing gets its key before the commit: a file waits in memory, or in the store as the parts of
//! an upload. One object then appears at once. The objects of a directory appear one by one, so
//! until they all have, the directory holds a marker that readers refuse.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, SystemTime};

use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt};

use super::upload::Upload;
use super::{key, put, run};
use crate::error::Result;
use crate::io::store::output::{Output, Target, check_only_output, discarded};
use crate::io::store::{
    Found, Kind, REQUESTS, Remote, Sink, UNFINISHED_MARKER, concurrently, has_data_suffix, lock,
    split_url,
};

/// Finished files wait in memory until there is this much of them.
const HELD: usize = 32 << 20;

/// How long discarding an output waits for a store that may be gone.
const ABORT_TIME: Duration = Duration::from_secs(5);

type SharedUpload = Arc<Mutex<Upload>>;

pub(in crate::io::store) struct ObjectOutput {
    store: Arc<dyn ObjectStore>,
    /// Its path is a key, without the scheme and the bucket.
    target: Target,
    files: Mutex<Vec<SharedUpload>>,
    /// The finished files that still hold memory, and how much.
    waiting: Mutex<(Vec<SharedUpload>, usize)>,
    discarded: AtomicBool,
}

impl ObjectOutput {
    /// Checks that the target may be written.
    pub(in crate::io::store) fn new(
        store: Arc<dyn ObjectStore>,
        mut target: Target,
        inputs: &[PathBuf],
    ) -> Result<Self> {
        let bucket_of =
            |path: &Path| split_url(path).map(|url| (url.service(), url.bucket.to_owned()));
        let bucket = bucket_of(&target.path);
        target.path = key(&target.path)?.as_ref().into();
        for input in inputs.iter().filter(|input| bucket_of(input) == bucket) {
            if let Ok(key) = key(input) {
                target.check_apart(input, Path::new(key.as_ref()))?;
            }
        }
        let output = Self {
            store,
            target,
            files: Mutex::default(),
            waiting: Mutex::default(),
            discarded: AtomicBool::new(false),
        };
        output.older_files()?;
        Ok(output)
    }

    /// Checks that the target may be written, and gives the files of the directory that it replaces.
    fn older_files(&self) -> Result<Vec<Key>> {
        // Some tools write empty objects to mark directories.
        let is_no_marker = |file: &Path, kind| {
            kind != Kind::File(0) || has_data_suffix(file) || file.ends_with("_SUCCESS")
        };
        let target = &self.target;
        match Remote::Objects(self.store.clone()).find(&target.path, &is_no_marker)? {
            Found::Directory(files) if !files.is_empty() => {
                target.check_replaces(Kind::Directory)?;
                check_only_output(&files)?;
                files.iter().map(|(file, _)| self.key_of(file)).collect()
            }
            Found::Single(kind) if kind.size() > 0 || !target.directory => {
                target.check_replaces(kind).map(|()| Vec::new())
            }
            _ => Ok(Vec::new()),
        }
    }

    fn key_of(&self, relative: impl AsRef<Path>) -> Result<Key> {
        key(&self.target.path.join(relative))
    }

    fn check_not_discarded(&self) -> Result<()> {
        match self.discarded.load(SeqCst) {
            true => Err(discarded()),
            false => Ok(()),
        }
    }

    fn each(
        &self,
        files: &[SharedUpload],
        step: impl Fn(&mut Upload) -> Result<()> + Sync,
    ) -> Result<()> {
        concurrently(files, REQUESTS, |file| {
            self.check_not_discarded()?;
            step(&mut lock(file))
        })?;
        Ok(())
    }
}

impl Output for ObjectOutput {
    fn create(self: Arc<Self>, relative: &Path) -> Result<Sink> {
        let mut waiting = lock(&self.waiting);
        let full = (waiting.1 > HELD).then(|| std::mem::take(&mut *waiting).0);
        drop(waiting);
        self.each(&full.unwrap_or_default(), Upload::send_rest)?;

        let upload = Upload::new(self.store.clone(), self.key_of(relative)?);
        let (upload, output) = (Arc::new(Mutex::new(upload)), self.clone());
        lock(&self.files).push(upload.clone());
        Ok(Box::new(ObjectSink { upload, output }))
    }

    fn commit(&self) -> Result<()> {
        let (store, files) = (&*self.store, lock(&self.files).clone());
        self.each(&files, |file| match file.has_parts() {
            true => file.send_rest(),
            false => Ok(()),
        })?;
        let mut older = self.older_files()?;
        if !self.target.directory {
            return self.each(&files, |file| file.publish(self.target.overwrite));
        }
        let marker = self.key_of(UNFINISHED_MARKER)?;
        let new = HashSet::<_>::from_iter(files.iter().map(|file| lock(file).key.clone()));
        older.retain(|key| *key != marker && !new.contains(key));

        self.check_not_discarded()?;
        // The number tells this job's marker from that of another job.
        let job = RandomState::new().hash_one(SystemTime::now());
        let why = format!("arrow-pickle has not finished writing this directory (job {job:x}).\n");
        put(store, &marker, why.into(), self.target.overwrite)?;
        let replaced = self.each(&files, |file| file.publish(true)).and_then(|()| {
            run(async {
                let deleted = store.delete_stream(stream::iter(older).map(Ok).boxed());
                deleted.try_for_each(|_| async { Ok(()) }).await?;
                store.delete(&marker).await
            })
        });
        replaced.map_err(|error| error.context("the directory is left marked as unfinished"))
    }

    /// Aborts the uploads, for as long as the store keeps answering.
    fn discard(&self) {
        self.discarded.store(true, SeqCst);
        let (files, (progress, aborted)) = (lock(&self.files).clone(), mpsc::channel());
        let abort = move |file: &SharedUpload| lock(file).abort().map(|()| progress.send(()));
        let _ = thread::Builder::new().spawn(move || concurrently(&files, REQUESTS, abort));
        while aborted.recv_timeout(ABORT_TIME).is_ok() {}
    }
}

struct ObjectSink {
    upload: SharedUpload,
    output: Arc<ObjectOutput>,
}

impl Write for ObjectSink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        lock(&self.upload).write(bytes).map_err(io::Error::other)
    }

    /// Only the last part may be small, so the rest is sent once the file is known to be whole.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for ObjectSink {
    fn drop(&mut self) {
        let held = lock(&self.upload).held_bytes();
        let mut waiting = lock(&self.output.waiting);
        waiting.0.push(self.upload.clone());
        waiting.1 += held;
    }
}
