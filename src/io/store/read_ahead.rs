//! A remote file, read with few large requests however small the reads are.
//!
//! The Parquet crate's own remote reader holds a whole row group, and arrow-ipc has none. Without
//! this cache, a Parquet file of 40 MB in 200 row groups takes 2,211 requests instead of 11.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use arrow_buffer::Buffer;

use super::{REQUESTS, Remote, Source, changed, concurrently, lock};
use crate::error::Result;

/// The least that is asked for. It holds most footers.
const SMALLEST: u64 = 64 << 10;
const LARGEST: u64 = 8 << 20;
/// Reading this many bytes for nothing is cheaper than another request.
const GAP: u64 = 256 << 10;
/// The most that is fetched on an announcement, and the most that streams read ahead together.
const AHEAD: u64 = 16 << 20;
const HELD: u64 = 3 * AHEAD;

pub(super) struct RemoteFile {
    remote: Remote,
    path: PathBuf,
    len: u64,
    /// The version in the first answer, so that the parts of two versions are never mixed.
    version: OnceLock<Option<u64>>,
    blocks: Mutex<Blocks>,
}

#[derive(Default)]
struct Blocks {
    /// The fetched bytes with their ranges. The block that was used last is at the back.
    held: VecDeque<(Range<u64>, Buffer)>,
    /// The ranges that were announced last.
    announced: Vec<Range<u64>>,
    /// How many of them were too large to fetch at once.
    streams: u64,
}

impl Blocks {
    /// What is held from `at` to the end of its block.
    fn held_from(&mut self, at: u64) -> Option<Buffer> {
        let index = self.held.iter().rposition(|block| block.0.contains(&at))?;
        let (range, bytes) = self.held.remove(index)?;
        let rest = bytes.slice((at - range.start) as usize);
        self.held.push_back((range, bytes));
        Some(rest)
    }

    fn insert(&mut self, range: Range<u64>, bytes: Buffer) {
        self.held.push_back((range, bytes));
        while self.held.iter().map(|b| b.1.len() as u64).sum::<u64>() > HELD {
            self.held.pop_front();
        }
    }

    /// What to ask for when the start of `wanted` is not held, in a file of `len` bytes.
    fn request_for(&self, wanted: Range<u64>, len: u64) -> Range<u64> {
        let (at, held) = (wanted.start, self.held.iter().map(|block| &block.0));
        let before = held.clone().filter(|range| range.end <= at);
        let before = before.max_by_key(|range| range.end).unwrap_or(&(0..0));
        let next_start = held.map(|range| range.start).filter(|&start| start > at);
        let share = (AHEAD / self.streams.max(1)).clamp(SMALLEST, LARGEST);
        let end = match self.announced.iter().find(|range| range.contains(&at)) {
            Some(range) => range.end.min(at + share),
            None if len <= GAP => len,
            // While reading goes on from one block to the next, the blocks grow.
            None if at - before.end <= GAP => {
                at + (4 * (before.end - before.start)).clamp(SMALLEST, share)
            }
            None => at + SMALLEST,
        };
        let end = (end.max(wanted.end).min(at + LARGEST)).min(next_start.min().unwrap_or(len));
        // Footers are read from the end backwards.
        match end == len {
            true => at.min(len.saturating_sub(SMALLEST)).max(before.end)..end,
            false => at..end,
        }
    }
}

impl RemoteFile {
    pub(super) fn new(remote: Remote, path: &Path, len: u64) -> Self {
        Self {
            remote,
            path: path.to_owned(),
            len,
            version: OnceLock::new(),
            blocks: Mutex::default(),
        }
    }

    fn request(&self, range: &Range<u64>) -> Result<Buffer> {
        let fetched = self.remote.read(&self.path, range.clone())?;
        if fetched.bytes.len() as u64 != range.end - range.start
            || fetched.size.is_some_and(|size| size != self.len)
            || fetched.version != *self.version.get_or_init(|| fetched.version)
        {
            return Err(changed());
        }
        Ok(fetched.bytes)
    }
}

impl Source for RemoteFile {
    fn len(&self) -> u64 {
        self.len
    }

    fn version(&self) -> Option<u64> {
        *self.version.get()?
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
                let range = blocks.request_for(at..offset + len as u64, self.len);
                blocks.insert(range.clone(), self.request(&range)?);
            }
        }
        Ok(Buffer::from_vec(bytes))
    }

    /// Fetches the smallest ranges now, and leaves the others to be streamed.
    fn prefetch(&self, mut ranges: Vec<Range<u64>>) -> Result<()> {
        ranges.retain(|range| range.start < range.end && range.end <= self.len);
        ranges.sort_by_key(|range| range.end - range.start);
        let mut total = 0;
        let fits = |range: &&Range<u64>| {
            total += range.end - range.start;
            total <= AHEAD
        };
        let now = Vec::from_iter(ranges.iter().take_while(fits).cloned());

        let mut blocks = lock(&self.blocks);
        blocks.streams = (ranges.len() - now.len()) as u64;
        blocks.announced = ranges;
        let mut requests = Vec::new();
        for mut range in coalesce(now) {
            while !range.is_empty() {
                range.start += match blocks.held_from(range.start) {
                    Some(held) => held.len() as u64,
                    None => {
                        requests.push(range.start..range.end.min(range.start + LARGEST));
                        LARGEST
                    }
                };
            }
        }
        let fetched = concurrently(&requests, REQUESTS, |range| self.request(range))?;
        for (range, bytes) in requests.into_iter().zip(fetched) {
            blocks.insert(range, bytes);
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

    #[derive(Debug)]
    struct OneFile(Buffer);

    impl crate::io::FileSystem for OneFile {
        fn size(&self, _: &str) -> io::Result<Option<u64>> {
            Ok(Some(self.0.len() as u64))
        }

        fn list(&self, _: &str) -> io::Result<Vec<(String, u64)>> {
            Ok(Vec::new())
        }

        fn read(&self, _: &str, range: Range<u64>) -> io::Result<Buffer> {
            (self.0.read(range.start, range.end - range.start)).map_err(io::Error::other)
        }
    }

    proptest! {
        #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn any_reads_equal_the_file(
            steps in prop::collection::vec((0..1u64 << 26, 0..25u32, any::<bool>()), 1..60),
        ) {
            static FILE: std::sync::LazyLock<Buffer> =
                std::sync::LazyLock::new(|| Buffer::from_iter(0..15u32 << 20));
            let remote = Remote::FileSystem(std::sync::Arc::new(OneFile(FILE.clone())));
            let source = RemoteFile::new(remote, Path::new("file"), FILE.len() as u64);
            let mut announced = Vec::new();
            for (start, bits, announce) in steps {
                announced.push(start..start + (1 << bits));
                if announce {
                    source.prefetch(std::mem::take(&mut announced)).unwrap();
                }
                let read = |source: &dyn Source| source.read(start, 1 << bits).ok();
                prop_assert!(read(&source) == read(&*FILE));
                let held: usize = lock(&source.blocks).held.iter().map(|b| b.1.len()).sum();
                prop_assert!(held as u64 <= HELD);
            }
        }
    }
}
