//! The input and output buffers of a sweep.

/// The elements of a matrix in row-major order, and the buffer for their results.
#[derive(Debug)]
pub struct Elements<'a, T> {
    /// `None` if the input is in `target`.
    pub(super) source: Option<&'a [T]>,
    pub(super) target: &'a mut [T],
}

impl<'a, T> Elements<'a, T> {
    /// The results overwrite `values`.
    pub fn in_place(values: &'a mut [T]) -> Self {
        Self { source: None, target: values }
    }

    /// The elements are read from `source`, and the results are written to `target`.
    ///
    /// # Panics
    ///
    /// If `source` and `target` differ in length.
    pub fn out_of_place(source: &'a [T], target: &'a mut [T]) -> Self {
        assert_eq!(source.len(), target.len());
        Self { source: Some(source), target }
    }

    /// The input of the next step.
    #[inline(always)]
    pub(crate) fn values(&self) -> &[T] {
        self.source.unwrap_or(self.target)
    }

    pub(crate) fn len(&self) -> usize {
        self.target.len()
    }

    /// Splits off the first `len` elements, or all if there are fewer.
    #[inline(always)]
    pub(crate) fn take(&mut self, len: usize) -> Self {
        let prefix = ..len.min(self.len());
        Self {
            source: self.source.as_mut().and_then(|source| source.split_off(prefix)),
            target: self.target.split_off_mut(prefix).expect("the length was clamped"),
        }
    }

    /// Consecutive chunks of `len` elements. The last may be shorter.
    pub(crate) fn chunks(mut self, len: usize) -> impl ExactSizeIterator<Item = Self> {
        (0..self.len().div_ceil(len)).map(move |_| self.take(len))
    }

    /// Borrows the buffers for one step. Later steps read its results, in place.
    pub(crate) fn begin_step(&mut self) -> Elements<'_, T> {
        Elements { source: self.source.take(), target: self.target }
    }
}
