//! The options of a random walk.

use serde::{Deserialize, Serialize};
use shardmill_core::{Error, Result};

use crate::graph::Graph;

/// The options of a random walk.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct WalkOptions {
    /// The relation index of each step. Optional if the graph has one relation.
    pub metapath: Option<Vec<usize>>,
    /// The number of steps. The metapath is repeated or truncated to this length, and its own
    /// length is the default.
    pub length: Option<usize>,
    /// The name of the edge feature with the weights. A relation without it is sampled uniformly.
    pub prob: Option<String>,
    /// The probability that the walk ends before a step.
    pub restart_prob: RestartProb,
    /// node2vec's parameters, for a second-order walk.
    pub bias: Option<Node2VecBias>,
    /// Whether to record the edge id of each step.
    pub return_eids: bool,
}

/// The probability that a walk ends before a step. As in DGL, the walk does not return to its
/// start.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum RestartProb {
    /// One probability in `[0, 1)` for all steps.
    Constant(f64),
    /// One probability in `[0, 1]` per step.
    PerStep(Vec<f64>),
}

impl Default for RestartProb {
    fn default() -> Self {
        Self::Constant(0.0)
    }
}

impl RestartProb {
    #[inline]
    pub(super) fn at_step(&self, step: usize) -> f64 {
        match self {
            Self::Constant(probability) => *probability,
            Self::PerStep(probabilities) => probabilities[step],
        }
    }

    pub(super) fn validate(&self, length: usize) -> Result<()> {
        let requirement = match self {
            Self::Constant(value) if (0.0..1.0).contains(value) => return Ok(()),
            Self::Constant(value) => format!("be at least 0 and below 1, found {value}"),
            Self::PerStep(values) if values.len() != length => {
                format!("have one value for each of {length} steps, found {}", values.len())
            }
            Self::PerStep(values) => {
                match values.iter().position(|value| !(0.0..=1.0).contains(value)) {
                    Some(step) => format!("be from 0 to 1, found {} at step {step}", values[step]),
                    None => return Ok(()),
                }
            }
        };
        Err(Error::usage(format!("restart_prob must {requirement}")))
    }
}

/// node2vec's parameters. The weight of a candidate node is multiplied by `1 / p` if it is the
/// previous node, by 1 if it has an edge to the previous node, and by `1 / q` otherwise.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Node2VecBias {
    /// The return parameter. Defaults to 1.
    pub p: f64,
    /// The in-out parameter. Defaults to 1.
    pub q: f64,
}

impl Default for Node2VecBias {
    fn default() -> Self {
        Self { p: 1.0, q: 1.0 }
    }
}

impl Node2VecBias {
    pub(super) fn validate(self, graph: &Graph, restart_prob: &RestartProb) -> Result<()> {
        if !graph.schema().is_homogeneous() {
            return Err(Error::usage(
                "node2vec requires a graph with one node type and one relation",
            ));
        }
        if !matches!(restart_prob, RestartProb::Constant(0.0)) {
            return Err(Error::usage("node2vec does not support restart_prob"));
        }
        for (name, value) in [("p", self.p), ("q", self.q)] {
            if !(1e-100..=1e100).contains(&value) {
                let message =
                    format!("{name} must be positive, from 1e-100 to 1e100, found {value}");
                return Err(Error::usage(message));
            }
        }
        Ok(())
    }
}
