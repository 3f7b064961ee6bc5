import gzip
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shardmill as sm
from row_checks import (
    assert_concatenation_equals,
    assert_split_invariant,
    capture_read_error,
    make_random_sparse,
    to_bits,
)


def generate_ranking_lines(query_count, seed=0, first_qid=1):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 12, query_count)
    qids = np.repeat(np.arange(first_qid, first_qid + query_count), sizes)
    return [
        f"{row % 3} qid:{qid} {row % 7}:{row}.5 {9 + row % 5}:1\n" for row, qid in enumerate(qids)
    ], sizes


def test_every_part_has_the_full_column_count(write_file):
    path = write_file("1 0:1|0 5:1|")
    assert [sm.read_rows(path, part=(part_index, 2)).X.shape for part_index in range(2)] == [
        (1, 6),
        (1, 6),
    ]


def test_rows_and_batches_are_identical_for_any_thread_count(tmp_path, set_threads):
    X = make_random_sparse(9000, 40)
    path = tmp_path / "data.libsvm"
    sm.write_rows(path, X, np.arange(9000))
    sizes = []
    for thread_count in (1, 2, 5):
        set_threads(thread_count)
        assert to_bits(assert_split_invariant(path, batch_bytes=[70_000]).X) == to_bits(X)
        sizes.append([len(batch) for batch in sm.scan_rows(path, batch_bytes=100_000)])
    assert sizes[0] == sizes[1] == sizes[2] and len(sizes[0]) == 10


def test_lines_longer_than_a_block_are_parsed(write_file):
    long_line = " ".join(f"{index}:{index}" for index in range(60_000))
    for name, compress in [("data.txt", bytes), ("data.gz", gzip.compress)]:
        rows = assert_split_invariant(
            write_file(compress(f"1 {long_line}\n0 1:1\n2 {long_line} {long_line}".encode()), name)
        )
        assert np.diff(rows.X.indptr).tolist() == [60_000, 1, 60_000]
        assert rows.X[2, 59_999] == 2 * 59_999


@pytest.mark.parametrize("seed", range(6))
def test_queries_are_not_split_at_file_boundaries(write_file, seed):
    lines, sizes = generate_ranking_lines(25, seed)
    rng = np.random.default_rng(seed)
    paths = []
    for file_index, file_lines in enumerate(
        np.split(np.array(lines), np.sort(rng.integers(0, len(lines), 8)))
    ):
        text = "".join(file_lines).encode() + b"# end\n" * (file_index % 2)
        paths.append(
            write_file(gzip.compress(text) if rng.random() < 0.4 else text, f"{file_index}.txt")
        )
    assert assert_split_invariant(paths, (2, 3, 9, 31, 200)).group.tolist() == sizes.tolist()


def test_qid_repeated_in_another_part_is_rejected(write_file):
    lines, _ = generate_ranking_lines(300)
    path = write_file("".join([*lines, "1 qid:2 1:1\n"]))
    assert capture_read_error(path, part=(0, 4), num_features=20).line == len(lines) + 1


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_error_reports_absolute_line_in_any_part(write_file, line_end, compress):
    lines = ["Title", "a,b"] + ["1,2.5", ""] * 150_000 + ["1,oops"] + ["1,2"] * 5 + ["1,worse"]
    source = sm.open_rows(
        [
            write_file("a,b|1,2", "first.csv"),
            write_file(compress(line_end.join(lines).encode()), "bad.csv"),
        ]
    )
    errors = []
    for part_index in range(3):
        try:
            sm.read_rows(source, part=(part_index, 3))
        except sm.DataError as error:
            errors.append((error.path[-7:], error.line, "oops" in str(error)))
    assert errors == [("bad.csv", 300_003, True)]


def test_batches_before_an_error_are_delivered(write_file, set_threads):
    path = write_file("1 1:1|" * 100_000 + "oops|" + "1 1:1|" * 100_000)
    for thread_count in (1, 4):
        set_threads(thread_count)
        delivered = []
        with pytest.raises(sm.DataError, match=":100001:"):
            delivered.extend(map(len, sm.scan_rows(path, num_features=2, batch_bytes=600_000)))
        assert delivered == [30_000] * 3


def test_open_scans_only_if_schema_is_unresolved(write_file):
    path = write_file("1 1:1|" * 10_000 + "oops")
    assert sm.open_rows(path, num_features=2).num_features == 2
    with pytest.raises(sm.DataError):
        sm.open_rows(path)


def test_like_applies_feature_count_index_base_and_classes(write_file):
    train = sm.open_rows(write_file("0,4 1:1 9:1", "train.txt"), index_base="auto", multilabel=True)
    rows = sm.read_rows(write_file("1 2:5", "valid.txt"), like=train)
    assert (rows.X.shape, rows.X.indices.tolist(), rows.label.shape) == ((1, 9), [1], (1, 5))
    assert capture_read_error(write_file("1 2:5|1 10:1", "wider.txt"), like=train).line == 2


def test_opened_source_pickles_and_detects_modified_file(write_file, monkeypatch):
    path = write_file("1 0:1|0 5:1|")
    monkeypatch.chdir(path.parent)
    source = pickle.loads(pickle.dumps(sm.open_rows(path.name)))
    monkeypatch.chdir("/")
    assert repr(source) == "RowSource('data.txt': libsvm, 6 features, label)"
    assert sm.read_rows(source, part=(1, 2)).label.tolist() == [0]
    with pytest.raises(ValueError, match="already open"):
        sm.read_rows(source, num_features=9)
    write_file("1 0:1|0 50:1|")
    assert "has changed" in str(capture_read_error(source))


class TestSidecars:
    @pytest.mark.parametrize("per_query", [False, True])
    @pytest.mark.parametrize("has_inline_qids", [False, True])
    def test_parts_read_matching_sidecar_ranges(self, write_file, per_query, has_inline_qids):
        paths = []
        weights = []
        margins = []
        groups = []
        for file_index, query_count in enumerate([9000, 7]):
            lines, sizes = generate_ranking_lines(
                query_count, file_index, first_qid=file_index * 10_000
            )
            lines = lines if has_inline_qids else [line.replace("qid:", "0:") for line in lines]
            paths.append(write_file("# rows|" + "".join(lines), f"{file_index}.txt"))
            file_weights = np.arange(query_count if per_query else len(lines)) + 0.5
            margins.append(np.arange(2 * len(lines)).reshape(-1, 2))
            np.savetxt(f"{paths[-1]}.weight", file_weights)
            np.savetxt(f"{paths[-1]}.init", margins[-1], "%d", delimiter="\t")
            if not has_inline_qids:
                np.savetxt(f"{paths[-1]}.query", sizes, "%d")
            weights.extend(np.repeat(file_weights, sizes) if per_query else file_weights)
            groups.extend(sizes)
        rows = assert_split_invariant(paths[0].parent, (2, 11), [50_000])
        assert (rows.weight.tolist(), rows.group.tolist()) == (weights, groups)
        np.testing.assert_array_equal(rows.base_margin, np.concatenate(margins))
        assert (rows.qid is not None) == has_inline_qids

    @pytest.mark.parametrize(
        ("suffix", "text"),
        [
            ("weight", "1|2"),
            ("weight", "1|2|3|4"),
            ("group", "2"),
            ("group", "2|2"),
            ("base_margin", "1|x|3"),
        ],
    )
    def test_mismatched_sidecar_error_has_its_path(self, write_file, suffix, text):
        path = write_file("1 1:1|0 1:2|1 1:3")
        sidecar = write_file(text, f"data.txt.{suffix}")
        assert capture_read_error(path).path == str(sidecar)
        assert len(sm.read_rows(path, sidecars=False)) == 3

    def test_sidecar_missing_for_one_file_is_rejected(self, write_file):
        write_file("1", "a.txt.weight")
        assert capture_read_error(
            [write_file("1 1:1", "a.txt"), write_file("1 1:1", "b.txt")]
        ).path.endswith("b.txt")


class ThreadCommunicator:
    """A communicator whose ranks are threads of one process."""

    def __init__(self, rank, shared_messages, barrier):
        self.rank = rank
        self.size = len(shared_messages)
        self.shared_messages = shared_messages
        self.barrier = barrier

    def all_gather(self, message):
        self.barrier.wait()
        self.shared_messages[self.rank] = message
        self.barrier.wait()
        return list(self.shared_messages)

    def all_to_all(self, messages):
        return [remote_messages[self.rank] for remote_messages in self.all_gather(messages)]


def run_on_ranks(rank_count, run_rank):
    shared_messages = [b""] * rank_count
    barrier = threading.Barrier(rank_count, timeout=30)
    with ThreadPoolExecutor(rank_count) as pool:
        futures = [
            pool.submit(run_rank, ThreadCommunicator(rank, shared_messages, barrier))
            for rank in range(rank_count)
        ]
    return [future.exception() or future.result() for future in futures]


@pytest.mark.parametrize("rank_count", [2, 5])
def test_distributed_scan_matches_single_process_read(write_file, rank_count):
    lines, _ = generate_ranking_lines(9000)
    lines = [line.replace("qid:", f"qid:{int(line.split()[1][4:]) % 7 + 1}0000") for line in lines]
    path = write_file("".join([*lines, "1 qid:5 99:1"]))
    write_file("".join(f"{weight}|" for weight in range(9001)), "data.txt.weight")
    parts = run_on_ranks(
        rank_count, lambda comm: sm.read_rows(path, part=(comm.rank, rank_count), comm=comm)
    )
    assert_concatenation_equals(parts, sm.read_rows(path))

    path = write_file("".join([*lines, lines[0]]), "repeated_qid.txt")
    errors = run_on_ranks(rank_count, lambda comm: sm.open_rows(path, comm=comm))
    assert [error.line for error in errors] == [len(lines) + 1] * rank_count
