//! Arrays and sparse matrices as DGL's files encode them, read eagerly or on first access.
//!
//! This layer is below the graph model, whose features and edges can reference a file. The `dgl`
//! module builds the file formats on top of both.

mod array;
mod cursor;
mod encoding;
mod matrix;

pub use array::{LazyArray, decode_array, may_be_boolean, read_payload};
pub use cursor::{HeaderCursor, MIN_NAMED_ARRAY_BYTES, TensorHeader};
pub use encoding::{get_type_code, is_mask_name, magic, type_tag};
pub use matrix::{LazyEdges, SparseFormat, StoredMatrix};
