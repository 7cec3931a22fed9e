# The published image, in place of a build at the start of each job.
name: Evals
on:
  pull_request: {types: [opened, synchronize, reopened, labeled, unlabeled, edited]}
  merge_group:
  push: {branches: [main]} # fills the cache that pull requests read
permissions: {}
concurrency: # one run at a time for a pull request; a waiting run can be dropped, so an approval never waits
  group: ${{ github.workflow }}-evals-${{ github.event.label.name != 'evals:approve' && github.event.number || github.run_id }}
jobs:
  evals: # the required check
    runs-on: ubuntu-latest
    permissions: {contents: read, pull-requests: write}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with: {persist-credentials: false}
      - uses: docker://REGISTRY/OWNER/evalveto:1 # zizmor: ignore[unpinned-uses,unpinned-images] (pin it to a digest)
        with:
          github-token: ${{ github.token }} # this form doesn't read action.yml's defaults
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
