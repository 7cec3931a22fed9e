"""A test's assertions as checks: built-in ones that read exactly, and the suite's adapters for code."""

import csv
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from evalveto.cli.init.promptfoo.adapters.runtime import as_json, as_text
from evalveto.cli.init.promptfoo.output import Output
from evalveto.cli.init.promptfoo.secrets import holds_a_secret
from evalveto.cli.init.promptfoo.source import Place, Source, Unfit, code_in, is_file
from evalveto.cli.init.promptfoo.templates import render
from evalveto.core.errors import SuiteError
from evalveto.core.files import read_text
from evalveto.readers.yaml_document import parse_yaml

if TYPE_CHECKING:
    from evalveto.cli.init.promptfoo.tests import Test

Entry = dict[str, Any]  # an inline check
_CONTAINS = re.compile(r"(i?)contains(?:-(any|all))?")
_CRITERIA = {
    "llm-rubric": "{}",
    "g-eval": "{}",
    "model-graded-closedqa": "{}",
    "factuality": "Nothing in the answer contradicts this reference, though it may say more or less: {}",
    "answer-relevance": "The answer addresses what was asked.",
}
_CRITERIA["model-graded-factuality"] = _CRITERIA["factuality"]
_IS_CODE = re.compile("(not-)?(javascript|python)")
_IN_JAVASCRIPT = {"javascript", "equals", "regex", "starts-with", "is-json", "word-count", "levenshtein"}
_OTHER_TYPES = (
    r"python|contains-json|latency|cost|similar(:\w+)?|classifier|moderation|webhook|ruby|bleu|gleu|meteor|pi|guardrails"
    r"|rouge-\w|perplexity(-score)?|finish-reason|select-best|context-\w+|(is|contains)-(xml|sql|html|refusal)|is-valid-[\w-]+"
)
_TYPES = "|".join([r"i?contains(-any|-all)?", *_IN_JAVASCRIPT, *_CRITERIA, _OTHER_TYPES])
_CELL = re.compile(rf"(?P<type>(not-)?({_TYPES}))(\((?P<threshold>\d+(\.\d+)?)\))?(:(?P<value>.*))?", re.DOTALL)
_KEYS = {"type", "value", "threshold", "weight", "transform", "config", "provider", "metric", "assert", "description"}
_PATH = re.compile(r"\s*(?:JSON\.parse\(output\)|output)((?:\.(?!length\b)[A-Za-z_]\w*|\[\d+\])+);?\s*")
_NOT_IN_CONTEXT = re.compile(
    r"""context\??(?:\.(?:get\(["'])?|\[["'])"""
    r"(providerResponse|metadata|provider|logProbs|trace|test\W{1,4}(?:assert|options|threshold|provider))\b"
)
_PROMPT_IN_CONTEXT = re.compile(r"""context\??(?:\.(?:get\(["'])?|\[["'])prompt\b""")
_IN_A_STRING = re.compile(r"""(["'`])((?:\\.|(?!\1).)*)\1""")


def from_cell(cell: str) -> dict[str, Any]:
    """An `__expected` cell."""
    prefix, colon, rest = cell.partition(":")
    if code := code_in(cell):
        return {"type": "python" if code.language == "python" else "javascript", "value": cell}
    if colon and prefix in ("fn", "eval", "grade"):
        return {"type": "llm-rubric" if prefix == "grade" else "javascript", "value": rest.strip()}
    if not (found := _CELL.fullmatch(cell)):
        return {"type": "equals", "value": cell}
    assertion: dict[str, Any] = {"type": found["type"], "value": found["value"] and found["value"].strip()}
    if found["threshold"] or found["type"].removeprefix("not-") in ("cost", "latency", "levenshtein"):
        assertion["threshold"] = float(found["threshold"] or 0.75)
    return assertion


def field_of(transforms: list[Any]) -> str | None:
    """The path, where all that the transforms do is to pick a part of a JSON answer."""
    paths = [_PATH.fullmatch(one) if isinstance(one, str) and "\n" not in one else None for one in transforms]
    if not paths or not all(paths) or any("JSON.parse" in one for one in transforms[1:]):
        return None
    return "".join(path[1] for path in paths if path).removeprefix(".")


class Assertions:
    def __init__(self, source: Source, output: Output, prompt: Callable[[dict[str, Any]], str], parsed: bool) -> None:
        """`parsed`: promptfoo would hand code the answer's JSON value, where the app now gives its text."""
        self.source, self.output, self.prompt, self.parsed = source, output, prompt, parsed
        self.graders: list[tuple[Any, Place]] = []  # for each rubric, the provider that it names, if any
        self.labels: dict[str, str] = {}  # a name for a check, by its JSON

    def of(self, test: "Test", transforms: list[Any]) -> tuple[list[Entry], list[str]]:
        """Its checks, and the types of the assertions that it loses."""
        whole = {"type": "assert-set", "assert": test.settings["assert"], "threshold": test.settings.get("threshold")}
        lost: list[str] = []
        entries = self._checks(test.place, whole, test, transforms, lost)
        checks = list({json.dumps(entry): entry for entry in entries}.values())
        if not lost and all(entry.keys() & {"latency", "cost", "advisory"} for entry in checks):
            checks = [entry if "advisory" in entry else entry | {"allow_empty": True} for entry in checks]
        return checks, lost

    def _checks(
        self, place: Place, assertion: dict[str, Any], test: "Test", transforms: list[Any], lost: list[str]
    ) -> Iterator[Entry]:
        kind = assertion["type"]
        self.source.note_keys(assertion, _KEYS, "the assertion's key")
        if kind == "assert-set":
            entries = self._set(place, assertion, test, transforms, lost)
        else:
            entries = []
            with self.source.or_noted(place, f"`{kind}` not imported"):
                entries = [self._check(place, assertion, test, transforms)]
            lost += [kind] * (not entries)
        for entry in entries:
            entry = entry | {"advisory": True} if assertion.get("weight") == 0 else entry
            code = code_in(assertion.get("value"))
            label = assertion.get("metric") or (code and (code.function or code.file.rpartition("/")[2].split(".")[0]))
            self.labels.setdefault(json.dumps(entry), str(label or kind))
            yield entry
        if assertion.get("metric"):
            self.source.note(place, "not imported: the score of a `metric`; the assertion still passes or fails")

    def _set(
        self, place: Place, group: dict[str, Any], test: "Test", transforms: list[Any], lost: list[str]
    ) -> list[Entry]:
        members, threshold = group["assert"], group.get("threshold")
        if threshold and members and not _needs_all(members, threshold):
            for language, converted in (("node", self._for_javascript), ("python", self._for_python)):
                with suppress(Unfit):
                    return [self._in_adapter(language, converted(place, group, test, transforms))]
            if len(members) > 1 or not _IS_CODE.fullmatch(members[0]["type"]):
                remedy = "each of its assertions must now pass, and each score of code must reach it alone"
                self.source.note(place, f"not imported: this `threshold` over the weighted score; {remedy}")
                members = [self.source.placed(_at_least(one, threshold), self.source.at(one)) for one in members]
        entries = [entry for one in members for entry in self._checks(self.source.at(one), one, test, transforms, lost)]
        return [entry | {"advisory": True} for entry in entries] if threshold == 0 else entries

    def _check(self, place: Place, assertion: dict[str, Any], test: "Test", transforms: list[Any]) -> Entry:
        kind, negate = assertion["type"].removeprefix("not-"), assertion["type"].startswith("not-")
        steps = [*transforms, *([assertion["transform"]] if assertion.get("transform") else [])]
        field = field_of(steps)
        beside: Entry = ({"negate": True} if negate else {}) | ({"field": field} if field else {})
        if kind in ("latency", "cost"):
            return self.output.checked({kind: assertion.get("threshold")} | ({"negate": True} if negate else {}))
        if kind in _CRITERIA:
            if steps and not field:
                self.source.note(
                    place, "not imported: the `transform` before a rubric; the judge sees the whole answer"
                )
            return self._rubric(place, assertion, test, beside)
        if kind == "python":
            return self._in_adapter("python", self._for_python(place, assertion, test, transforms))
        if kind in ("javascript", "levenshtein") or (steps and not field):
            return self._in_adapter("node", self._for_javascript(place, assertion, test, transforms))
        if kind in ("is-json", "contains-json"):
            return self._json(place, kind.replace("-", "_"), assertion, test, beside)
        return self.output.checked(_comparison(kind, lambda: self._value(assertion, test)) | beside | {"exact": True})

    def _value(self, assertion: dict[str, Any], test: "Test") -> Any:
        def filled(value: Any) -> Any:
            if code_in(value) or str(value).startswith("package:"):
                raise Unfit("its value comes from code, which the import doesn't run")
            if is_file(value):
                content = self.source.content(value)
                return render(content.strip(), test.vars) if isinstance(content, str) else content
            return render(value, test.vars) if isinstance(value, str) else value

        value = self.source.followed(assertion.get("value"))
        value = [filled(item) for item in value] if isinstance(value, list) else filled(value)
        if (
            (found := _CONTAINS.fullmatch(assertion["type"].removeprefix("not-")))
            and found[2]
            and isinstance(value, str)
        ):
            cells = next(csv.reader([re.sub(r'\\"', '""', value.replace("\n", " "))], skipinitialspace=True), [])
            return [cell if f'"{cell}"' in value else cell.strip() for cell in cells if cell.strip()]
        return value

    def _rubric(self, place: Place, assertion: dict[str, Any], test: "Test", beside: Entry) -> Entry:
        kind, value = assertion["type"].removeprefix("not-"), self._value(assertion, test)
        if not value and "{}" in _CRITERIA[kind]:
            raise Unfit("it has no criterion")
        is_list = isinstance(value, list) and all(isinstance(item, str) for item in value)
        text = value if isinstance(value, str) else "\n".join(f"- {v}" for v in value) if is_list else as_json(value)
        criterion = _CRITERIA[kind].format(text.strip())
        if beside.pop("negate", None):
            criterion = f"The following is NOT true of the answer: {criterion}"
        entry = self.output.checked({"rubric": criterion} | beside | ({"sees": []} if kind == "llm-rubric" else {}))
        if assertion.get("threshold") is not None:
            self.source.note(place, "not imported: a rubric's `threshold`; the judge says whether the criterion is met")
        self.graders.append((assertion.get("provider") or test.options.get("provider"), place))
        return entry

    def _json(self, place: Place, kind: str, assertion: dict[str, Any], test: "Test", beside: Entry) -> Entry:
        if not (schema := self._value(assertion, test)):
            return {kind: {}} | beside
        if isinstance(schema, str):
            with suppress(SuiteError):
                schema = parse_yaml(schema, "").data
        if not isinstance(schema, dict):
            raise Unfit("its value is no JSON Schema")
        if re.search(r'"format":"', as_json(schema)):
            self.source.note(place, "a schema's `format` is now checked as `valid_schema` does it")
        if is_file(name := assertion["value"]) and name.endswith(".json"):
            with suppress(Unfit):
                return self.output.checked({kind: self.output.from_suite(self.source.matches(name)[0])} | beside)
        return self.output.with_schema(kind, {"$schema": "http://json-schema.org/draft-07/schema#"} | schema) | beside

    def _for_javascript(
        self, place: Place, assertion: dict[str, Any], test: "Test", transforms: list[Any]
    ) -> dict[str, Any]:
        """The assertion as the Node adapter takes it."""
        kind = assertion["type"].removeprefix("not-")
        params = {key: assertion[key] for key in ("type", "threshold", "weight") if assertion.get(key) is not None}
        if kind == "assert-set":
            inner = [self._for_javascript(self.source.at(one), one, test, transforms) for one in assertion["assert"]]
            return params | {"assert": inner}
        steps = [*transforms, *([assertion["transform"]] if assertion.get("transform") else [])]
        if any((code := code_in(step)) and code.language == "python" for step in steps):
            raise Unfit("it follows a Python `transform`")
        if kind == "javascript":
            params |= self._code(place, assertion, test)
        elif kind == "is-json" and not assertion.get("value"):
            pass
        elif kind in ("is-json", "contains-json"):
            raise Unfit("it follows a `transform` that only some assertions have")
        else:
            params["value"] = self._value(assertion, test)
            if kind != "levenshtein":
                self.output.checked(_comparison(kind, lambda: params["value"]))
        return params | ({"transform": steps} if steps else {})

    def _for_python(
        self, place: Place, assertion: dict[str, Any], test: "Test", transforms: list[Any]
    ) -> dict[str, Any]:
        """The assertion as the Python adapter takes it."""
        kind = assertion["type"].removeprefix("not-")
        params = {key: assertion[key] for key in ("type", "threshold", "weight") if assertion.get(key) is not None}
        if kind == "assert-set":
            inner = [self._for_python(self.source.at(one), one, test, transforms) for one in assertion["assert"]]
            return params | {"assert": inner}
        steps = [*transforms, *([assertion["transform"]] if assertion.get("transform") else [])]
        field = field_of(steps)
        if not field and not all((code := code_in(step)) and code.language == "python" for step in steps):
            raise Unfit("it follows a JavaScript `transform`")
        if kind == "python":
            params = self._code(place, assertion, test) | params
        elif _CONTAINS.fullmatch(kind):
            params["value"] = self._value(assertion, test)
            self.output.checked(_comparison(kind, lambda: params["value"]))
        else:
            raise Unfit("the Python adapter lacks this type")
        return params | ({"field": field} if field else {"transform": steps} if steps else {})

    def _code(self, place: Place, assertion: dict[str, Any], test: "Test") -> dict[str, Any]:
        value, is_python = assertion.get("value"), assertion["type"].endswith("python")
        if not isinstance(value, str) or not value.strip() or value.startswith("package:"):
            raise Unfit("its value must be code, or a file of code")
        if code := code_in(value):
            if (code.language == "python") != is_python:
                raise Unfit("its file is in the other language")
            if not (files := self.source.matches(code.file)):
                raise Unfit(f"there is no file {code.file}")
            text = read_text(files[0])
            if found := _NOT_IN_CONTEXT.search(text):
                self.source.note(place, f"{code.file} reads `context.{found[1]}`; where it does, the check is an error")
        else:
            text = value = _filled_code(self.source.content(value) if is_file(value) else value, test.vars)
            if found := _NOT_IN_CONTEXT.search(text):
                raise Unfit(f"it reads `context.{found[1]}`, which a check doesn't get")
            if "\n" in (text if is_python else text.rstrip()) and not re.search(r"\breturn\b", text):
                self.source.note(
                    place, "this code has several lines and no `return`, so it always fails, in promptfoo too"
                )
        for name, reference in test.live.items():
            if re.search(r"\bvars\b", text) and re.search(rf"""[.'"{{,]\s*{re.escape(name)}\b(?!\s*\))""", text):
                self.output.guarded |= set(self.source.matches(reference))
                self.source.note(place, f"this assertion reads {reference}, so a change to that file needs approval")
        if holds_a_secret(assertion.get("config")):
            raise Unfit("its `config` may hold a secret; have its code read that from the environment")
        params = {"value": value} | {
            k: assertion[k] for k in ("type", "threshold", "config") if assertion.get(k) is not None
        }
        if _PROMPT_IN_CONTEXT.search(text):
            params["prompt"] = self.prompt(test.vars)
        if re.search(r"\btest\b", text) and re.search(r"\bdescription\b", text):
            params["description"] = test.settings.get("description")
        return params

    def _in_adapter(self, language: str, params: dict[str, Any]) -> Entry:
        if params.get("type") in ("javascript", "python"):
            del params["type"]
        params.pop("weight", None)
        params |= {"parsed": True} if self.parsed else {}
        return {language: self.output.assertion_adapter(language), "params": params}


def _needs_all(members: list[dict[str, Any]], threshold: float) -> bool:
    """Whether the weighted score reaches the threshold just when each of them passes."""
    weights = [weight for one in members if isinstance(weight := one.get("weight", 1), int | float) and weight > 0]
    has_scores = any(
        one["type"].removeprefix("not-") in ("javascript", "python", "assert-set", *_CRITERIA) for one in members
    )
    return bool(weights) and not has_scores and 1 - min(weights) / sum(weights) < threshold <= 1


def _at_least(assertion: dict[str, Any], threshold: float) -> dict[str, Any]:
    """Where each score reaches a threshold, so does their mean."""
    if assertion["type"] == "assert-set":
        return assertion | {"threshold": threshold}
    if _IS_CODE.fullmatch(assertion["type"]) and assertion.get("weight") != 0:
        return {"type": "assert-set", "assert": [assertion], "threshold": threshold}
    return assertion


def _filled_code(code: Any, variables: dict[str, Any]) -> str:
    """A variable's text may not end the string that it is put in, and so become code."""
    if not isinstance(code, str):
        raise Unfit("its value must be code, or a file of code")
    for mark, inside in _IN_A_STRING.findall(re.sub(r"\{\{.*?\}\}", lambda one: f"\0{one[0].encode().hex()}\0", code)):
        for expression in inside.split("\0")[1::2]:
            text = render(bytes.fromhex(expression).decode(), variables)
            if mark in text or text.endswith("\\") or ("${" if mark == "`" else "\n") in text:
                raise Unfit("a variable's text would break out of a string in its code; read it from `context.vars`")
    return render(code, variables)


def _comparison(kind: str, read: Callable[[], Any]) -> Entry:
    found = _CONTAINS.fullmatch(kind)
    if not found and kind not in ("equals", "regex", "starts-with", "word-count"):
        raise Unfit("evalveto has no such check")
    value = read()
    if value is None or (
        isinstance(value, list | dict) and kind not in ("equals", "word-count") and not (found and found[2])
    ):
        raise Unfit("it needs one `value`")
    if found:
        if found[2] and not (isinstance(value, list) and value):
            raise Unfit("its `value` must be a list")
        wanted = [as_text(item) for item in value] if found[2] else as_text(value)
        return {"contains": {found[2]: wanted} if found[2] else wanted} | ({"ignore_case": True} if found[1] else {})
    if kind == "equals":
        return {"equals": {"value": value} if isinstance(value, dict | list) else as_text(value)}
    if kind == "word-count":
        count = int(value) if str(value).isdecimal() else value
        limits = value if isinstance(value, dict) else {"min": count, "max": count}
        return {"length": {f"{key}imum": limits[key] for key in ("min", "max") if key in limits} | {"unit": "words"}}
    if value == "":
        raise Unfit("it needs one `value`")
    if kind == "starts-with":
        return {"regex": "^" + re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", as_text(value))}
    is_common = re.fullmatch(r"(?a:[\w |)^,:;'\"!@#%&=<>/-]|\((?!\?))*", as_text(value))
    return {"regex": as_text(value)} | ({} if is_common else {"syntax": "javascript"})
