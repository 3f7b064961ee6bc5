//! Conversions that give a common field name the same meaning in every code. A dataset that is
//! read by its own name is never converted.

use shardmill_core::DType;

use super::field::Field;
use super::gather::gather_rows;
use super::header::Header;
use crate::space::Point;

#[derive(Clone, Copy, PartialEq)]
pub enum Transform {
    /// The column of a table of metals that holds their total.
    Column(usize),
    /// Replaces negative values with 0. EAGLE's model stores the scale factor of a particle's last
    /// star formation as a negative rate.
    ClampNegative,
    /// Gadget-4's integer coordinates, whose full range spans a box with these sides.
    FixedPoint(Point),
}

impl Transform {
    /// The conversion from `field` to the requested `name`, if one is needed.
    pub fn select(name: &str, field: &Field, header: &Header) -> Option<Self> {
        use DType::{F32, F64, I32, I64, U32, U64};
        match (name, field.name.as_str(), field.dtype, &field.shape[..]) {
            // SWIFT's GEAR and AGORA models put the total last, and GIZMO puts it first.
            ("metallicity", "MetalMassFractions", _, &[count @ (1..)]) => {
                Some(Self::Column(count - 1))
            }
            ("metallicity", _, _, [(1..)]) => Some(Self::Column(0)),
            ("star_formation_rate", _, F32 | F64, _) => Some(Self::ClampNegative),
            ("position", "IntCoordinates", U32 | U64 | I32 | I64, [3]) => {
                Some(Self::FixedPoint(header.box_size))
            }
            _ => None,
        }
    }

    /// The size of an output row, given the stored element type and row size.
    pub fn get_row_bytes(self, dtype: DType, stored_row_bytes: usize) -> usize {
        match self {
            Self::Column(_) => dtype.size(),
            Self::ClampNegative => stored_row_bytes,
            Self::FixedPoint(_) => size_of::<Point>(),
        }
    }

    /// Converts `row_count` stored rows of `dtype`. Both buffers must be aligned to 8 bytes.
    pub fn apply(self, dtype: DType, input: &[u8], row_count: usize, output: &mut [u8]) {
        match self {
            Self::Column(column_index) => {
                let element_count = input.len() / dtype.size();
                let indices = (column_index..element_count).step_by(element_count / row_count);
                gather_rows(input, element_count, indices, dtype.size(), output);
            }
            Self::ClampNegative if dtype == DType::F32 => clamp_negative::<f32>(input, output),
            Self::ClampNegative => clamp_negative::<f64>(input, output),
            Self::FixedPoint(sides) if dtype.size() == 4 => {
                scale_points(
                    input,
                    sides.map(|side| side / 32_f64.exp2()),
                    |value: u32| value.into(),
                    output,
                );
            }
            Self::FixedPoint(sides) => {
                scale_points(
                    input,
                    sides.map(|side| side / 64_f64.exp2()),
                    |value: u64| value as f64,
                    output,
                );
            }
        }
    }
}

fn clamp_negative<T: bytemuck::Pod + PartialOrd>(input: &[u8], output: &mut [u8]) {
    let values = bytemuck::cast_slice::<_, T>(input);
    for (clamped, &value) in bytemuck::cast_slice_mut(output).iter_mut().zip(values) {
        *clamped = if value < T::zeroed() { T::zeroed() } else { value };
    }
}

fn scale_points<T: bytemuck::Pod>(
    input: &[u8],
    scale: Point,
    to_float: impl Fn(T) -> f64,
    output: &mut [u8],
) {
    let stored_points = bytemuck::cast_slice::<_, [T; 3]>(input);
    for (point, stored) in
        bytemuck::cast_slice_mut::<_, Point>(output).iter_mut().zip(stored_points)
    {
        *point = std::array::from_fn(|axis| to_float(stored[axis]) * scale[axis]);
    }
}
