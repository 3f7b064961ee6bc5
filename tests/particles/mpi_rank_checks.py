"""Run by each rank under mpiexec: collective results must equal single-process results."""

import sys
from pathlib import Path

import pytest
from factories import assert_fields_equal
from mpi4py import MPI
from numpy.testing import assert_array_equal

import shardmill as sm

comm = MPI.COMM_WORLD
directory = Path(sys.argv[1])
rank = comm.rank
rank_count = comm.size


def get_bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


snap = sm.open_snapshot(directory / "valid", comm=comm)
local_snap = sm.open_snapshot(directory / "valid")
assert snap.counts == local_snap.counts
for method, read_options in [("curve", {}), ("grid", {"readers": 2, "buffer_bytes": 100_000})]:
    domains = sm.decompose(snap, rank_count, method=method, comm=comm, **read_options)
    expected = sm.decompose(local_snap, rank_count, method=method)
    assert_fields_equal(domains.counts_by_type, expected.counts_by_type)
    for domain_index, ptype, ghost in [(rank, 1, 0), (rank, 4, 0.4), (0, 0, 0.1)]:
        assert_fields_equal(
            domains.load(domain_index, ptype, ghost=ghost),
            expected.load(domain_index, ptype, ghost=ghost),
        )

large = sm.open_snapshot(directory / "large", comm=comm)
initial_bytes_read = get_bytes_read()
sm.decompose(large, rank_count, method="grid", comm=comm).load(rank, 1, "position")
assert get_bytes_read() - initial_bytes_read == pytest.approx(
    2 * 24 * large.counts[1] / rank_count, rel=0.1
)

expected = sm.find_groups(local_snap, min_size=2)
expected.save(directory / f"single-{rank}.hdf5")
for limit in (None, 400_000):
    groups = sm.find_groups(snap, min_size=2, comm=comm, memory_limit=limit)
    assert_array_equal(groups.centres, expected.centres)
    assert_array_equal(groups.member_ids(0), expected.member_ids(0))
    groups.save(directory / "distributed.hdf5")
    assert (directory / "distributed.hdf5").read_bytes() == (
        directory / f"single-{rank}.hdf5"
    ).read_bytes()

hydro_path = Path(__file__).parents[1] / "data/particles/hydro"
for path, options in [
    (hydro_path, {"min_size": 32}),
    (directory / "sparse", {"linking_length": 0.05, "min_size": 2}),
]:
    sm.find_groups(path, **options).save(directory / f"single-{rank}.hdf5")
    for limit in (None, 500_000):
        sm.find_groups(path, comm=comm, memory_limit=limit, **options).save(
            directory / "distributed.hdf5"
        )
        assert (directory / "distributed.hdf5").read_bytes() == (
            directory / f"single-{rank}.hdf5"
        ).read_bytes()
assert sm.open_snapshot(directory / f"valid.{rank % 3}.hdf5", comm=comm).counts == local_snap.counts

with pytest.raises(sm.DataError, match="row 499"):
    sm.find_groups(directory / "invalid", comm=comm)
with pytest.raises(FileNotFoundError):
    groups.save(directory / "missing/groups.hdf5")
if rank_count > 1:
    with pytest.raises(ValueError, match="the same call"):
        domains.load(rank, 1, ghost=rank)
    # The two runs have equal headers and sizes.
    path = directory / f"run{rank % 2}.hdf5"
    for call in [
        lambda: sm.open_snapshot(path, comm=comm),
        lambda: sm.find_groups(path, comm=comm),
        lambda: sm.find_groups(sm.open_snapshot(path), comm=comm),
        lambda: sm.decompose(sm.open_snapshot(path), rank_count, comm=comm),
    ]:
        with pytest.raises(ValueError, match=r"run0\.hdf5.*rank 1 has.*run1\.hdf5"):
            call()
    with pytest.raises(ValueError, match="the same call"):
        sm.find_groups(sm.open_snapshot(directory / "valid", period=10 + rank), comm=comm)
    with pytest.raises(FileNotFoundError):
        sm.open_snapshot(directory / ("missing" if rank == 1 else "valid"), comm=comm)
print("passed")
