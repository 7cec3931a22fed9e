name: Evals
on:
  pull_request: {types: [opened, synchronize, reopened, labeled, unlabeled, edited]}
  merge_group:
  push: {branches: [main]} # fills the cache that pull requests read
permissions: {}
concurrency: # one run at a time for a pull request; cancelling would let any label abort a paid run
  group: evals-${{ github.event.pull_request.number || github.run_id }}
jobs:
  evals: # the required check
    runs-on: ubuntu-latest
    permissions: {contents: read, pull-requests: write}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with: {persist-credentials: false}
      - uses: OWNER/evalveto@v1 # zizmor: ignore[unpinned-uses] (pin it to a commit)
        # env:
        #   OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
