//! Compares every search with brute force at each SIMD level, on clustered, coincident and tied points.

use proptest::collection::vec;
use proptest::prelude::*;
use shardmill_core::simd;

use super::{NeighborEdges, friends_of_friends, knn_edges, radius_edges};
use crate::space::{Point, Points, Space};

fn compute_squared_distance(space: Space, a: Point, b: Point) -> f64 {
    let a = space.wrap(a);
    let b = space.wrap(b);
    let difference = |axis: usize| (a[axis] - b[axis]).abs();
    (0..3).map(|axis| difference(axis).min(space.period[axis] - difference(axis)).powi(2)).sum()
}

/// The (squared distance, index) of every other point, nearest first.
fn rank_neighbors(points: &[Point], space: Space, point: usize) -> Vec<(f64, i64)> {
    let others = (0..points.len()).filter(|&other| other != point);
    let mut neighbors: Vec<_> = others
        .map(|other| (compute_squared_distance(space, points[point], points[other]), other as i64))
        .collect();
    neighbors.sort_by(|a, b| a.partial_cmp(b).unwrap());
    neighbors
}

fn list_edges(edges: &NeighborEdges) -> Vec<(i64, i64, f64)> {
    (0..edges.sources.len())
        .map(|edge| (edges.targets[edge], edges.sources[edge], edges.distances.at(edge)))
        .collect()
}

fn points_strategy() -> impl Strategy<Value = Vec<Point>> {
    let lattice = [-1..10, -1..10, 0..4].prop_map(|cell| cell.map(f64::from));
    let cluster = [-0.01..0.01, 3.0..3.001, 0.0..1e-9];
    vec(prop_oneof![lattice, cluster, [0.0..8.0, 0.0..8.0, 0.0..8.0], Just([8.0; 3])], 0..600)
}

fn space_strategy() -> impl Strategy<Value = Space> {
    prop::sample::select(&[[0.0; 3], [8.0; 3], [8.0, 0.0, 2.5]])
        .prop_map(|sides| Space::periodic(sides).unwrap())
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn test_searches_equal_brute_force(
        points in points_strategy(),
        space in space_strategy(),
        length in prop_oneof![Just(0.0), Just(1.0), 0.0..0.002, 0.0..1.5, Just(6.0)],
        k in 1..40_usize,
    ) {
        let mut expected_knn = Vec::new();
        let mut expected_radius = Vec::new();
        let mut friends = vec![Vec::new(); points.len()];
        for (point, friends) in friends.iter_mut().enumerate() {
            for (rank, (squared_distance, other)) in rank_neighbors(&points, space, point).into_iter().enumerate() {
                let edge = (point as i64, other, squared_distance.sqrt());
                expected_knn.extend((rank < k).then_some(edge));
                expected_radius.extend((squared_distance <= length * length).then_some(edge));
                friends.extend((squared_distance <= length * length).then_some(other as usize));
            }
        }
        let mut labels = vec![-1; points.len()];
let mut group_count = 0;
        for first in 0..points.len() {
            let mut stack = vec![first];
            group_count += i64::from(labels[first] < 0);
            while let Some(point) = stack.pop() {
                if labels[point] < 0 {
                    labels[point] = group_count - 1;
                    stack.extend(&friends[point]);
                }
            }
        }
        let points = Points::F64(&points);
        expected_radius.sort_by_key(|edge| (edge.0, edge.1));
        simd::run_at_each_level(|| {
            assert_eq!(friends_of_friends(points, length, space).unwrap(), labels);
            assert_eq!(list_edges(&knn_edges(points, k, space).unwrap()), expected_knn);
            let mut actual_radius = list_edges(&radius_edges(points, length, space).unwrap());
            actual_radius.sort_by_key(|edge| (edge.0, edge.1));
            assert_eq!(actual_radius, expected_radius);
        });
    }
}

#[test]
fn test_tree_over_all_float_scales_does_not_overflow_stack() {
    let line = (0..40_000).map(|step| [0.5_f64.powi(step % 1070), 0.0, 0.0]);
    let points: Vec<_> = line.collect();
    let labels = friends_of_friends(Points::F64(&points), 0.2, Space::OPEN).unwrap();
    assert_eq!(labels[..5], [0, 1, 2, 2, 2]);
}
