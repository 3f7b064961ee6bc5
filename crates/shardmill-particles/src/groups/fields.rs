//! Checks the types and shapes of loaded fields.

use shardmill_core::{Array, DType, Error, Floats, Ids, Result};

/// Views a field that must have `component_count` floats per particle.
pub fn to_floats(field: &Array, component_count: usize) -> Result<Floats> {
    field.floats().filter(|_| field.row_bytes() == component_count * field.dtype().size()).ok_or_else(|| {
        let dtype = field.dtype();
        let shape = &field.shape()[1..];
        Error::data(format!(
            "expected {component_count} floats per particle in a velocity, mass or other physical field, found {dtype}{shape:?}"
        ))
    })
}

/// Views ids of 32 or 64 bits. Unsigned ids are reinterpreted as signed.
pub fn to_ids(field: &Array) -> Result<Ids> {
    let ids = match field.dtype() {
        _ if field.row_bytes() != field.dtype().size() => None,
        DType::I32 | DType::U32 => field.bytes().cast().map(Ids::I32),
        DType::I64 | DType::U64 => field.bytes().cast().map(Ids::I64),
        _ => None,
    };
    ids.ok_or_else(|| {
        Error::data(format!(
            "expected particle ids to be integers of 32 or 64 bits, found {}",
            field.dtype()
        ))
    })
}
