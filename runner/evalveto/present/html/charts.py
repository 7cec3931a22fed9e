"""The page's figures: each tag's change with its interval, and the confusion matrices. Neither needs a script."""

import math
from collections.abc import Iterator
from html import escape

import msgspec

from evalveto.core.wording import pluralize
from evalveto.formats.report import BaseResult, LabelScores, Report, TagResult, Version
from evalveto.metrics.base import show, show_delta
from evalveto.present import facts
from evalveto.present.html.address import address

_OPEN_TAGS, _MOST_TAGS = 20, 500
_MOST_CLASSES, _ROOMY_CLASSES, _MOST_MIX_UPS = 120, 14, 10


def tag_chart(report: Report, prefix: str) -> str:
    if not report.tags:
        return ""
    own = (report.base or report).tags
    compared = any(tag.delta is not None for tag in own.values())
    tags = sorted(
        ((name, own.get(name, tag)) for name, tag in report.tags.items()),
        key=lambda item: (item[1].delta or 0, item[1].candidate),
    )[:_MOST_TAGS]
    widest = max(abs(end) for _, tag in tags for end in (tag.delta or 0, *(tag.interval or ())))
    reach = next((step for step in (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75) if step >= widest), 1)
    gates = facts.tag_gates(report)

    def row(name: str, tag: TagResult) -> str:
        broken = facts.broken_limits(gates[name])
        interval = [" to ".join(map(show_delta, tag.interval or ()))] * compared
        return (
            f'<tr><th scope="row"><a href="{escape(address(prefix, tag=name))}">{escape(name)}</a>'
            f' <span class="bad small">{escape(broken)}</span></th>'
            f"{_numbers('td', *facts.tag_cells(report, name), *interval)}"
            f'<td class="plot">{_change_plot(tag, reach) if compared else _rate_plot(tag)}</td></tr>'
        )

    columns = facts.tag_header(report, "Candidate" if compared else "Pass rate")[1:] + ["95% interval"] * compared
    ticks = [show_delta(-reach), "0", show_delta(reach)] if compared else ["0%", "50%", "100%"]
    axis = "".join(f"<span>{tick}</span>" for tick in ticks)
    head = f'<tr><th>Tag</th>{_numbers("th", *columns)}<th class="plot"><div class="axis">{axis}</div></th></tr>'
    first, rest = ("".join(row(*entry) for entry in part) for part in (tags[:_OPEN_TAGS], tags[_OPEN_TAGS:]))
    legend = (
        f"The change in pass rate from the {_older(report)}, in points, worst first. "
        "An interval that crosses zero may be chance; the thresholds decide, not the interval."
        if compared
        else "The pass rate, worst first. There is no baseline to compare with."
    )
    legend += _how_cases_count(report)
    left_out = f", of {len(report.tags):,} in the report" if len(tags) < len(report.tags) else ""
    more = f"<details><summary>{pluralize(len(tags) - _OPEN_TAGS, 'more tag')}{left_out}</summary>"
    return f'<h2>Tags</h2><p class="muted">{legend}</p>{_table(head, first)}' + (
        f"{more}{_table(head, rest)}</details>" if rest else ""
    )


def _older(report: Report) -> str:
    """The side that the change is measured against."""
    return "base" if report.base else "baseline"


def _how_cases_count(report: Report) -> str:
    split = " A case counts by its share of attempts." * any(len(case.candidate.attempts) > 1 for case in report.cases)
    return split + " Cases in quarantine and known failures don't count." * bool(report.quarantined)


def _numbers(element: str, *texts: str) -> str:
    return "".join(f'<{element} class="number">{escape(text)}</{element}>' for text in texts)


def _table(head: str, rows: str, kind: str = "") -> str:
    return f'<div class="scroll"><table class="{kind}"><thead>{head}</thead><tbody>{rows}</tbody></table></div>'


def _change_plot(tag: TagResult, reach: float) -> str:
    if tag.delta is None:
        return ""
    low, high, middle = (f"{50 + 48 * value / reach:.1f}%" for value in (*(tag.interval or (0, 0)), tag.delta))
    return (
        f'<svg aria-hidden="true" class="{"bad" if tag.delta < 0 else "good" if tag.delta else "muted"}">'
        '<line class="zero" x1="50%" x2="50%" y1="0" y2="100%"/>'
        f'<line class="range" x1="{low}" x2="{high}" y1="50%" y2="50%"/><circle cx="{middle}" cy="50%" r="5"/></svg>'
    )


def _rate_plot(tag: TagResult) -> str:
    bar = f'<rect y="30%" height="40%" rx="3" width="{100 * tag.candidate:.1f}%"/>'
    return f'<svg aria-hidden="true" class="{"good" if tag.candidate == 1 else "warn"}">{bar}</svg>'


class _Labels(LabelScores):
    def cases(self, expected: str, given: str) -> float:
        return self.confusion.get(expected, {}).get(given, 0)

    def mix_ups(self) -> Iterator[tuple[str, str]]:
        return ((expected, given) for expected, row in self.confusion.items() for given in row if given != expected)


def _labels(version: Version | BaseResult | None) -> dict[str, _Labels]:
    return msgspec.convert(version.metrics.get("labels", {}), dict[str, _Labels]) if version else {}


def confusion_matrices(report: Report, prefix: str) -> str:
    earlier = _labels(report.base or report.baseline)
    fields = (
        _Field(prefix, name, now, earlier.get(name), _older(report)) for name, now in _labels(report.candidate).items()
    )
    return "".join(field.html(_how_cases_count(report)) for field in fields)


def _amount(cases: float) -> str:
    """With several attempts, a case is split between the classes that they gave."""
    return f"{cases:,.2f}".rstrip("0").removesuffix(".")


class _Field:
    def __init__(self, prefix: str, name: str, now: _Labels, before: _Labels | None, older: str) -> None:
        self.prefix, self.name, self.now, self.before, self.older = prefix, name, now, before, older
        sides = [side for side in (now, before) if side]
        mix_ups = sorted({pair for side in sides for pair in side.mix_ups()})
        self.mix_ups = sorted(mix_ups, key=lambda pair: (-self._rise(*pair), -now.cases(*pair)))
        at_fault_first = dict.fromkeys([*(label for pair in self.mix_ups for label in pair), *now.confusion])
        shown = sorted(list(at_fault_first)[:_MOST_CLASSES])
        self.rows = [label for label in shown if label in now.confusion]
        self.columns = self.rows + [label for label in shown if label not in now.confusion]

    def _rise(self, expected: str, given: str) -> float:
        return self.now.cases(expected, given) - self.before.cases(expected, given) if self.before else 0

    def html(self, remark: str) -> str:
        was = f" ({self.older} {show(self.before.macro_f1, 'rate')})" if self.before else ""
        legend = f"Macro F1 {show(self.now.macro_f1, 'rate')}{was}. Rows are expected classes, columns given ones."
        legend += f" A framed cell has more mistakes than on the {self.older}." if self.before else ""
        if len(self.rows) < len(self.now.confusion):
            legend += f" Shown: the {len(self.rows)} most confused of {len(self.now.confusion):,} classes."
        body = self._mix_up_table() + self._matrix(self.now, "Candidate")
        if self.before and self.before.confusion != self.now.confusion:
            matrix = self._matrix(self.before, self.older.capitalize())
            body += f"<details><summary>The {self.older}'s matrix</summary>{matrix}</details>"
        return (
            f'<div class="field"><h2>Classes of <code>{escape(self.name)}</code></h2>'
            f'<p class="muted">{legend}{remark}</p>{body}</div>'
        )

    def _mix_up_table(self) -> str:
        def row(expected: str, given: str) -> str:
            amounts = [_amount(side.cases(expected, given)) for side in (self.before, self.now) if side]
            pair = f"<bdi>{escape(expected)}</bdi> → <bdi>{escape(given)}</bdi>"
            link = f'<a href="{self._address(self.now, expected, given)}">{pair}</a>'
            kind = "bad" if self._rise(expected, given) > 0 else ""
            return f'<tr class="{kind}"><th scope="row">{link}</th>{_numbers("td", *amounts)}</tr>'

        sides = [self.older.capitalize(), "Candidate"] if self.before else ["Cases"]
        which = f"The first {_MOST_MIX_UPS} of {len(self.mix_ups):,} mix-ups" * (len(self.mix_ups) > _MOST_MIX_UPS)
        head = f"<tr><th>{which or 'Mix-ups'}: expected → given</th>{_numbers('th', *sides)}</tr>"
        return _table(head, "".join(row(*pair) for pair in self.mix_ups[:_MOST_MIX_UPS])) if self.mix_ups else ""

    def _matrix(self, side: _Labels, title: str) -> str:
        def row(expected: str) -> str:
            scores = side.classes.get(expected, {})
            rates = (show(scores.get(name), "rate") for name in ("recall", "precision"))
            total = sum(side.confusion.get(expected, {}).values())
            cells = "".join(self._cell(side, expected, given, total) for given in self.columns)
            return f'<tr><th scope="row"><span>{escape(expected)}</span></th>{cells}{_numbers("th", *rates)}</tr>'

        names = "".join(f'<th scope="col"><span>{escape(label)}</span></th>' for label in self.columns)
        head = f"<tr><th>{title}</th>{names}{_numbers('th', 'Recall', 'Precision')}</tr>"
        dense = " dense" if len(self.columns) > _ROOMY_CLASSES else ""
        hint = '<p class="narrow muted small">Scroll sideways for all the columns.</p>' * (len(self.columns) > 3)
        return hint + _table(head, "".join(map(row, self.rows)), f"matrix{dense}")

    def _cell(self, side: _Labels, expected: str, given: str, total: float) -> str:
        if (cases := side.cases(expected, given)) <= 0:
            return "<td></td>"
        kind = f"{'right' if expected == given else 'wrong'} shade{math.ceil(4 * cases / max(total, cases))}"
        said = f"{expected} → {given}: {_amount(cases)} of {_amount(total)}"
        if side is self.now and self.before:
            kind += " rose" if expected != given and self._rise(expected, given) > 0 else ""
            said += f" ({self.older} {_amount(self.before.cases(expected, given))})"
        link = f'<a href="{self._address(side, expected, given)}" aria-label="{escape(said)}">{_amount(cases)}</a>'
        return f'<td class="{kind}" title="{escape(said)}">{link}</td>'

    def _address(self, side: _Labels, expected: str, given: str) -> str:
        older = {} if side is self.now else {"side": self.older}
        return escape(address(self.prefix, field=self.name, expected=expected, given=given, **older))
