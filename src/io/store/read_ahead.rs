//! Few large requests for many small reads.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Mutex;

use arrow_buffer::Buffer;

use super::{REQUESTS, Source, concurrently, lock};
use crate::error::{Error, Result};

/// The least that is asked for. It holds most footers.
const SMALLEST: u64 = 64 << 10;
const LARGEST: u64 = 8 << 20;
/// Reading this many bytes for nothing is cheaper than another request.
const GAP: u64 = 256 << 10;
/// The most that is fetched on an announcement, and the most that streams read ahead together.
const AHEAD: u64 = 16 << 20;
const HELD: u64 = 3 * AHEAD;

/// Keeps the blocks that it fetched last. Where reading goes on from one, the next is larger.
pub(super) struct ReadAhead {
    remote: Box<dyn Source>,
    blocks: Mutex<Blocks>,
}

#[derive(Default)]
struct Blocks {
    /// By offset, with the time of the last use. None overlaps another.
    by_start: BTreeMap<u64, (Buffer, u64)>,
    bytes: u64,
    clock: u64,
    /// The ranges that were announced last, in order.
    announced: Vec<Range<u64>>,
    /// How many of them were too large to fetch at once.
    streams: u64,
}

impl Blocks {
    /// The last block that starts at or before `at`.
    fn before(&self, at: u64) -> Option<Range<u64>> {
        let (&start, (bytes, _)) = self.by_start.range(..=at).next_back()?;
        Some(start..start + bytes.len() as u64)
    }

    fn next_start(&self, at: u64) -> u64 {
        let next = self.by_start.range(at..).next();
        next.map_or(u64::MAX, |(&start, _)| start)
    }

    /// What is held from `at` to the end of its block.
    fn held_from(&mut self, at: u64) -> Option<&[u8]> {
        let (start, (bytes, used)) = self.by_start.range_mut(..=at).next_back()?;
        let rest = bytes.get(usize::try_from(at - start).ok()?..);
        let rest = rest.filter(|rest| !rest.is_empty())?;
        self.clock += 1;
        *used = self.clock;
        Some(rest)
    }

    fn insert(&mut self, start: u64, bytes: Buffer) {
        self.bytes += bytes.len() as u64;
        while self.bytes > HELD
            && let Some((&oldest, _)) = self.by_start.iter().min_by_key(|(_, (_, used))| *used)
        {
            self.remove(oldest);
        }
        self.clock += 1;
        self.by_start.insert(start, (bytes, self.clock));
    }

    fn remove(&mut self, start: u64) {
        let removed = self.by_start.remove(&start);
        self.bytes -= removed.map_or(0, |(bytes, _)| bytes.len() as u64);
    }

    /// What to ask for when the start of `wanted` is not held, in a file of `len` bytes.
    fn request_for(&self, wanted: Range<u64>, len: u64) -> Range<u64> {
        let (at, before) = (wanted.start, self.before(wanted.start).unwrap_or(0..0));
        let share = (AHEAD / self.streams.max(1)).clamp(SMALLEST, LARGEST);
        let announced = self.announced.partition_point(|range| range.end <= at);
        let end = match self.announced.get(announced) {
            Some(range) if range.start <= at => range.end.min(at + share),
            _ if len <= GAP => len,
            _ if at - before.end <= GAP => {
                at + (4 * (before.end - before.start)).clamp(SMALLEST, share)
            }
            _ => at + SMALLEST,
        };
        let end = end.max(wanted.end).min(at + LARGEST).min(len);
        let end = end.min(self.next_start(at));
        // Footers are read from the end backwards.
        let start = match end == len {
            true => at.min(len.saturating_sub(SMALLEST)).max(before.end),
            false => at,
        };
        start..end
    }

    /// The requests that complete `range`.
    fn missing(&mut self, range: Range<u64>, requests: &mut Vec<Range<u64>>) {
        let mut at = range.start;
        while at < range.end {
            if let Some(held) = self.held_from(at) {
                at += held.len() as u64;
            } else {
                let end = range.end.min(at + LARGEST).min(self.next_start(at));
                requests.push(at..end);
                at = end;
            }
        }
    }
}

impl ReadAhead {
    pub(super) fn new(remote: Box<dyn Source>) -> Self {
        let blocks = Mutex::default();
        Self { remote, blocks }
    }

    fn request(&self, range: &Range<u64>) -> Result<Buffer> {
        let len = (range.end - range.start) as usize;
        let bytes = self.remote.fetch(range.start, len)?;
        match bytes.len() {
            found if found == len => Ok(bytes),
            found => Err(Error::malformed(format_args!(
                "the file changed while it was being read: {found} bytes came instead of {len}"
            ))),
        }
    }
}

impl Source for ReadAhead {
    fn len(&self) -> u64 {
        self.remote.len()
    }

    fn version(&self) -> Option<u64> {
        self.remote.version()
    }

    fn is_remote(&self) -> bool {
        true
    }

    /// Copies, so that a small result is aligned and does not keep a large block alive.
    fn fetch(&self, offset: u64, len: usize) -> Result<Buffer> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(len).map_err(io::Error::from)?;
        let mut blocks = lock(&self.blocks);
        while bytes.len() < len {
            let at = offset + bytes.len() as u64;
            if let Some(held) = blocks.held_from(at) {
                bytes.extend_from_slice(&held[..held.len().min(len - bytes.len())]);
            } else {
                let range = blocks.request_for(at..offset + len as u64, self.len());
                blocks.insert(range.start, self.request(&range)?);
            }
        }
        Ok(Buffer::from_vec(bytes))
    }

    /// Fetches the smallest ranges now, and leaves the others to be streamed.
    fn prefetch(&self, mut ranges: Vec<Range<u64>>) -> Result<()> {
        ranges.retain(|range| range.start < range.end && range.end <= self.len());
        ranges.sort_by_key(|range| range.end - range.start);
        let mut total = 0;
        let fits = |range: &&Range<u64>| {
            total += range.end - range.start;
            total <= AHEAD
        };
        let now = Vec::from_iter(ranges.iter().take_while(fits).cloned());

        let mut blocks = lock(&self.blocks);
        blocks.streams = (ranges.len() - now.len()) as u64;
        ranges.sort_by_key(|range| range.start);
        blocks.announced = ranges;
        let mut requests = Vec::new();
        for range in coalesce(now) {
            blocks.missing(range, &mut requests);
        }
        let fetched = concurrently(&requests, REQUESTS, |range| self.request(range))?;
        for (range, bytes) in requests.into_iter().zip(fetched) {
            blocks.insert(range.start, bytes);
        }
        Ok(())
    }
}

/// Joins ranges that are near each other, as long as the gaps add up to little.
fn coalesce(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| range.start);
    let mut spare = AHEAD;
    ranges.dedup_by(|next, last| {
        let gap = next.start.saturating_sub(last.end);
        let joins = gap <= GAP.min(spare);
        if joins {
            spare -= gap;
            last.end = last.end.max(next.end);
        }
        joins
    });
    ranges
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn any_reads_equal_the_file(
            steps in prop::collection::vec((0..1u64 << 26, 0..25u32, any::<bool>()), 1..60),
        ) {
            static FILE: std::sync::LazyLock<Buffer> =
                std::sync::LazyLock::new(|| Buffer::from_iter(0..15u32 << 20));
            let source = ReadAhead::new(Box::new(FILE.clone()));
            let mut announced = Vec::new();
            for (start, bits, announce) in steps {
                announced.push(start..start + (1 << bits));
                if announce {
                    source.prefetch(std::mem::take(&mut announced)).unwrap();
                }
                let read = |source: &dyn Source| source.read(start, 1 << bits).ok();
                prop_assert!(read(&source) == read(&*FILE));
                prop_assert!(lock(&source.blocks).bytes <= HELD);
            }
        }
    }
}
