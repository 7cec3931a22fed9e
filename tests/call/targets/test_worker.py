"""What a Python function gets and may return, and what one call can't do to the others."""

import pytest

from evalveto.call.reply import read_chunks
from tests.support.tickets import cases

TYPED = """
import collections, dataclasses, datetime, decimal, types, uuid, numpy
class Order:  # as a pydantic model
    def model_dump(self, mode="python", by_alias=False):
        return {"orderId" if by_alias else "order_id": 7}
class Url:  # as pydantic's
    unicode_string = __str__ = lambda self: "https://example.com/"
@dataclasses.dataclass
class Due:
    on: datetime.date
day = datetime.date(2030, 1, 2)
def answer(text):
    return {"value": eval(text)}
"""
AS_JSON = {
    "Due(day)": {"on": "2030-01-02"},
    "datetime.datetime(2030, 1, 2, 3, 4)": "2030-01-02T03:04:00",
    "[decimal.Decimal('19.90'), decimal.Decimal(3)]": [19.9, 3],
    "uuid.UUID(int=0)": "00000000-0000-0000-0000-000000000000",
    "[numpy.int64(3), numpy.float32(0.1), numpy.bool_(True)]": [3, 0.1, True],
    "numpy.array([[0.1], [2]], dtype='float32')": [[0.1], [2]],
    "numpy.datetime64('2030-01-02')": "2030-01-02",
    "{day: 1, numpy.int64(2): {10, 9}}": {"2030-01-02": 1, "2": [9, 10]},
    "[Order()]": [{"orderId": 7}],
    "[Url(), 'Tromsø'.encode()]": ["https://example.com/", "Tromsø"],
    "types.SimpleNamespace(at=collections.namedtuple('Point', 'x y')(1, collections.deque([2, 3])))": {
        "at": {"x": 1, "y": [2, 3]}
    },
}
REFUSED = {
    "object()": "TypeError: it returned a object at `value`",
    "(word for word in 'ab')": 'return the whole answer instead, such as "".join(pieces)',
    "[{'score': numpy.float32('nan')}]": "it returned nan at `value[0].score`",
    "{'Ann Lee': float('inf')}": "it returned inf at `value.*`",
    "(loop := []).extend([loop, loop]) or loop": "holds itself",
    "bytes([255])": "bytes at `value` that are not UTF-8",
}


def test_typed_values_become_json(project):
    suite = [{"id": f"c{at}", "input": code, "checks": ["json_only"]} for at, code in enumerate([*AS_JSON, *REFUSED])]
    project.suite(suite, report={"include_raw_outputs": True})
    project.write("app.py", TYPED)
    result = project.run()
    attempts = [result.attempt(case["id"]) for case in suite]
    answers, others = attempts[: len(AS_JSON)], attempts[len(AS_JSON) :]
    assert [answer["output"] for answer in answers] == [{"value": value} for value in AS_JSON.values()]
    for other, words in zip(others, REFUSED.values(), strict=True):
        assert words in other["error"]


def test_kwargs_get_params_and_history_but_not_tools(project):
    turns = {"id": "turns", "turns": [{"input": "one"}, {"input": "two"}], "expected": {"got": ["history", "params"]}}
    plain = {"id": "plain", "input": "one", "expected": {"got": ["params"]}}
    tools = plain | {"id": "tools", "tools": {"refund": {"result": 1}}}
    project.suite([turns, plain, tools], suite={"default_checks": ["expected_fields"]}, generation={"model": "m"})
    project.write("app.py", "def answer(text, **kwargs):\n    return {'got': sorted(kwargs)}\n")
    result = project.run()
    assert [result.attempt(name)["status"] for name in ("turns", "plain", "tools")] == ["passed", "passed", "error"]
    project.suite([plain | {"expected": {"got": []}, "checks": ["expected_fields"]}])
    assert project.run().code == 0


@pytest.mark.parametrize(
    ("source", "files"),
    [
        ("from .labels import LABEL", ["evals/labels.py"]),
        ("from . import LABEL\nimport evals, sys\nassert sys.modules[__package__] is evals", ["evals/__init__.py"]),
        ("from ..labels import LABEL", ["labels.py"]),
    ],
    ids=["beside it", "its package", "above it"],
)
def test_an_adapter_may_import_relatively_and_gets_its_own_sides_code(project, source, files):
    project.suite(cases(1), app={"python": "adapter.py:answer"})
    project.write("evals/adapter.py", f"{source}\ndef answer(text):\n    return {{'label': LABEL}}\n")
    project.write(*files, "LABEL = 'yes'")
    project.commit()
    project.write(*files, "LABEL = 'wrong'")
    result = project.run("--baseline", "HEAD")
    assert (result.report["regressed"], result.attempt("c0")["error"]) == (["c0"], None)


def test_frameworks_documents_are_chunks():
    documents = [
        {"id": "own", "metadata": {"source": "faq.md"}, "page_content": "a", "type": "Document"},
        {"id": None, "metadata": {"source": "faq.md"}, "page_content": "b", "type": "Document"},
        [{"metadata": {"source": "faq.md"}, "pageContent": "c"}, 0.9],
        {"node": {"id_": "node", "text": "d"}, "score": 0.8},
        {"id": None, "metadata": {}, "page_content": "e"},
    ]
    chunks = read_chunks(documents)
    assert [chunk.id for chunk in chunks] == ["own", "faq.md", "faq.md#2", "node", read_chunks(documents[4:])[0].id]
    assert "".join(chunk.text for chunk in chunks) == "abcde"


WANDERS = """
import contextlib, os, sys, time
moved = False
def answer(text):
    global moved
    {wander}
    time.sleep(0.01)
    print(text) if text != "c3" else None
    return {{"label": "yes" if os.path.exists(os.environ.get("FILE", "app.py")) or text == "c3" else "no"}}
"""
HABITS = {
    "for good": ("if text == 'c3': os.chdir('/')", 64),
    "one call at a time": ("if text == 'c3': os.chdir('/')", 1),
    "and back": ("with contextlib.chdir('/' if text == 'c3' else '.'): time.sleep(0.1 if text == 'c3' else 0)", 4),
    "a variable": ("if text == 'c3': os.environ['FILE'] = 'none'", 64),
    "a variable, in two cases": ("if text in ('c3', 'c4'): os.environ['FILE'] = 'none'; text = 'c3'", 1),
    "closed output": ("if text == 'c3': sys.stdout.close()", 64),
    "closed output, one call at a time": ("if text == 'c3': sys.stdout.close()", 1),
    "once, and relies on it": ("moved = moved or not os.chdir('evals'); open('config.yaml'); text = 'c3'", 1),
}


@pytest.mark.parametrize(("wander", "concurrency"), HABITS.values(), ids=HABITS)
def test_a_change_to_the_process_stays_with_its_case(project, wander, concurrency):
    project.suite(cases(8))
    project.write("app.py", WANDERS.format(wander=wander))
    result = project.run("--concurrency", concurrency)
    assert result.report["candidate"]["metrics"]["passed"] == 8, result.text


LAZY = """
import os, threading, time
ready, lock = False, threading.Lock()
def answer(text):
    global ready
    with lock:
        if not ready:
            os.environ["LABEL"], ready = "yes", True
    time.sleep(0.005)
    return {"label": os.environ.get("LABEL")}
"""


@pytest.mark.parametrize("concurrency", [1, 8])
def test_a_variable_that_the_first_call_sets_for_all_is_kept(project, concurrency):
    project.suite(cases(100))
    project.write("app.py", LAZY)
    report = project.run("--concurrency", concurrency).report
    assert report["candidate"]["metrics"]["passed"] == 100
    assert report["run"]["retries"] <= 4 * concurrency


LEAKS = """
import os, signal
kept = []
def answer(text):
    kept.append(text)
    if len(kept) > 4 or text == "c7":
        {end}
    return {{"label": "yes"}}
"""


@pytest.mark.parametrize("end", ["raise MemoryError", "os.kill(os.getpid(), signal.SIGKILL)"])
@pytest.mark.parametrize("concurrency", [1, 64])
def test_a_leak_costs_no_case_but_one_that_is_too_large_by_itself(project, end, concurrency):
    project.suite(cases(40))
    project.write("app.py", LEAKS.format(end=end))
    result = project.run("--concurrency", concurrency)
    assert [case["id"] for case in result.report["cases"] if case["candidate"]["status"] != "passed"] == ["c7"]


@pytest.mark.slow
def test_each_call_of_a_worker_has_its_whole_time_and_no_more(project):
    project.write("app.py", "import time\n\ndef answer(seconds):\n    time.sleep(seconds)\n    return '{}'")
    cases = [{"id": f"c{at}", "input": wait, "checks": ["is_json"]} for at, wait in enumerate([0.6, 0.6, 0.6, 60])]
    project.suite(cases, generation={"timeout_seconds": 1.5, "concurrency": 1, "confirm_attempts": 0})
    attempts = [case["candidate"]["attempts"][0] for case in project.run("--no-baseline").report["cases"]]
    assert [(one.get("fault"), one["retries"]) for one in attempts] == [(None, 0)] * 3 + [("timeout", 1)]
