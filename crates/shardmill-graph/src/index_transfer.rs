//! Exports the indexes that have been built, so that another process can map them instead of
//! rebuilding them.

use std::sync::Arc;

use shardmill_core::{Array, Error, Result};

use crate::edges::Direction;
use crate::graph::{FeatureOwner, Graph};
use crate::index::{EdgeWeights, IndexBuffer};

/// The index of one relation in one direction, as arrays that share its memory.
#[derive(Clone, Debug)]
pub struct IndexArrays {
    /// The index of the relation in the schema.
    pub relation: usize,
    /// Whether the index holds in-edges or out-edges.
    pub direction: Direction,
    /// The name of the edge feature for an alias table; `None` for the adjacency index.
    pub weight_name: Option<String>,
    /// Opaque content, with `None` for arrays that have not been built. The layout may change
    /// between versions.
    pub arrays: [Option<Array>; 4],
}

impl Graph {
    /// Returns the indexes and alias tables that have been built, without copying them.
    pub fn export_indexes(&self) -> Vec<IndexArrays> {
        let mut exported = Vec::new();
        for (relation, edges) in self.relations.iter().enumerate() {
            for direction in [Direction::In, Direction::Out] {
                let cache = edges.store.index_cache(direction);
                let adjacency = cache.adjacency.get();
                let indptr = adjacency.map(|[indptr, _]| indptr);
                let neighbors = adjacency.map(|[_, neighbors]| neighbors);
                let arrays = [indptr, neighbors, cache.edge_ids.get(), cache.edge_lookup.get()]
                    .map(|buffer| buffer.map(IndexBuffer::to_array));
                exported.push(IndexArrays { relation, direction, weight_name: None, arrays });
                for (name, feature) in edges.features.iter() {
                    let Some(weights) = feature.weights.get() else { continue };
                    let Some(table) = weights.tables[direction as usize].get() else { continue };
                    let [entries, alias_offsets, positive_counts] =
                        table.each_ref().map(|buffer| Some(buffer.to_array()));
                    // Floating-point weights need no export: they are the feature itself.
                    let is_converted = weights.frozen.floats().is_none();
                    let converted = is_converted.then(|| weights.values.clone().into());
                    let arrays = [entries, alias_offsets, positive_counts, converted];
                    let weight_name = Some(name.into());
                    exported.push(IndexArrays { relation, direction, weight_name, arrays });
                }
            }
        }
        exported
    }

    /// Adopts an index that [`export_indexes`](Self::export_indexes) returned for a graph with the
    /// same edges and weights. The content is not validated: the index of another graph causes
    /// wrong samples or a panic.
    ///
    /// # Errors
    /// If this graph does not have the relation or the weight feature, or if an array of an
    /// alias table is missing.
    pub fn import_index(&self, imported: &IndexArrays) -> Result<()> {
        let IndexArrays { relation, direction, weight_name, arrays } = imported;
        let mismatch_error =
            || Error::usage(format!("the index does not match relation {relation}"));
        let edges = self.relations.get(*relation).ok_or_else(mismatch_error)?;
        let buffers = arrays.each_ref().map(|array| array.as_ref().map(IndexBuffer::from_array));
        let Some(name) = weight_name else {
            let [indptr, neighbors, edge_ids, edge_lookup] = buffers;
            let cache = edges.store.index_cache(*direction);
            if let Some(adjacency) = indptr.zip(neighbors) {
                cache.adjacency.get_or_init(|| adjacency.into());
            }
            for (cell, buffer) in [(&cache.edge_ids, edge_ids), (&cache.edge_lookup, edge_lookup)] {
                if let Some(buffer) = buffer {
                    cell.get_or_init(|| buffer);
                }
            }
            return Ok(());
        };
        let features = self.features(FeatureOwner::Edges(*relation));
        let feature = features.get(name).ok_or_else(mismatch_error)?;
        let frozen = feature.read()?.clone();
        let [.., converted] = arrays;
        let values = converted.as_ref().unwrap_or(&frozen).floats().ok_or_else(mismatch_error)?;
        let [Some(entries), Some(alias_offsets), Some(positive_counts), _] = buffers else {
            return Err(mismatch_error());
        };
        let create_weights =
            || Arc::new(EdgeWeights { frozen, values, tables: Default::default() });
        let table = &feature.weights.get_or_init(create_weights).tables[*direction as usize];
        table.get_or_init(|| [entries, alias_offsets, positive_counts]);
        Ok(())
    }
}
