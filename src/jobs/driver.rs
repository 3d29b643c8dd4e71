//! The one way in which a job uses threads.
//!
//! A worker takes a piece of the input all the way: it reads it, works on it and, for Parquet,
//! encodes it. The calling thread only takes the results, in row order. The pieces depend on the
//! input alone, so the result is the same for any number of threads.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};

use arrow_array::RecordBatch;
use rayon::ThreadPoolBuilder;

use crate::error::{Error, ErrorKind, Result};
use crate::io::{Dataset, DatasetBatch, DatasetFile, DatasetWriter, Piece, PieceBatch};

/// Hands over one result. It fails once the job has stopped.
pub(crate) type Emit<'a, T> = &'a mut dyn FnMut(T) -> Result<()>;

type Batches<'a> = &'a mut dyn Iterator<Item = Result<PieceBatch>>;

/// The number of threads that a job uses unless it is told.
pub(crate) fn default_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The state of each of `threads` workers, or of one for each core.
pub(crate) fn workers<W>(threads: Option<usize>, new: impl FnMut() -> Result<W>) -> Result<Vec<W>> {
    let threads = threads.unwrap_or_else(default_threads);
    std::iter::repeat_with(new).take(threads).collect()
}

/// Calls `work` for each batch with one of `workers`, and gives what it emits to `consume`, in row
/// order and on the calling thread.
///
/// The first error in row order ends the job. Those of `work` get their file and their row in it.
/// By then the workers may have seen some later rows too.
pub(crate) fn read<W: Send, T: Send>(
    dataset: &Dataset,
    workers: &mut [W],
    work: impl Fn(&mut W, &DatasetBatch, Emit<'_, T>) -> Result<()> + Sync,
    mut consume: impl FnMut(&DatasetFile, T) -> Result<()>,
) -> Result<()> {
    let work = |worker: &mut W, batches: Batches<'_>, emit: Emit<'_, (usize, T)>| {
        for batch in batches {
            let batch = batch?.rows;
            let emit = &mut |result| emit((batch.file().index(), result));
            work(worker, &batch, emit).map_err(|error| batch.locate(error))?;
        }
        Ok(())
    };
    let consume = |(file, result): (usize, T)| consume(&dataset.files()[file], result);
    match workers.len() {
        1 => run([dataset.one_piece()].into_iter(), workers, work, consume),
        _ => run(dataset.batch_pieces(), workers, work, consume),
    }
}

/// As [`read`] over the input of `writer`, which gets the rows that `work` emits. They must be one
/// for each row of the batch. `progress` gets their count and whatever was emitted with them.
///
/// The output stays staged: the caller finishes `writer`, or drops it to abandon the output.
pub(crate) fn write<W: Send, T: Send>(
    writer: &mut DatasetWriter,
    workers: &mut [W],
    work: impl Fn(&mut W, &DatasetBatch, Emit<'_, (RecordBatch, T)>) -> Result<()> + Sync,
    mut progress: impl FnMut(usize, T) -> Result<()>,
) -> Result<()> {
    let mirror = writer.mirrored();
    if !mirror.is_parquet() {
        // An IPC batch depends on the dictionaries before it, and a line of JSON has no bounded size.
        return read(&mirror.read, workers, work, |file, (rows, note)| {
            writer.write_from(file, &rows)?;
            progress(rows.num_rows(), note)
        });
    }
    run(
        mirror.pieces(),
        workers,
        |worker, batches, emit| {
            mirror.encode(batches, |batch, emit| work(worker, batch, emit), emit)
        },
        |(groups, notes)| {
            for (file, group) in groups {
                writer.append(file, group)?;
            }
            (notes.into_iter()).try_for_each(|(rows, note)| progress(rows, note))
        },
    )
}

/// Shares `pieces` out to a thread for each of `workers`. One worker or one piece needs no thread.
fn run<W: Send, T: Send>(
    mut pieces: impl Iterator<Item = Piece> + Send,
    workers: &mut [W],
    work: impl Fn(&mut W, Batches<'_>, Emit<'_, T>) -> Result<()> + Sync,
    mut consume: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let first = Vec::from_iter(pieces.by_ref().take(workers.len()));
    let threads = first.len();
    let mut pieces = first.into_iter().chain(pieces);
    if threads <= 1 {
        // An error of `consume` is kept aside, so that `work` does not take it for one of its rows.
        let mut refusal = None;
        let mut emit = |result| consume(result).inspect_err(|e| refusal = Some(e.clone()));
        let done = pieces.try_for_each(|p| work(&mut workers[0], &mut p.read(false), &mut emit));
        return refusal.map_or(done, Err);
    }

    // Each piece has a channel for its results, and those queue up in row order. Both are bounded,
    // so workers wait when they are too far ahead.
    let (queue, in_order) = mpsc::sync_channel(2 * threads);
    let next_piece = Mutex::new(move || {
        let (piece, (sender, results)) = (pieces.next()?, mpsc::sync_channel(2));
        queue.send(results).ok()?;
        Some((piece, sender))
    });
    let workers = Vec::from_iter(workers.iter_mut().map(Mutex::new));
    let (workers, work, has_stopped) = (&workers, &work, &AtomicBool::new(false));
    let pool = ThreadPoolBuilder::new().num_threads(threads).build();
    let pool = pool.map_err(|error| Error::from_source(ErrorKind::Io, error))?;
    pool.in_place_scope(|scope| {
        // The closure owns the queue, which therefore ends when the last worker does.
        scope.spawn_broadcast(move |_, thread| {
            let mut worker = workers[thread.index()].lock().expect("it has one thread");
            while let Some((piece, sender)) = next_piece.lock().ok().and_then(|mut next| next()) {
                let mut batches = piece.read(true).take_while(|_| !has_stopped.load(Relaxed));
                let stopped = |_| Error::unsupported("the job has stopped");
                let mut emit = |result| sender.send(Ok(result)).map_err(stopped);
                if let Err(error) = work(&mut worker, &mut batches, &mut emit) {
                    // Nobody listens if an earlier error has ended the job.
                    let _ = sender.send(Err(error));
                }
            }
        });
        let done = (in_order.into_iter().flatten()).try_for_each(|result| consume(result?));
        has_stopped.store(true, Relaxed);
        done
    })
}
