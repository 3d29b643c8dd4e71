//! Pillow's resampling filters, and the fixed-point weights that they give along one axis.

use std::f64::consts::PI;

/// The bits of a weight that are after the point.
pub(super) const PRECISION: u32 = 22;

/// Added to a sum before its fraction is dropped, so that it is rounded.
pub(super) const HALF: i32 = 1 << (PRECISION - 1);

/// A resampling filter of Pillow's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Filter {
    Nearest,
    Lanczos,
    Bilinear,
    Bicubic,
    Box,
}

impl Filter {
    /// The filters, each at the index that is its `resample` code.
    pub(crate) const BY_CODE: [Self; 5] = [
        Self::Nearest,
        Self::Lanczos,
        Self::Bilinear,
        Self::Bicubic,
        Self::Box,
    ];

    fn radius(self) -> f64 {
        match self {
            Self::Nearest | Self::Box => 0.5,
            Self::Bilinear => 1.0,
            Self::Bicubic => 2.0,
            Self::Lanczos => 3.0,
        }
    }

    /// The order of the operations decides the last bit, and so the rounding of a weight.
    fn at(self, x: f64) -> f64 {
        let sinc = |x: f64| {
            if x == 0.0 {
                1.0
            } else {
                (x * PI).sin() / (x * PI)
            }
        };
        let t = x.abs();
        match self {
            Self::Box if x > -0.5 && x <= 0.5 => 1.0,
            Self::Bilinear if t < 1.0 => 1.0 - t,
            Self::Bicubic if t < 1.0 => (1.5 * t - 2.5) * t * t + 1.0,
            Self::Bicubic if t < 2.0 => (((t - 5.0) * t + 8.0) * t - 4.0) * -0.5,
            Self::Lanczos if (-3.0..3.0).contains(&x) => sinc(x) * sinc(x / 3.0),
            _ => 0.0,
        }
    }

    /// No fewer than the weights of all `to` samples.
    pub(super) fn most_weights(self, from: usize, to: usize) -> u64 {
        (2.0 * self.radius() * from.max(to) as f64) as u64 + 2 * to as u64
    }
}

/// For each output sample of an axis, the run of input samples that it sums and their weights.
#[derive(Debug)]
pub(super) struct Weights {
    /// The length of the input.
    pub(super) from: usize,
    /// The first input sample and the number of them.
    runs: Vec<(usize, usize)>,
    values: Vec<i32>,
}

impl Weights {
    /// Neither length may be 0.
    pub(super) fn new(filter: Filter, from: usize, to: usize) -> Self {
        let (mut runs, mut values) = (Vec::with_capacity(to), Vec::new());
        let step = from as f64 / to as f64;
        if filter == Filter::Nearest {
            // Pillow adds the step up, which rounds otherwise than multiplying it would.
            let positions = std::iter::successors(Some(step / 2.0), |at| Some(at + step));
            runs.extend(
                positions
                    .take(to)
                    .map(|at| ((at as usize).min(from - 1), 1)),
            );
            values.resize(to, 1 << PRECISION);
            return Self { from, runs, values };
        }
        let stretch = step.max(1.0);
        let (radius, shrink) = (filter.radius() * stretch, 1.0 / stretch);
        let mut exact = Vec::new();
        for sample in 0..to {
            let centre = (sample as f64 + 0.5) * step;
            let first = (centre - radius + 0.5) as usize;
            let end = ((centre + radius + 0.5) as usize).min(from);
            exact.clear();
            exact.extend((first..end).map(|tap| filter.at((tap as f64 - centre + 0.5) * shrink)));
            let sum: f64 = exact.iter().sum();
            let sum = if sum == 0.0 { 1.0 } else { sum };
            values.extend(exact.iter().map(|weight| {
                let scaled = weight / sum * f64::from(1 << PRECISION);
                (scaled + 0.5_f64.copysign(scaled)) as i32
            }));
            runs.push((first, exact.len()));
        }
        Self { from, runs, values }
    }

    /// The length of the output.
    pub(super) fn to(&self) -> usize {
        self.runs.len()
    }

    /// Each output sample's first input sample, and the weights from there on.
    pub(super) fn iter(&self) -> impl Iterator<Item = (usize, &[i32])> {
        let mut rest = &self.values[..];
        self.runs.iter().map(move |&(first, len)| {
            let weights;
            (weights, rest) = rest.split_at(len);
            (first, weights)
        })
    }
}
