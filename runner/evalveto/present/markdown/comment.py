"""The report as Markdown, most important first: the pull request's comment and the job summary."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evalveto.core.rules import KNOWN_FAILURE, LAPSE, LIVE, RECORD, SUITE_CHANGE
from evalveto.core.values import as_text
from evalveto.core.wording import clip, first_few, pluralize
from evalveto.formats.policy import CRITICAL_FAILURES, REGRESSED_CASES
from evalveto.formats.report import Reason, Report, SuiteChange, has_own_decline
from evalveto.formats.results import Attempt, CaseResult, SideResult
from evalveto.present import advice, drift, facts, pairwise, traffic
from evalveto.present.escape import Naming, block, code, folded, prose, table
from evalveto.present.markdown import sections

COMMENT_BYTES = 59_000  # GitHub refuses 65,536 characters; this leaves room for the action's own markers
_ICONS = {"passed": "✅", "blocked": "⛔", "incomplete": "⚠️"}


class Setting(NamedTuple):
    """Where the Markdown will stand."""

    side_name: str = "Candidate"
    full_label: str | None = None
    approve_label: str | None = None
    artifact_url: str | None = None
    by_option: bool = False  # the command line's `--approve` stands for the label
    name: Naming = code
    live_name: Naming = code  # for the live run's cases, with `--retrieval both`


class _Room(NamedTuple):
    """How many of each thing are shown. Vetoes give way last."""

    explained: int
    ids: int
    rows: int
    vetoes: int


_ROOMS = (
    _Room(12, 4000, 200, 4000),
    _Room(12, 1500, 100, 4000),
    _Room(8, 600, 80, 4000),
    _Room(5, 200, 30, 2000),
    _Room(3, 40, 10, 800),
    _Room(2, 10, 5, 100),
    _Room(1, 2, 2, 10),
    _Room(0, 0, 0, 1),
)


def markdown(report: Report, setting: Setting, limit: int = COMMENT_BYTES) -> str:
    for room in _ROOMS:
        text = "\n\n".join(filter(None, _Comment(report, setting, room).sections())) + "\n"
        if len(text.encode()) <= limit:
            return text
    return f"## {_ICONS[report.verdict]} Evals {facts.headline(report)}\n\nThe details are in the report.\n"


def _typical(side: SideResult) -> Attempt:
    return next((a for a in side.runs if a.status == side.status), side.attempts[0])


def _input(case: CaseResult) -> list[str]:
    return [] if case.input is None else [f"  - Input: {code(clip(as_text(case.input), 300))}"]


def _before_and_after(case: CaseResult, *attempts: Attempt) -> list[str]:
    before, after = (clip(as_text(a.output) if a.error is None else f"error: {a.error}", 600) for a in attempts)
    diff = [f"  {clip(as_text(case.input), 300)}", f"- {before}", f"+ {after}"]
    fold = folded("before and after", "\n".join(block(diff, "diff")))
    return [f"  {line}" if line else "" for line in fold.split("\n")] + [""]


def _marked(change: SuiteChange) -> str:
    return f"{'✅ approved:' if change.approved else '⚠️'} {prose(change.detail)}"


class _Comment:
    def __init__(self, report: Report, setting: Setting, room: _Room) -> None:
        self.report, self.setting, self.room, self.name = report, setting, room, setting.name
        self.cases = {case.id: case for case in report.cases if case.change or case.candidate.status != "passed"}

    def sections(self) -> Iterator[str]:
        report, room = self.report, self.room
        yield f"## {_ICONS[report.verdict]} Evals {facts.headline(report)}"
        named = [code(report.run.name)] if report.run.name else []
        yield " · ".join(named + [prose(part) for part in facts.overview(report, self.setting.full_label)])
        yield " · ".join(map(prose, traffic.spending(report)))
        yield f"🔁 {again}" if (again := traffic.second_try(report)) else ""
        yield from (_marked(change) for change in report.suite_changes if change.kind == RECORD)
        vetoes = self._known(report.critical_vetoes)
        yield self._explained("**Critical vetoes**", vetoes, room.explained, room.vetoes)
        yield prose(advice.on_vetoes(report))
        said_elsewhere = (CRITICAL_FAILURES, REGRESSED_CASES, SUITE_CHANGE)
        yield self._reasons("**Why**", [reason for reason in report.reasons if reason.rule not in said_elsewhere])
        yield self._reach()
        yield from self._pairwise()
        yield from self._lapses()
        if report.run.retrieval:
            from evalveto.present.retrieval import markdown_sections

            yield from markdown_sections(report, self.setting, room.explained, room.ids)
        yield from self._suite_changes()
        yield sections.tag_table(report, facts.notable_tags(report), self.setting.side_name, room.rows, overall=True)
        yield prose(drift.line(report))
        yield from self._regressed(set(report.critical_vetoes[: room.explained]))
        listed = {*report.critical_vetoes, *report.regressed}
        if report.verdict == "blocked":
            others = dict.fromkeys(id_ for reason in report.reasons for id_ in reason.cases if id_ not in listed)
            yield self._explained(
                "**Also failing**" if listed else "**Failing**", self._known(others), min(5, room.explained), room.rows
            )
            listed.update(others)
        yield self._new_cases(listed)
        yield self._how_to_approve()
        yield self._reasons(
            "**Warnings**", [one for one in drift.other_warnings(report) if one.rule != LAPSE], with_cases=True
        )
        yield "\n>\n".join(f"> ℹ️ {prose(note)}" for note in facts.notes(report)[: room.rows])
        yield from sections.folded_sections(report, self.setting.side_name, room.rows, self.name)
        yield f"*{unseen}*" if (unseen := traffic.unseen(report)) else ""
        yield from self._footer()

    def _known(self, ids: Sequence[str] | dict[str, None]) -> list[CaseResult]:
        return [self.cases[case_id] for case_id in ids if case_id in self.cases]

    def _reach(self) -> str:
        causes, lines = traffic.causes(self.report), []
        for cause in causes[: self.room.explained]:
            listed = sections.id_list(cause.regressed, min(5, self.room.rows), self.name)
            ids = listed and f": {listed}"
            lines.append(f"- {prose(cause.detail)} ({cause.tally}{ids})")
        lines += [f"- and {len(causes) - len(lines):,} more in the report"] * (len(causes) > len(lines))
        said = traffic.reach(self.report)
        return "\n".join([f"**{said or 'The requests differ.'}**", *lines]) if lines else said

    def _pairwise(self) -> Iterator[str]:
        report, room = self.report, self.room
        yield f"**{said}**" if (said := pairwise.summary(report)) else ""
        if rows := pairwise.by_tag(report)[: min(10, room.rows)]:
            yield table(pairwise.HEADER, "lrrr", ([code(tag), *counts] for tag, *counts in rows))
        worst, lines = pairwise.worst(report), []
        for case, reason in worst[: min(5, room.explained)]:
            lines.append(f"- {self.name(case.id)}" + (f" · {prose(reason)}" if reason else ""))
            if report.run.whole_answers and not case.closed:
                lines += _before_and_after(case, *pairwise.losing_pair(case))
            else:
                lines += _input(case)
        if rest := [case.id for case, _ in worst[min(5, room.explained) :]]:
            lines.append(f"- {'Also ' if lines else ''}{sections.id_list(rest, room.rows, self.name)}")
        yield "\n".join([pairwise.worst_title(report), *lines]) if lines else ""

    def _lapses(self) -> Iterator[str]:
        lapses = facts.lapses(self.report)
        cases = self._known(dict.fromkeys(name for lapse in lapses for name in lapse.cases))
        yield f"**{traffic.LAPSES}**" if lapses else ""
        yield from (f"⚠️ {prose(lapse.detail)}" for lapse in lapses[: self.room.explained])
        yield self._explained("", cases, min(5, self.room.explained), self.room.rows).lstrip()

    def _reasons(self, title: str, reasons: list[Reason], with_cases: bool = False) -> str:
        lines = []
        for reason in reasons[: max(1, self.room.rows)]:
            detail = reason.detail.removeprefix(f"{reason.rule} ")
            name = self.setting.live_name if reason.rule.startswith(LIVE) else self.name
            listed = sections.id_list(reason.cases, min(10, self.room.rows), name) if with_cases else ""
            ids = f": {listed}" if listed and reason.rule != KNOWN_FAILURE else ""  # that one names its cases
            lines.append(f"- {code(reason.rule)}{' ' if detail != reason.detail else ': '}{prose(detail)}{ids}")
        lines += [f"- and {len(reasons) - len(lines):,} more"] if len(reasons) > len(lines) else []
        return "\n".join([title, *lines]) if lines else ""

    def _explained(self, title: str, cases: list[CaseResult], explained: int, ids: int) -> str:
        lines = [line for case in cases[:explained] for line in self._case(case)]
        if rest := [case.id for case in cases[explained:]]:
            lines.append(f"- {'Also ' if lines else ''}{sections.id_list(rest, ids, self.name)}")
        return "\n".join([title, *lines]) if lines else ""

    def _case(self, case: CaseResult) -> list[str]:
        remarks = ["" if case.new and not (case.change or case.critical) else facts.tally(case)]
        if case.id in self.report.policy.approved_regressions:
            remarks.append("approved")
        older, side = (case.base, "base") if case.base else (case.baseline, "baseline")
        if case.quarantine:
            remarks.append(
                prose(f"{'in quarantine' if case.quarantine.until else 'known failure'}: {case.quarantine.reason}")
            )
        elif case.change == "inherited":
            remarks.append("inherited: it fails on the base branch too")
        elif older and (case.critical or case.new) and not remarks[0]:
            remarks.append(f"passed on the {side}" if older.status == "passed" else f"fails on the {side} too")
        remark = f" ({'; '.join(filter(None, remarks))})" if any(remarks) else ""
        causes = facts.causes(case.candidate)
        points = causes[:4] + ([f"and {len(causes) - 4} more"] if len(causes) > 4 else [])
        points += [facts.parting(case, capital=True)] if case.divergence else []
        points += [f"Diagnosis: {facts.DIAGNOSES[case.diagnosis]}"] if case.diagnosis else []
        if len(points) == 1:
            lines = [f"- {self.name(case.id)} · {prose(points[0])}{remark}"]
        else:
            lines = [f"- {self.name(case.id)}{remark}", *(f"  - {prose(point)}" for point in points)]
        before = case.base if case.base and case.base.status == "passed" else case.baseline
        if self.report.run.whole_answers and before and not before.attempts[0].recorded:
            return lines + _before_and_after(case, _typical(before), _typical(case.candidate))
        return lines + _input(case)

    def _regressed(self, shown_above: set[str]) -> Iterator[str]:
        groups = list(facts.by_broken_check(self._known(self.report.regressed)).items())
        shown = groups[: max(1, self.room.rows // 10)]
        if rest := [case for _, cases in groups[len(shown) :] for case in cases]:
            shown.append(("", rest))
        for checks, cases in shown:
            title = f"**Regressed** in {code(checks) if checks else 'other checks'} ({len(cases):,})"
            fresh = [case for case in cases if case.id not in shown_above]
            explained = min(len(fresh), -(-self.room.explained // len(shown)))
            ids = -(-self.room.ids * len(cases) // len(self.report.regressed))
            left = [case.id for case in cases if case.id in shown_above] + [case.id for case in fresh[explained:]]
            if not explained and len(left) <= 20:
                yield f"{title}: {sections.id_list(left, max(1, ids), self.name)}"
                continue
            yield self._explained(title, fresh[:explained], explained, 0) or title
            if len(left) > 20:
                yield folded(f"{len(left):,} more", sections.id_list(left, ids, self.name))
            elif left:
                vetoed = ", vetoed above" if shown_above.issuperset(left) else ""
                yield f"Also {sections.id_list(left, ids, self.name)}{vetoed}."

    def _suite_changes(self) -> Iterator[str]:
        changes, policy = self.report.suite_changes, self.report.policy
        loosening = (change for change in changes if change.loosens and change.kind != RECORD)
        lines = [f"- {_marked(change)}" for change in sorted(loosening, key=lambda change: change.approved)]
        if lines:
            yield "**Suite changes that may loosen the gate**\n" + first_few(lines, max(1, self.room.rows), "\n")
        if policy.approved_by:
            kinds = [change.kind for change in changes if change.approved]
            counts = {"suite change": len(kinds) - kinds.count(RECORD), "regression": len(policy.approved_regressions)}
            covered = [pluralize(number, what) for what, number in counts.items() if number]
            covered += ["the decline"] * (policy.approved_decline and has_own_decline(self.report)) + [
                "the comparison with the record"
            ] * (RECORD in kinds)
            covered += [f"the limit on {code(rule)}" for rule in facts.approved_limits(self.report)[: self.room.rows]]
            yield f"Approved by {code(policy.approved_by)}: {', '.join(covered) or 'nothing that is listed now'}."
            waived = [Reason(gate.rule, gate.detail) for gate in self.report.gates if gate.status == "approved"]
            yield self._reasons("", waived).lstrip()

    def _new_cases(self, shown_above: set[str]) -> str:
        """A failure that the base has too blocks nothing, so it would show nowhere else."""
        if not (cases := facts.new_cases(self.report)):
            return ""
        failing = [case for case in cases if case.candidate.status != "passed"]
        passing = [case.id for case in cases if case.candidate.status == "passed"]
        counts = [f"{len(some):,} {how}" for some, how in ((failing, "failed"), (passing, "passed")) if some]
        title, room = f"**New cases**: {', '.join(counts)}", self.room
        fresh = [case for case in failing if case.id not in shown_above]
        lines = [self._explained(title, fresh, room.explained, room.rows) or title]
        if above := [case.id for case in failing if case.id in shown_above]:
            lines.append(f"- Failed, as told above: {sections.id_list(above, min(10, room.rows), self.name)}")
        if passing:
            lines.append(f"- Passed: {sections.id_list(passing, min(10, room.rows), self.name)}")
        return "\n".join(lines)

    def _how_to_approve(self) -> str:
        label = self.setting.approve_label
        return advice.how_to_approve(self.report, label and code(label)) if label or self.setting.by_option else ""

    def _footer(self) -> Iterator[str]:
        if self.report.verdict == "blocked" and any(reason.rule != SUITE_CHANGE for reason in self.report.reasons):
            yield "To see it locally:\n" + "\n".join(block([facts.reproduction(self.report)], "sh"))
        if self.setting.artifact_url:
            yield f"[The full report]({self.setting.artifact_url})"
