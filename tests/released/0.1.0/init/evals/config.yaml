# yaml-language-server: $schema=./.editor/config.schema.json
# Paths count from this folder. `evalveto validate` checks this file, and `evalveto run` runs it.
suite:
  version: 1
  case_files: [cases/starter.jsonl]
  default_checks: [json_only, valid_schema, forbidden_text, no_sensitive_data]  # for cases that name none

app:
  python: "app:sort"
  # setup: pip install -e .          # default: from uv.lock, pyproject.toml or requirements.txt
  # requires_env: [OPENAI_API_KEY]   # without it, a run is incomplete before any call
  # ignore: ["docs/**"]              # a pull request that changes only these needs no run

checks:
  valid_schema: {schema: schemas/answer.schema.json}
  forbidden_text: {fragments: ["Traceback (most recent call last)"]}
  # business_invariants:
  #   rules: [{name: fraud_goes_to_a_person, if: {category: fraud}, then: {needs_human: true}}]
  # polite: {python: "checks.py:polite"}

generation:
  timeout_seconds: 45
  attempts_per_case: 1
  confirm_attempts: 4   # a case that changed runs 4 more times on both sides, so that noise blocks nothing

# A failed critical case always blocks. Without a pass rate here, so does any regressed case.
# Take the numbers from your product's risk.
thresholds:
  execution_rate: {minimum: 1.0}
  # overall_pass_rate: {minimum: 0.90, maximum_drop_from_baseline: 0.02}

# Pull requests run `quick` where there is one. Critical cases are in every profile.
# profiles:
#   quick: {tags: [core, safety]}

report:
  output: evals/reports/latest.json
  include_raw_outputs: false   # true puts whole answers, redacted, in reports and comments
