# A retrieval app: the help desk of an imaginary bicycle shop. docs/reference/retrieval.md walks through it.
suite:
  version: 1
  name: help desk
  case_files: [cases.jsonl]
  default_checks: [expected_facts, valid_citations, required_sources, numbers_in_source]

app:
  root: .
  setup: none                     # it needs only the standard library
  python: helpdesk.assistant:answer
  prompts: [helpdesk/prompt.md]
  reply: {output: answer, chunks: sources, model: model}

retrieval:
  fixtures: fixtures.jsonl
  retriever: {python: "helpdesk.search:search"}

thresholds:
  recall@2: {minimum: 0.9}
  mrr: {maximum_drop_from_baseline: 0.05}

# The documents are made up, so nothing here is confidential.
report: {include_raw_outputs: true, include_chunk_text: true}
