//! `shardmill info` for graph files and tensor files.

use std::path::Path;

use serde_json::{Value, json};
use shardmill::graph::dgl::{FeatureSignature, GraphFileSummary, open_tensors};
use shardmill::graph::{Features, GraphFile};
use shardmill::{Part, Result};
use shardmill_io::InputFile;
use shardmill_io::detect::FileType;

/// Describes `path`, or returns `None` if it is not one of DGL's files.
pub fn describe(path: &Path) -> Result<Option<Value>> {
    match FileType::detect_at(path)? {
        Some(FileType::DglTensors) => {
            let tensors = describe_arrays(&open_tensors(InputFile::open(path)?)?)?;
            Ok(Some(json!({"kind": "tensors", "tensors": tensors})))
        }
        // Opening a pickle fails with an error that says how to convert it.
        Some(FileType::DglGraphs | FileType::Pickle) => {
            describe_graphs(&GraphFile::open(path, Part::FULL)?).map(Some)
        }
        _ => Ok(None),
    }
}

fn describe_graphs(file: &GraphFile) -> Result<Value> {
    let summary = GraphFileSummary::from_file(file)?;
    let node_types = summary.nodes.iter().map(|(name, nodes)| ("nodes", name.clone(), nodes));
    let edge_types = summary.edges.iter().map(|(triple, edges)| ("edges", triple.join(":"), edges));
    let mut features = Vec::new();
    for (level, type_name, type_summary) in node_types.chain(edge_types) {
        for FeatureSignature { name, dtype, row_shape, .. } in &type_summary.features {
            features.push(json!({
                "on": level, "type": type_name, "name": name, "dtype": dtype, "row_shape": row_shape
            }));
        }
    }
    let ntypes =
        summary.nodes.iter().map(|(name, nodes)| json!({"name": name, "nodes": nodes.count}));
    let relations = summary.edges.iter().map(|([src, name, dst], edges)| {
        json!({"source": src, "name": name, "destination": dst, "edges": edges.count})
    });
    Ok(json!({
        "kind": "graphs",
        "version": file.version() as u8,
        "graphs": file.len(),
        "nodes": summary.nodes.values().map(|nodes| nodes.count).fold(0, usize::saturating_add),
        "edges": summary.edges.values().map(|edges| edges.count).sum::<usize>(),
        "id_types": summary.id_types.iter().map(|dtype| dtype.name()).collect::<Vec<_>>(),
        "node_types": ntypes.collect::<Vec<_>>(),
        "relations": relations.collect::<Vec<_>>(),
        "features": features,
        "labels": describe_arrays(file.open_labels()?)?,
    }))
}

fn describe_arrays(arrays: &Features) -> Result<Vec<Value>> {
    let descriptions = arrays.iter().map(|(name, array)| {
        Ok(json!({"name": name, "dtype": array.dtype()?.name(), "shape": array.shape()}))
    });
    descriptions.collect()
}
