"""The stated limits. Past one comes a quick refusal; docs/limits.md lists them."""

MEGABYTE = 1_000_000

ANSWER_BYTES = 8 * MEGABYTE
CASE_BYTES = 8 * MEGABYTE
CASE_FILE_BYTES = 500 * MEGABYTE
CONFIG_BYTES = 2 * MEGABYTE
REPORT_BYTES = 1000 * MEGABYTE
CASES = 500_000
NESTING = 100
LOG_BYTES = 16_000

TOO_DEEP = f"nested more than {NESTING} levels deep"
