# Every fault at every write, all the simulation's histories, and the slow installs. CI plays a sample on each change.
name: Matrix
on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  matrix:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@11bd71901bbe5b1630ceea73d27597364c9af683 # v4.2.2
        with:
          persist-credentials: false
          # One test upgrades from an earlier commit's chart.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@f457c30a868e4760d3a6fcea5f25dc655b8edf39 # v3
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      # The real kubelet needs root.
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" cargo matrix
