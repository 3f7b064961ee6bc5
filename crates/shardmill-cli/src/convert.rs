//! `shardmill convert`: the formats and the options determine which conversion runs.

use shardmill::Result;

use crate::convert_arguments::Convert;
use crate::{graph, matrix, rows};

pub fn run(request: &Convert) -> Result<()> {
    if graph::is_graph_conversion(request)? {
        graph::convert(request)
    } else if matrix::is_matrix_conversion(request)? {
        matrix::convert(request)
    } else {
        rows::convert(request)
    }
}
