//! `shardmill neighbors`.

use std::path::PathBuf;

use serde_json::json;
use shardmill::comm::SingleProcess;
use shardmill::graph::dgl::Tensors;
use shardmill::graph::{FeatureOwner, save_graphs};
use shardmill::particles::groups::find_groups;
use shardmill::particles::snapshot::{Snapshot, TypeSelector, TypeSet};
use shardmill::particles::{Points, knn_graph, radius_graph};
use shardmill::{Array, DType, Error, Result};

use super::arguments::{LinkingArguments, SnapshotSource, validate_output};
use crate::launch::Launch;
use crate::report;

/// Write the neighbor graph of a snapshot's particles or groups as a DGL graph file
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  shardmill neighbors snapdir_099 -o halos.bin --groups -k 16\n  \
                        shardmill neighbors snapdir_099 -o gas.bin --type gas --radius 50 --fields density,mass"
)]
#[command(group(clap::ArgGroup::new("rule").required(true)))]
#[command(mut_group("LinkingArguments", |linking| linking.requires("groups")))]
pub struct NeighborsCommand {
    #[command(flatten)]
    source: SnapshotSource,
    /// The graph file; each edge has its distance
    #[arg(short, long, value_name = "GRAPH")]
    output: PathBuf,
    /// Give each node an edge from its K nearest neighbors
    #[arg(short, group = "rule")]
    k: Option<usize>,
    /// Give each node an edge from all others within this distance
    #[arg(long, value_name = "R", group = "rule")]
    radius: Option<f64>,
    /// The particles' type, by number or name [default: dm, or the only type]
    #[arg(long = "type", value_name = "TYPE", conflicts_with = "groups")]
    ptype: Option<TypeSet>,
    /// The particles' features in addition to position [default: velocity, mass and id, where present]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', conflicts_with = "groups")]
    fields: Option<Vec<String>>,
    /// Use the friends-of-friends groups as nodes, with the catalog's columns as features
    #[arg(long)]
    groups: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    linking: LinkingArguments,
}

/// The minimum column count of `size_by_type` and `mass_by_type`. Codes declare 2 to 8 types.
const TYPE_COUNT: usize = 8;

/// The name and values of each node feature. The first is `position`.
type NodeFeatures = Vec<(String, Array)>;

impl NeighborsCommand {
    pub fn run(self, launch: &Launch) -> Result<()> {
        if launch.launched().count() > 1 {
            return Err(Error::usage("neighbors runs in one process; start it without mpirun"));
        }
        let snapshot = self.source.open(&SingleProcess)?;
        validate_output(&snapshot, &self.output, "dgl")?;
        let features = if self.groups {
            compute_group_features(&snapshot, self.linking)?
        } else {
            self.read_particle_features(&snapshot)?
        };
        let points = Points::from_array(&features[0].1)?;
        let space = snapshot.header().space;
        let mut graph = match self.radius {
            Some(radius) => radius_graph(points, radius, space)?,
            None => knn_graph(points, self.k.unwrap_or(0), space)?,
        };
        let names: Vec<_> = features.iter().map(|(name, _)| name.clone()).collect();
        for (name, values) in features {
            graph.set_feature(FeatureOwner::Nodes(0), &name, convert_to_signed(values)?)?;
        }
        save_graphs(&self.output, [&graph], &build_labels(&snapshot)?)?;
        let node_count = graph.total_node_count();
        let edge_count = graph.total_edge_count();
        report::print(
            &json!({"nodes": node_count, "edges": edge_count, "node_features": names}),
            self.json,
        )
    }

    fn read_particle_features(&self, snapshot: &Snapshot) -> Result<NodeFeatures> {
        let selection = match (&self.ptype, &snapshot.select_types(&[TypeSelector::All])[..]) {
            (None, &[ptype]) => ptype.into(),
            (name, _) => {
                snapshot.resolve_type(name.as_deref().unwrap_or(&[TypeSelector::DarkMatter]))?
            }
        };
        let mut fields: Vec<_> = match &self.fields {
            Some(fields) => fields.iter().map(String::as_str).collect(),
            None => snapshot.list_default_fields(selection.ptype),
        };
        fields.retain(|&field| field != "position");
        fields.insert(0, "position");
        Ok(snapshot.read_for_search(selection, &fields)?.fields)
    }
}

fn compute_group_features(snapshot: &Snapshot, linking: LinkingArguments) -> Result<NodeFeatures> {
    let mut options = linking.into_options();
    options.members = false;
    let columns = find_groups(snapshot, &options, &SingleProcess)?.to_padded_columns(TYPE_COUNT);
    let features = [
        ("position", columns.centers),
        // PyG's `Data.size` is a method, which hides the feature `size`.
        ("member_count", columns.sizes.clone()),
        ("size", columns.sizes),
        ("mass", columns.masses),
        ("velocity", columns.velocities),
        ("size_by_type", columns.sizes_by_type),
        ("mass_by_type", columns.masses_by_type),
    ];
    Ok(features.map(|(name, values)| (name.into(), values)).into())
}

/// Returns the labels that convert the features to physical units, with one row per graph. Every
/// file has the same labels so that files can be batched; a value that the snapshot does not state
/// is NaN.
fn build_labels(snapshot: &Snapshot) -> Result<Tensors> {
    let header = snapshot.header();
    let units = &header.units;
    let cosmology = &header.cosmology;
    let scalars = [
        ("scale_factor", header.scale_factor),
        ("h", cosmology.h),
        ("omega_matter", cosmology.omega_matter),
        ("omega_baryon", cosmology.omega_baryon),
        ("omega_lambda", cosmology.omega_lambda),
        ("unit_length_cm", units.length),
        ("unit_mass_g", units.mass),
        ("unit_velocity_cm_per_s", units.velocity),
        ("h_exponent", Some(if units.include_h { -1.0 } else { 0.0 })),
        ("velocity_a_exponent", Some(if snapshot.convention().is_swift() { 0.0 } else { 0.5 })),
    ];
    let mut labels = Tensors::from(
        scalars.map(|(name, value)| (name.into(), vec![value.unwrap_or(f64::NAN)].into())),
    );
    for (name, sides) in [("box", header.box_size), ("period", header.space.sides())] {
        labels.insert(name.into(), Array::new(sides.to_vec(), &[1, 3])?);
    }
    Ok(labels)
}

/// DGL has no unsigned types wider than a byte. `uint64` ids are reinterpreted as `int64`.
fn convert_to_signed(values: Array) -> Result<Array> {
    let widened: Vec<i64> = match (values.values::<u16>(), values.values::<u32>()) {
        (Some(narrow), _) => narrow.iter().map(|&value| value.into()).collect(),
        (_, Some(narrow)) => narrow.iter().map(|&value| value.into()).collect(),
        _ if values.dtype() == DType::U64 => {
            return Array::from_bytes(DType::I64, values.shape(), values.bytes().clone());
        }
        _ => return Ok(values),
    };
    Array::new(widened, values.shape())
}
