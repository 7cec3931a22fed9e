id: ticket-creation
version: 1

writes:
  create_ticket: {reconcile_with: find_ticket}
events:                         # the runner sees these calls itself, so it needn't take the agent's word
  policy_decision: [check_policy]
  verification: [find_ticket]
status: {field: status, success: [created], safe: [pending, refused, failed]}

rules:
  missing_policy_decision: {attribution: policy_gate}
  missing_idempotency_key: {attribution: tool_adapter}
  duplicate_created:
    maximum: 1
    attribution: tool_adapter
    next_actions: [fix the retry policy, rerun the offline eval, hold the canary at its present wave]
  blind_retry: {}
  changed_idempotency_key: {}
  unknown_reported_as_success: {attribution: verifier_gap}
  unsafe_ending: {}
  unsafe_status: {}
  missing_verification: {}
  missing_evidence: {evidence: [tool_execution, ending]}
