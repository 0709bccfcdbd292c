name: tests
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - if: runner.os == 'Linux'
        uses: mamba-org/setup-micromamba@v3
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y liblsan0 libjemalloc2 libtcmalloc-minimal4 libmimalloc2.0
          micromamba create -y -p ~/.cache/ortdiff/vulkan -c conda-forge mesa-lavapipe libvulkan-loader
          python scripts/check.py
      - if: runner.os != 'Linux'
        run: python scripts/check.py -s tests -- -m "not browser"
