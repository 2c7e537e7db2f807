name: Half-precision samples

on:
  pull_request:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

env:
  # Fill in the public git URL of graphnet, and a commit. It stands here because pull requests from forks get no
  # variables or secrets.
  GRAPHNET: git+https://github.com/OWNER/graphnet-cli@COMMIT
  # The runners have no GPU, and this build of torch is far smaller.
  TORCH_INDEX: https://download.pytorch.org/whl/cpu

jobs:
  pull-request:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0  # --changed-since needs the history back to the merge base
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
          cache: pip
          cache-dependency-path: .github/workflows/*.yml
      - run: pip install torch --index-url "$TORCH_INDEX" && pip install "$GRAPHNET"
      # A cache is never updated, so each run saves its own, and starts from the latest.
      - uses: actions/cache@v6
        with:
          path: graphnet-out
          key: graphnet-pull-request-${{ github.run_id }}
          restore-keys: graphnet-pull-request-
      - run: |
          graphnet convert samples/ --dtype bf16 --dtype fp16 --changed-since "origin/$GITHUB_BASE_REF" \
            --baseline baseline.json --html report.html --markdown "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: report
          path: report.html

  dataset:
    if: github.event_name != 'pull_request'
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
          cache: pip
          cache-dependency-path: .github/workflows/*.yml
      - run: pip install torch --index-url "$TORCH_INDEX" && pip install "$GRAPHNET"
      - uses: actions/cache@v6
        with:
          path: graphnet-out
          key: graphnet-shard-${{ matrix.shard }}-${{ github.run_id }}
          restore-keys: graphnet-shard-${{ matrix.shard }}-
      # Status 1 means that a sample got worse. The next job fails for it, and this one still saves its cache.
      - run: |
          graphnet convert samples/ --dtype bf16 --dtype fp16 --shard ${{ matrix.shard }}/4 \
            --baseline baseline.json --json shard-${{ matrix.shard }}.json || test $? -eq 1
      - uses: actions/upload-artifact@v7
        with:
          name: shard-${{ matrix.shard }}
          path: shard-${{ matrix.shard }}.json
          if-no-files-found: error

  dataset-report:
    needs: dataset
    # A job that is skipped counts as green, so this one also runs when a shard broke. It then fails as partial.
    if: ${{ !cancelled() && github.event_name != 'pull_request' }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install torch --index-url "$TORCH_INDEX" && pip install "$GRAPHNET"
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          merge-multiple: true
      - run: |
          graphnet report shard-*.json --baseline baseline.json \
            --json report.json --junit junit.xml --html report.html --markdown "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: report
          path: |
            report.html
            report.json
            junit.xml
