//! Searches in arrays of points.

use pyo3::prelude::*;
use shardmill::particles::{self, Point, Points, Space, search};

use crate::arrays::NumPy;
use crate::call::detached;
use crate::graph::PyGraph;

#[pyfunction]
pub fn friends_of_friends(
    py: Python<'_>,
    positions: NumPy,
    linking_length: f64,
    sides: Point,
) -> PyResult<NumPy> {
    detached(py, || {
        let points = Points::from_array(&positions.0)?;
        search::friends_of_friends(points, linking_length, Space::periodic(sides)?).map(NumPy::of)
    })
}

#[pyfunction]
pub fn radius_graph(
    py: Python<'_>,
    positions: NumPy,
    radius: f64,
    sides: Point,
) -> PyResult<PyGraph> {
    detached(py, || {
        let points = Points::from_array(&positions.0)?;
        particles::radius_graph(points, radius, Space::periodic(sides)?).map(PyGraph)
    })
}

#[pyfunction]
pub fn knn_graph(py: Python<'_>, positions: NumPy, k: usize, sides: Point) -> PyResult<PyGraph> {
    detached(py, || {
        let points = Points::from_array(&positions.0)?;
        particles::knn_graph(points, k, Space::periodic(sides)?).map(PyGraph)
    })
}
