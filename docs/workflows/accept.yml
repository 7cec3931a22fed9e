# Keeps one pull request open that moves the baseline. A person approves it with the label evals:approve.
# Turn on "Allow GitHub Actions to create and approve pull requests" under Settings, Actions, General.
name: Accept the baseline of evals
on:
  workflow_dispatch:
  schedule: [{cron: "17 5 * * 1"}] # on Mondays; it calls nothing if nothing has changed
permissions: {}
concurrency:
  group: ${{ github.workflow }}
jobs:
  accept:
    runs-on: ubuntu-latest
    permissions: {contents: write, pull-requests: write}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with: {persist-credentials: false}
      - uses: OWNER/evalveto@v1 # zizmor: ignore[unpinned-uses] (pin it to a commit)
        with:
          mode: accept
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
