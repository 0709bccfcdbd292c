# For .github/workflows: measures your target on each new ORT release and on the nightly, in four shards.
name: ort-memory
on:
  schedule:
    - cron: "0 5 * * *"
  workflow_dispatch:
permissions:
  contents: read
env:
  # A copy or a submodule of ortdiff in your repository, or a git+https URL with a commit. Never its bare
  # name: ortdiff is not published, so a package of that name on an index may be a stranger's.
  ORTDIFF: ./tools/ortdiff
  TARGET: model.onnx
  IN_USE: 1.22.0
jobs:
  measure:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v7
        with:
          submodules: true
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: pip install "$ORTDIFF"
      - run: >
          ortdiff run "$TARGET" --versions ">=$IN_USE,nightly" --fail-on leak
          --shard ${{ matrix.shard }}/4 --json shard-${{ matrix.shard }}.json
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: shard-${{ matrix.shard }}
          path: shard-*.json
  report:
    needs: measure
    if: always()
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          submodules: true
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: pip install "$ORTDIFF"
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - run: ortdiff report shard-*.json --format markdown >> "$GITHUB_STEP_SUMMARY"
