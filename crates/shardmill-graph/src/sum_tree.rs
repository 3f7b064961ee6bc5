//! Weighted sampling in logarithmic time, for weights that change between samples.

use shardmill_core::random::KeyedRng;

/// Samples indices in proportion to their weights, with or without replacement.
#[derive(Default)]
pub struct SumTreeSampler {
    /// A binary tree of partial sums. The root is at index 1, and the second half holds the
    /// weights.
    sums: Vec<f64>,
}

impl SumTreeSampler {
    pub fn reset(&mut self, weights: impl ExactSizeIterator<Item = f64>) {
        let len = weights.len();
        self.sums.clear();
        self.sums.resize(len, 0.0);
        self.sums.extend(weights);
        if self.sums.iter().any(|&weight| weight > 1e280) {
            // Scale down so that the sum is finite, without rounding a positive weight to zero.
            let positive = self.sums.iter_mut().filter(|weight| **weight > 0.0);
            positive.for_each(|weight| *weight = (*weight * 1e-24).max(f64::MIN_POSITIVE));
        }
        (1..len)
            .rev()
            .for_each(|node| self.sums[node] = self.sums[2 * node] + self.sums[2 * node + 1]);
    }

    /// Samples an index. Returns `None` if no weight is positive.
    pub fn sample(&self, rng: &mut KeyedRng) -> Option<usize> {
        let sums = &self.sums;
        let mut node = 1;
        let len = sums.len() / 2;
        let mut target = rng.next_f64() * *sums.get(1).filter(|&&total| total > 0.0)?;
        while node < len {
            node *= 2;
            if target >= sums[node] && sums[node + 1] > 0.0 {
                target -= sums[node];
                node += 1;
            }
        }
        Some(node - len)
    }

    /// Samples an index and sets its weight to zero. Returns `None` if no weight is positive.
    pub fn sample_and_remove(&mut self, rng: &mut KeyedRng) -> Option<usize> {
        let index = self.sample(rng)?;
        let mut node = self.sums.len() / 2 + index;
        let sums = &mut self.sums;
        sums[node] = 0.0;
        while node > 1 {
            node /= 2;
            sums[node] = sums[2 * node] + sums[2 * node + 1];
        }
        Some(index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn test_sample_and_remove_returns_each_positive_weight_once() {
        let mut sampler = SumTreeSampler::default();
        let mut rng = KeyedRng::new(1);
        sampler.reset([0.0, f64::MAX, 1e-9, 0.0, f64::MAX].into_iter());
        let mut indices: Vec<_> =
            std::iter::from_fn(|| sampler.sample_and_remove(&mut rng)).collect();
        indices[..2].sort_unstable();
        assert_eq!(indices, [1, 4, 2]);
    }
}
