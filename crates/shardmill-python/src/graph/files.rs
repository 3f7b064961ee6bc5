//! Graph files and tensor files.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use shardmill::Part;
use shardmill::graph::dgl::{self, DglVersion, GraphFile, GraphWriter, Tensors};
use shardmill_core::wire;
use shardmill_io::FileMeta;

use super::model::{BatchFields, GraphHandle, PyGraph};
use crate::arrays::NumPy;
use crate::call::{OrRaise, PartArgument, detached};

type NamedArrays = BTreeMap<String, NumPy>;

fn to_named_arrays(tensors: Tensors) -> NamedArrays {
    tensors.into_iter().map(|(name, array)| (name, NumPy(array))).collect()
}

fn to_tensors(arrays: NamedArrays) -> Tensors {
    arrays.into_iter().map(|(name, array)| (name, array.0)).collect()
}

#[derive(IntoPyObject)]
struct GraphSizes {
    node_counts: NumPy,
    edge_counts: NumPy,
}

#[derive(IntoPyObject)]
struct LoadedGraphs {
    graphs: Vec<PyGraph>,
    labels: NamedArrays,
}

#[pyclass(frozen, module = "shardmill._native.graph")]
struct GraphFileHandle(GraphFile);

impl GraphFileHandle {
    fn resolve_indices(&self, indices: &NumPy) -> PyResult<Vec<usize>> {
        indices.ids()?.iter().map(|index| self.resolve_index(index)).collect()
    }

    /// Resolves a Python index, which counts from the end if it is negative.
    fn resolve_index(&self, index: i64) -> PyResult<usize> {
        let len = self.0.len();
        let from_start = if index < 0 { index + len as i64 } else { index };
        usize::try_from(from_start).ok().filter(|&index| index < len).ok_or_else(|| {
            PyIndexError::new_err(format!("graph index {index} is out of range for {len} graphs"))
        })
    }
}

#[pymethods]
impl GraphFileHandle {
    #[new]
    fn new(py: Python<'_>, path: PathBuf, part: PartArgument) -> PyResult<Self> {
        detached(py, || GraphFile::open(path, part.0)).map(Self)
    }

    /// Opens the file that `serialize_meta` identified, unless it has changed.
    #[staticmethod]
    fn reopen(py: Python<'_>, file_meta: &[u8], part: PartArgument) -> PyResult<Self> {
        detached(py, || GraphFile::from_file(wire::decode::<FileMeta>(file_meta)?.open()?, part.0))
            .map(Self)
    }

    fn serialize_meta<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &wire::encode(self.0.meta()).or_raise()?))
    }

    fn get_path(&self) -> OsString {
        self.0.meta().path().into()
    }

    fn get_part(&self) -> (usize, usize) {
        (self.0.part().index(), self.0.part().count())
    }

    fn get_version(&self) -> u8 {
        self.0.version() as u8
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn get_graph(&self, py: Python<'_>, index: i64) -> PyResult<PyGraph> {
        let index = self.resolve_index(index)?;
        detached(py, || self.0.get_graph(index)).map(PyGraph)
    }

    fn select_graphs(&self, py: Python<'_>, indices: NumPy) -> PyResult<Vec<PyGraph>> {
        let indices = self.resolve_indices(&indices)?;
        Ok(detached(py, || self.0.select_graphs(&indices))?.into_iter().map(PyGraph).collect())
    }

    /// Returns the [`BatchFields`] and `labels`.
    fn read_batch<'py>(&self, py: Python<'py>, indices: NumPy) -> PyResult<Bound<'py, PyDict>> {
        let indices = self.resolve_indices(&indices)?;
        let (batch, labels) =
            detached(py, || Ok((self.0.read_batch(&indices)?, self.0.read_label_rows(&indices)?)))?;
        let fields = BatchFields::from(batch).into_pyobject(py)?;
        fields.set_item("labels", to_named_arrays(labels))?;
        Ok(fields)
    }

    fn read_labels(&self, py: Python<'_>) -> PyResult<NamedArrays> {
        detached(py, || self.0.read_labels()).map(to_named_arrays)
    }

    fn read_sizes(&self, py: Python<'_>) -> PyResult<GraphSizes> {
        let sizes = detached(py, || self.0.read_sizes())?;
        Ok(GraphSizes {
            node_counts: NumPy::of(Vec::from_iter(sizes.iter().map(|size| size.node_count as i64))),
            edge_counts: NumPy::of(Vec::from_iter(sizes.iter().map(|size| size.edge_count as i64))),
        })
    }
}

#[pyfunction]
fn load_graphs(py: Python<'_>, path: PathBuf, indices: Option<NumPy>) -> PyResult<LoadedGraphs> {
    let file = GraphFileHandle::new(py, path, PartArgument(Part::FULL))?;
    let indices = match indices {
        Some(indices) => file.resolve_indices(&indices)?,
        None => Vec::from_iter(0..file.0.len()),
    };
    detached(py, || {
        let graphs = file.0.load_graphs(&indices)?.into_iter().map(PyGraph).collect();
        Ok(LoadedGraphs { graphs, labels: to_named_arrays(file.0.read_labels()?) })
    })
}

/// `groups` yields lists of handles. Each list is written before the next is requested.
/// `labels` is a dict, or a function that returns one once `groups` is exhausted.
#[pyfunction]
fn save_graphs(
    py: Python<'_>,
    path: PathBuf,
    groups: Bound<'_, PyAny>,
    labels: Bound<'_, PyAny>,
    version: u64,
) -> PyResult<()> {
    let version = DglVersion::new(version).or_raise()?;
    let mut writer = if labels.is_callable() {
        detached(py, || GraphWriter::create_with_deferred_labels(path, version))?
    } else {
        let labels = to_tensors(labels.extract()?);
        detached(py, || GraphWriter::create(path, &labels, version))?
    };
    for group in groups.try_iter()? {
        let handles: Vec<Bound<'_, GraphHandle>> = group?.extract()?;
        let graphs: Vec<_> = handles.iter().map(|handle| handle.get().graph()).collect();
        detached(py, || graphs.iter().try_for_each(|graph| writer.write_graph(graph)))?;
    }
    if labels.is_callable() {
        writer.set_labels(to_tensors(labels.call0()?.extract()?)).or_raise()?;
    }
    detached(py, || writer.finish())
}

#[pyfunction]
fn load_tensors(py: Python<'_>, path: PathBuf) -> PyResult<NamedArrays> {
    detached(py, || dgl::load_tensors(path)).map(to_named_arrays)
}

#[pyfunction]
fn save_tensors(py: Python<'_>, path: PathBuf, arrays: NamedArrays) -> PyResult<()> {
    let tensors = to_tensors(arrays);
    detached(py, || dgl::save_tensors(path, &tensors))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<GraphFileHandle>()?;
    module.add_function(wrap_pyfunction!(load_graphs, module)?)?;
    module.add_function(wrap_pyfunction!(save_graphs, module)?)?;
    module.add_function(wrap_pyfunction!(load_tensors, module)?)?;
    module.add_function(wrap_pyfunction!(save_tensors, module)?)
}
