//! The heterogeneous graph: typed nodes and edges, and their features.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use shardmill_core::{DType, Error, Id, Ids, Result, with_ids};
use smallvec::SmallVec;

use crate::arrays::{build_ids, gather_rows, select_id_type, validate_id_range};
use crate::edge_store::EdgeStore;
use crate::edges::{Direction, Edges};
use crate::feature::{Feature, Features};
use crate::schema::{Etype, GraphSchema};

/// A heterogeneous graph. Node and edge ids start at 0 within each type.
///
/// The edges are immutable. Clones share the edges and their indexes. Methods that take a node type
/// index, a relation index or a [`FeatureOwner`] panic if it is out of range.
#[derive(Clone)]
pub struct Graph {
    pub(crate) schema: Arc<GraphSchema>,
    pub(crate) id_type: DType,
    pub(crate) nodes: SmallVec<NodeTypeData, 1>,
    pub(crate) relations: SmallVec<RelationData, 1>,
    /// Lets tests exercise the 64-bit index on a small graph.
    pub(crate) force_wide_index: bool,
}

#[derive(Clone)]
pub(crate) struct NodeTypeData {
    pub count: usize,
    pub features: Features,
}

#[derive(Clone)]
pub(crate) struct RelationData {
    pub store: Arc<EdgeStore>,
    pub features: Features,
}

impl From<EdgeStore> for RelationData {
    fn from(store: EdgeStore) -> Self {
        Self { store: Arc::new(store), features: Features::default() }
    }
}

/// The node type or relation that a feature belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FeatureOwner {
    /// The node type with this index.
    Nodes(usize),
    /// The relation with this index.
    Edges(usize),
}

impl Graph {
    /// The type names of a homogeneous graph, as in DGL.
    pub const DEFAULT_ETYPE: [&str; 3] = ["_N", "_E", "_N"];

    /// A graph from the triple, source ids and destination ids of each relation.
    ///
    /// The count of a node type that is not in `num_nodes` is its largest id plus 1. Types are
    /// sorted by name.
    ///
    /// # Errors
    /// If there is no relation or a duplicate one, or as [`from_parts`](Self::from_parts)
    /// does.
    pub fn new<'a>(
        edges: impl IntoIterator<Item = ([&'a str; 3], Ids, Ids)>,
        num_nodes: &[(&str, usize)],
    ) -> Result<Self> {
        let mut edges: Vec<_> = edges.into_iter().collect();
        edges.sort_by_key(|&(triple, ..)| triple);
        let triples: Vec<_> = edges.iter().map(|&(triple, ..)| triple).collect();
        let explicit_ntypes: Vec<_> = num_nodes.iter().map(|&(name, _)| name).collect();
        let schema = GraphSchema::from_triples(&triples, &explicit_ntypes)?;
        let count_nodes = |ntype: &String| {
            let explicit_count =
                num_nodes.iter().find(|(name, _)| name == ntype).map(|&(_, count)| count);
            let endpoints =
                edges.iter().flat_map(|([from, _, to], src, dst)| [(from, src), (to, dst)]);
            let inferred_counts =
                endpoints.filter(|(name, _)| *name == ntype).map(|(_, ids)| infer_node_count(ids));
            explicit_count.unwrap_or_else(|| inferred_counts.max().unwrap_or(0))
        };
        let counts: Vec<_> = schema.ntypes().iter().map(count_nodes).collect();
        let edges = edges.into_iter().map(|(_, src, dst)| Edges { src, dst });
        Self::from_parts(Arc::new(schema), &counts, edges.collect())
    }

    /// A graph of one node type and one relation.
    ///
    /// # Errors
    /// If `src` and `dst` differ in length, or if an id is out of range.
    pub fn homogeneous(
        src: impl Into<Ids>,
        dst: impl Into<Ids>,
        num_nodes: Option<usize>,
    ) -> Result<Self> {
        let count = num_nodes.map(|count| (Self::DEFAULT_ETYPE[0], count));
        Self::new([(Self::DEFAULT_ETYPE, src.into(), dst.into())], count.as_slice())
    }

    /// A graph with the types of `schema`, in that order. Ids are `int32` if all input ids are
    /// `int32` and every count fits.
    ///
    /// # Errors
    /// If `num_nodes` or `edges` does not match `schema`, if a relation's source and
    /// destination lists differ in length, or if an id is out of range.
    pub fn from_parts(
        schema: Arc<GraphSchema>,
        num_nodes: &[usize],
        edges: Vec<Edges>,
    ) -> Result<Self> {
        if (num_nodes.len(), edges.len()) != (schema.ntypes().len(), schema.relations().len()) {
            return Err(Error::usage(format!(
                "expected {} node counts and {} edge lists to match the schema, found {} and {}",
                schema.ntypes().len(),
                schema.relations().len(),
                num_nodes.len(),
                edges.len()
            )));
        }
        let max_count = edges.iter().map(|edges| edges.src.len()).chain(num_nodes.iter().copied());
        let max_count = max_count.max().unwrap_or(0);
        if i64::try_from(max_count).is_err() {
            return Err(Error::usage("a node type can have at most 2**63 - 1 nodes"));
        }
        // Ignore empty lists: an empty Python list has no meaningful dtype.
        let iter_ids = || edges.iter().flat_map(|edges| [&edges.src, &edges.dst]);
        let prefers_int32 = iter_ids().any(|ids| ids.dtype() == DType::I32)
            && iter_ids().all(|ids| ids.dtype() == DType::I32 || ids.is_empty());
        let id_type = select_id_type(prefers_int32, max_count);
        let edges = edges.into_iter().zip(schema.relations()).enumerate().map(
            |(relation, (edges, types))| {
                edges.into_validated([num_nodes[types.src], num_nodes[types.dst]], id_type, || {
                    schema.describe_relation(relation)
                })
            },
        );
        let edges: Vec<_> = edges.collect::<Result<_>>()?;
        Ok(Self::from_parts_unchecked(
            schema,
            id_type,
            num_nodes,
            edges.into_iter().map(EdgeStore::new),
        ))
    }

    /// A graph without features. The caller must have validated the arguments against each other.
    pub(crate) fn from_parts_unchecked(
        schema: Arc<GraphSchema>,
        id_type: DType,
        num_nodes: &[usize],
        stores: impl IntoIterator<Item = EdgeStore>,
    ) -> Self {
        let nodes =
            num_nodes.iter().map(|&count| NodeTypeData { count, features: Features::default() });
        let relations = stores.into_iter().map(RelationData::from).collect();
        Self { schema, id_type, nodes: nodes.collect(), relations, force_wide_index: false }
    }

    /// The names of the types.
    pub fn schema(&self) -> &Arc<GraphSchema> {
        &self.schema
    }

    /// `int32` or `int64`: the type of the edge endpoints and of all ids that samplers return.
    pub fn id_type(&self) -> DType {
        self.id_type
    }

    /// The number of nodes of one type.
    pub fn num_nodes(&self, ntype: usize) -> usize {
        self.nodes[ntype].count
    }

    /// The number of edges of one relation.
    pub fn num_edges(&self, relation: usize) -> usize {
        self.relations[relation].store.edge_count()
    }

    /// The number of nodes of all types, saturating at `usize::MAX`.
    pub fn total_node_count(&self) -> usize {
        self.nodes.iter().map(|nodes| nodes.count).fold(0, usize::saturating_add)
    }

    /// The number of edges of all relations.
    pub fn total_edge_count(&self) -> usize {
        self.relations.iter().map(|edges| edges.store.edge_count()).sum()
    }

    /// The size in bytes of the sampling indexes that have been built.
    pub fn index_bytes(&self) -> usize {
        let caches = self.relations.iter().flat_map(|edges| {
            [Direction::In, Direction::Out].map(|direction| edges.store.index_cache(direction))
        });
        let features = self.relations.iter().flat_map(|edges| edges.features.iter());
        let weights = features.filter_map(|(_, feature)| feature.weights.get());
        let weight_bytes = weights.map(|weights| weights.table_bytes());
        caches.map(|cache| cache.byte_count()).chain(weight_bytes).sum()
    }

    pub(crate) fn has_wide_index(&self) -> bool {
        self.force_wide_index
            || self.feature_owners().any(|owner| self.row_count(owner) >= u32::MAX as usize)
    }

    /// The node type whose edges `direction` selects, and the type of its neighbors.
    pub(crate) fn seed_and_neighbor_types(
        &self,
        relation: usize,
        direction: Direction,
    ) -> [usize; 2] {
        let types = &self.schema.relations()[relation];
        if direction == Direction::Out { [types.src, types.dst] } else { [types.dst, types.src] }
    }

    /// The edges of one relation. Lazy edges are read and validated on first access.
    ///
    /// # Errors
    /// If the file cannot be read or has changed, or if an id is out of range.
    pub fn edges(&self, relation: usize) -> Result<&Edges> {
        let edges = self.raw_edges(relation)?;
        if self.schema.is_from_block(relation) {
            let counts = self
                .seed_and_neighbor_types(relation, Direction::Out)
                .map(|ntype| self.num_nodes(ntype));
            edges
                .clone()
                .into_validated(counts, self.id_type, || self.schema.describe_relation(relation))?;
        }
        Ok(edges)
    }

    /// Like [`edges`](Self::edges), but accepts the out-of-range destination ids that DGL can save
    /// for a `block_to_graph` result. Use it to display or copy edges, never to index nodes.
    ///
    /// # Errors
    /// If the file cannot be read, has changed or is corrupt.
    pub fn raw_edges(&self, relation: usize) -> Result<&Edges> {
        self.relations[relation].store.edges()
    }

    /// Iterates over all node types, then all relations.
    pub fn feature_owners(&self) -> impl Iterator<Item = FeatureOwner> + use<> {
        (0..self.nodes.len())
            .map(FeatureOwner::Nodes)
            .chain((0..self.relations.len()).map(FeatureOwner::Edges))
    }

    /// The number of nodes or edges of `owner`.
    pub fn row_count(&self, owner: FeatureOwner) -> usize {
        match owner {
            FeatureOwner::Nodes(ntype) => self.num_nodes(ntype),
            FeatureOwner::Edges(relation) => self.num_edges(relation),
        }
    }

    /// The features of a node type or a relation.
    pub fn features(&self, owner: FeatureOwner) -> &Features {
        match owner {
            FeatureOwner::Nodes(ntype) => &self.nodes[ntype].features,
            FeatureOwner::Edges(relation) => &self.relations[relation].features,
        }
    }

    pub(crate) fn features_mut(&mut self, owner: FeatureOwner) -> &mut Features {
        match owner {
            FeatureOwner::Nodes(ntype) => &mut self.nodes[ntype].features,
            FeatureOwner::Edges(relation) => &mut self.relations[relation].features,
        }
    }

    /// Adds or replaces a feature.
    ///
    /// # Errors
    /// Unless `feature` has one row per node or edge of `owner`.
    pub fn set_feature(
        &mut self,
        owner: FeatureOwner,
        name: &str,
        feature: impl Into<Feature>,
    ) -> Result<()> {
        let feature = feature.into().without_weight_tables();
        self.validate_feature_shape(owner, name, feature.shape())?;
        self.features_mut(owner).insert(name.into(), feature);
        Ok(())
    }

    /// Removes a feature.
    pub fn remove_feature(&mut self, owner: FeatureOwner, name: &str) -> Option<Feature> {
        self.features_mut(owner).remove(name)
    }

    pub(crate) fn validate_feature_shape(
        &self,
        owner: FeatureOwner,
        name: &str,
        shape: &[usize],
    ) -> Result<()> {
        let row_count = self.row_count(owner);
        if shape.first() == Some(&row_count) {
            return Ok(());
        }
        let owner = self.describe_owner(owner);
        Err(Error::data(format!(
            "feature {name:?} of {owner} must have {row_count} rows, found shape {shape:?}"
        )))
    }

    /// Rejects a `prob` that is not a feature of any relation. DGL would silently sample uniformly.
    pub(crate) fn validate_prob(&self, prob: Option<&str>) -> Result<()> {
        let names =
            self.relations.iter().flat_map(|edges| edges.features.iter().map(|(name, _)| name));
        match prob {
            Some(prob) if !names.clone().any(|name| name == prob) => {
                let known = Vec::from_iter(BTreeSet::from_iter(names));
                Err(Error::usage(format!(
                    "unknown edge feature {prob:?} in prob: expected one of {known:?}"
                )))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn validate_nodes(&self, ntype: usize, nodes: &Ids) -> Result<()> {
        let describe_id = || format!("{:?} node", self.schema.ntypes()[ntype]);
        validate_id_range(nodes, self.num_nodes(ntype), describe_id)
    }

    pub(crate) fn describe_owner(&self, owner: FeatureOwner) -> String {
        match owner {
            FeatureOwner::Nodes(ntype) => format!("node type {:?}", self.schema.ntypes()[ntype]),
            FeatureOwner::Edges(relation) => {
                format!("relation {}", self.schema.describe_relation(relation))
            }
        }
    }

    /// Returns a graph that also has the reverse of each edge, with that edge's features.
    ///
    /// In a homogeneous graph, the reversed edges are appended to the relation. Otherwise each
    /// `(a, name, b)` adds the relation `(b, rev_name, a)`, unless its reverse relation exists.
    ///
    /// # Errors
    /// If lazy edges or features cannot be read.
    pub fn add_reverse(&self) -> Result<Self> {
        if self.schema.is_homogeneous() {
            return self.append_reversed_edges();
        }
        let triples: Vec<_> =
            (0..self.relations.len()).map(|relation| self.schema.triple(relation)).collect();
        let names: Vec<_> = triples.iter().map(|[_, name, _]| format!("rev_{name}")).collect();
        let mut relations: Vec<_> = triples.iter().copied().zip(self.relations.clone()).collect();
        for (relation, &[src, name, dst]) in triples.iter().enumerate() {
            let reverse = [dst, &names[relation], src];
            let forward = name.strip_prefix("rev_").map(|name| [dst, name, src]);
            if triples.iter().any(|&other| other == reverse || Some(other) == forward) {
                continue;
            }
            let store = Arc::new(EdgeStore::new(self.edges(relation)?.clone().into_reversed()));
            let features = self.relations[relation]
                .features
                .map(|_, feature| Ok(feature.clone().without_weight_tables()))?;
            relations.push((reverse, RelationData { store, features }));
        }
        let triples: Vec<_> = relations.iter().map(|&(triple, _)| triple).collect();
        let ntypes: Vec<_> = self.schema.ntypes().iter().map(String::as_str).collect();
        let schema = Arc::new(GraphSchema::from_triples(&triples, &ntypes)?);
        let mut graph = Self { schema: schema.clone(), ..self.clone() };
        for (name, nodes) in ntypes.into_iter().zip(&self.nodes) {
            graph.nodes[schema.resolve_ntype(Some(name))?] = nodes.clone();
        }
        relations.sort_by_key(|&(triple, _)| triple);
        graph.relations = relations.into_iter().map(|(_, data)| data).collect();
        Ok(graph)
    }

    fn append_reversed_edges(&self) -> Result<Self> {
        let Edges { src, dst } = self.edges(0)?;
        let count = self.num_edges(0);
        let id_type = select_id_type(self.id_type == DType::I32, 2 * count);
        let concatenate = |first: &Ids, second: &Ids| {
            build_ids(id_type, 2 * count, |edge| {
                if edge < count { first.at(edge) } else { second.at(edge - count) }
            })
        };
        let store = Arc::new(EdgeStore::new(Edges {
            src: concatenate(src, dst)?,
            dst: concatenate(dst, src)?,
        }));
        let features = self.relations[0].features.map(|_, feature| {
            let source_rows = build_ids(id_type, 2 * count, |edge| (edge % count) as i64)?;
            Ok(gather_rows(feature.read()?, &source_rows)?.into())
        })?;
        Ok(Self { id_type, relations: [RelationData { store, features }].into(), ..self.clone() })
    }

    /// Returns the index of the relation `etype`.
    ///
    /// # Errors
    /// Unless exactly one relation matches.
    pub fn resolve_relation<'a>(&self, etype: impl Into<Etype<'a>>) -> Result<usize> {
        self.schema.resolve_relation(Some(etype.into()))
    }
}

fn infer_node_count(ids: &Ids) -> usize {
    let max_id = with_ids!(ids, ids => ids.iter().max().map(|&id| Id::index(id)));
    max_id.filter(|&id| id <= isize::MAX as usize).map_or(0, |id| id + 1)
}

/// Formats one line per type, with its count and features.
impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nodes = self.total_node_count();
        let edges = self.total_edge_count();
        write!(f, "Graph({nodes} nodes, {edges} edges, {} ids)", self.id_type)?;
        for owner in self.feature_owners() {
            write!(f, "\n  {}: {}", self.describe_owner(owner), self.row_count(owner))?;
            for (name, feature) in self.features(owner).iter() {
                write!(f, "\n    {name:?}: {feature:?}")?;
            }
        }
        Ok(())
    }
}
