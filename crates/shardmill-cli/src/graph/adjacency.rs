//! Reads a matrix file as the adjacency matrix of a graph.

use shardmill::graph::edge_list::EdgeList;
use shardmill::graph::{FeatureOwner, Graph};
use shardmill::hint::Hint;
use shardmill::matrix::reshape::to_sparse;
use shardmill::rows::{ReadOptions, open_matrix};
use shardmill::{DType, Error, Matrix, Part, Result};

/// Each stored entry becomes an edge from its row to its column, with the feature `weight`.
pub fn read_adjacency_matrix(list: &EdgeList, dtype: Option<DType>) -> Result<Graph> {
    let mut options = ReadOptions::default();
    options.dtype = dtype;
    let matrix = match open_matrix(&list.path, &options)?.read(Part::FULL)?.x {
        dense @ Matrix::Dense(_) => to_sparse(&dense)?,
        sparse => sparse,
    };
    let Matrix::Sparse(csr) = matrix else { unreachable!("`to_sparse` returns a sparse matrix") };
    let (row_count, column_count) = csr.shape();
    let triple @ [src_type, _, dst_type] = list.relation.each_ref().map(String::as_str);
    if src_type == dst_type && row_count != column_count {
        let message = format!("a {row_count} x {column_count} matrix requires two node types");
        let hint = Hint::set("relation", "SOURCE:NAME:DESTINATION");
        return Err(Error::data(message).with_hint(hint).in_file(&list.path));
    }
    let mut src = shardmill_core::memory::with_capacity(csr.values().len())?;
    for (row, row_end) in csr.indptr().iter().skip(1).enumerate() {
        src.resize(row_end as usize, row as i64);
    }
    let edges = [(triple, src.into(), csr.indices().clone())];
    let mut graph = Graph::new(edges, &[(src_type, row_count), (dst_type, column_count)])?;
    graph.set_feature(
        FeatureOwner::Edges(0),
        "weight",
        shardmill::Array::from(csr.values().clone()),
    )?;
    Ok(graph)
}
