//! Works on the batches of a dataset on several threads, and hands the results over in row order.
//!
//! Each worker reads a batch and then works on it, so reading overlaps with the work. Only a few
//! batches are under way at once, and a worker that has much to give waits until it is taken.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use super::{Dataset, DatasetBatch, DatasetBatches, DatasetFile};
use crate::error::{Error, Result};

/// Hands over one result. It fails once the job has stopped.
pub(crate) type Emit<'a, T> = &'a mut dyn FnMut(T) -> Result<()>;

/// The number of threads that a job uses unless it is told.
pub(crate) fn default_threads() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Calls `work` for each batch, on a thread for each of `workers`, and gives what it emits to
/// `consume`, in row order and on the calling thread. With one worker no thread is started.
///
/// The first error in row order ends the job. Those of `work` get their file and their row in it.
pub(crate) fn run<W: Send, T: Send>(
    dataset: &Dataset,
    workers: &mut [W],
    work: impl Fn(&mut W, &DatasetBatch, Emit<'_, T>) -> Result<()> + Sync,
    mut consume: impl FnMut(&DatasetFile, T) -> Result<()>,
) -> Result<()> {
    if let [worker] = workers {
        return dataset.batches().try_for_each(|batch| {
            let (batch, mut refused) = (batch?, false);
            let mut emit = |result| consume(batch.file(), result).inspect_err(|_| refused = true);
            work(worker, &batch, &mut emit)
                .map_err(|error| if refused { error } else { batch.locate(error) })
        });
    }
    let queue = Queue {
        dataset,
        threads: workers.len(),
        state: Mutex::default(),
        changed: Condvar::new(),
    };
    thread::scope(|scope| {
        let _stop = Stop(&queue);
        for worker in workers {
            let (queue, work) = (&queue, &work);
            thread::Builder::new().spawn_scoped(scope, move || {
                let stop = Stop(queue);
                while let Some((batch, sender)) = queue.next_batch() {
                    let mut emit = |result| {
                        sender
                            .send(Ok(result))
                            .map_err(|_| Error::unsupported("the job has stopped"))
                    };
                    let done = batch.and_then(|batch| {
                        work(worker, &batch, &mut emit).map_err(|error| batch.locate(error))
                    });
                    if let Err(error) = done {
                        // Nobody listens if an earlier error has ended the job.
                        let _ = sender.send(Err(error));
                    }
                }
                // Only a panic stops the others, and the scope then passes it on.
                std::mem::forget(stop);
            })?;
        }
        while let Some((file, results)) = queue.next_results() {
            results
                .iter()
                .try_for_each(|result| consume(&dataset.files()[file], result?))?;
        }
        Ok(())
    })
}

struct Queue<'a, T> {
    dataset: &'a Dataset,
    threads: usize,
    state: Mutex<State<T>>,
    changed: Condvar,
}

struct State<T> {
    /// The files under way, from the one at index `first`, whose results are being taken.
    files: VecDeque<FileState<T>>,
    first: usize,
    stopped: bool,
}

impl<T> Default for State<T> {
    fn default() -> Self {
        Self {
            files: VecDeque::new(),
            first: 0,
            stopped: false,
        }
    }
}

struct FileState<T> {
    /// `None` while a worker reads from it, and once it has ended.
    batches: Option<DatasetBatches>,
    ended: bool,
    /// For each batch that has been read, where its results arrive.
    results: VecDeque<Receiver<Result<T>>>,
}

impl<T> Queue<'_, T> {
    fn lock(&self) -> MutexGuard<'_, State<T>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait<'a>(&self, state: MutexGuard<'a, State<T>>) -> MutexGuard<'a, State<T>> {
        self.changed
            .wait(state)
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads the earliest batch that there is room for. `None` once the job is over.
    fn next_batch(&self) -> Option<(Result<DatasetBatch>, SyncSender<Result<T>>)> {
        let mut state = self.lock();
        while !state.stopped {
            let Some((file, mut batches)) = self.claim(&mut state) else {
                state = self.wait(state);
                continue;
            };
            drop(state);
            let batch = batches.next();
            state = self.lock();
            self.changed.notify_all();
            let position = file - state.first;
            let file = state.files.get_mut(position)?;
            match batch {
                None => file.ended = true,
                Some(batch) => {
                    let (sender, receiver) = sync_channel(2);
                    file.batches = Some(batches);
                    file.results.push_back(receiver);
                    return Some((batch, sender));
                }
            }
        }
        None
    }

    /// Takes the reader of the earliest file that may go on, and gives that file's index too.
    fn claim(&self, state: &mut State<T>) -> Option<(usize, DatasetBatches)> {
        // Later files never occupy every worker, so the first can always go on.
        let load = |file: &FileState<T>| {
            file.results.len() + usize::from(file.batches.is_none() && !file.ended)
        };
        let room_for_later = state.files.iter().skip(1).map(load).sum::<usize>() + 1 < self.threads;
        for (position, file) in state.files.iter_mut().enumerate() {
            let room = if position == 0 {
                file.results.len() <= self.threads
            } else {
                room_for_later
            };
            if let Some(batches) = file.batches.take_if(|_| room) {
                return Some((state.first + position, batches));
            }
        }
        let next = state.first + state.files.len();
        (next < self.dataset.files().len() && (room_for_later || state.files.is_empty())).then(
            || {
                state.files.push_back(FileState {
                    batches: None,
                    ended: false,
                    results: VecDeque::new(),
                });
                (next, self.dataset.read_file(next))
            },
        )
    }

    /// The results of the next batch in row order, with the index of its file.
    fn next_results(&self) -> Option<(usize, Receiver<Result<T>>)> {
        let mut state = self.lock();
        while !state.stopped && state.first < self.dataset.files().len() {
            match state
                .files
                .front_mut()
                .map(|file| (file.results.pop_front(), file.ended))
            {
                Some((Some(results), _)) => {
                    self.changed.notify_all();
                    return Some((state.first, results));
                }
                Some((None, true)) => {
                    state.files.pop_front();
                    state.first += 1;
                    self.changed.notify_all();
                }
                _ => state = self.wait(state),
            }
        }
        None
    }
}

/// Ends the job when it is dropped, which also frees the workers that wait to hand over.
struct Stop<'a, 'b, T>(&'a Queue<'b, T>);

impl<T> Drop for Stop<'_, '_, T> {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.stopped = true;
        state.files.clear();
        self.0.changed.notify_all();
    }
}
