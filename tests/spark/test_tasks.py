"""The scheduler-independent task logic, without Spark."""

import pickle
import subprocess
import sys

import numpy as np
from numpy.testing import assert_array_equal

import shardmill as sm
from shardmill._tasks.output import OutputCommitter
from shardmill._tasks.source import FileListing, PartitionedSource
from shardmill._tasks.text import TextPartWriter


def test_task_modules_do_not_import_pyspark():
    script = "import sys; from shardmill._tasks import source, systemds, text;"
    script += "assert 'pyspark' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_partitions_round_trip_through_committed_directory(tmp_path):
    X = np.arange(1.0, 61).reshape(20, 3)
    label = np.arange(20.0)
    sm.write_rows(tmp_path / "input.libsvm", X, label, index_base=1)
    listing = FileListing([[str(tmp_path / "input.libsvm")]])
    source = PartitionedSource(listing, {}, core_count=1, partition_count=3)
    source = pickle.loads(pickle.dumps(source))
    committer = OutputCommitter(str(tmp_path / "output"), overwrite=True)
    writer = TextPartWriter(
        ["label"], format="libsvm", compression=None, index_base=0, feature_names=None
    )
    staged_paths = [
        writer.write_partition(committer, index, source.read_partition(index)) for index in range(3)
    ]
    assert not committer.list_visible_entries()
    committer.commit(staged_paths)
    rows = sm.read_rows(tmp_path / "output")
    assert_array_equal(rows.X.toarray(), X)
    assert_array_equal(rows.label, label)
