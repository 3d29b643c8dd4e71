//! The two passes in plain loops: the fallback, and what the vector code is tested against.
//!
//! Sums wrap, as the vector code's do, though no filter's weights are large enough for it.

use super::weights::{HALF, PRECISION, Weights};

fn level(sum: i32) -> u8 {
    (sum >> PRECISION).clamp(0, 255) as u8
}

fn add(sum: &mut i32, sample: u8, weight: i32) {
    *sum = sum.wrapping_add(i32::from(sample) * weight);
}

/// Resamples each row of RGB pixels.
pub(super) fn horizontal(input: &[u8], weights: &Weights, output: &mut [u8]) {
    let rows = input.as_chunks::<3>().0.chunks_exact(weights.from);
    let (output, _) = output.as_chunks_mut::<3>();
    for (row, output) in rows.zip(output.chunks_exact_mut(weights.to())) {
        for ((first, weights), output) in weights.iter().zip(output) {
            let mut sums = [HALF; 3];
            for (pixel, &weight) in row[first..].iter().zip(weights) {
                for (sum, &sample) in sums.iter_mut().zip(pixel) {
                    add(sum, sample, weight);
                }
            }
            *output = sums.map(level);
        }
    }
}

/// Resamples each column of bytes. The inner loop is one that compilers vectorise.
pub(super) fn vertical(input: &[u8], weights: &Weights, output: &mut [u8]) {
    let stride = input.len() / weights.from;
    let mut sums = vec![0; stride];
    for ((first, weights), output) in weights.iter().zip(output.chunks_exact_mut(stride)) {
        sums.fill(HALF);
        for (row, &weight) in input[first * stride..].chunks_exact(stride).zip(weights) {
            for (sum, &sample) in sums.iter_mut().zip(row) {
                add(sum, sample, weight);
            }
        }
        for (output, &sum) in output.iter_mut().zip(&sums) {
            *output = level(sum);
        }
    }
}
