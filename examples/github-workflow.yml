name: Half-precision samples

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  # Fill in the public git URL of graphnet, and a commit. It stands here because pull requests from forks get no
  # variables or secrets.
  GRAPHNET: git+https://github.com/OWNER/graphnet-cli@COMMIT

jobs:
  convert:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
          cache: pip
          cache-dependency-path: .github/workflows/*.yml
      - run: pip install "$GRAPHNET"
      # Status 1 means that a sample failed. The next job decides whether that is news.
      - run: |
          graphnet convert samples/ --dtype bf16 --dtype fp16 --shard ${{ matrix.shard }}/4 \
            --json shard-${{ matrix.shard }}.json || test $? -eq 1
      - uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: shard-${{ matrix.shard }}.json
          if-no-files-found: error

  report:
    needs: convert
    # A job that is skipped counts as green, so this one also runs when a shard broke. It then fails as partial.
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "$GRAPHNET"
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          merge-multiple: true
      - run: |
          graphnet report shard-*.json --baseline baseline.json \
            --json report.json --junit junit.xml --html report.html --markdown "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: report
          path: |
            report.html
            report.json
            junit.xml
