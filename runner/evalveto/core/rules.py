"""The rules that a reason can name, beside the thresholds' own. Later stages and deploy jobs go by these names."""

BASELINE = "baseline"
BUDGET = "budget"
CHECK = "check"
DECLINE = "decline"
ENVIRONMENT = "environment"
FAILED_CASES = "failed_cases"
INTERRUPTED = "interrupted"
JUDGE = "judge"
KNOWN_FAILURE = "known_failure"
LAPSE = "lapse"
NO_CASES = "cases"
OWN_FAULT = "evalveto"
PROVIDER = "provider"
SHARD = "shard"
SUITE_CHANGE = "suite_change"

LIVE = "live."  # before the rule of a reason that is the live run's
