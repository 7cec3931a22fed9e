"""What must hold of the `app`, `profiles` and `thresholds` sections."""

from collections.abc import Iterator

from evalveto.core.errors import nearest
from evalveto.core.patterns import PatternTimeout, user_pattern
from evalveto.formats.app import ONE_APP
from evalveto.formats.config import FULL_PROFILE, Threshold
from evalveto.formats.policy import PASS_RATE
from evalveto.formats.report import Policy
from evalveto.metrics.catalog import CASE_COUNTS, COUNTER, find_metric, standard_metrics
from evalveto.metrics.classes import SCORES
from evalveto.metrics.ranking import STANDARD, is_ranking, relevant_grades
from evalveto.metrics.spending import TOKEN_KINDS
from evalveto.readers.convert import Mistake
from evalveto.suite.model import Suite

SAME_URL = "both sides have one URL, so a deployment would be compared with itself"


def app_faults(suite: Suite) -> Iterator[Mistake]:
    app = suite.config.app
    if len(app.kinds) != 1:
        yield ("app",), f"`app` needs {ONE_APP}, and has {len(app.kinds) or 'none'}"
    yield from ((("app", *route), message) for route, message in app.faults(suite.folder))
    yield from ((("app", *route), message) for route, message in app.patch_faults(suite.folder))
    if not suite.root.is_dir():
        yield ("app", "root"), f"`app.root` ({app.root}) is not a folder; it counts from the config's folder"
    for position, prompt in enumerate(app.prompts):
        if not (suite.root / prompt).is_file():
            yield ("app", "prompts", position), f"there is no prompt file {prompt} in app.root"
    for position, name in enumerate(suite.config.suite.guarded_files):
        if not (suite.folder / name).is_file():
            yield ("suite", "guarded_files", position), f"there is no file {name}; it counts from the config's folder"
    for position, pattern in enumerate(suite.config.model_calls.ignore):
        if fault := _pattern_fault(pattern):
            yield ("model_calls", "ignore", position), fault
    if app.http and not app.http.start and app.http.url_for("candidate") == app.http.url_for("baseline"):
        remedy = "add `start`, or give `url: {candidate: ..., baseline: ...}`"
        yield ("app", "http", "url"), f"{SAME_URL}; {remedy}"
    if app.http and app.http.start and "{port}" not in app.http.url_for("candidate").replace("${PORT}", "{port}"):
        yield ("app", "http", "url"), f"{SAME_URL}; write {{port}} in it, and each side gets a free one"


def _pattern_fault(pattern: str) -> str | None:
    sentence = "Answer in one plain sentence"
    try:
        matches_all = not user_pattern(pattern, "model_calls.ignore").sub(lambda _: "", sentence).strip()
    except (ValueError, PatternTimeout) as error:
        return str(error)
    return "this pattern matches plain sentences, so a changed prompt would count as unchanged" if matches_all else None


def profile_faults(suite: Suite) -> Iterator[Mistake]:
    ids = {case.id for case in suite.cases} if any(one.cases for one in suite.config.profiles.values()) else set()
    for name, profile in suite.config.profiles.items():
        if name == FULL_PROFILE:
            yield ("profiles", name), f"the profile `{FULL_PROFILE}` is always every case; choose another name"
        elif not profile.tags and not profile.cases:
            yield ("profiles", name), f"the profile `{name}` matches no case; give it `tags` or `cases`"
        for key, what, known in (("tags", "tag", suite.tags), ("cases", "id", ids)):
            for position, wanted in enumerate(getattr(profile, key)):
                if wanted not in known:
                    hint = nearest(wanted, known if key == "tags" else ids - suite.closed_ids)
                    yield ("profiles", name, key, position), f"no case has the {what} `{wanted}`{hint}"


def threshold_faults(suite: Suite) -> Iterator[Mistake]:
    for position, field in enumerate(suite.config.suite.label_fields):
        if not suite.classes[field]:
            yield ("suite", "label_fields", position), f"no case has `{field}` in `expected`"
    if not suite.config.thresholds:
        return
    policy = suite.policy()
    names = _measurable(suite, policy)
    for name, threshold in suite.config.thresholds.items():
        if name.startswith(COUNTER):
            lack = None if suite.config.app.reply.counters else "app.reply.counters"
        elif is_ranking(name):
            lack = _ranking_lacks(suite)
        elif name in names:
            lack = names[name]
        else:
            tag = name.removesuffix(PASS_RATE)
            cause = f"no case has the tag `{tag}`" if tag != name else f"unknown metric `{name}`"
            cause += " (a class's is written FIELD.CLASS.recall)" if name.endswith(SCORES) and "." not in name else ""
            yield (
                ("thresholds", name),
                f"{cause}{nearest(name, [*names, *(STANDARD if suite.config.app.reply.chunks else ())])}",
            )
            continue
        if lack:
            yield ("thresholds", name), f"`{name}` can't be measured without {lack}"
        yield from ((("thresholds", name), f"`{name}`: {fault}") for fault in _limit_faults(name, threshold, policy))


def _ranking_lacks(suite: Suite) -> str | None:
    if not suite.config.app.reply.chunks:
        return "app.reply.chunks"
    level = suite.policy().relevance_level
    if not any(grades[0] >= level for grades in map(relevant_grades, suite.cases) if grades):
        return "a case that has `relevant` ids" + (f" of grade {level} or more" if level > 1 else "")
    return None


def _measurable(suite: Suite, policy: Policy) -> dict[str, str | None]:
    """Each metric's name, and what the suite lacks for it."""
    config, used = suite.config, set(suite.used_checks)
    names: dict[str, str | None] = dict.fromkeys([*standard_metrics(policy), *CASE_COUNTS])
    names |= dict.fromkeys(f"{tag}{PASS_RATE}" for tag in suite.tags)
    names |= dict.fromkeys(f"pass_hat_{k}" for k in range(1, config.generation.attempts_per_case + 1))
    for field, labels in suite.classes.items():
        names |= dict.fromkeys(f"{field}.{label}.{score}" for label in labels for score in SCORES)
        names |= {f"{field}.macro_f1": None} if labels else {}
    schemas = (name for name, check in suite.checks.items() if check.schema is not None)
    if used.isdisjoint(schemas) and used <= suite.checks.keys():  # a check that isn't built may be one
        names["schema_validity"] = "a case that has the check valid_schema"
    names |= dict.fromkeys(f"{name}_score" for name in used.intersection(suite.judged_checks, policy.judged_checks))
    if used.isdisjoint(suite.judged_checks):
        names["judge_score"] = "a case that a judge grades"
    if not config.is_watched:
        names |= {} if config.prices else {"cost": "`prices`"}
        names |= {} if config.app.reply.usage else dict.fromkeys([*TOKEN_KINDS, "cost"], "app.reply.usage")
    return names


def _limit_faults(name: str, threshold: Threshold, policy: Policy) -> Iterator[str]:
    limits = threshold.limits
    metric = find_metric(name, policy)
    if not limits:
        yield "it sets no limit; give it `minimum`, `maximum` or `maximum_drop_from_baseline`"
    elif name in CASE_COUNTS and set(limits) != {"maximum"}:
        yield "it counts cases, and takes only `maximum`"
    elif metric and metric.unit == "rate":
        for kind, limit in limits.items():
            if not 0 <= limit <= 1 and kind != "maximum_relative_increase":
                yield f"a rate runs from 0 to 1, so `{kind}` can't be {limit:g}; for {limit:g}% write {limit / 100:g}"
    if limits.get("minimum", float("-inf")) > limits.get("maximum", float("inf")):
        yield "its minimum is above its maximum"
