name: Tests
on:
  pull_request:
  merge_group:
  push: {branches: [main]}
permissions: {contents: read}
jobs:
  tests:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with: {persist-credentials: false}
      - run: python3 scripts/dev.py lint
      - run: python3 scripts/dev.py test
