"""MPI on localhost: MPICH through mpi4py, and Open MPI through the `mpi` cargo feature."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import shardmill as sm
from particles.factories import (
    make_particles,
    make_positions,
    write_hydro_snapshot,
    write_snapshot,
    write_sparse_hydro_snapshot,
)

MPICH = [Path(sys.executable).with_name("mpiexec"), "-launcher", "fork", "-hosts", "127.0.0.1"]
OPEN_MPI = [
    *("mpiexec.openmpi", "--oversubscribe", "--bind-to", "none"),
    *("--mca", "btl", "self,vader", "--mca", "pml", "ob1"),
    *("--mca", "oob_tcp_if_include", "lo", "--mca", "mpi_yield_when_idle", "1"),
]
LOCALHOST_ENVIRONMENT = {
    "UCX_TLS": "self,sm",
    "FI_PROVIDER": "shm",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}
COMMAND = [sys.executable, "-m", "shardmill"]


def launch_ranks(launcher, rank_count, *arguments):
    argv = [str(argument) for argument in [*launcher, "-n", rank_count, *arguments]]
    return subprocess.run(
        argv, capture_output=True, text=True, timeout=120, env=os.environ | LOCALHOST_ENVIRONMENT
    )


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("mpi")
    write_hydro_snapshot(directory / "valid", file_count=3, compression="gzip", shuffle=True)
    write_sparse_hydro_snapshot(directory / "sparse")
    for index in range(2):
        write_snapshot(
            directory / f"run{index}", {1: make_particles(make_positions(1000, seed=index))}
        )
    write_snapshot(directory / "large", {1: {"Coordinates": make_positions(100_000)}})
    invalid_fields = make_particles(make_positions(1000))
    invalid_fields["Coordinates"][-1] = np.nan
    write_snapshot(directory / "invalid", {1: invalid_fields}, file_count=2)
    return directory


@pytest.fixture(params=["mpi4py", pytest.param("cargo", marks=pytest.mark.extra)])
def run_mpi_command(request):
    """Returns a function that runs the command on `rank_count` ranks."""
    if request.param == "mpi4py":
        return lambda rank_count, *arguments: launch_ranks(MPICH, rank_count, *COMMAND, *arguments)
    binary = os.environ.get("SHARDMILL_MPI_COMMAND")
    assert binary, "set SHARDMILL_MPI_COMMAND to the command built with --features mpi"
    return lambda rank_count, *arguments: launch_ranks(OPEN_MPI, rank_count, binary, *arguments)


@pytest.mark.parametrize("rank_count", [1, 2, 3, 4])
def test_collective_calls_match_single_process(directory, rank_count):
    script = Path(__file__).with_name("mpi_rank_checks.py")
    result = launch_ranks(MPICH, rank_count, sys.executable, "-m", "mpi4py", script, directory)
    assert result.stdout.count("passed") == rank_count, result.stderr


@pytest.mark.parametrize("rank_count", [1, 2, 3, 4])
def test_commands_under_mpi_match_single_process(run_mpi_command, directory, tmp_path, rank_count):
    result = run_mpi_command(
        rank_count, "domains", directory / "valid", "--json", "--plot", tmp_path / "domains.png"
    )
    assert result.returncode == 0, result.stderr
    counts = [row["particles"] for row in json.loads(result.stdout)["domains"]]
    assert counts == sm.decompose(directory / "valid", rank_count).counts.tolist()
    result = run_mpi_command(
        rank_count, "groups", directory / "valid", "-o", tmp_path / "distributed.hdf5"
    )
    assert result.stdout.count("linking_length") == 1, result.stderr
    sm.find_groups(directory / "valid").save(tmp_path / "single.hdf5")
    assert (tmp_path / "distributed.hdf5").read_bytes() == (tmp_path / "single.hdf5").read_bytes()


def test_error_on_one_rank_stops_all_with_one_message(run_mpi_command, directory, tmp_path):
    result = run_mpi_command(3, "groups", directory / "invalid", "-o", tmp_path / "groups.hdf5")
    assert (result.returncode, result.stderr.count("invalid.1.hdf5: row 499")) == (1, 1), (
        result.stderr
    )
    assert not list(tmp_path.iterdir())


def test_launcher_rank_count_mismatch_is_rejected(run_command, directory):
    environment = (
        os.environ | LOCALHOST_ENVIRONMENT | {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"}
    )
    result = run_command("domains", directory / "valid", status=2, env=environment)
    assert "started 4 processes, but MPI sees 1" in result.stderr and not result.stdout


def test_missing_mpi4py_error_names_the_extra(directory, tmp_path):
    script = (
        "import sys; sys.modules['mpi4py'] = None; import shardmill.__main__ as m; exit(m.main())"
    )
    result = launch_ranks(MPICH, 2, sys.executable, "-c", script, "domains", directory / "valid")
    assert result.returncode != 0 and result.stderr.count("pip install 'shardmill[mpi]'") == 1


def test_slurm_batch_script_runs_as_single_process(run_command, directory):
    result = run_command(
        "domains", directory / "valid", "--json", env=os.environ | {"SLURM_NTASKS": "4"}
    )
    assert len(json.loads(result.stdout)["domains"]) == 1
