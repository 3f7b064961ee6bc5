name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        # `scripts/test --all` needs the public samples, which the repository does not hold.
        script: [lint, test, check-install]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: rustup default 1.100
      - uses: Swatinem/rust-cache@v2
        with:
          key: ${{ matrix.script }}
      - run: scripts/${{ matrix.script }}

  wheel:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: PyO3/maturin-action@v1
        with:
          rust-toolchain: "1.100"
          manylinux: "2_28"
          args: --release --locked --sdist --out dist
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
