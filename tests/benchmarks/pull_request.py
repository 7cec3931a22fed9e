"""What one pull request costs in each tool, with its cache or its stored results warm from the base branch's run.

python -m tests.benchmarks.pull_request [--pydantic-evals PYTHON] [--promptfoo PROGRAM]

Run it in a network namespace that has only loopback: promptfoo tries to send an event even when told not to.
Every change is harmless. The peers run only the new version, and evalveto runs both.
"""

import argparse
import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from random import Random
from statistics import mean
from typing import NamedTuple

from tests.benchmarks.workloads import timed
from tests.support.project import EVALVETO, Project
from tests.support.providers import Answer, Model, Usage

SIZE, SECONDS, AT_ONCE = 200, 0.5, 20
MODEL, USAGE = "gpt-4.1-2025-04-14", Usage(input=1000, output=100)
DOLLARS = (2 * USAGE.input + 8 * USAGE.output) / 1e6  # for one call
INPUTS = [{"text": f"ticket {at}", "desk": at % 10} for at in range(SIZE)]
# Conditions that read the same in Python, Jinja and Nunjucks, with the number of cases that they hold for.
BASE = "desk < 0"
CHANGES = {"no case": ("desk > 9", 0), "a tenth": ("desk == 0", SIZE // 10), "every case": ("desk >= 0", SIZE)}
PROMPT = "Label it{{% if {} %}} briefly{{% endif %}}: {{{{ text }}}}"
PROMPT_APP = {"prompt": {"file": "prompt.txt", "provider": "openai", "model": MODEL}}
UNCONFIRMED = {"confirm_attempts": 0}  # one sample of each case, as the peers take
APP = """
import openai

client = openai.OpenAI()

def answer(ticket):
    desk = ticket["desk"]
    prompt = "Label it briefly" if {} else "Label it"
    messages = [{{"role": "user", "content": f"{{prompt}}: {{ticket['text']}}"}}]
    return client.chat.completions.create(model={!r}, messages=messages).choices[0].message.content

def call_api(prompt, options, context):  # for promptfoo
    return {{"output": answer(context["vars"])}}
"""
PYDANTIC_EVALS = f"""
import json, pathlib
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains
from pydantic_evals.reporting import EvaluationReportAdapter
import app

rows = map(json.loads, open("evals/cases.jsonl"))
cases = [Case(name=row["id"], inputs=row["input"]) for row in rows]
dataset = Dataset(name="tickets", cases=cases, evaluators=[Contains("yes")])
report = dataset.evaluate_sync(app.answer, max_concurrency={AT_ONCE}, progress=False)
pathlib.Path("../out.json").write_bytes(EvaluationReportAdapter.dump_json(report))
"""


class Route(NamedTuple):
    command: list  # that writes ../out.json
    failing: Callable[[dict], set]  # the cases that this output holds against the version
    app: dict | None = None  # of evalveto's config
    provider: str | dict | None = None  # of promptfoo's
    generation: dict | None = None  # of evalveto's


def ours(app, generation=None):
    command = [*EVALVETO, "run", "--base", "main", "--concurrency", str(AT_ONCE), "--output", "../out.json"]
    return Route(command, lambda report: set(report["regressed"]), app, generation=generation)


def routes(options, is_noisy):
    def promptfoo(provider):
        def failing(output):
            assert (output["results"]["stats"]["errors"], len(output["results"]["results"])) == (0, SIZE)
            return {one["testIdx"] for one in output["results"]["results"] if not one["success"]}

        quiet = ["--no-progress-bar", "--no-table", "--no-write", "-j", str(AT_ONCE)]
        return Route([options.promptfoo, "eval", "-o", "../out.json", *quiet], failing, provider=provider)

    def failing(report):
        assert len(report["cases"]) == SIZE
        return {case["name"] for case in report["cases"] if not case["assertions"]["Contains"]["value"]}

    yield "An app on the SDK", "evalveto", ours({"python": "app:answer"})
    if is_noisy:
        yield "", "evalveto, with no confirming runs", ours({"python": "app:answer"}, UNCONFIRMED)
    if options.promptfoo and not is_noisy:  # it is slow, and makes the same calls whatever the model says
        yield "", "promptfoo's Python provider", promptfoo("file://app.py")
    if options.pydantic_evals:
        yield "", "pydantic-evals", Route([options.pydantic_evals, "-c", PYDANTIC_EVALS], failing)
    yield "A prompt file", "evalveto", ours(PROMPT_APP)
    if is_noisy:
        yield "", "evalveto, with no confirming runs", ours(PROMPT_APP, UNCONFIRMED)
    if options.promptfoo:
        yield "", "promptfoo's own provider", promptfoo(f"openai:chat:{MODEL}")


def prepared(folder, route, model):
    project = Project(folder)
    project.env |= model.env | {
        "PROMPTFOO_DISABLE_TELEMETRY": "1",
        "PROMPTFOO_DISABLE_UPDATE": "1",
        "PROMPTFOO_FAILED_TEST_EXIT_CODE": "0",
        "PROMPTFOO_CONFIG_DIR": str(folder / "cache"),
        "PROMPTFOO_PYTHON": sys.executable,
    }
    cases = [{"id": f"c{at}", "input": one, "checks": [{"contains": "yes"}]} for at, one in enumerate(INPUTS)]
    project.suite(cases, app=route.app, generation=route.generation or {}, report={"include_raw_outputs": True})
    config = {
        "prompts": ["file://prompt.txt"],
        "providers": [route.provider],
        "defaultTest": {"assert": [{"type": "contains", "value": "yes"}]},
        "tests": [{"vars": one} for one in INPUTS],
    }
    project.write("promptfooconfig.json", json.dumps(config))
    edit(project, BASE)
    project.commit()
    return project


def edit(project, condition):
    project.write("app.py", APP.format(condition, MODEL))
    project.write("prompt.txt", PROMPT.format(condition))


class Outcome(NamedTuple):
    seconds: float
    calls: int
    blamed: int  # cases that are shown as failing anew

    def cell(self, is_noisy):
        cost = f"{self.seconds:.1f} s, {self.calls} calls, ${self.calls * DOLLARS:.2f}"
        return cost + f", {self.blamed} blamed" * is_noisy


def outcomes(route, changes, seed=None, seconds=SECONDS):
    """Each from the cache that the base branch left. With a seed, a fifth of the cases fail one time in four."""

    def behaviour(call):
        wavers = seed is not None and int(call.text.split()[-1]) // 10 % 5 == 0
        is_wrong = wavers and Random(f"{seed} {call.text} {call.nth}").random() < 0.25
        return Answer("no" if is_wrong else "yes", usage=USAGE, delay=delay)

    def run():
        took = timed(project, route.command, warm=True, code=None if route.generation else 0).seconds
        return took, route.failing(json.loads((folder / "out.json").read_bytes()))

    with tempfile.TemporaryDirectory() as scratch, closing(Model(behaviour)) as model:
        project = prepared(folder := Path(scratch, "project"), route, model)
        (cache := folder / "cache").mkdir()
        delay = seconds if route.app else 0  # only evalveto remembers how long a reply took
        _, failed_before = run()
        delay, warm = seconds, cache.rename(folder / "warm")
        for condition, reached in map(CHANGES.get, changes):
            shutil.copytree(warm, cache)
            edit(project, condition)
            before = len(model.calls)
            took, failing = run()
            calls = model.calls[before:]
            assert len({call.text for call in calls if "briefly" in call.text}) == reached, "it missed the change"
            yield Outcome(took, len(calls), len(failing - failed_before))
            shutil.rmtree(cache)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pydantic-evals", help="an interpreter that has pydantic-evals and openai")
    parser.add_argument("--promptfoo", help="promptfoo's program")
    options = parser.parse_args()
    for kind, seed, changes in (("steady", None, list(CHANGES)), ("noisy", 0, ["a tenth", "every case"])):
        print(f"| A {kind} model | Tool | {' | '.join(f'It reaches {change}' for change in changes)} |")
        print(f"|---|---|{'--:|' * len(changes)}")
        for subject, tool, route in routes(options, is_noisy=seed is not None):
            cells = (outcome.cell(seed is not None) for outcome in outcomes(route, changes, seed))
            print(f"| {subject} | {tool} | {' | '.join(cells)} |", flush=True)
        print()
    draws = [one for seed in range(10) for one in outcomes(ours(PROMPT_APP), ["every case"], seed, seconds=0)]
    calls = [one.calls for one in draws]
    print(
        f"Over ten seeds, evalveto made {min(calls)} to {max(calls)} calls where the change reaches every case, "
        f"{mean(calls):.0f} on average, and blamed {sum(one.blamed for one in draws)} cases."
    )


if __name__ == "__main__":
    main()
