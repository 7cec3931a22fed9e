"""A check that a judge grades, from a rubric."""

from evalveto.checks.base import Check, Context, Finding


class JudgedCheck(Check):
    def run(self, context: Context) -> Finding:
        """Only while the judge is off: otherwise the grader asks the judge."""
        return Finding("skipped", "the judge is off")
