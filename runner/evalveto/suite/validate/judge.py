"""The checks that the `judge` section defines, and what must hold of that section."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from evalveto.checks.base import Settings
from evalveto.checks.custom import python_sources
from evalveto.checks.judged import SHIPPED, JudgedCheck, PairwiseCheck, rubric_content, rubric_text
from evalveto.checks.registry import KINDS
from evalveto.core.errors import SuiteError
from evalveto.core.files import read_text
from evalveto.core.rules import PAIRWISE
from evalveto.core.values import Route, digest
from evalveto.formats.judge import DEFAULT_SCALE, Judge, Pairwise, Rubric
from evalveto.formats.policy import FEWEST_PAIRED
from evalveto.readers.convert import Mistake, convert
from evalveto.readers.node.imports import node_sources
from evalveto.suite.model import Suite
from evalveto.suite.validate.prompt import provider_faults

_RUBRIC_SETTINGS = [name for name in Rubric.__struct_fields__ if name not in ("path", "name")]
_WIDEST_SCALE = 100


def add_judged_checks(suite: Suite) -> Iterator[Mistake]:
    if not (judge := suite.config.judge):
        return
    rubrics: dict[Route, Rubric] = {("judge", "rubrics", n): rubric for n, rubric in enumerate(judge.rubrics)}
    if judge.rubric is not None:
        rubrics = {("judge",): Rubric(judge.rubric, **{key: getattr(judge, key) for key in _RUBRIC_SETTINGS})} | rubrics
    elif rubrics or suite.judged_checks or judge.pairwise:
        own = "a rubric in a case" if suite.judged_checks else "`judge.pairwise`"
        remedy = "move it into each entry of `rubrics`" if rubrics else f"{own} has its own settings"
        for key in (key for key in _RUBRIC_SETTINGS if getattr(judge, key) != getattr(Judge(), key)):
            yield ("judge", key), f"`judge.{key}` is for `judge.rubric`; {remedy}"
    elif judge.enabled:
        yield (
            ("judge",),
            f"the judge has no `rubric`; name a Markdown file or one of {', '.join(SHIPPED)}, write one in a case, "
            "or set `pairwise: true`",
        )
    if judge.enabled:
        yield from judge_faults(judge, suite)
    code = _code(judge, suite)
    for inline in suite.judged_checks.values() if code else ():
        inline.sources["code"] = code
    for route, rubric in rubrics.items():
        yield from _add_check(suite, route, rubric, code)
    if judge.pairwise:
        yield from _add_pairwise(suite, judge, code)
    used = suite.used_checks if judge.enabled else suite.judged_checks
    for name in (name for name in suite.judged_checks if name not in used and name not in suite.inline):
        suite.warnings.append(suite.problem(f"no case uses the check `{name}`, so nothing is judged by it"))


def judge_faults(judge: Judge, suite: Suite) -> Iterator[Mistake]:
    """What keeps it from being called."""
    if judge.http or len(judge.kinds) + bool(judge.provider) != 1:
        yield (
            ("judge",),
            "the judge needs exactly one of `provider` (openai, anthropic or azure), `python`, `node` and `command`",
        )
    yield from ((("judge", *route), message) for route, message in judge.faults(suite.folder))
    if judge.node and not any(file.is_file() for file in judge.files(suite.folder, suite.root)):
        yield ("judge", "node"), f"there is no file {judge.node.rpartition(':')[0]} beside the config or in app.root"
    if not judge.provider:
        return
    if not judge.model:
        yield ("judge", "provider"), "the judge needs a `model`"
    yield from provider_faults(judge, "judge")


def _add_check(suite: Suite, route: Route, rubric: Rubric, code: dict[str, str]) -> Iterator[Mistake]:
    place = (*route, "path" if len(route) > 1 else "rubric")
    name = rubric.name or Path(rubric.path).stem.replace("-", "_")
    remedy = "rename the file, or give it a `name` under `judge.rubrics`"
    if name in KINDS or name in suite.checks or name == "judge":  # judge_score is the mean over all rubrics
        yield place, f"the name `{name}` is taken; {remedy}"
        return
    if not re.fullmatch(r"\w[\w .-]{0,99}", name):
        yield place, f"`{name}` can't name a check: use letters, digits and _; {remedy}"
        return
    settings, faults = convert(suite.config.checks.get(name) or {}, Settings)
    for inner, message in faults:
        yield ("checks", name, *inner), f"check `{name}`: {message}; its other settings go under `judge`"
    check = JudgedCheck(settings or Settings(), suite.surroundings, name, rubric)
    suite.checks[name] = suite.judged_checks[name] = check
    try:
        check.text = rubric_text(rubric.path, suite.folder)
        check.sources["rubric"] = rubric_content(check.text)
    except (ValueError, SuiteError) as error:
        yield place, f"rubric `{name}`: {error}"
    _note_sources(check, code)
    if "chunks" in check.sees and not suite.config.has_chunks:
        if rubric.sees is None:
            check.sees = ["input"]
        else:
            yield (*route, "sees"), f"rubric `{name}` can't see chunks without retrieval.fixtures or app.reply.chunks"
    yield from (((*route, key), f"rubric `{name}`: {message}") for key, message in _scale_faults(check))
    if check.minimum == rubric.scale[0]:
        suite.warnings.append(suite.problem(f"every score passes `{name}`: only a threshold can fail it"))


def _add_pairwise(suite: Suite, judge: Judge, code: dict[str, str]) -> Iterator[Mistake]:
    pairwise = judge.pairwise if isinstance(judge.pairwise, Pairwise) else Pairwise()
    if PAIRWISE in suite.checks:
        yield ("judge", PAIRWISE), f"a rubric has the name `{PAIRWISE}` too; rename it"
    for key in ("criterion", "field"):
        if (text := getattr(pairwise, key)) is not None and not text.strip():
            yield ("judge", PAIRWISE, key), f"`{key}` is empty; fill it in, or take it out"
    if pairwise.criterion in SHIPPED or re.fullmatch(r"\S+\.md", pairwise.criterion or ""):
        yield ("judge", PAIRWISE, "criterion"), "`criterion` takes a sentence; a rubric goes in `judge.rubric`"
    settings, faults = convert(suite.config.checks.get(PAIRWISE) or {}, Settings)
    for inner, message in faults:
        yield ("checks", PAIRWISE, *inner), f"check `{PAIRWISE}`: {message}; its other settings go under `judge`"
    check = PairwiseCheck(settings or Settings(), suite.surroundings, pairwise, judge.enabled)
    suite.checks[PAIRWISE] = suite.pairwise = check
    _note_sources(check, code)
    if judge.enabled and 0 < len(suite.located) < FEWEST_PAIRED:
        message = f"the pairwise judge can't block with fewer than {FEWEST_PAIRED} cases, which may all lose by chance"
        suite.warnings.append(suite.problem(message))


def _note_sources(check: JudgedCheck, code: dict[str, str]) -> None:
    if code:
        check.sources["code"] = code
    if check.rubric.minimum_kappa is not None and check.record_file.is_file():  # then the record is part of the gate
        with contextlib.suppress(SuiteError):
            check.sources["calibration"] = digest(read_text(check.record_file).split())


def _scale_faults(check: JudgedCheck) -> Iterator[tuple[str, str]]:
    lowest, highest = check.rubric.scale
    if not 0 < highest - lowest <= _WIDEST_SCALE:
        yield "scale", f"`scale` is the lowest and the highest score, at most {_WIDEST_SCALE} apart, such as [0, 2]"
    elif check.rubric.path in SHIPPED and check.rubric.scale != DEFAULT_SCALE:
        yield "scale", "a shipped rubric scores from 0 to 2; take `scale` out, or write your own"
    else:
        for key, scores in (("minimum_case_score", [check.minimum]), ("review_scores", check.rubric.review_scores)):
            if any(score not in check.scores for score in scores):
                yield key, f"`{key}` must be on its scale, from {lowest} to {highest}"


def _code(judge: Judge, suite: Suite) -> dict[str, str]:
    """The suite's own judge: its sources, and the scripts that its command names."""
    found: dict[str, str] = {}
    entries = [judge.python] if judge.python else []
    words = judge.command or []
    for before, word in zip(["", *words], words, strict=False):
        file = Path(os.path.normpath(suite.root / word))
        if before == "-m":
            entries.append(f"{word}:")
        elif not Path(word).is_absolute() and os.path.isfile(file):  # noqa: PTH113 (a word may be too long)
            if file.suffix == ".py" and file.is_relative_to(suite.folder):
                entries.append(f"{file.relative_to(suite.folder)}:")
            else:
                with contextlib.suppress(SuiteError):  # not text: an interpreter, which differs between machines
                    found[word] = read_text(file)
    for entry in entries:
        with contextlib.suppress(ValueError, SuiteError):  # a missing file is a fault of the target
            found |= python_sources(entry, suite.folder, suite.root)
    with contextlib.suppress(ValueError):
        found |= node_sources(judge.node, suite.folder, suite.root) if judge.node else {}
    return found
