//! Builds and caches the indexes of one relation in one direction.

use std::marker::PhantomData;
use std::sync::Arc;

use shardmill_core::Result;

use crate::edges::Direction;
use crate::graph::{FeatureOwner, Graph};
use crate::index::{
    AliasTable, CsrAdjacency, EdgeLookup, EdgeWeights, IndexBuffer, IndexCache, IndexInt,
    group_by_key,
};
use crate::lazy::get_or_try_init;

/// One relation, with its edges grouped by source ([`Direction::Out`]) or by destination.
#[derive(Clone, Copy)]
pub struct DirectedRelation<'a, W> {
    graph: &'a Graph,
    relation: usize,
    direction: Direction,
    index_int: PhantomData<W>,
}

impl Graph {
    /// `W` must be the type that `with_index_int!` selects for this graph.
    pub(crate) fn directed_relation<W: IndexInt>(
        &self,
        relation: usize,
        direction: Direction,
    ) -> DirectedRelation<'_, W> {
        DirectedRelation { graph: self, relation, direction, index_int: PhantomData }
    }
}

impl<'a, W: IndexInt> DirectedRelation<'a, W> {
    fn cache(self) -> &'a IndexCache {
        self.graph.relations[self.relation].store.index_cache(self.direction)
    }

    /// Groups the edges by node. Returns the CSR offsets, and the neighbor ids if `as_neighbors` is
    /// set or the edge ids otherwise.
    fn group_edges(self, as_neighbors: bool) -> Result<[Vec<W>; 2]> {
        let edges = self.graph.edges(self.relation)?;
        let (seeds, neighbors) = match self.direction {
            Direction::Out => (&edges.src, &edges.dst),
            Direction::In => (&edges.dst, &edges.src),
        };
        let [seed_type, _] = self.graph.seed_and_neighbor_types(self.relation, self.direction);
        group_by_key(seeds, self.graph.num_nodes(seed_type), as_neighbors.then_some(neighbors))
    }

    pub fn adjacency(self) -> Result<CsrAdjacency<'a, W>> {
        let build = || Ok(self.group_edges(true)?.map(IndexBuffer::new));
        let [indptr, neighbors] = get_or_try_init(&self.cache().adjacency, build)?;
        Ok(CsrAdjacency { indptr: indptr.as_slice(), neighbors: neighbors.as_slice() })
    }

    /// Whether every node has exactly one edge. A node's edge offset then equals its id.
    pub fn has_unit_degrees(self) -> Result<bool> {
        let mut indptr = self.adjacency()?.indptr.iter().enumerate();
        let check_degrees = || indptr.all(|(node, offset)| offset.index() == node);
        Ok(*self.cache().has_unit_degrees.get_or_init(check_degrees))
    }

    /// The edge id at each edge offset.
    pub fn edge_ids(self) -> Result<&'a [W]> {
        let build = || self.group_edges(false).map(|[_, edge_ids]| IndexBuffer::new(edge_ids));
        Ok(get_or_try_init(&self.cache().edge_ids, build)?.as_slice())
    }

    pub fn edge_lookup(self) -> Result<EdgeLookup<'a, W>> {
        let adjacency = self.adjacency()?;
        let build = || EdgeLookup::build_buckets(adjacency).map(IndexBuffer::new);
        let buckets = get_or_try_init(&self.cache().edge_lookup, build)?.as_slice();
        Ok(EdgeLookup { adjacency, buckets })
    }

    /// The alias table of the edge feature `prob`, or `None` if this relation does not have it.
    pub fn alias_table(self, prob: Option<&str>) -> Result<Option<AliasTable<'a, W>>> {
        let Some(name) = prob else { return Ok(None) };
        let owner = FeatureOwner::Edges(self.relation);
        let Some(feature) = self.graph.features(owner).get(name) else { return Ok(None) };
        let describe = || format!("the weights {name:?} of {}", self.graph.describe_owner(owner));
        let weights = get_or_try_init(&feature.weights, || {
            EdgeWeights::new(feature.read()?, describe).map(Arc::new)
        })?;
        let edge_ids = self.edge_ids()?;
        weights.get_alias_table(self.direction, self.adjacency()?, edge_ids).map(Some)
    }
}
