//! Operations on matrices that have a row for each token.

use std::ops::Range;

use ndarray::{
    Array1, Array2, ArrayView2, ArrayViewMut1, Axis, Zip,
    linalg::{general_mat_mul, general_mat_vec_mul},
    parallel::prelude::*,
};

/// A thread takes this many of a weight's rows at a time. It is fixed, so that the number of threads
/// changes no result.
const BLOCK_ROWS: usize = 96;

/// A linear layer: each row of `input` times the transpose of `weight`.
pub(crate) fn project(input: &Array2<f32>, weight: &Array2<f32>) -> Array2<f32> {
    let mut output = Array2::zeros((input.nrows(), weight.nrows()));
    let columns = output.axis_chunks_iter_mut(Axis(1), BLOCK_ROWS).into_par_iter();
    columns.zip(weight.axis_chunks_iter(Axis(0), BLOCK_ROWS)).for_each(|(mut output, block)| {
        match input.nrows() {
            // The general product first copies its operands, which for one row is most of the work.
            1 => general_mat_vec_mul(1.0, &block, &input.row(0), 0.0, &mut output.row_mut(0)),
            _ => general_mat_mul(1.0, input, &block.t(), 0.0, &mut output),
        }
    });
    output
}

pub(crate) fn rms_norm(input: ArrayView2<'_, f32>, gain: &Array1<f32>, eps: f32) -> Array2<f32> {
    let mut output = &input * gain;
    for (mut output, row) in output.rows_mut().into_iter().zip(input.rows()) {
        output /= (row.dot(&row) / row.len() as f32 + eps).sqrt();
    }
    output
}

pub(crate) fn softmax(mut scores: ArrayViewMut1<'_, f32>) {
    let top = scores.fold(f32::NEG_INFINITY, |top, score| top.max(*score));
    scores.mapv_inplace(|score| (score - top).exp());
    scores /= scores.sum();
}

/// Rotary position embedding: the sine and cosine for each token and each pair of dimensions.
pub(crate) struct Rotation(Array2<(f32, f32)>);

impl Rotation {
    pub(crate) fn new(frequencies: &[f32], positions: Range<usize>) -> Self {
        Self(Array2::from_shape_fn((positions.len(), frequencies.len()), |(token, pair)| {
            ((positions.start + token) as f32 * frequencies[pair]).sin_cos()
        }))
    }

    /// Turns every head. Each dimension in its first half is paired with that in its second.
    pub(crate) fn apply(&self, mut heads: Array2<f32>) -> Array2<f32> {
        let pairs = self.0.ncols();
        for head in heads.axis_chunks_iter_mut(Axis(1), 2 * pairs) {
            let (first, second) = head.split_at(Axis(1), pairs);
            Zip::from(first).and(second).and(&self.0).for_each(|x, y, (sin, cos)| {
                (*x, *y) = (*x * cos - *y * sin, *x * sin + *y * cos);
            });
        }
        heads
    }
}
