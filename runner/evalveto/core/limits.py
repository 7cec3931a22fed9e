"""The stated limits. Each comment says what is limited and what happens past it, for docs/reference/limits.md."""

MEGABYTE = 1_000_000

ANSWER_BYTES = 8 * MEGABYTE  # One answer, with its trace and chunks. That case is an error.
STREAM_BYTES = 64 * MEGABYTE  # One streamed answer, with its frames and reasoning. That case is an error.
STREAM_PIECES = 500_000  # The pieces or lines of a stream that is larger than one answer may be. That case is an error.
CASE_BYTES = 8 * MEGABYTE  # One case. The suite is refused.
CASE_FILE_BYTES = 500 * MEGABYTE  # One case file. The suite is refused.
CONFIG_BYTES = 2 * MEGABYTE  # A config, a schema or a rubric. The suite is refused.
REPORT_BYTES = 1000 * MEGABYTE  # A report to replay, merge or show. The command refuses it.
MODEL_REPLY_BYTES = 64 * MEGABYTE  # One reply of the app's model. It is not shared, and its usage is unknown.
REPLY_CACHE_BYTES = 250 * MEGABYTE  # The replies in one entry of the runner's cache. The oldest are left out.
LOG_LINE_BYTES = 32 * MEGABYTE  # One line of a log for `from-logs`. It is counted and left out.
LOG_JSON_BYTES = 200 * MEGABYTE  # A log that is one JSON value. The command refuses it.
CASES = 500_000  # The cases in a suite. The suite is refused.
NESTING = 100  # The levels of nesting in a config, a case or an answer. The suite is refused, or that case fails.
LOG_BYTES = 16_000  # What an app writes to its log. Only the end is kept.
SHOWN_INPUTS = 1000  # The inputs in a report without whole answers. Those of cases that passed are left out first.
SHOWN_INPUT_CHARACTERS = 300  # One such input. Only its start is kept, as text.
RECORD_BYTES = 100 * MEGABYTE  # A run's local record. Passed cases are left out first; a larger report gets none.
RECORD_CHARACTERS = 50_000  # One input, answer, error or part of a request in that record. Only its start is kept.
RECORD_SECONDS = 7 * 86_400  # The age of that record. The next `run` or `show` removes it.

TOO_DEEP = f"nested more than {NESTING} levels deep"
