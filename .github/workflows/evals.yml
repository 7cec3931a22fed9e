name: Evals
on:
  pull_request: {types: [opened, synchronize, reopened, labeled, unlabeled, edited]}
  merge_group:
  push: {branches: [main]} # fills the cache that pull requests read
permissions: {}
concurrency: # one run at a time for a pull request; a waiting run can be dropped, so an approval never waits
  group: ${{ github.workflow }}-evals-${{ github.event.label.name != 'evals:approve' && github.event.number || github.run_id }}
jobs:
  evals:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions: {contents: read, pull-requests: write}
    strategy:
      fail-fast: false
      matrix:
        suite: [evals, evals/agent, evals/retrieval]
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with: {persist-credentials: false}
      - uses: ./ # zizmor: ignore[self-repository] (actionlint knows only this form)
        with:
          suite: ${{ matrix.suite }}
