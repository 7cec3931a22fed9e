# An agent that opens tickets, gated on what it did as well as on what it said. docs/reference/agents.md walks through it.
suite:
  version: 1
  name: ticket agent
  case_files: [cases.yaml]
  default_checks: [verifier_contract, expected_fields, valid_schema, numbers_in_source]

app:
  root: .
  setup: none
  python: ticket_agent:handle
  reply: {output: answer, trace: trace}

checks:
  verifier_contract: {contract: contracts/ticket-creation.yaml}
  valid_schema: {schema: answer.schema.json}
  numbers_in_source: {field: message}
  tool_calls: {ignore_arguments: [idempotency_key]}

# Whole answers are safe to publish here, because every request is made up.
report: {output: reports/latest.json, include_raw_outputs: true}
