app:
  python: app:answer
  reply:
    output: said
    model: model
    usage: usage
suite:
  version: 1
  case_files:
  - cases.jsonl
  - path: ${CLOSED_CASES}/cases.jsonl
    closed: true
  default_checks:
  - polite
generation:
  attempts_per_case: 2
judge:
  python: judge.py:grade
  rubric: polite.md
  minimum_kappa: 0.6
prices:
  default:
    input: 1
    output: 2
