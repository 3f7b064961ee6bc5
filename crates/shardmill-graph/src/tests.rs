//! Tests that span several modules.

use shardmill_core::random::KeyedRng;
use shardmill_core::{Array, Ids, Part};

use crate::graph::{FeatureOwner, Graph};
use crate::sample::{Fanout, NeighborSampler, SampleOptions};
use crate::walk::{Node2VecBias, WalkOptions, Walker};

fn create_weighted_graph(force_wide_index: bool) -> Graph {
    let mut rng = KeyedRng::new(5);
    let mut sample_ids =
        |limit| (0..3000).map(|_| rng.next_index(limit) as i64).collect::<Vec<_>>();
    let mut graph = Graph::homogeneous(sample_ids(190), sample_ids(200), Some(200)).unwrap();
    graph.set_feature(FeatureOwner::Edges(0), "w", Array::from(sample_ids(4))).unwrap();
    Graph { force_wide_index, ..graph }
}

#[test]
fn test_64_bit_index_gives_same_samples_as_32_bit_index() {
    let narrow = create_weighted_graph(false);
    let wide = create_weighted_graph(true);
    let nodes = Ids::from(Vec::from_iter(0..200_i64));
    for prob in [None, Some("w".to_owned())] {
        for bias in [None, Some(Node2VecBias { p: 0.3, q: 3.0 })] {
            let options = WalkOptions {
                length: Some(12),
                prob: prob.clone(),
                bias,
                return_eids: true,
                ..Default::default()
            };
            let sample_walks =
                |graph| Walker::new(graph, &options)?.sample_walks(&nodes, 1, Part::FULL);
            assert_eq!(sample_walks(&narrow).unwrap(), sample_walks(&wide).unwrap());
        }
        let options = SampleOptions { prob, ..Default::default() };
        let sampler = NeighborSampler::new(vec![Fanout::All(Some(3)); 2], options);
        let sample_blocks = |graph| sampler.sample_blocks(graph, &[nodes.slice(0..9)], 1).unwrap();
        assert_eq!(sample_blocks(&narrow), sample_blocks(&wide));
    }
    assert_eq!(2 * narrow.index_bytes(), wide.index_bytes());
}
