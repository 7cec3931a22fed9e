# The ticket router, with a judge that needs no key. The first run installs PyTorch and downloads the model.
# It shows how to plug a judge in. On long sources it is no better than chance: see docs/evidence.md.
suite:
  version: 1
  name: ticket router, judged by an NLI model
  case_files: [cases.jsonl]
  default_checks: [json_only, entailed]

app:
  root: ..
  setup: pip install -r nli_judge/requirements.txt   # the judge runs in the candidate's environment
  start_timeout_seconds: 600
  python: app.router:route
  reply: {output: answer, model: model, usage: usage}

generation: {temperature: 0, confirm_attempts: 4}

judge:
  python: judge.py:grounded
  model: cross-encoder/nli-MiniLM2-L6-H768
  params: {threshold: 0.5}
  rubric: entailed.md
  field: summary
  scale: [0, 1]
  concurrency: 1          # it has one processor, not a provider's fleet
  deadline_seconds: 600   # the first verdict waits for the download

report: {output: reports/nli-judge.json}
