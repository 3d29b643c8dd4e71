//! A dataset cut into pieces, each of which one worker takes from reading to encoding.
//!
//! A piece is a run of small files, a run of row groups, or a part of a large row group. The cuts
//! follow from the footers alone. A file can only be read from its start, so each piece of it gets
//! the reader from the piece before, and hands it on as soon as it has its own rows.

use std::collections::{HashSet, VecDeque};
use std::iter;
use std::ops::Range;
use std::sync::{Arc, mpsc};

use arrow_array::RecordBatch;

use super::stored::GroupSize;
use super::{Dataset, DatasetBatch, DatasetBatches, DatasetFile};
use crate::error::Result;
use crate::io::{OpenFile, size};

const MIB: f64 = (1 << 20) as f64;
/// The rows of a full batch.
const BATCH_ROWS: u64 = 8192;
/// How much of its piece a worker reads at once. It keeps the reader until the rest fits.
const READ_AHEAD_BYTES: usize = 32 << 20;

/// Some consecutive rows of a dataset, not yet read.
pub(crate) struct Piece {
    from_previous: mpsc::Receiver<Handover>,
    /// The row before which the piece ends and the way to the next, unless it ends with its files.
    to_next: Option<(u64, mpsc::Sender<Handover>)>,
    /// Whether a batch is cut where the piece ends. If not, it goes to the piece of its first row.
    is_exact: bool,
}

/// A reader, and the last batch that it gave.
type Handover = (DatasetBatches, Option<RecordBatch>);

/// A batch of a [`Piece`], with what an encoder has to know beside its rows.
pub(crate) struct PieceBatch {
    pub(crate) rows: DatasetBatch,
    pub(super) file: Arc<OpenFile>,
    /// For the first batch of a piece, the batch before it in the same file.
    pub(super) previous: Option<RecordBatch>,
}

impl Piece {
    /// The batches. `is_shared` if other threads wait for the reader.
    ///
    /// This waits for the piece before. If that has failed, there are no batches.
    pub(crate) fn read(self, is_shared: bool) -> impl Iterator<Item = Result<PieceBatch>> {
        let (mut reader, mut previous) = self.from_previous.recv().ok().unzip();
        let (mut ahead, mut held) = (VecDeque::new(), 0);
        let reads_ahead = is_shared && self.to_next.is_some();
        let end = self.to_next.as_ref().map_or(u64::MAX, |(end, _)| *end);
        let mut last = previous.clone().flatten();
        iter::from_fn(move || {
            while (ahead.is_empty() || (reads_ahead && held < READ_AHEAD_BYTES))
                && let Some(mut batches) = reader.take()
            {
                let most_rows = if self.is_exact { end } else { u64::MAX };
                let read = match batches.next_row() < end {
                    true => batches.next_before(most_rows),
                    false => None,
                };
                match read {
                    Some(Ok((rows, file))) => {
                        let batch = last.insert(rows.batch().clone());
                        // Even a batch without columns takes some memory.
                        let bytes = size::batch_bytes(batch, 0..batch.num_rows()).max(1024);
                        let previous = previous.take().flatten();
                        let batch = PieceBatch {
                            rows,
                            file,
                            previous,
                        };
                        ahead.push_back((Ok(batch), bytes));
                        (held, reader) = (held.saturating_add(bytes), Some(batches));
                    }
                    Some(Err(error)) => ahead.push_back((Err(error), 0)),
                    None => {
                        if let Some((_, next)) = &self.to_next {
                            // The next piece is gone if the job has stopped.
                            let _ = next.send((batches, last.take()));
                        }
                    }
                }
            }
            let (batch, bytes) = ahead.pop_front()?;
            held = held.saturating_sub(bytes);
            // The reader has gone on to the next piece by now, so other workers do not wait for this.
            Some(batch.and_then(|batch: PieceBatch| {
                let rows = batch.rows.with_cells_cut()?;
                Ok(PieceBatch { rows, ..batch })
            }))
        })
    }
}

impl Dataset {
    /// All rows as one piece.
    pub(crate) fn one_piece(&self) -> Piece {
        let mut pieces = self.chain(0..self.files().len(), iter::empty(), false);
        pieces.next().expect("there is a piece after the last cut")
    }

    /// Pieces of about one batch each.
    pub(crate) fn batch_pieces(&self) -> impl Iterator<Item = Piece> + Send {
        let (bytes, batch_bytes) = (self.estimator(), self.0.options.batch_bytes as f64);
        let parts = move |group: GroupSize| {
            let by_size = (bytes(group) / batch_bytes).ceil() as u64;
            by_size.max(group.rows.div_ceil(BATCH_ROWS))
        };
        (0..self.files().len()).flat_map(move |file| {
            let groups = self.files()[file].row_groups.iter();
            let cuts = cuts(groups.map(move |&group| (group.rows, parts(group))));
            self.chain(file..file + 1, cuts, false)
        })
    }

    /// Pieces that make row groups of a good size. `whole` is this dataset with the columns that are
    /// copied too, and `least_bytes` the size of a row group if the user has chosen one.
    pub(super) fn row_group_pieces(
        &self,
        whole: &Self,
        merges_files: bool,
        least_bytes: Option<usize>,
    ) -> impl Iterator<Item = Piece> + Send {
        let (read, all) = (self.estimator(), whole.estimator());
        let of_file = |file: &DatasetFile| file.row_groups.iter().map(|&group| all(group)).sum();
        let files = Vec::<f64>::from_iter(self.files().iter().map(of_file));
        let total: f64 = files.iter().sum();
        // A small input gets smaller pieces, so that there are enough of them to share out.
        let target = (total / 16.0).clamp(4.0 * MIB, 16.0 * MIB);
        let target = target.max(least_bytes.unwrap_or(0) as f64);
        let parts = move |group: GroupSize| {
            // A cut costs the copied columns their copy, which is too much if they are the bulk.
            if read(group) < all(group) / 2.0 && read(group) <= 32.0 * MIB {
                return 1;
            }
            // An even number of parts leaves no thread of two idle at the end.
            (read(group) / target / 2.0) as u64 * 2
        };
        let joined = if merges_files {
            target
        } else {
            target.min(total / 64.0)
        };
        runs(files, joined).into_iter().flat_map(move |files| {
            let groups = match files.len() {
                1 => &self.files()[files.start].row_groups[..],
                _ => &[],
            };
            let runs = runs(groups.iter().map(|&group| all(group)), target).into_iter();
            let runs = runs.map(move |run| match groups[run] {
                [group] => (group.rows, parts(group)),
                // The rows of a file add up without overflow, or it would not have opened.
                ref run => (run.iter().map(|group| group.rows).sum(), 1),
            });
            self.chain(files, cuts(runs), true)
        })
    }

    /// Tells about how many bytes the columns of this dataset have in a row group, once decoded.
    fn estimator(&self) -> impl Fn(GroupSize) -> f64 + Copy + use<> {
        let share = self
            .0
            .facts
            .stored
            .share_of(&HashSet::<_>::from_iter(self.stored_keys()));
        // A job that limits the rows of a batch makes a full batch of that many.
        let least_per_row = self.0.options.batch_bytes as f64 / self.0.batch_rows as f64;
        move |group| (group.bytes * share).max(group.rows as f64 * least_per_row)
    }

    /// The pieces of `files`, with a new one at each of the rows in `cuts`.
    fn chain<C: Iterator<Item = u64>>(
        &self,
        files: Range<usize>,
        mut cuts: C,
        is_exact: bool,
    ) -> impl Iterator<Item = Piece> + use<C> {
        let (sender, receiver) = mpsc::channel();
        let _ = sender.send((DatasetBatches::new(self.clone(), files), None));
        let mut next = Some(receiver);
        iter::from_fn(move || {
            let from_previous = next.take()?;
            let to_next = cuts.next().map(|end| {
                let (sender, receiver) = mpsc::channel();
                next = Some(receiver);
                (end, sender)
            });
            Some(Piece {
                from_previous,
                to_next,
                is_exact,
            })
        })
    }
}

/// The first row of each piece but the first, given runs of rows and how many parts each is cut into.
fn cuts(runs: impl Iterator<Item = (u64, u64)>) -> impl Iterator<Item = u64> {
    let mut end = 0u64;
    let starts = runs.flat_map(move |(rows, parts)| {
        let (start, parts) = (end, parts.clamp(1, rows));
        end = end.saturating_add(rows);
        let offset = move |part| (u128::from(rows) * u128::from(part) / u128::from(parts)) as u64;
        (0..parts).map(move |part| start.saturating_add(offset(part)))
    });
    starts.skip(1)
}

/// Joins neighbours for as long as their sizes add up to no more than `most`.
fn runs(sizes: impl IntoIterator<Item = f64>, most: f64) -> Vec<Range<usize>> {
    let (mut runs, mut sum) = (Vec::<Range<usize>>::new(), 0.0);
    for (index, size) in sizes.into_iter().enumerate() {
        sum += size;
        match runs.last_mut() {
            Some(run) if sum <= most => run.end += 1,
            _ => {
                runs.push(index..index + 1);
                sum = size;
            }
        }
    }
    runs
}
