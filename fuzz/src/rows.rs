//! Text formats. The first byte of the input selects the options.

use std::path::Path;

use shardmill_core::{DType, Error, Part, Result};
use shardmill_graph::Graph;
use shardmill_graph::dgl::GraphSize;
use shardmill_graph::edge_list::{EdgeList, EdgeListOptions, read_edge_lists};
use shardmill_matrix::reshape::stack_rows;
use shardmill_rows::{
    IndexBase, ReadOptions, Rows, SourcePaths, WriteOptions, open_rows, read_rows, write_rows,
};

use crate::checks::{ComparableMatrix, check_error, compare_simd_levels, write_temporary_file};

pub fn check_libsvm(bytes: &[u8]) {
    let Some((&flags, text)) = bytes.split_first() else { return };
    let (directory, path) =
        write_temporary_file(if flags & 8 == 0 { "a.libsvm" } else { "a.txt" }, text);
    let index_base = if flags & 2 == 0 { IndexBase::Zero } else { IndexBase::Auto };
    let mut options = create_options(flags);
    options.index_base = Some(index_base);
    options.multilabel = Some(flags & 4 != 0);
    let Some(rows) = compare_read_methods(&path, &options) else { return };

    let copy = directory.path().join("copy.libsvm");
    let feature_count = rows.x.shape().1 as u64;
    if matches!(rows.x, shardmill_core::Matrix::Sparse(_)) {
        write_rows(&copy, &Rows::new(rows.x.clone()), WriteOptions::default()).unwrap();
        let mut options = create_options(flags);
        options.num_features = Some(feature_count);
        assert_eq!(
            ComparableMatrix::new(&read_rows(&copy, &options, Part::FULL).unwrap().x),
            ComparableMatrix::new(&rows.x)
        );
    }
}

pub fn check_csv(bytes: &[u8]) {
    let Some((&flags, text)) = bytes.split_first() else { return };
    let (_directory, path) = write_temporary_file("a.csv", text);
    let select_column = |bit: u8, index: i64| (flags & bit != 0).then(|| index.into());
    let mut options = create_options(flags);
    options.label_column = select_column(2, 0).map(|column| vec![column]);
    options.categorical_columns = select_column(4, 1).map(|column| vec![column]);
    options.qid_column = select_column(8, -1);
    options.skip_empty_rows = Some(flags & 128 == 0);
    options.header = (flags & 16 != 0).then_some(flags & 32 != 0);
    if flags & 64 == 0 {
        compare_read_methods(&path, &options);
        return;
    }
    let lists = [EdgeList { relation: Graph::DEFAULT_ETYPE.map(String::from), path }];
    let table = options.to_csv_options();
    let mut options = EdgeListOptions::default();
    options.table = table;
    let get_edges =
        |graph: Graph| Ok((GraphSize::from(&graph), Vec::from_iter(graph.edges(0)?.dst.iter())));
    compare_simd_levels(|| get_edges(read_edge_lists(&lists, &options)?)).ok();
}

/// The input is appended to a file name. It is skipped if it names a file in another directory.
pub fn check_uri(bytes: &[u8]) {
    let (directory, path) = write_temporary_file("a", b"1,2,3\n4,5,6\n");
    let source =
        SourcePaths::from(&*format!("{}{}", path.display(), String::from_utf8_lossy(bytes)));
    let is_in_directory = |path: &std::path::PathBuf| path.parent() == Some(directory.path());
    if source.paths().iter().all(is_in_directory) {
        match read_rows(source, &ReadOptions::default(), Part::FULL) {
            Err(Error::Io { .. }) => {}
            result => drop(check_error(result)),
        }
    }
}

fn create_options(flags: u8) -> ReadOptions {
    let dtype = if flags & 1 == 0 { DType::F32 } else { DType::F64 };
    let mut options = ReadOptions::default();
    options.dtype = Some(dtype);
    options
}

/// A full read at every SIMD level must equal three parts that are read in small batches.
fn compare_read_methods(path: &Path, options: &ReadOptions) -> Option<Rows> {
    let read_full = || read_rows(path, options, Part::FULL);
    let to_comparable = |rows: Rows| {
        (ComparableMatrix::new(&rows.x), rows.label.as_ref().map(ComparableMatrix::new), rows.group)
    };
    let expected = compare_simd_levels(|| read_full().map(to_comparable));
    let batches = open_rows(path, options).and_then(|source| {
        let parts = Part::all(3).map(|part| source.scan(part, 64)).collect::<Result<Vec<_>>>()?;
        parts.into_iter().flatten().map(|rows| Ok(rows?.x)).collect::<Result<Vec<_>>>()
    });
    match (expected, check_error(batches)) {
        (Ok((x, ..)), Ok(batches)) if batches.is_empty() => assert_eq!(x.shape.0, 0),
        (Ok((x, ..)), Ok(batches)) => {
            assert_eq!(ComparableMatrix::new(&stack_rows(&batches).unwrap()), x)
        }
        (Err(_), Err(_)) => return None,
        (full, parts) => panic!("the full read gives {full:?}, and the parts {parts:?}"),
    }
    read_full().ok()
}

fn prepend_flags(seeds: &[(u8, &str)]) -> Vec<Vec<u8>> {
    seeds.iter().map(|(flags, text)| [&[*flags], text.as_bytes()].concat()).collect()
}

pub fn create_libsvm_seeds() -> Vec<Vec<u8>> {
    prepend_flags(&[
        (0, "1 0:0.5 3:-1.25e-03 7:123456.789012 # note\n-1 2:nan 1:inf 4\r\n+1\n"),
        (3, "2:0.5 qid:7 1:0.1234567890123456789 3000000000:1\n0:1 qid:7\n1:2 qid:8 2:7E+10\n"),
        (4, "\u{feff}0,3 1:1 2:2\n 4:1\n2 1:16777217\n"),
        (8, "1 0:1:0.5 1:7:2\n0 2:3:1e-40\n"),
    ])
}

pub fn create_csv_seeds() -> Vec<Vec<u8>> {
    prepend_flags(&[
        (0, "1.5,-2,3e-05\n4,,NA\n0.123456789012345678,1e+38,7\n"),
        (15, "y,kind,x,query\r\n1,\"a, \"\"b\"\"\",0.5,7\r\n0,\u{e9},2,7\r\n1,,3,8\r\n"),
        (1, "\u{feff}Survey\n\na;b\n1,5;2,25\n3;4\n"),
        (16, " 1  2\t3\n 4  5\t6\n"),
        (64, "source,target,w\nann,bob,0.5\nbob,\"c d\",1\n"),
        (64, "# edges\n0\t1\n1\t2\n2\t0\n"),
    ])
}

pub fn create_uri_seeds() -> Vec<Vec<u8>> {
    let uris = [
        "?format=csv&label_column=0&weight_column=1&delimiter=,#cache",
        "*?format=libsvm&indexing_mode=-1",
        ";#",
    ];
    uris.map(Vec::from).into()
}
