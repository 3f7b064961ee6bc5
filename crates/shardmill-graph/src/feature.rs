//! Named arrays with one row per node or edge, in memory or read on demand from a file.

use std::fmt;
use std::sync::{Arc, OnceLock};

use shardmill_core::{Array, DType, Ids, Result, wire};

use crate::arrays::gather_rows;
use crate::index::EdgeWeights;
use crate::stored::LazyArray;

/// An array that may not have been read yet. Clones share the memory.
#[derive(Clone)]
pub struct Feature {
    storage: FeatureStorage,
    is_read_only: bool,
    /// Stored with the feature, so that replacing the feature also invalidates its alias tables.
    pub(crate) weights: OnceLock<Arc<EdgeWeights>>,
}

#[derive(Clone)]
enum FeatureStorage {
    InMemory(Array),
    Lazy(Arc<LazyArray>),
}

impl From<Array> for Feature {
    fn from(array: Array) -> Self {
        Self {
            storage: FeatureStorage::InMemory(array),
            is_read_only: false,
            weights: OnceLock::new(),
        }
    }
}

impl Feature {
    pub(crate) fn from_lazy(lazy_array: LazyArray) -> Self {
        let storage = FeatureStorage::Lazy(Arc::new(lazy_array));
        Self { storage, is_read_only: false, weights: OnceLock::new() }
    }

    /// A feature whose memory must not be exposed as writable, for example to NumPy.
    pub fn read_only(array: Array) -> Self {
        Self { is_read_only: true, ..array.into() }
    }

    /// Whether the feature was created with [`read_only`](Self::read_only) or has been used as
    /// weights.
    pub fn is_read_only(&self) -> bool {
        self.is_read_only || self.weights.get().is_some()
    }

    /// The values, if they are in memory.
    pub fn loaded(&self) -> Option<&Array> {
        match (self.weights.get(), &self.storage) {
            (Some(weights), _) => Some(weights.frozen()),
            (None, FeatureStorage::InMemory(array)) => Some(array),
            (None, FeatureStorage::Lazy(lazy_array)) => lazy_array.loaded(),
        }
    }

    /// The location of the values in their file, unless they are in memory.
    pub(crate) fn as_unloaded(&self) -> Option<&LazyArray> {
        match &self.storage {
            FeatureStorage::Lazy(lazy_array) if self.loaded().is_none() => Some(lazy_array),
            _ => None,
        }
    }

    /// The extent of each dimension.
    pub fn shape(&self) -> &[usize] {
        match &self.storage {
            FeatureStorage::InMemory(array) => array.shape(),
            FeatureStorage::Lazy(lazy_array) => lazy_array.shape(),
        }
    }

    /// The element type.
    ///
    /// # Errors
    /// An untagged `uint8` mask is read to determine whether it is boolean, which fails as
    /// [`read`](Self::read) does.
    pub fn dtype(&self) -> Result<DType> {
        self.as_unloaded().map_or_else(|| Ok(self.read()?.dtype()), LazyArray::dtype)
    }

    /// Returns all values. Values read from a file are cached.
    ///
    /// # Errors
    /// If the file cannot be read, has changed or is corrupt.
    pub fn read(&self) -> Result<&Array> {
        match (self.weights.get(), &self.storage) {
            (Some(weights), _) => Ok(weights.frozen()),
            (None, FeatureStorage::InMemory(array)) => Ok(array),
            (None, FeatureStorage::Lazy(lazy_array)) => lazy_array.read(),
        }
    }

    /// Returns the given `rows`, without reading the other rows from the file.
    ///
    /// # Errors
    /// If a row is out of range, or as [`read`](Self::read) does.
    pub fn read_rows(&self, rows: &Ids) -> Result<Array> {
        self.as_unloaded().map_or_else(
            || gather_rows(self.read()?, rows),
            |lazy_array| lazy_array.read_rows(rows),
        )
    }

    /// Serializes the file location of a feature that has not been read, for another process.
    /// Returns `None` if the values are in memory.
    ///
    /// # Errors
    /// If the file's location cannot be serialized.
    pub fn to_reference(&self) -> Result<Option<Vec<u8>>> {
        self.as_unloaded().map(|lazy_array| wire::encode(&lazy_array.to_reference())).transpose()
    }

    /// Opens the feature that [`to_reference`](Self::to_reference) serialized.
    ///
    /// # Errors
    /// If `bytes` is malformed, or if the file is missing or has changed.
    pub fn from_reference(bytes: &[u8]) -> Result<Self> {
        LazyArray::from_reference(wire::decode(bytes)?).map(Self::from_lazy)
    }

    /// Drops the alias tables, so that the values can be attached to different edges.
    pub(crate) fn without_weight_tables(self) -> Self {
        self.weights.get().map(|weights| Self::read_only(weights.frozen().clone())).unwrap_or(self)
    }
}

/// Formats as in `float32[3, 2]`.
impl fmt::Debug for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.dtype() {
            Ok(dtype) => write!(f, "{dtype}{:?}", self.shape()),
            Err(_) => write!(f, "unreadable{:?}", self.shape()),
        }
    }
}

/// The features of one node type or relation, sorted by name.
#[derive(Clone, Debug, Default)]
pub struct Features(Vec<(Arc<str>, Feature)>);

impl Features {
    /// The feature `name`.
    pub fn get(&self, name: &str) -> Option<&Feature> {
        self.find_index(name).ok().map(|index| &self.0[index].1)
    }

    /// Iterates over the names and features.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Feature)> + Clone {
        self.0.iter().map(|(name, feature)| (&**name, feature))
    }

    /// The number of features.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no features.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn with_capacity(capacity: usize) -> Self {
        Self(Vec::with_capacity(capacity))
    }

    /// Inserts or replaces a feature. Returns whether `name` is new.
    pub(crate) fn insert(&mut self, name: Arc<str>, feature: Feature) -> bool {
        let search_result = self.find_index(&name);
        match search_result {
            Ok(index) => self.0[index].1 = feature,
            Err(index) => self.0.insert(index, (name, feature)),
        }
        search_result.is_err()
    }

    pub(crate) fn remove(&mut self, name: &str) -> Option<Feature> {
        self.find_index(name).ok().map(|index| self.0.remove(index).1)
    }

    /// Maps each feature to a new one with the same name.
    pub(crate) fn map(
        &self,
        mut map_feature: impl FnMut(&str, &Feature) -> Result<Feature>,
    ) -> Result<Self> {
        let features =
            self.0.iter().map(|(name, feature)| Ok((name.clone(), map_feature(name, feature)?)));
        features.collect::<Result<_>>().map(Self)
    }

    fn find_index(&self, name: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(other, _)| (**other).cmp(name))
    }
}
