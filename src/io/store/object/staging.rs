//! Outputs in a store, which has no rename.
//!
//! Nothing gets its key before the commit: a file waits in memory, or in the store as the parts of
//! an upload. One object then appears at once. The objects of a directory cannot, so a marker that
//! readers refuse stands in the directory while they do.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::time::{Duration, SystemTime};
use std::{fmt, thread};

use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use object_store::path::Path as Key;

use super::runtime::run;
use super::upload::{Upload, put};
use super::{Objects, key};
use crate::error::{Error, ErrorKind, Result};
use crate::io::store::output::{check_only_output, exists, meets_input, name_taken};
use crate::io::store::{
    REQUESTS, Remote, Sink, UNFINISHED_MARKER, concurrently, has_data_suffix, lock, split_url,
};

/// Finished files wait in memory until there is this much of them.
const HELD: usize = 32 << 20;

/// How long giving an output up waits for a store that may be gone.
const ABORT_TIME: Duration = Duration::from_secs(5);

static UNFINISHED: Mutex<Vec<Weak<Files>>> = Mutex::new(Vec::new());

type SharedUpload = Arc<Mutex<Upload>>;

#[derive(Default)]
struct Files {
    all: Mutex<Vec<SharedUpload>>,
    /// The finished files that still hold memory, and how much.
    waiting: Mutex<(Vec<SharedUpload>, usize)>,
    discarded: AtomicBool,
}

impl Files {
    fn check(&self) -> Result<()> {
        match self.discarded.load(SeqCst) {
            true => Err(Error::new(ErrorKind::Io, "the output was discarded")),
            false => Ok(()),
        }
    }

    fn each(
        &self,
        files: &[SharedUpload],
        step: impl Fn(&mut Upload) -> Result<()> + Sync,
    ) -> Result<()> {
        let step = |file: &SharedUpload| self.check().and_then(|()| step(&mut lock(file)));
        concurrently(files, REQUESTS, step).map(drop)
    }

    /// Aborts the uploads, for as long as the store keeps answering.
    fn discard(&self) {
        self.discarded.store(true, SeqCst);
        let (files, (progress, aborted)) = (lock(&self.all).clone(), mpsc::channel());
        let abort = move |file: &SharedUpload| lock(file).abort().map(|()| progress.send(()));
        let _ = thread::Builder::new().spawn(move || concurrently(&files, REQUESTS, abort));
        while aborted.recv_timeout(ABORT_TIME).is_ok() {}
    }
}

pub(in crate::io::store) fn discard_all() {
    let unfinished = std::mem::take(&mut *lock(&UNFINISHED));
    for files in unfinished.iter().filter_map(Weak::upgrade) {
        files.discard();
    }
}

pub(in crate::io::store) struct ObjectStaging {
    objects: Objects,
    target: Key,
    directory: bool,
    overwrite: bool,
    files: Arc<Files>,
}

impl ObjectStaging {
    pub(in crate::io::store) fn begin(
        objects: Objects,
        target: &Path,
        directory: bool,
        overwrite: bool,
        inputs: &[PathBuf],
    ) -> Result<Self> {
        check_apart(target, inputs)?;
        let staging = Self {
            objects,
            target: key(target)?,
            directory,
            overwrite,
            files: Arc::default(),
        };
        staging.older_files()?;
        let mut unfinished = lock(&UNFINISHED);
        unfinished.retain(|files| files.strong_count() > 0);
        unfinished.push(Arc::downgrade(&staging.files));
        Ok(staging)
    }

    /// Checks that the target may be written, and gives the files of the directory that it replaces.
    fn older_files(&self) -> Result<Vec<Key>> {
        // Listed for a file too: only a listing tells a missing bucket from a free name.
        let mut below = self.objects.below(&self.target)?;
        // Some tools stand empty objects in for directories.
        let mut markers = HashSet::new();
        for (file, object) in below.iter().filter(|(_, object)| object.size == 0) {
            if !is_output_name(file)
                || self
                    .objects
                    .size(object.location.as_ref().as_ref())?
                    .is_none()
            {
                markers.insert(file.clone());
            }
        }
        below.retain(|(file, _)| !markers.contains(file));
        match (
            self.directory,
            self.objects.size(self.target.as_ref().as_ref())?,
        ) {
            (false, _) if !below.is_empty() => return Err(name_taken(false)),
            (true, Some(1..)) => return Err(name_taken(true)),
            (false, Some(_)) if !self.overwrite => return Err(exists()),
            (true, _) if !self.overwrite && !below.is_empty() => return Err(exists()),
            _ => check_only_output(below.iter().map(|(file, _)| file))?,
        }
        Ok(below
            .into_iter()
            .map(|(_, object)| object.location)
            .collect())
    }

    pub(in crate::io::store) fn create(&self, relative: &Path) -> Result<Sink> {
        let mut waiting = lock(&self.files.waiting);
        let full = (waiting.1 > HELD).then(|| std::mem::take(&mut *waiting).0);
        drop(waiting);
        self.files
            .each(&full.unwrap_or_default(), Upload::send_rest)?;

        let relative = key(relative)?;
        let key = self.target.parts().chain(relative.parts()).collect();
        let upload = Arc::new(Mutex::new(Upload::new(self.objects.0.clone(), key)));
        lock(&self.files.all).push(upload.clone());
        let files = self.files.clone();
        Ok(Box::new(ObjectSink { upload, files }))
    }

    pub(in crate::io::store) fn commit(&self) -> Result<()> {
        let (store, files) = (&self.objects.0, lock(&self.files.all).clone());
        self.files.each(&files, |file| match file.has_parts() {
            true => file.send_rest(),
            false => Ok(()),
        })?;
        let mut older = self.older_files()?;
        if !self.directory {
            return self.files.each(&files, |file| file.publish(self.overwrite));
        }
        let marker = self.target.clone().join(UNFINISHED_MARKER);
        let new = HashSet::<_>::from_iter(files.iter().map(|file| lock(file).key().clone()));
        older.retain(|key| *key != marker && !new.contains(key));

        self.files.check()?;
        // The number tells this job's marker from that of another job.
        let job = RandomState::new().hash_one(SystemTime::now());
        let why = format!("arrow-pickle has not finished writing this directory (job {job:x}).\n");
        put(store, &marker, why.into(), self.overwrite)?;
        let replace = || {
            self.files.each(&files, |file| file.publish(true))?;
            let store = store.clone();
            run(async move {
                let deleted = store.delete_stream(stream::iter(older).map(Ok).boxed());
                deleted.try_for_each(|_| async { Ok(()) }).await?;
                store.delete(&marker).await
            })
        };
        replace().map_err(|error| error.context("the directory is left marked as unfinished"))
    }
}

impl Drop for ObjectStaging {
    fn drop(&mut self) {
        self.files.discard();
    }
}

impl fmt::Debug for ObjectStaging {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ObjectStaging")
            .field("target", &self.target)
            .finish_non_exhaustive()
    }
}

fn is_output_name(file: &Path) -> bool {
    has_data_suffix(file) || file.ends_with("_SUCCESS")
}

/// Compares keys, in one bucket or in none.
fn check_apart(target: &Path, inputs: &[PathBuf]) -> Result<()> {
    let (ours, url) = (key(target)?, split_url(target));
    for input in inputs {
        let elsewhere = match (url, split_url(input)) {
            (Some(ours), Some(theirs)) => ours.bucket != theirs.bucket,
            (ours, theirs) => ours.is_some() != theirs.is_some(),
        };
        let relation = match key(input) {
            _ if elsewhere => continue,
            Ok(theirs) if ours == theirs => "is",
            Ok(theirs) if ours.prefix_matches(&theirs) => "is inside",
            Ok(theirs) if theirs.prefix_matches(&ours) => "contains",
            _ => continue,
        };
        return Err(meets_input(relation, input));
    }
    Ok(())
}

struct ObjectSink {
    upload: SharedUpload,
    files: Arc<Files>,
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
        let mut waiting = lock(&self.files.waiting);
        waiting.0.push(self.upload.clone());
        waiting.1 += held;
    }
}
