//! Summarizes the graphs of a file by node type and relation.

use std::collections::{BTreeMap, BTreeSet};

use shardmill_core::{DType, Result};

use super::file::GraphFile;
use crate::graph::{FeatureOwner, Graph};

/// The name and the type of a feature.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct FeatureSignature {
    /// The name of the feature.
    pub name: String,
    /// The name of the element type.
    pub dtype: &'static str,
    /// The shape of one row.
    pub row_shape: Vec<usize>,
}

/// One node type or relation, aggregated over all graphs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TypeSummary {
    /// The total number of nodes or edges.
    pub count: usize,
    /// The distinct features.
    pub features: BTreeSet<FeatureSignature>,
}

/// The types, counts and features of a file's graphs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct GraphFileSummary {
    /// The distinct id types.
    pub id_types: Vec<DType>,
    /// The node types, by name.
    pub nodes: BTreeMap<String, TypeSummary>,
    /// The relations, by source type, name and destination type.
    pub edges: BTreeMap<[String; 3], TypeSummary>,
}

impl GraphFileSummary {
    /// Reads the headers of every graph in `file`.
    ///
    /// # Errors
    /// If the file cannot be read, has changed or is corrupt.
    pub fn from_file(file: &GraphFile) -> Result<Self> {
        const GRAPHS_PER_CHUNK: usize = 1024;
        let mut summary = Self::default();
        for start in (0..file.len()).step_by(GRAPHS_PER_CHUNK) {
            let indices = Vec::from_iter(start..file.len().min(start + GRAPHS_PER_CHUNK));
            file.select_graphs(&indices)?.iter().try_for_each(|graph| summary.add_graph(graph))?;
        }
        Ok(summary)
    }

    fn add_graph(&mut self, graph: &Graph) -> Result<()> {
        if !self.id_types.contains(&graph.id_type()) {
            self.id_types.push(graph.id_type());
        }
        let schema = graph.schema();
        for owner in graph.feature_owners() {
            let type_summary = match owner {
                FeatureOwner::Nodes(ntype) => {
                    self.nodes.entry(schema.ntypes()[ntype].clone()).or_default()
                }
                FeatureOwner::Edges(relation) => {
                    self.edges.entry(schema.triple(relation).map(String::from)).or_default()
                }
            };
            type_summary.count = type_summary.count.saturating_add(graph.row_count(owner));
            for (name, feature) in graph.features(owner).iter() {
                let row_shape = feature.shape()[1..].to_vec();
                type_summary.features.insert(FeatureSignature {
                    name: name.into(),
                    dtype: feature.dtype()?.name(),
                    row_shape,
                });
            }
        }
        Ok(())
    }
}
