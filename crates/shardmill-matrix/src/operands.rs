//! A finished column or full aggregate, which can be applied to any rows.

use serde::{Deserialize, Serialize};
use shardmill_core::memory::prefetch;
use shardmill_core::{Id, Result, threads, with_ids};

use crate::exact::extended_float::ExtendedFloat;
use crate::kernels::apply::apply_step;
use crate::kernels::elements::Elements;
use crate::kernels::real::Real;
use crate::kernels::tile::TILE_BYTES;
use crate::layout::{RowLayout, choose_task_length};
use crate::op::{Op, SweepStep};
use crate::sweep_kind::SweepKind;

/// The operands that a sweep derives from the full matrix. They are serializable, so they can be
/// sent to other workers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Operands {
    kind: SweepKind,
    column_count: usize,
    /// For each step of the sweep, one value per column or one for all elements.
    values: [Vec<f64>; 2],
    /// The indices in `values`, ascending, whose operands may be beyond the range of `f64`.
    extreme_operands: Vec<(usize, [ExtendedFloat; 2])>,
}

impl Operands {
    pub(crate) fn new(
        kind: SweepKind,
        column_count: usize,
        values: [Vec<f64>; 2],
        extreme_operands: Vec<(usize, [ExtendedFloat; 2])>,
    ) -> Self {
        Self { kind, column_count, values, extreme_operands }
    }

    /// The right operand of the sweep's first step: one per column, or one for all elements.
    pub fn values(&self) -> &[f64] {
        &self.values[0]
    }

    pub(crate) fn column_count(&self) -> usize {
        self.column_count
    }

    pub(crate) fn kind(&self) -> SweepKind {
        self.kind
    }

    /// Each step with its operands. If an operand is out of range, a scaling step is prepended.
    fn build_steps<T: Real>(&self) -> Vec<(SweepStep, Vec<T>)> {
        let convert =
            |values: &[f64]| Vec::from_iter(values.iter().map(|&value| T::from_f64(value)));
        let steps = self.kind.steps().zip(&self.values);
        let mut steps = Vec::from_iter(steps.map(|(step, values)| (step, convert(values))));
        let is_in_safe_range =
            |value: &f64| (value.abs() < 1e28) & (value.abs() > 1e-37 || *value == 0.0);
        let may_need_scaling = !self.extreme_operands.is_empty()
            || !(T::NEEDS_COMPENSATION || self.values.iter().flatten().all(is_in_safe_range));
        if !(may_need_scaling && self.kind.is_scale_invariant()) {
            return steps;
        }
        let mut scales = None;
        let mut extreme_operands = self.extreme_operands.iter().peekable();
        for index in 0..self.values().len() {
            let operands = match extreme_operands
                .next_if(|(extreme_index, _)| *extreme_index == index)
            {
                Some(&(_, operands)) => operands,
                None => {
                    self.values.each_ref().map(|values| (*values.get(index).unwrap_or(&0.0)).into())
                }
            };
            let exponent = self.kind.get_scale_exponent::<T>(operands);
            if exponent != 0 {
                let scales =
                    scales.get_or_insert_with(|| vec![T::from_f64(1.0); self.values().len()]);
                scales[index] = T::from_f64(libm::scalbn(1.0, exponent));
                for ((_, values), operand) in steps.iter_mut().zip(operands) {
                    values[index] = T::from_f64(operand.to_f64_shifted(exponent));
                }
            }
        }
        steps.splice(..0, scales.map(|scales| (SweepStep::Apply(Op::Multiply), scales)));
        steps
    }

    pub(crate) fn apply_to_elements<T: Real>(
        &self,
        layout: RowLayout,
        elements: Elements<T>,
    ) -> Result<()> {
        if elements.len() == 0 {
            return Ok(());
        }
        let tile_length = TILE_BYTES / size_of::<T>();
        let operand_count = self.values().len();
        let gather_indices = match layout {
            RowLayout::Sparse(csr) if operand_count > 1 => Some(csr.indices()),
            _ => None,
        };
        // The operands of narrow rows are repeated, so that one tile can span many rows.
        let repeat_count = if gather_indices.is_some() {
            1
        } else {
            tile_length.min(elements.len()).div_ceil(operand_count)
        };
        let mut steps = self.build_steps::<T>();
        if repeat_count > 1 {
            steps.iter_mut().for_each(|(_, operands)| *operands = operands.repeat(repeat_count));
        }
        let period = operand_count * repeat_count;
        let task_length = choose_task_length(elements.len());
        threads::for_each(elements.chunks(task_length).enumerate(), |(task_index, mut elements)| {
            let mut offset = task_index * task_length;
            let mut gathered = Vec::new();
            while elements.len() > 0 {
                let phase = if gather_indices.is_some() { 0 } else { offset % period };
                let chunk_length = if gather_indices.is_some() {
                    tile_length
                } else {
                    (2 * tile_length).min(period - phase)
                };
                let mut elements = elements.take(chunk_length);
                for (step, operands) in &steps {
                    if let Some(indices) = gather_indices {
                        gathered.clear();
                        let next_tile = (offset + tile_length..offset + 2 * tile_length).step_by(8);
                        with_ids!(indices, indices => {
                            next_tile.for_each(|next_offset| prefetch(indices, next_offset));
                            let columns = &indices[offset..][..elements.len()];
                            gathered.extend(columns.iter().map(|column| operands[column.index()]));
                        });
                    }
                    let operands =
                        if gather_indices.is_some() { &gathered } else { &operands[phase..] };
                    apply_step(*step, elements.begin_step(), operands, tile_length);
                }
                offset += elements.len();
            }
            Ok(())
        })
    }
}
