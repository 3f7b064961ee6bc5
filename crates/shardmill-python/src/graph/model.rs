//! The Rust graph behind `shardmill.Graph`.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyBytes;
use shardmill::graph::{
    Batch, Direction, Edges, Feature, FeatureOwner, Graph, GraphSchema, IndexArrays, Relation,
};
use shardmill::{Ids, Result};

use super::arguments::{EtypeArgument, PyFeatureOwner};
use crate::arrays::NumPy;
use crate::call::{OrRaise, detached};

/// Converts a [`Graph`] to a `shardmill.Graph`.
pub struct PyGraph(pub Graph);

impl<'py> IntoPyObject<'py> for PyGraph {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        static WRAP_HANDLE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        WRAP_HANDLE
            .import(py, "shardmill._graph.graph", "wrap_handle")?
            .call1((GraphHandle::from(self.0),))
    }
}

/// A copy-on-write graph. Each call uses a snapshot, so other threads may assign features
/// meanwhile.
#[pyclass(frozen, module = "shardmill._native.graph")]
pub struct GraphHandle(Mutex<Arc<Graph>>);

impl From<Graph> for GraphHandle {
    fn from(graph: Graph) -> Self {
        Self(Mutex::new(Arc::new(graph)))
    }
}

/// A [`Batch`] as a dict, whose keys are parameters of `GraphBatch`.
#[derive(IntoPyObject)]
pub struct BatchFields {
    handle: GraphHandle,
    node_offsets: Vec<NumPy>,
    edge_offsets: Vec<NumPy>,
}

impl From<Batch> for BatchFields {
    fn from(batch: Batch) -> Self {
        let to_arrays = |offsets: Vec<Vec<i64>>| offsets.into_iter().map(NumPy::of).collect();
        Self {
            handle: batch.graph.into(),
            node_offsets: to_arrays(batch.node_offsets),
            edge_offsets: to_arrays(batch.edge_offsets),
        }
    }
}

/// [`IndexArrays`] as a dict.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct IndexFields {
    relation: usize,
    has_out_edges: bool,
    weight_name: Option<String>,
    arrays: [Option<NumPy>; 4],
}

impl GraphHandle {
    fn lock(&self) -> MutexGuard<'_, Arc<Graph>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn graph(&self) -> Arc<Graph> {
        self.lock().clone()
    }

    /// Dropping an array can run Python code, which could deadlock on this lock, so the old feature
    /// is kept alive until the lock is released.
    fn update_feature(
        &self,
        owner: FeatureOwner,
        name: &str,
        update: impl FnOnce(&mut Graph) -> Result<()>,
    ) -> PyResult<()> {
        let _old_feature = self.graph().features(owner).get(name).cloned();
        let result = update(Arc::make_mut(&mut self.lock()));
        result.or_raise()
    }
}

fn find_feature<'a>(graph: &'a Graph, owner: &PyFeatureOwner, name: &str) -> PyResult<&'a Feature> {
    graph.features(owner.0).get(name).ok_or_else(|| PyKeyError::new_err(name.to_owned()))
}

/// Python can modify its arrays at any time, and validated edges must not change.
fn copy_edges_from_python(py: Python<'_>, src: &NumPy, dst: &NumPy) -> PyResult<Edges> {
    let edges = Edges { src: src.ids()?, dst: dst.ids()? };
    detached(py, || edges.deep_copy())
}

#[pymethods]
impl GraphHandle {
    #[new]
    fn new(
        py: Python<'_>,
        edges: BTreeMap<[String; 3], (NumPy, NumPy)>,
        node_counts: BTreeMap<String, usize>,
    ) -> PyResult<Self> {
        let mut relations = Vec::new();
        for (triple, (src, dst)) in &edges {
            let Edges { src, dst } = copy_edges_from_python(py, src, dst)?;
            relations.push((triple.each_ref().map(String::as_str), src, dst));
        }
        let node_counts: Vec<_> =
            node_counts.iter().map(|(name, &count)| (&**name, count)).collect();
        detached(py, || Graph::new(relations, &node_counts)).map(Self::from)
    }

    /// Like the constructor, but keeps the order of the types. Unless `copy_edges` is set, the
    /// caller must not modify `edges` afterwards.
    #[staticmethod]
    fn restore(
        py: Python<'_>,
        ntypes: Vec<String>,
        node_counts: Vec<usize>,
        relations: Vec<(usize, String, usize)>,
        edges: Vec<(NumPy, NumPy)>,
        copy_edges: bool,
    ) -> PyResult<Self> {
        let relations = relations.into_iter().map(|(src, name, dst)| Relation { src, name, dst });
        let schema = GraphSchema::new(ntypes, relations.collect()).or_raise()?;
        let convert = |(src, dst): &(NumPy, NumPy)| match copy_edges {
            true => copy_edges_from_python(py, src, dst),
            false => Ok(Edges { src: src.ids()?, dst: dst.ids()? }),
        };
        let edges = edges.iter().map(convert).collect::<PyResult<_>>()?;
        detached(py, || Graph::from_parts(schema.into(), &node_counts, edges)).map(Self::from)
    }

    #[staticmethod]
    fn batch_graphs(py: Python<'_>, graphs: Vec<Bound<'_, Self>>) -> PyResult<BatchFields> {
        let graphs: Vec<_> = graphs.iter().map(|handle| handle.get().graph()).collect();
        detached(py, || Batch::from_graphs(&graphs)).map(BatchFields::from)
    }

    fn unbatch(
        &self,
        py: Python<'_>,
        node_offsets: Vec<NumPy>,
        edge_offsets: Vec<NumPy>,
    ) -> PyResult<Vec<Self>> {
        let convert = |arrays: Vec<NumPy>| -> PyResult<Vec<Vec<i64>>> {
            arrays.iter().map(|offsets| Ok(offsets.ids()?.iter().collect())).collect()
        };
        let node_offsets = convert(node_offsets)?;
        let edge_offsets = convert(edge_offsets)?;
        let batch =
            Batch::from_parts(Arc::unwrap_or_clone(self.graph()), node_offsets, edge_offsets);
        Ok(detached(py, || batch.unbatch())?.into_iter().map(Self::from).collect())
    }

    /// The edges of each relation, without a copy. The caller must not write to them.
    fn export_edges(&self, py: Python<'_>) -> PyResult<Vec<(NumPy, NumPy)>> {
        let graph = self.graph();
        let export = |relation| {
            let Edges { src, dst } = graph.raw_edges(relation)?.clone();
            Ok((NumPy::of(src), NumPy::of(dst)))
        };
        detached(py, || (0..graph.schema().relations().len()).map(export).collect())
    }

    /// The indexes that have been built, without a copy. The caller must not write to them.
    fn export_indexes(&self) -> Vec<IndexFields> {
        let to_fields = |IndexArrays { relation, direction, weight_name, arrays }| IndexFields {
            relation,
            has_out_edges: direction == Direction::Out,
            weight_name,
            arrays: arrays.map(|array| array.map(NumPy)),
        };
        self.graph().export_indexes().into_iter().map(to_fields).collect()
    }

    fn import_index(&self, index: IndexFields) -> PyResult<()> {
        let IndexFields { relation, has_out_edges, weight_name, arrays } = index;
        let direction = if has_out_edges { Direction::Out } else { Direction::In };
        let arrays = arrays.map(|array| array.map(|array| array.0));
        self.graph()
            .import_index(&IndexArrays { relation, direction, weight_name, arrays })
            .or_raise()
    }

    fn get_ntypes(&self) -> Vec<String> {
        self.graph().schema().ntypes().to_vec()
    }

    fn get_relations(&self) -> Vec<(usize, String, usize)> {
        let to_tuple = |relation: &Relation| (relation.src, relation.name.clone(), relation.dst);
        self.graph().schema().relations().iter().map(to_tuple).collect()
    }

    fn resolve_ntype(&self, name: Option<&str>) -> PyResult<usize> {
        self.graph().schema().resolve_ntype(name).or_raise()
    }

    fn resolve_relation(&self, etype: Option<EtypeArgument>) -> PyResult<usize> {
        self.graph()
            .schema()
            .resolve_relation(etype.as_ref().map(EtypeArgument::as_etype))
            .or_raise()
    }

    fn resolve_node_owner(&self, name: Option<&str>) -> PyResult<PyFeatureOwner> {
        self.resolve_ntype(name).map(PyFeatureOwner::for_node_type)
    }

    fn resolve_edge_owner(&self, etype: Option<EtypeArgument>) -> PyResult<PyFeatureOwner> {
        self.resolve_relation(etype).map(PyFeatureOwner::for_relation)
    }

    fn resolve_metapath(&self, steps: Vec<EtypeArgument>) -> PyResult<Vec<usize>> {
        let etypes = Vec::from_iter(steps.iter().map(EtypeArgument::as_etype));
        self.graph().schema().resolve_metapath(&etypes).or_raise()
    }

    fn find_relation_between(&self, src: &str, dst: &str) -> PyResult<usize> {
        let schema = self.graph().schema().clone();
        let [src, dst] = [src, dst].map(|name| schema.resolve_ntype(Some(name)).or_raise());
        schema.find_relation_between(src?, dst?).or_raise()
    }

    /// A graph with the same types and no nodes.
    fn create_empty_graph(&self) -> PyResult<PyGraph> {
        let schema = self.graph().schema().clone();
        let no_ids = Ids::from(Vec::<i64>::new());
        let edges = vec![Edges { src: no_ids.clone(), dst: no_ids }; schema.relations().len()];
        let node_counts = vec![0; schema.ntypes().len()];
        Graph::from_parts(schema, &node_counts, edges).map(PyGraph).or_raise()
    }

    fn get_id_type(&self) -> &'static str {
        self.graph().id_type().name()
    }

    fn get_total_node_count(&self) -> usize {
        self.graph().total_node_count()
    }

    fn get_total_edge_count(&self) -> usize {
        self.graph().total_edge_count()
    }

    fn get_row_count(&self, owner: &PyFeatureOwner) -> usize {
        self.graph().row_count(owner.0)
    }

    fn get_index_bytes(&self) -> usize {
        self.graph().index_bytes()
    }

    fn copy_edges(&self, py: Python<'_>, relation: usize) -> PyResult<(NumPy, NumPy)> {
        let graph = self.graph();
        let Edges { src, dst } = detached(py, || graph.raw_edges(relation)?.deep_copy())?;
        Ok((NumPy::of(src), NumPy::of(dst)))
    }

    fn add_reverse(&self, py: Python<'_>) -> PyResult<PyGraph> {
        let graph = self.graph();
        detached(py, || graph.add_reverse()).map(PyGraph)
    }

    fn format_summary(&self, py: Python<'_>) -> PyResult<String> {
        let graph = self.graph();
        detached(py, || Ok(format!("{graph:?}")))
    }

    fn get_feature_names(&self, owner: &PyFeatureOwner) -> Vec<String> {
        self.graph().features(owner.0).iter().map(|(name, _)| name.into()).collect()
    }

    fn get_feature<'py>(
        &self,
        py: Python<'py>,
        owner: &PyFeatureOwner,
        name: &str,
    ) -> PyResult<Bound<'py, PyAny>> {
        let graph = self.graph();
        let feature = find_feature(&graph, owner, name)?;
        let array = feature.loaded().map_or_else(|| detached(py, || feature.read()), Ok)?;
        let array = NumPy(array.clone()).into_pyobject(py)?;
        if feature.is_read_only() {
            array.call_method1("setflags", (false,))?;
        }
        Ok(array)
    }

    fn is_feature_read_only(&self, owner: &PyFeatureOwner, name: &str) -> bool {
        self.graph().features(owner.0).get(name).is_some_and(Feature::is_read_only)
    }

    fn read_feature_rows(
        &self,
        py: Python<'_>,
        owner: &PyFeatureOwner,
        name: &str,
        rows: NumPy,
    ) -> PyResult<NumPy> {
        let graph = self.graph();
        let rows = rows.ids()?;
        let feature = find_feature(&graph, owner, name)?;
        detached(py, || feature.read_rows(&rows)).map(NumPy)
    }

    fn get_feature_shape(&self, owner: &PyFeatureOwner, name: &str) -> PyResult<Vec<usize>> {
        Ok(find_feature(&self.graph(), owner, name)?.shape().to_vec())
    }

    fn get_feature_reference<'py>(
        &self,
        py: Python<'py>,
        owner: &PyFeatureOwner,
        name: &str,
    ) -> PyResult<Option<Bound<'py, PyBytes>>> {
        let reference = find_feature(&self.graph(), owner, name)?.to_reference().or_raise()?;
        Ok(reference.map(|bytes| PyBytes::new(py, &bytes)))
    }

    fn set_feature(
        &self,
        owner: &PyFeatureOwner,
        name: &str,
        values: NumPy,
        is_writable: bool,
    ) -> PyResult<()> {
        let NumPy(array) = values;
        let feature = if is_writable { array.into() } else { Feature::read_only(array) };
        self.update_feature(owner.0, name, |graph| graph.set_feature(owner.0, name, feature))
    }

    fn set_feature_reference(
        &self,
        owner: &PyFeatureOwner,
        name: &str,
        reference: &[u8],
    ) -> PyResult<()> {
        let feature = Feature::from_reference(reference).or_raise()?;
        self.update_feature(owner.0, name, |graph| graph.set_feature(owner.0, name, feature))
    }

    fn remove_feature(&self, owner: &PyFeatureOwner, name: &str) -> PyResult<()> {
        self.update_feature(owner.0, name, |graph| {
            graph.remove_feature(owner.0, name);
            Ok(())
        })
    }
}
