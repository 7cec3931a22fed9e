name: evalveto
description: Block a pull request that makes an LLM application worse than the version that the team accepted.
branding: {icon: shield, color: red}

inputs:
  suite:
    description: The suite's config or its folder, from the top of the workspace.
    default: evals/config.yaml
  baseline-ref:
    description: Compare with this commit, branch or tag, in place of the accepted commit.
  profile:
    description: The profile to run. By default a pull request runs `quick`, if the suite has it, and all else `full`.
  full-label:
    description: While a pull request has this label, it runs the full suite.
    default: evals:full
  approve-label:
    description: A person who adds this label approves what the comment listed, apart from vetoes and absolute limits.
    default: evals:approve
  github-token:
    description: The token that fetches commits, reads labels and writes the comment. The app never gets it.
    default: ${{ github.token }}
  comment:
    description: Whether to keep a comment on the pull request. With false, the report goes only to the job summary.
    default: "true"
  comment-author:
    description: With a GitHub App's token, the login that it comments as, such as `my-app[bot]`.
  artifact-name:
    description: The artifact's name, which also keeps this step's comment apart. The default is made from the suite and the matrix.
  shard:
    description: Run the I-th of N parts, as I/N. A step with the mode `merge` then decides.
  mode:
    description: >-
      `run` the suite, `merge` its shards, `comment` with the report of a finished workflow run, or `accept` the default
      branch's tip, which keeps one pull request open that moves the baseline.
    default: run
  matrix:
    description: Keeps the legs of a matrix apart. Leave it as it is.
    default: ${{ toJSON(matrix) }}

outputs:
  verdict:
    description: The verdict, which is passed, blocked or incomplete. An error in the suite gives incomplete.
  report-path:
    description: The path of the JSON report, from the top of the workspace. It is empty if there is none.
  artifact-url:
    description: The address of the uploaded artifact, if there is one.
  regressed:
    description: The ids of the regressed cases, as a JSON array.
  critical-vetoes:
    description: The ids of the cases that vetoed the change, as a JSON array.
  change-id:
    description: The commit that was judged. For a pull request, its head.
  gate:
    description: The suite's name, or else its path.
  blocking-reason:
    description: The first rule that kept the change from passing, or `suite_error`.
  next-actions:
    description: What to do next, as a JSON array.
  pull-request:
    description: With the mode `accept`, the number of the open pull request that moves the baseline, if there is one.

runs:
  using: docker
  image: Dockerfile
