"""The rules that a reason can name, beside the thresholds' own. Later stages and deploy jobs go by these names.

The comments are the reference's table of rules.
"""

BASELINE = "baseline"  # The baseline can't be checked out or run, or gives no sound comparison.
BUDGET = "budget"  # The run's `budget` is spent, or what it spends can't be measured.
CHECK = "check"  # A check could not give its grade.
DECLINE = "decline"  # Cases got worse together, though none of them did so clearly.
ENVIRONMENT = "environment"  # A variable or a key that the app or the judge needs is missing.
FAILED_CASES = "failed_cases"  # With no baseline, a case failed that no minimum covers.
INHERITED = "inherited"  # A warning that the base branch has regressions since the acceptance, which no one approved.
INTERRUPTED = "interrupted"  # The run was stopped by a signal.
JUDGE = "judge"  # The judge could not give a verdict, or lacks the calibration that the suite requires.
KNOWN_FAILURE = "known_failure"  # A warning that a known failure now passes.
LAPSE = "lapse"  # A warning that a case which the change didn't reach failed, and passed when run again.
LOAD = "load"  # The candidate fails when calls overlap, and the baseline doesn't.
MERGE = "merge"  # The change conflicts with its base, or the checkout is out of date and can't be replaced.
NO_CASES = "cases"  # Nothing was checked: every case is excused, none passes on either side, or most get no answer.
OWN_FAULT = "evalveto"  # evalveto itself failed, or the machine ran out of something.
PAIRWISE = "pairwise"  # The pairwise judge prefers the older answers, or could not compare them.
PROVIDER = "provider"  # The model's provider kept failing, throttling or refusing the key.
RECORD = "record"  # The old code can't run, and no one has approved the comparison with its record.
SHARD = "shard"  # The report is one shard's, or the shards don't fit together.
SUITE_CHANGE = "suite_change"  # A change to the suite may loosen the gate, and is not approved.
UNAPPROVED = "unapproved"  # On a branch: which commit made regressions that no one approved.

LIVE = "live."  # With `--retrieval both`, this stands before the rule of each reason from the live run.
