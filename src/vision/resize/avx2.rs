//! The two passes in AVX2, with exactly the results of the plain loops.
//!
//! The instruction that multiplies and adds two taps at once takes 16-bit weights, and Pillow's
//! have up to 24. Rounding them would change pixels, so each is split into a low and a high part,
//! which are summed apart and joined at the end.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::portable;
use super::weights::{HALF, PRECISION, Weights};

/// The bits of a weight in its low part.
const LOW_BITS: i32 = 15;

/// The two passes, if the processor has AVX2.
pub(super) fn detect() -> Option<super::Kernel> {
    is_x86_feature_detected!("avx2").then_some([
        // SAFETY: the closure is given out only if AVX2 was detected.
        |input, weights, output| unsafe { horizontal(input, weights, output) },
        // SAFETY: likewise.
        |input, weights, output| unsafe { vertical(input, weights, output) },
    ])
}

/// The weights of two neighbouring taps: both low parts in one word, both high parts in another.
#[derive(Clone, Copy)]
struct Pair {
    low: i32,
    high: i32,
}

/// An odd last tap is paired with a weight of 0.
fn pairs(weights: &[i32]) -> impl Iterator<Item = Pair> {
    const LOW: i32 = (1 << LOW_BITS) - 1;
    weights.chunks(2).map(|pair| {
        let (a, b) = (pair[0], pair.get(1).copied().unwrap_or(0));
        Pair {
            low: (a & LOW) | (b & LOW) << 16,
            high: (a >> LOW_BITS & 0xffff) | (b >> LOW_BITS) << 16,
        }
    })
}

/// Eight weighted sums.
#[derive(Clone, Copy)]
struct Sums {
    low: __m256i,
    high: __m256i,
}

impl Sums {
    #[target_feature(enable = "avx2")]
    fn new() -> Self {
        Self {
            low: _mm256_set1_epi32(HALF),
            high: _mm256_setzero_si256(),
        }
    }

    /// `samples` holds the two taps of each sum side by side, 16 bits each.
    #[target_feature(enable = "avx2")]
    fn add(&mut self, samples: __m256i, weights: Pair) {
        let times = |weights| _mm256_madd_epi16(samples, _mm256_set1_epi32(weights));
        self.low = _mm256_add_epi32(self.low, times(weights.low));
        self.high = _mm256_add_epi32(self.high, times(weights.high));
    }

    /// The sums without their fractions.
    #[target_feature(enable = "avx2")]
    fn whole(self) -> __m256i {
        let sums = _mm256_add_epi32(self.low, _mm256_slli_epi32::<LOW_BITS>(self.high));
        _mm256_srai_epi32::<{ PRECISION as i32 }>(sums)
    }
}

/// Clamps sums to bytes. Each half of the result has those of that half of `a`, `b`, `c` and `d`.
#[target_feature(enable = "avx2")]
fn levels([a, b, c, d]: [Sums; 4]) -> [u8; 32] {
    let words = |a: Sums, b: Sums| _mm256_packs_epi32(a.whole(), b.whole());
    let bytes = _mm256_packus_epi16(words(a, b), words(c, d));
    // SAFETY: both types are 32 bytes, of which every pattern is valid.
    unsafe { std::mem::transmute(bytes) }
}

/// The first 32 bytes.
#[target_feature(enable = "avx2")]
fn load(bytes: &[u8]) -> __m256i {
    // SAFETY: the slice is checked to have 32 bytes, and the load needs no alignment.
    unsafe { _mm256_loadu_si256(bytes[..32].as_ptr().cast()) }
}

/// The first 16 bytes of each, as the two halves of a vector.
#[target_feature(enable = "avx2")]
fn load_halves(low: &[u8], high: &[u8]) -> __m256i {
    // SAFETY: the slices are checked to have 16 bytes, and the loads need no alignment.
    unsafe { _mm256_loadu2_m128i(high[..16].as_ptr().cast(), low[..16].as_ptr().cast()) }
}

/// The rows that the horizontal pass takes at once: one for each half of four vectors.
const STRIP: usize = 8;

/// How far a load may reach past the end of a row. What it finds there has no weight.
const SLACK: usize = 16;

const CACHE_LINE: usize = 64;

#[target_feature(enable = "avx2")]
fn horizontal(input: &[u8], weights: &Weights, output: &mut [u8]) {
    let (stride, output_stride) = (weights.from * 3, weights.to() * 3);
    if input.len() < STRIP * stride {
        return portable::horizontal(input, weights, output);
    }
    let all_pairs = Vec::from_iter(weights.iter().flat_map(|(_, weights)| pairs(weights)));
    // The last strip overlaps the one before it, and is copied to give it the slack.
    let last = input.len() / stride - STRIP;
    for row in (0..last).step_by(STRIP).chain([last]) {
        let output = &mut output[row * output_stride..][..STRIP * output_stride];
        let rest = &input[row * stride..];
        match rest.len() >= STRIP * stride + SLACK {
            true => strip(rest, weights, &all_pairs, output),
            false => strip(&[rest, &[0; SLACK]].concat(), weights, &all_pairs, output),
        }
    }
}

/// Resamples the first [`STRIP`] rows of `input`.
#[target_feature(enable = "avx2")]
fn strip(input: &[u8], weights: &Weights, mut pairs: &[Pair], output: &mut [u8]) {
    // From two of four pixels to their reds, their greens and their blues, widened. -1 gives zero.
    let first_two = _mm_setr_epi8(0, -1, 3, -1, 1, -1, 4, -1, 2, -1, 5, -1, -1, -1, -1, -1);
    let last_two = _mm_setr_epi8(6, -1, 9, -1, 7, -1, 10, -1, 8, -1, 11, -1, -1, -1, -1, -1);
    let first_two = _mm256_broadcastsi128_si256(first_two);
    let last_two = _mm256_broadcastsi128_si256(last_two);
    let (stride, width) = (weights.from * 3, weights.to());
    let rows: [&[u8]; STRIP] = std::array::from_fn(|row| &input[row * stride..][..stride + SLACK]);
    let mut outputs = output.as_chunks_mut::<3>().0.chunks_exact_mut(width);
    let mut outputs: [&mut [[u8; 3]]; STRIP] =
        std::array::from_fn(|_| &mut outputs.next().unwrap_or_default()[..width]);
    // The processor does not foresee eight short rows that are read side by side.
    let mut ahead = input.as_ptr().wrapping_add(STRIP * stride);
    let lines = (STRIP * stride).div_ceil(CACHE_LINE * width);
    for (x, (first, weights)) in (0..width).zip(weights.iter()) {
        for _ in 0..lines {
            _mm_prefetch::<_MM_HINT_T0>(ahead.cast());
            ahead = ahead.wrapping_add(CACHE_LINE);
        }
        let own;
        (own, pairs) = pairs.split_at(weights.len().div_ceil(2));
        let (fours, odd) = own.as_chunks();
        let mut sums = [Sums::new(); 4];
        let mut at = first * 3;
        for &[a, b] in fours {
            for (row, sums) in sums.iter_mut().enumerate() {
                let pixels = load_halves(&rows[row][at..], &rows[row + 4][at..]);
                sums.add(_mm256_shuffle_epi8(pixels, first_two), a);
                sums.add(_mm256_shuffle_epi8(pixels, last_two), b);
            }
            at += 4 * 3;
        }
        if let &[pair] = odd {
            for (row, sums) in sums.iter_mut().enumerate() {
                let pixels = load_halves(&rows[row][at..], &rows[row + 4][at..]);
                sums.add(_mm256_shuffle_epi8(pixels, first_two), pair);
            }
        }
        for (output, &[red, green, blue, _]) in outputs.iter_mut().zip(levels(sums).as_chunks().0) {
            output[x] = [red, green, blue];
        }
    }
}

#[target_feature(enable = "avx2")]
fn vertical(input: &[u8], weights: &Weights, output: &mut [u8]) {
    let stride = input.len() / weights.from;
    // The last block overlaps the one before it.
    let Some(last) = stride.checked_sub(32) else {
        return portable::vertical(input, weights, output);
    };
    let zero = _mm256_setzero_si256();
    let row = |y: usize| &input[y.min(weights.from - 1) * stride..][..stride];
    let mut taps = Vec::new();
    for ((first, weights), output) in weights.iter().zip(output.chunks_exact_mut(stride)) {
        taps.clear();
        let rows = (first..).step_by(2).map(|y| (row(y), row(y + 1)));
        taps.extend(pairs(weights).zip(rows));
        for block in 0..stride.div_ceil(32) {
            let at = last.min(block * 32);
            let mut sums = [Sums::new(); 4];
            for &(pair, (upper, lower)) in &taps {
                let (upper, lower) = (load(&upper[at..]), load(&lower[at..]));
                let left = _mm256_unpacklo_epi8(upper, lower);
                let right = _mm256_unpackhi_epi8(upper, lower);
                sums[0].add(_mm256_unpacklo_epi8(left, zero), pair);
                sums[1].add(_mm256_unpackhi_epi8(left, zero), pair);
                sums[2].add(_mm256_unpacklo_epi8(right, zero), pair);
                sums[3].add(_mm256_unpackhi_epi8(right, zero), pair);
            }
            output[at..][..32].copy_from_slice(&levels(sums));
        }
    }
}
