//! Pillow's resize of an RGB image, byte for byte: a pass along each axis, in fixed point.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod portable;
mod weights;

use std::fmt;

use crate::error::Result;
use crate::limits::Budget;

pub(super) use weights::Filter;
use weights::Weights;

/// Which axis is resized first. Levels are rounded in between, so the order changes the pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum PassOrder {
    /// As Pillow 13: vertical first if the height shrinks, and by more than twice as many pixels
    /// as the width does.
    #[default]
    Pillow13,
    /// Always horizontal first, as Pillow up to 12.1.
    HorizontalFirst,
}

/// The extent of an image in pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Size {
    pub(super) height: usize,
    pub(super) width: usize,
}

impl Size {
    /// The samples of an RGB image.
    pub(super) fn samples(self) -> usize {
        self.height.saturating_mul(self.width).saturating_mul(3)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} pixels wide and {} high", self.width, self.height)
    }
}

#[derive(Clone, Copy, Debug)]
enum Axis {
    Horizontal,
    Vertical,
}

/// The code that runs a pass from an input to an output, by axis.
type Kernel = [fn(&[u8], &Weights, &mut [u8]); 2];

const PORTABLE: Kernel = [portable::horizontal, portable::vertical];

fn fastest_kernel() -> Kernel {
    #[cfg(target_arch = "x86_64")]
    if let Some(kernel) = avx2::detect() {
        return kernel;
    }
    PORTABLE
}

/// Resizes images to one size, reusing its memory and its last weights.
#[derive(Debug)]
pub(super) struct Resizer {
    to: Size,
    filter: Filter,
    order: PassOrder,
    kernel: Kernel,
    /// By axis.
    weights: [Option<Weights>; 2],
    /// By pass.
    outputs: [Vec<u8>; 2],
}

impl Resizer {
    pub(super) fn new(to: Size, filter: Filter, order: PassOrder) -> Self {
        Self {
            to,
            filter,
            order,
            kernel: fastest_kernel(),
            weights: Default::default(),
            outputs: Default::default(),
        }
    }

    /// `pixels` are interleaved RGB, and not empty. `budget` pays for the weights and for the image
    /// between the passes, which for a sliver can be far larger than the input and the output.
    pub(super) fn resize<'a>(
        &'a mut self,
        mut pixels: &'a [u8],
        mut size: Size,
        budget: &mut Budget,
    ) -> Result<&'a [u8]> {
        let axes = match self.is_vertical_first(size) {
            true => [Axis::Vertical, Axis::Horizontal],
            false => [Axis::Horizontal, Axis::Vertical],
        };
        for (axis, output) in axes.into_iter().zip(&mut self.outputs) {
            let (len, to) = match axis {
                Axis::Horizontal => (&mut size.width, self.to.width),
                Axis::Vertical => (&mut size.height, self.to.height),
            };
            let from = std::mem::replace(len, to);
            if from == to {
                continue;
            }
            budget.spend(self.filter.most_weights(from, to).saturating_mul(8))?;
            if size != self.to {
                budget.spend(size.samples() as u64)?;
            }
            let weights = &mut self.weights[axis as usize];
            weights.take_if(|weights| weights.from != from);
            let weights = weights.get_or_insert_with(|| Weights::new(self.filter, from, to));
            output.resize(size.samples(), 0);
            self.kernel[axis as usize](pixels, weights, output);
            pixels = output;
        }
        Ok(pixels)
    }

    fn is_vertical_first(&self, from: Size) -> bool {
        let fewer_rows = from.height as i128 - self.to.height as i128;
        let fewer_columns = from.width as i128 - self.to.width as i128;
        // Nearest rounds nothing, so it can always take the order that does less work.
        (self.order == PassOrder::Pillow13 || self.filter == Filter::Nearest)
            && fewer_rows > 0
            && fewer_rows > 2 * fewer_columns
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::limits::Limits;

    fn sizes(most: usize) -> impl Strategy<Value = Size> {
        let side = || prop_oneof![1..4_usize, 1..most];
        (side(), side()).prop_map(|(height, width)| Size { height, width })
    }

    /// Black and white make the filters overshoot, so that clamping is tested too.
    fn images() -> impl Strategy<Value = (Size, Vec<u8>)> {
        sizes(50).prop_flat_map(|size| {
            let levels = prop::collection::vec(-200..456_i32, size.samples());
            levels.prop_map(move |v| (size, v.iter().map(|&v| v.clamp(0, 255) as u8).collect()))
        })
    }

    proptest! {
        #[test]
        fn fastest_kernel_equals_the_portable_one(
            (size, pixels) in images(),
            to in sizes(40),
            filter in prop::sample::select(&Filter::BY_CODE[..]),
        ) {
            let resize = |kernel| {
                let mut resizer = Resizer { kernel, ..Resizer::new(to, filter, PassOrder::Pillow13) };
                let mut budget = Limits::new().budget(0);
                resizer.resize(&pixels, size, &mut budget).unwrap().to_vec()
            };
            prop_assert_eq!(resize(fastest_kernel()), resize(PORTABLE));
        }
    }
}
