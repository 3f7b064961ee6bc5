# Sourced by the other scripts. Everything that they install stays inside the checkout.
# shellcheck shell=bash
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export PATH="$PWD/.venv/bin:$PATH"
export PYO3_PYTHON="$PWD/.venv/bin/python"
export DGLBACKEND=pytorch
dgl_python="$PWD/.envs/dgl/bin/python"
pyg_python="$PWD/.envs/pyg/bin/python"
torch_python="$PWD/.envs/torch/bin/python"

log_step() { printf '\n== %s\n' "$*"; }

# Installs dependency groups of pyproject.toml into .venv.
install_groups() {
    if [ ! -x .venv/bin/python ]; then
        "${PYTHON:-python3}" -m venv .venv
    fi
    python -m pip install --quiet 'pip>=25.1'
    local group groups=()
    for group in "$@"; do groups+=(--group "$group"); done
    python -m pip install --quiet "${groups[@]}"
}

# Builds the wheel into dist/ and installs it into .venv.
install_shardmill() {
    log_step "building the wheel"
    rm -f dist/shardmill-*.whl
    maturin build --release --locked --out dist
    install_wheel python
}

install_wheel() {
    "$1" -m pip install --quiet --no-deps --force-reinstall --root-user-action=ignore dist/shardmill-*.whl
}

# create_conda_environment NAME PACKAGE...: creates .envs/NAME, unless it is complete.
create_conda_environment() {
    local prefix="$PWD/.envs/$1"
    if [ ! -e "$prefix/complete" ]; then
        log_step "installing ${*:2}"
        command -v micromamba >/dev/null || { echo "this needs micromamba on the PATH" >&2; exit 1; }
        rm -rf "$prefix"
        micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge pip "${@:2}"
        touch "$prefix/complete"
    fi
}

# DGL imports only with an old torch and NumPy, so it has an environment of its own.
install_dgl() {
    create_conda_environment dgl python=3.11 dgl=2.3.0 'pytorch=2.3.1=cpu*' 'torchdata<0.10'
    "$dgl_python" -m pip install --quiet --root-user-action=ignore 'numpy<2' ml_dtypes pytest
    install_wheel "$dgl_python"
}

# install_extra torch|pyg: installs the wheel with that extra into .envs/EXTRA, as a user would
# (6 GB each). Python 3.14 starts DataLoader workers by forkserver.
install_extra() {
    create_conda_environment "$1" python=3.14
    local python="$PWD/.envs/$1/bin/python" wheels=(dist/shardmill-*.whl)
    "$python" -m pip install --quiet --no-compile --root-user-action=ignore \
        "${wheels[0]}[$1]" lightning accelerate pytest
    install_wheel "$python"
}

# The tests' own mpicc in .venv is MPICH's; the mpi feature is tested against Open MPI.
if command -v mpicc.openmpi >/dev/null; then export MPICC="${MPICC:-mpicc.openmpi}"; fi

# Only the jars in SystemDS's package are used, so it needs no dependency.
install_systemds() {
    export SHARDMILL_SYSTEMDS="$PWD/.envs/systemds-jars/systemds"
    if [ ! -d "$SHARDMILL_SYSTEMDS" ]; then
        log_step "installing SystemDS"
        python -m pip install --quiet --no-deps --target .envs/systemds-jars 'systemds>=3.3,<4'
    fi
}
