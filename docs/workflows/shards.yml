# One suite on four machines. Require the job `evals`, and not the shards: a shard decides nothing.
name: Evals
on:
  pull_request: {types: [opened, synchronize, reopened, labeled, unlabeled, edited]}
  merge_group:
  push: {branches: [main]} # fills the cache that pull requests read
permissions: {}
concurrency: # one run at a time for a pull request; a waiting run can be dropped, so an approval never waits
  group: ${{ github.workflow }}-evals-${{ github.event.label.name != 'evals:approve' && github.event.number || github.run_id }}
jobs:
  shard:
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    runs-on: ubuntu-latest
    permissions: {contents: read, pull-requests: read}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with: {persist-credentials: false}
      - uses: OWNER/evalveto@v1 # zizmor: ignore[unpinned-uses] (pin it to a commit)
        with:
          shard: ${{ matrix.shard }}/${{ strategy.job-total }}
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
  evals: # the required check
    needs: shard
    if: always() # a skipped job would count as green
    runs-on: ubuntu-latest
    permissions: {pull-requests: write}
    steps:
      - uses: OWNER/evalveto@v1 # zizmor: ignore[unpinned-uses] (pin it to a commit)
        with: {mode: merge}
