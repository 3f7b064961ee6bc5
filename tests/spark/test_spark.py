"""The data source and the block matrix, in local mode and with executor processes."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import shardmill as sm

pytestmark = pytest.mark.extra

#: Two threads, and two attempts for each task.
LOCAL_MASTER = "local[2,2]"
#: Two executor processes.
CLUSTER_MASTER = "local-cluster[2,1,1024]"
ON_LOCAL_MASTER = pytest.mark.parametrize("spark", [LOCAL_MASTER], indirect=True)


@pytest.fixture(scope="module")
def spark(request, tmp_path_factory):
    from pyspark.sql import SparkSession

    import shardmill.spark

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_SCALA_VERSION", "2.13")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        session = (
            SparkSession.builder.master(request.param)
            .config("spark.driver.host", "127.0.0.1")
            .config("spark.driver.bindAddress", "127.0.0.1")
            .config("spark.ui.enabled", "false")
            .config("spark.sql.shuffle.partitions", "2")
            .config("spark.sql.warehouse.dir", str(tmp_path_factory.mktemp("warehouse")))
            .config("spark.executorEnv.PYTHONPATH", os.environ.get("PYTHONPATH", ""))
            .getOrCreate()
        )
        shardmill.spark.register(session)
        yield session
        session.stop()


@pytest.fixture(scope="module")
def libsvm_data(tmp_path_factory):
    """A LibSVM file, its features and its labels."""
    X = sp.csr_array(sp.random(2500, 30, 0.3, random_state=np.random.default_rng(0)))
    label = (X @ np.linspace(-1, 1, 30) > 0).astype(float)
    path = tmp_path_factory.mktemp("rows") / "train.libsvm"
    sm.write_rows(path, X, label, index_base=1)
    return str(path), X, label


def collect_matrix(frame, column="features"):
    return np.array([row[0].toArray() for row in frame.select(column).collect()])


def inject_task_failure(frame, failing_attempts=1):
    """Returns `frame` with a partition 1 that fails after it has yielded its rows."""

    def run_task(batches):
        from pyspark import TaskContext

        yield from batches
        if (
            TaskContext.get().partitionId() == 1
            and TaskContext.get().attemptNumber() < failing_attempts
        ):
            raise OSError("injected failure")

    return frame.mapInArrow(run_task, frame.schema)


@ON_LOCAL_MASTER
def test_data_source_matches_spark_libsvm_source_and_trains_mllib(spark, libsvm_data):
    from pyspark.ml.classification import LogisticRegression

    actual = spark.read.format("shardmill").option("numPartitions", 3).load(libsvm_data[0])
    expected = spark.read.format("libsvm").load(libsvm_data[0])
    assert (actual.dtypes, actual.collect()) == (expected.dtypes, expected.collect())
    assert actual.rdd.getNumPartitions() == 3
    assert LogisticRegression(maxIter=5).fit(actual.cache()).summary.accuracy > 0.95


@ON_LOCAL_MASTER
def test_data_source_applies_options_and_round_trips_weights_and_qids(spark, tmp_path):
    (tmp_path / "a").write_text("1:2.5 qid:7 0:1\n0:1 qid:8 2:3\n")
    reader = spark.read.format("shardmill").options(numFeatures=4, index_base=0, vectorType="dense")
    frame = reader.load(f"file://{tmp_path}/a")
    actual = [(row.label, list(row.features), row.weight, row.qid) for row in frame.collect()]
    assert actual == [(1, [1, 0, 0, 0], 2.5, 7), (0, [0, 0, 3, 0], 1, 8)]
    frame.write.format("shardmill").option("format", "csv").mode("append").save(str(tmp_path / "b"))
    assert sm.read_rows(tmp_path / "b").X.tolist() == [
        [1, 2.5, 7, 1, 0, 0, 0],
        [0, 1, 8, 0, 0, 3, 0],
    ]
    with pytest.raises(Exception, match="unknown option 'numfeature'"):
        spark.read.format("shardmill").option("numFeature", 4).load(str(tmp_path / "a"))


def create_files(root, *names):
    """Writes one LibSVM row to each file, with the file's index as its label."""
    for index, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{index} 1:0 2:{index + 1}\n")


def assert_loads_as_libsvm(spark, path, **options):
    def load(format):
        frame = spark.read.format(format).options(**options).load(path)
        rows = sorted(frame.collect(), key=lambda row: row.label)
        return frame.dtypes, frame.schema["features"].metadata, rows

    assert load("shardmill") == load("libsvm")


@ON_LOCAL_MASTER
def test_file_listing_and_partition_columns_match_spark(spark, tmp_path):
    create_files(tmp_path / "flat", "a", "b", "sub/c", "_d", ".e", "f._COPYING_")
    assert_loads_as_libsvm(spark, f"{tmp_path}/flat", numFeatures=0)
    assert_loads_as_libsvm(
        spark, f"{tmp_path}/flat", recursiveFileLookup=True, pathGlobFilter="[ac]"
    )
    create_files(
        tmp_path / "typed",
        "a=1/b=1/c=2020-01-02/d=x%3Ay+/e=007/_f=1/g=2020-01-02 03%3A04%3A05/h=1/i=1e3/"
        "j=__HIVE_DEFAULT_PARTITION__/k=3000000000/rows",
        "a=3000000000/b=1.5/c=2020-01-03/d=1/e=__HIVE_DEFAULT_PARTITION__/_f=2/g=2020-01-02/"
        "h=99999999999999999999/i=NaN/j=__HIVE_DEFAULT_PARTITION__/k=1.5/sub/rows",
        "outside",
    )
    assert_loads_as_libsvm(spark, f"{tmp_path}/typed")
    create_files(tmp_path / "days", "day=1/a", "day=1/b", "day=2/a", "day=3/a")
    (tmp_path / "days/day=2/a").write_text("")
    assert_loads_as_libsvm(spark, f"{tmp_path}/days/day={{1,2}}", basePath=f"{tmp_path}/days")
    create_files(tmp_path / "days", "other/a")
    with pytest.raises(Exception, match="conflicting directory structures"):
        spark.read.format("shardmill").load(f"{tmp_path}/days")


@ON_LOCAL_MASTER
def test_glob_expansion_matches_spark(spark, tmp_path):
    from shardmill.spark._partitions import discover_partitions
    from shardmill.spark._paths import expand_glob

    names = ["a b/f", "a%20b/f", "x[1]/f", "x1/f", "x2/f", "x2/sub/g", "q?r#s/f", "p;q/f", "top"]
    create_files(tmp_path, *names, "day=1/f", "day=2/f")
    patterns = ["a%20b", "a b", "x[1]", r"x\[1\]", r"q\?r#s", "p;q", "x{1,2}", "{top,x{1,2/sub}}"]
    patterns += ["x[^1]", "x[!2-3]", "x?/*", "**/f", "day=*", "day=1", "x2/../x1"]
    for uri in (f"file://{tmp_path}/{pattern}" for pattern in patterns):
        frame = spark.read.format("libsvm").option("numFeatures", 2).load(uri)
        listing = discover_partitions(expand_glob(uri, "file:///"), "UTC")
        (paths,) = listing.file_groups
        labels = sorted(float(Path(path).read_text().split()[0]) for path in paths)
        assert labels == sorted(row.label for row in frame.collect()), uri


@ON_LOCAL_MASTER
def test_non_local_file_system_is_rejected(spark, libsvm_data, tmp_path, monkeypatch):
    from shardmill.spark import BlockMatrix

    monkeypatch.chdir(tmp_path)
    matrix = BlockMatrix.read(spark, f"file://localhost{libsvm_data[0]}")
    for uri in ["dbfs:/mnt/out", "hdfs:/out", "s3a://bucket/out", "file://host/out", "file:out"]:
        with pytest.raises(ValueError, match=r"unsupported|absolute"):
            matrix.write(uri, "libsvm")
        with pytest.raises(ValueError, match=r"unsupported|absolute"):
            BlockMatrix.read(spark, uri)
    writer = matrix.to_vectors().write.format("shardmill").mode("append")
    with pytest.raises(Exception, match="unsupported scheme 'dbfs'"):
        writer.save("dbfs:/mnt/out")
    with pytest.raises(Exception, match="unsupported scheme 'hdfs'"):
        spark.read.format("shardmill").load("hdfs:/in")
    spark.conf.set("fs.defaultFS", "hdfs:///")
    try:
        with pytest.raises(ValueError, match=r"fs\.defaultFS"):
            matrix.write(tmp_path / "out", "libsvm")
    finally:
        spark.conf.unset("fs.defaultFS")
    assert not list(tmp_path.iterdir())
    writer.save(f"file://localhost{tmp_path}/a%20b")
    assert len(sm.read_rows(tmp_path / "a%20b")) == 2500


@ON_LOCAL_MASTER
def test_query_sidecars_become_qids_for_any_partition_count(spark, tmp_path):
    sizes = [3, 1, 40, 6]
    for day in (1, 2):
        (tmp_path / f"day={day}").mkdir()
        (tmp_path / f"day={day}/rows").write_text("1 1:1\n" * sum(sizes))
        (tmp_path / f"day={day}/rows.query").write_text("".join(f"{size}\n" for size in sizes))
    expected = [(qid, 1 + qid // 4) for qid in np.repeat(range(8), 2 * sizes)]
    for count in (1, 5):
        frame = spark.read.format("shardmill").option("numPartitions", count).load(str(tmp_path))
        assert [(row.qid, row.day) for row in frame.collect()] == expected


@ON_LOCAL_MASTER
def test_names_and_categories_propagate_to_mllib_metadata_and_output(spark, tmp_path):
    from pyspark.ml.feature import IndexToString

    from shardmill.spark import BlockMatrix

    for day, rows in enumerate(["yes,red,1\nno,green,0\n", "yes,blue,3\n"]):
        (tmp_path / f"in/day={day}").mkdir(parents=True)
        (tmp_path / f"in/day={day}/rows.csv").write_text("y,color,size\n" + rows)
    reader = spark.read.format("shardmill").options(labelColumn="y", categoricalColumns="y,color")
    frame = reader.option("vectorType", "sparse").load(f"{tmp_path}/in")
    assert frame.schema["features"].metadata["ml_attr"]["attrs"] == {
        "nominal": [{"idx": 0, "name": "color", "vals": ["blue", "green", "red"]}],
        "numeric": [{"idx": 1, "name": "size"}],
    }
    decoded = IndexToString(inputCol="label", outputCol="y").transform(frame)
    assert [row.y for row in decoded.collect()] == ["yes", "no", "yes"]
    writer = frame.drop("day").write.format("shardmill").option("format", "csv")
    writer.mode("append").save(f"{tmp_path}/out")
    rows = sm.read_rows(tmp_path / "out", label_column="label")
    assert (rows.names, rows.X.tolist()) == (["color", "size"], [[2, 1], [1, 0], [0, 3]])
    swept = BlockMatrix.from_vectors(frame).sweep("/", "sum").to_vectors()
    assert list(swept.schema["features"].metadata["ml_attr"]["attrs"]) == ["numeric"]
    matrix = BlockMatrix.read(spark, tmp_path / "in", categorical_columns=["y", "color"])
    with pytest.raises(ValueError, match="categorical features"):
        matrix.sweep("standardize")


@ON_LOCAL_MASTER
def test_large_integers_are_preserved_or_rejected(spark, tmp_path):
    (tmp_path / "ids.csv").write_text(f"id,x\n{2**53 + 1},1\n")
    with pytest.raises(Exception, match="cannot represent the integer"):
        spark.read.format("shardmill").load(str(tmp_path / "ids.csv")).collect()
    (tmp_path / "in").write_text(f"1 qid:{2**64 - 1} 1:1 3:1 1:2\n0 qid:{2**53 + 1} 2:1\n")
    frame = spark.read.format("shardmill").load(f"{tmp_path}/in")
    assert collect_matrix(frame).tolist() == [[3, 0, 1], [0, 1, 0]]
    frame.write.format("shardmill").mode("append").save(f"{tmp_path}/out")
    assert sm.read_rows(tmp_path / "out").qid.tolist() == [2**64 - 1, 2**53 + 1]
    relabeled = frame.selectExpr(f"{2**53 + 1} as label", "features")
    with pytest.raises(Exception, match="float64 cannot represent; cast the column"):
        relabeled.write.format("shardmill").mode("append").save(f"{tmp_path}/out")


@ON_LOCAL_MASTER
def test_overwriting_the_source_directory_keeps_every_row(spark, tmp_path):
    create_files(tmp_path, "part-0", "part-1")
    frame = spark.read.format("shardmill").load(str(tmp_path))
    frame.write.format("shardmill").mode("overwrite").save(str(tmp_path))
    assert sm.read_rows(tmp_path, index_base=1).X.toarray().tolist() == [[0, 1], [0, 2]]


@ON_LOCAL_MASTER
@pytest.mark.parametrize("format", ["libsvm", "csv", "binary"])
def test_failed_commit_restores_previous_output_or_makes_reads_fail(
    spark, tmp_path, monkeypatch, format
):
    from shardmill._tasks.output import OutputCommitter
    from shardmill.spark import BlockMatrix

    source = tmp_path / "X.npy"
    output = tmp_path / "out"
    X = np.arange(1.0, 9).reshape(4, 2)
    np.save(source, X)
    matrix = BlockMatrix.read(spark, source, num_partitions=2)
    matrix.write(output, format, index_base=0)
    previous_contents = {path: path.read_bytes() for path in output.iterdir()}
    rename = Path.rename

    def commit_with_failures(failing_calls):
        committer = OutputCommitter(str(output), overwrite=True)
        call_indices = iter(range(100))
        files = [committer.create_attempt_path(str(index)) for index in range(2)]
        for file in files:
            file.write_text("1 1:1\n")

        def rename_or_fail(path, target):
            if next(call_indices) in failing_calls:
                raise OSError("injected failure")
            return rename(path, target)

        with monkeypatch.context() as patch, pytest.raises(OSError, match="injected"):
            patch.setattr(Path, "rename", rename_or_fail)
            committer.commit(files)
        committer.remove_staging_directory()

    for call_index in range(5):
        commit_with_failures([call_index])
        assert {path: path.read_bytes() for path in output.iterdir()} == previous_contents
        assert_array_equal(sp.csr_array(sm.read_matrix(output)).toarray(), X)

    # The rollback fails too, which leaves the same state as a killed process.
    commit_with_failures(range(2, 100))
    for read in (sm.read_rows, sm.read_matrix, lambda path: sm.read_rows(path, part=(0, 9))):
        with pytest.raises(sm.DataError):
            read(output)
    with pytest.raises(Exception, match="incomplete set of parts"):
        spark.read.format("shardmill").load(str(output))
    with pytest.raises(Exception, match="part-incomplete-commit"):
        spark.read.text(str(output)).collect()
    matrix.write(output, format, overwrite=True, index_base=0)
    assert_array_equal(sp.csr_array(sm.read_matrix(output)).toarray(), X)


@ON_LOCAL_MASTER
def test_failed_job_preserves_previous_parts(spark, libsvm_data, tmp_path):
    frame = spark.read.format("shardmill").option("numPartitions", 2).load(libsvm_data[0])
    (tmp_path / "part-old").write_text("1 1:1\n")
    with pytest.raises(Exception, match="injected failure"):
        inject_task_failure(frame, 99).write.format("shardmill").mode("overwrite").save(
            str(tmp_path)
        )
    assert [path.name for path in tmp_path.glob("[!_]*")] == ["part-old"]
    assert not (tmp_path / "_SUCCESS").exists()


@ON_LOCAL_MASTER
def test_distributed_sweeps_match_local_sweeps(spark, libsvm_data):
    from shardmill.spark import BlockMatrix

    path, X, label = libsvm_data
    matrix = BlockMatrix.read(spark, path, num_partitions=3)
    chained = matrix.sweep("/", "sum").sweep("-", "uarmean").to_vectors()
    assert_array_equal(collect_matrix(chained), sm.sweep(sm.sweep(X, "/", "sum"), "-", "uarmean"))
    assert [row.label for row in chained.select("label").collect()] == label.tolist()
    standardized = collect_matrix(matrix.sweep("standardize").to_vectors())
    assert_array_equal(standardized, sm.standardize(X))
    # More partitions than the merge fan-in, and an aggregate that depends on their order.
    many_partitions = BlockMatrix.read(spark, path, num_partitions=33).sweep(
        "*", "argmax", axis=None
    )
    assert (
        many_partitions._pipeline.steps[0].sweep.apply(np.ones((1, 30)))[0, 0]
        == X.toarray().argmax()
    )


@ON_LOCAL_MASTER
def test_from_vectors_accepts_mixed_dense_and_sparse_vectors(spark):
    from pyspark.ml.linalg import Vectors

    from shardmill.spark import BlockMatrix

    rows = [
        ("a", Vectors.sparse(2, [1], [4.0])),
        ("b", Vectors.dense(0, 0)),
        ("c", Vectors.dense(1, 3)),
    ]
    frame = spark.createDataFrame(rows, ["name", "v"]).coalesce(1)
    for sparse, zero_row_value in [(None, 0), (False, np.nan)]:
        swept = BlockMatrix.from_vectors(frame, "v", sparse=sparse).sweep("/", "sum").to_vectors()
        assert_array_equal(
            collect_matrix(swept, "v"), [[0, 1], [zero_row_value, zero_row_value], [0.25, 0.75]]
        )
        assert swept.columns == ["name", "v"]


@ON_LOCAL_MASTER
def test_binary_write_with_empty_partition_preserves_row_offsets(spark, tmp_path):
    from pyspark.ml.linalg import Vectors

    from shardmill.spark import BlockMatrix

    rows = [(k, Vectors.dense(k, 1)) for k in range(6)]
    frame = spark.sparkContext.parallelize(rows, 3).toDF(["k", "features"])
    with pytest.warns(UserWarning, match=r"\['k'\].*features_only"):
        BlockMatrix.from_vectors(frame.filter("k < 2 or k > 3")).write(tmp_path / "blocks")
    assert_array_equal(sm.read_matrix(tmp_path / "blocks"), [[0, 1], [1, 1], [4, 1], [5, 1]])


@pytest.mark.parametrize("spark", [LOCAL_MASTER, CLUSTER_MASTER], indirect=True)
def test_retried_task_neither_loses_nor_duplicates_rows(spark, libsvm_data, tmp_path):
    from shardmill.spark import BlockMatrix

    path, X, label = libsvm_data
    frame = inject_task_failure(
        spark.read.format("shardmill").option("numPartitions", 3).load(path)
    )
    (tmp_path / "rows").mkdir()
    (tmp_path / "rows/part-old").write_text("1 1:1\n")
    frame.write.format("shardmill").mode("overwrite").save(str(tmp_path / "rows"))
    rows = sm.read_rows(tmp_path / "rows", index_base=1, dtype="float64")
    assert ((rows.X != X).nnz, rows.label.tolist()) == (0, label.tolist())
    assert [path.name for path in (tmp_path / "rows").glob("_*")] == ["_SUCCESS"]

    swept = BlockMatrix.from_vectors(frame).sweep("/", "sum", axis=0)
    swept.write(tmp_path / "blocks", features_only=True)
    expected = sm.sweep(X, "/", "sum", axis=0).toarray()
    assert_array_equal(sm.read_matrix(tmp_path / "blocks").toarray(), expected)


@pytest.mark.parametrize("spark", [LOCAL_MASTER, CLUSTER_MASTER], indirect=True)
def test_systemds_binary_blocks_round_trip(spark, test_data, tmp_path):
    from shardmill.spark import BlockMatrix

    source = test_data / "matrix/dense.bin"
    swept = BlockMatrix.read(spark, source, num_partitions=3).sweep("/", "uark+")
    swept.write(tmp_path / "Y")
    expected = sm.sweep(sm.read_matrix(source), "/", "sum")
    assert_array_equal(sm.read_matrix(tmp_path / "Y"), expected)
    assert_array_equal(
        collect_matrix(spark.read.format("shardmill").load(str(tmp_path / "Y"))), expected
    )
    with pytest.raises(FileExistsError, match="overwrite"):
        swept.write(tmp_path / "Y")
