"""Process-level behavior: imports, threads, forks and signals."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import shardmill as sm


def run_python(code, **variables):
    environment = dict(os.environ)
    environment.pop("SHARDMILL_NUM_THREADS", None)
    environment |= variables
    return subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip()


@pytest.fixture
def path(tmp_path):
    (tmp_path / "rows.txt").write_text("1 1:0.5 2:1\n" * 100_000)
    return tmp_path / "rows.txt"


def test_importing_loads_no_optional_package():
    print_loaded = "print(sorted(set(sys.modules) & set(%r.split())))"
    assert run_python("import shardmill, sys;" + print_loaded % "numpy") == "[]"
    optional = "scipy ml_dtypes xgboost torch torch_geometric mpi4py pyspark pandas"
    assert run_python("from shardmill import *; import sys;" + print_loaded % optional) == "[]"


def test_default_thread_count_follows_environment():
    print_count = "import shardmill; print(shardmill.num_threads())"
    assert run_python(print_count, SHARDMILL_NUM_THREADS="5") == "5"
    assert (
        run_python(
            "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);" + print_count
        )
        == "1"
    )
    assert run_python(print_count, OMPI_COMM_WORLD_LOCAL_SIZE=str(os.cpu_count())) == "1"
    with pytest.raises(ValueError, match="1 to"):
        sm.set_num_threads(0)


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_subprocess_reads_after_parent_starts_thread_pool(path, set_threads, start_method):
    set_threads(2)
    source = sm.open_rows(path)
    with multiprocessing.get_context(start_method).Pool(2) as pool:
        parts = [
            pool.apply_async(sm.read_rows, [source], {"part": (index, 2)}) for index in range(2)
        ]
        assert [len(part.get(60)) for part in parts] == [50_000, 50_000]


def test_python_threads_share_the_pool(path):
    with ThreadPoolExecutor(6) as pool:
        assert list(map(len, pool.map(sm.read_rows, [path] * 24))) == [100_000] * 24


def test_data_error_pickle_preserves_position():
    error = pickle.loads(pickle.dumps(sm.DataError("bad", "a.txt", 3)))
    assert (str(error), error.path, error.line, error.offset) == ("bad", "a.txt", 3, None)


@pytest.mark.parametrize("interface", ["python", "command"])
def test_sigint_cancels_call_and_leaves_no_file(tmp_path, interface):
    target = tmp_path / "out.txt"
    arguments = {
        "python": ["-c", "import shardmill; shardmill.read_rows('-')"],
        "command": ["-m", "shardmill", "convert", "-", target],
    }[interface]
    with subprocess.Popen(
        [sys.executable, *arguments], stdin=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        # This exceeds the pipe's capacity, so the write returns only after reading has started.
        process.stdin.write(b"1 1:1\n" * 100_000)
        process.stdin.flush()
        time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        process.wait(10)
        message = process.stderr.read()
    assert process.returncode in (130, -signal.SIGINT)
    assert message.endswith(b"KeyboardInterrupt\n") if interface == "python" else not message
    assert not list(tmp_path.iterdir())


def test_command_exits_silently_on_broken_pipe(path):
    argv = [sys.executable, "-m", "shardmill", "convert", path, "-"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"1 1:0.5 2:1\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
