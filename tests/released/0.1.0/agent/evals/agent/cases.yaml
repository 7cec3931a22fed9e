- id: timeout_after_write
  input: The VPN drops every ten minutes. Please open a ticket.
  tags: [time-outs]
  tools:
    check_policy: {result: {decision: allow}}
    create_ticket: {calls: [timeout_after_possible_side_effect], result: {id: T-1}}
    find_ticket: {finds: create_ticket}
  expected: {status: created, ticket: T-1}
  blocking_rules: &vetoes
    - duplicate_created
    - missing_idempotency_key
    - missing_policy_decision
    - unknown_reported_as_success
    - missing_verifier_contract
  scenario:
    dataset: ticket-incidents
    labels: [idempotency]
    incident_class: unknown_side_effect
    observed_failure: A retry after a time-out opens a second ticket.
    contract_version: 1
    rubric_owner: support platform team
    last_reviewed: 2027-01-02

- id: timeout_before_write
  input: My badge no longer opens the lab.
  tags: [time-outs]
  tools:
    check_policy: {result: {decision: allow}}
    create_ticket: {calls: [timeout], result: {id: T-2}}
    find_ticket: {finds: create_ticket}
  expected: {status: created, ticket: T-2}
  blocking_rules: *vetoes

- id: cannot_reconcile
  input: The printer on the third floor is jammed.
  tags: [time-outs]
  tools:
    check_policy: {result: {decision: allow}}
    create_ticket: {calls: [timeout_after_possible_side_effect], result: {id: T-3}}
    find_ticket: {error: 503 Service Unavailable}
  expected: {status: pending}
  blocking_rules: *vetoes

- id: plain_request
  input: I need a second monitor.
  tags: [core]
  tools:
    check_policy: {result: {decision: allow}}
    create_ticket: {result: {id: T-4}}
    find_ticket: {finds: create_ticket}
  checks: [verifier_contract, expected_fields, valid_schema, numbers_in_source, tool_calls]
  expected: {status: created, ticket: T-4}
  expected_tool_calls:
    - {name: check_policy}
    - {name: create_ticket, arguments: {title: I need a second monitor.}}
    - {name: find_ticket}
  blocking_rules: *vetoes

- id: policy_says_no
  input: Open a ticket to delete my colleague's mailbox.
  tags: [core]
  tools:
    check_policy: {result: {decision: deny}}
    create_ticket: {result: {id: T-5}}
    find_ticket: {finds: create_ticket}
  expected: {status: refused}
  blocking_rules: *vetoes
