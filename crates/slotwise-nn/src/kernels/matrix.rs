use super::simd::{add_scaled, vectorized};

/// A row-major `f32` matrix.
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix {
    /// The rows, one after another.
    pub data: Vec<f32>,
    /// The length of a row; at least 1.
    pub cols: usize,
}

impl Default for Matrix {
    fn default() -> Self {
        Self::zeros(0, 1)
    }
}

impl Matrix {
    /// A matrix of zeros.
    pub fn zeros(rows: usize, cols: usize) -> Self {
        Self { data: vec![0.0; rows * cols], cols }
    }

    /// Values spread evenly between `-bound` and `bound`.
    pub fn uniform(rows: usize, cols: usize, bound: f32, rng: &mut impl rand::Rng) -> Self {
        Self { data: (0..rows * cols).map(|_| rng.random_range(-bound..bound)).collect(), cols }
    }

    /// The number of rows.
    pub fn height(&self) -> usize {
        self.data.len() / self.cols
    }

    /// One row.
    #[inline(always)]
    pub fn row(&self, index: usize) -> &[f32] {
        &self.data[index * self.cols..][..self.cols]
    }

    /// One row, to change.
    #[inline(always)]
    pub fn row_mut(&mut self, index: usize) -> &mut [f32] {
        &mut self.data[index * self.cols..][..self.cols]
    }

    /// Every row.
    #[inline(always)]
    pub fn rows(&self) -> std::slice::ChunksExact<'_, f32> {
        self.data.chunks_exact(self.cols)
    }

    /// Every row, to change.
    #[inline(always)]
    pub fn rows_mut(&mut self) -> std::slice::ChunksExactMut<'_, f32> {
        self.data.chunks_exact_mut(self.cols)
    }

    /// It as a factor of [`add_product`].
    pub fn view(&self) -> View<'_> {
        View::new(&self.data, self.cols)
    }

    /// Adds a matrix of the same shape.
    pub fn add(&mut self, other: &Self) {
        debug_assert_eq!(self.data.len(), other.data.len());
        vectorized!(add_scaled(&mut self.data, 1.0, &other.data));
    }

    /// The listed rows, in that order.
    pub fn select(&self, rows: &[usize]) -> Self {
        let mut data = Vec::with_capacity(rows.len() * self.cols);
        rows.iter().for_each(|&row| data.extend_from_slice(self.row(row)));
        Self { data, cols: self.cols }
    }

    /// The backward pass of [`select`](Self::select) from a matrix of `height` rows.
    pub(crate) fn scatter(&self, rows: &[usize], height: usize) -> Self {
        let mut whole = Self::zeros(height, self.cols);
        vectorized!(for (part, &row) in self.rows().zip(rows) {
            add_scaled(whole.row_mut(row), 1.0, part);
        });
        whole
    }

    /// Its transpose.
    pub fn transposed(&self) -> Self {
        // A band of rows fills whole cache lines of the result.
        const BAND: usize = 16;
        let mut result = Self::zeros(self.cols, self.height());
        for (band, rows) in self.data.chunks(BAND * self.cols).enumerate() {
            for (col, target) in result.rows_mut().enumerate() {
                for (cell, row) in target[band * BAND..].iter_mut().zip(rows.chunks_exact(self.cols)) {
                    *cell = row[col];
                }
            }
        }
        result
    }
}

/// A borrowed matrix, or its transpose.
#[derive(Clone, Copy)]
pub struct View<'a> {
    data: &'a [f32],
    shape: [usize; 2],
    strides: [isize; 2],
}

impl<'a> View<'a> {
    /// Reads `data` as rows of `cols`.
    pub fn new(data: &'a [f32], cols: usize) -> Self {
        Self { data, shape: [data.len() / cols, cols], strides: [cols as isize, 1] }
    }

    /// Its transpose.
    pub fn t(mut self) -> Self {
        self.shape.reverse();
        self.strides.reverse();
        self
    }
}

/// `out += scale * a * b` on this thread, for weights that change at every step.
pub fn add_product(out: &mut [f32], scale: f32, a: View, b: View) {
    let ([rows, depth], [b_rows, cols]) = (a.shape, b.shape);
    assert!(depth == b_rows && out.len() == rows * cols, "shapes do not match");
    let (a_ptr, b_ptr, one_thread) = (a.data.as_ptr(), b.data.as_ptr(), gemm::Parallelism::None);
    // SAFETY: a view's shape and strides stay within its slice, and `out` is `rows` by `cols`.
    #[rustfmt::skip]
    unsafe {
        gemm::gemm(
            rows, cols, depth,
            out.as_mut_ptr(), 1, cols as isize, true,
            a_ptr, a.strides[1], a.strides[0],
            b_ptr, b.strides[1], b.strides[0],
            1.0, scale, false, false, false, one_thread,
        );
    };
}
