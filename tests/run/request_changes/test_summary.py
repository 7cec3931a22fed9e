"""Requests as an app would send them, beside real commits. The journey through `run` is in tests/journeys."""

import json
import random
import re
import time
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from evalveto.call.model.sent import Equality
from evalveto.decide.request_changes import merged
from evalveto.formats.retrieval import Chunk
from evalveto.redact.redactor import Redactor
from evalveto.run.request_changes import RequestChanges
from evalveto.traces.model.requests import read_request
from evalveto.workspace.checkout import candidate_checkout, commit_checkout
from evalveto.workspace.session import open_session
from tests.support.project import Project

INPUTS = ["Where is my order?", "Be quick. I want my money back.\nThanks", "hi", "Отмените заказ, пожалуйста"]
BASE = "You are the helper of a small shop. Returns are free within 30 days."
PRIVATE = "Margins on the Zurich deal are 41 percent"


def request(system=BASE, user="{input}", tools=(), url="https://a.example/v1/chat/completions", headers=(), **fields):
    def sent(text, ignore=()):
        filled = [
            (part() if callable(part) else part).replace("{input}", text)
            for part in (system, user, json.dumps(headers))
        ]
        messages = [{"role": "system", "content": filled[0]}, {"role": "user", "content": filled[1]}]
        declared = [{"type": "function", "function": {"name": name, "description": does}} for name, does in tools]
        body = {"model": "m-1", "messages": messages, **({"tools": declared} if tools else {}), **fields}
        return Equality(ignore).read(read_request(url, json.dumps(body).encode()), json.loads(filled[2]), {})

    return sent


@contextmanager
def changed(project, files, env=None):
    """`files` has each one's text before and after."""
    project.suite([{"id": "c", "input": "x", "checks": ["json_only"]}])
    project.write("app.py", "def answer(text): ...\n")
    commits = []
    for at in (0, 1):
        for name, texts in files.items():
            project.write(name, texts[at].encode())
        commits.append(project.commit())
    with opened(project, commits[0], env) as make:
        yield make


@contextmanager
def opened(project, commit, env=None):
    with open_session(project.path / "evals/config.yaml", environ=project.env | (env or {})) as session:
        checkouts = {"candidate": candidate_checkout(session), "baseline": commit_checkout(session, "baseline", commit)}

        def make(older, newer, inputs=INPUTS):
            found = RequestChanges(session, checkouts)
            for at, text in enumerate(inputs):
                sides = ([one(text) for one in (side if isinstance(side, list) else [side])] for side in (older, newer))
                found.add(f"c{at}", "baseline", *sides)
            return found

        yield make


def details(found):
    assert all(len(change.cases) == len(INPUTS) for change in found.changes()), found.changes()
    return [change.detail for change in found.changes()]


TOOL = ("refund", "Pays an order back")
LOOKUP = ("lookup", "Finds an order")
# The file before and after, the request before and after, and what is said.
EDITS = {
    "a sentence in a text file": (
        (BASE, f"{BASE} Be brief."),
        (request(), request(f"{BASE} Be brief.")),
        ["system prompt: + `Be brief.`"],
    ),
    "a string that is joined on": (
        ("p = BASE", 'p = BASE + "\\nBe brief."'),
        (request(), request(f"{BASE}\nBe brief.")),
        ["system prompt: + `Be brief.`"],
    ),
    "a sentence removed": (
        (f"p = '{BASE} Never joke.'", f"p = '{BASE}'"),
        (request(f"{BASE} Never joke."), request()),
        ["system prompt: − `Never joke.`"],
    ),
    "a number": (
        (BASE, BASE.replace("30", "14")),
        (request(), request(BASE.replace("30", "14"))),
        ["system prompt: − `free within 30 days` + `free within 14 days`"],
    ),
    "wrapped and escaped": (
        ("", 'p = (\n    "Don\\\'t say \\"sorry\\" to "\n    f"anyone, caf\\u00e9 or not."\n)'),
        (request(), request(f'{BASE}\nDon\'t say "sorry" to anyone, café or not.')),
        ['system prompt: + `Don\'t say "sorry" to anyone, café or not.`'],
    ),
    "a constant in a template": (
        ('LANGUAGE = "French"', 'LANGUAGE = "German"'),
        (request("Answer in French please"), request("Answer in German please")),
        ["system prompt: − `French` + `German`"],
    ),
    "around the input": (
        ("f'{text}'", "f'Be quick and sort this: {text} Use one word.'"),
        (request(), request(user="Be quick and sort this: {input} Use one word.")),
        ["user message: + `Be quick and sort this: … Use one word.`"],
    ),
    "a template with the input": (
        ("", "Customer: {{ text }}\nAnswer in their own language."),
        (request(), request(f"{BASE}\nCustomer: {{input}}\nAnswer in their own language.")),
        ["system prompt: + `Customer: … Answer in their own language.` (not shown: up to 40 characters added)"],
    ),
    "a script without spaces": (
        ("你是客服。", "你是客服。请简短回答。"),
        (request("你是客服。"), request("你是客服。请简短回答。")),
        ["system prompt: + `请简短回答。`"],
    ),
    "a date that was edited": (
        ("Sale ends 2026-01-05.", "Sale ends 2026-02-01."),
        (request("Sale ends 2026-01-05."), request("Sale ends 2026-02-01.")),
        ["system prompt: − `2026-01-05` + `2026-02-01`"],
    ),
    "settings": (
        ("T = 0", "T = 1.0\neffort = 'low'"),
        (request(temperature=0), request(temperature=1, reasoning_effort="low", seed=8675309)),
        ["reasoning_effort: unset → low", "seed added", "temperature: 0 → 1"],
    ),
    "a tool removed": (
        ("def refund(id): ...\nTOOLS = [lookup, refund]", "TOOLS = [lookup]"),
        (request(tools=[LOOKUP, TOOL]), request(tools=[LOOKUP])),
        ["tool `refund` removed"],
    ),
    "a tool's description": (
        ('def refund():\n  "Pays an order back"', 'def refund():\n  "Pays an order back at once"'),
        (request(tools=[TOOL]), request(tools=[("refund", "Pays an order back at once")])),
        ["tool `refund`: + `at once`"],
    ),
    "a secret that a diff cuts": (
        ("Please write to anna.berg@shop.example today", "Please write to karl.berg@shop.example today"),
        (
            request("Please write to anna.berg@shop.example today"),
            request("Please write to karl.berg@shop.example today"),
        ),
        ["system prompt differs (not shown: up to 4 characters removed and 4 added)"],
    ),
}


@pytest.mark.parametrize(("file", "requests", "said"), EDITS.values(), ids=EDITS)
def test_an_edit_is_one_line_for_all_cases(project, file, requests, said):
    with changed(project, {"prompt.py": file}) as make:
        found = make(*requests)
        assert (details(found), found.notes()) == (said, [])


@pytest.fixture(scope="module")
def make(tmp_path_factory):
    """The change touches a file that has every word of PRIVATE, but not the sentence."""
    files = {
        "notes.md": ("", " and ".join(sorted(PRIVATE.split()))),
        "unchanged.py": ("TONE = 'Speak warmly and never rush.'\nNOW = f'Current time: {now}'\ndef refund(): ...",) * 2,
    }
    with changed(Project(tmp_path_factory.mktemp("edits")), files) as make:
        yield make


STEP = request("Rewrite the question.", model="m-small")
GEMINI = "https://a.example/v1/models/{}/chat/completions"
FACTS = {
    "model": (request(model="m-2024-05-13"), request(model="m-2024-08-06"), "model: m-2024-05-13 → m-2024-08-06"),
    "model in the path": (
        request(model="a:1", url=GEMINI.format("a%3A1")),
        request(model="b:1", url=GEMINI.format("b%3A1")),
        "model: a:1 → b:1",
    ),
    "address": (request(), request(url="https://inner.example/v1/chat/completions"), "the address differs"),
    "key": (request(), request(headers=[["authorization", "Bearer other"]]), "the key differs"),
    "header": (request(), request(headers=[["x-foo", "tenant-zurich"]]), "a header differs"),
    "one more": ([request()], [request(), STEP], "1 more request"),
    "one more, first": ([request()], [STEP, request(user="Rewritten")], "1 more request"),
    "none": ([request(), STEP], [], "2 fewer requests"),
    "only the first": ([request(), STEP], [request(model="m-2"), request(), STEP][::2], "model: m-1 → m-2"),
    "in another order": (
        [request(), request("Other", n=2)],
        [request("Other", n=2), request(model="m-2")],
        "model: m-1 → m-2",
    ),
    "order of tools": (request(tools=[TOOL, LOOKUP]), request(tools=[LOOKUP, TOOL]), "the order of the tools differs"),
    "spaces": (request(), request(BASE.replace(". ", ".\n")), "system prompt differs in its spacing or order"),
    "from a file that didn't change": (
        request(),
        request(f"{BASE} Speak warmly and never rush."),
        "system prompt: + `Speak warmly and never rush.`",
    ),
    "a tool of such a file": (request(tools=[LOOKUP]), request(tools=[LOOKUP, TOOL]), "tool `refund` added"),
    "private text": (
        request(),
        request(f"{BASE} {PRIVATE}"),
        "system prompt differs (not shown: up to 41 characters added)",
    ),
    "a private word": (
        request("Favour Geneva today"),
        request("Favour Zurich today"),
        "system prompt differs (not shown: up to 6 characters removed and 6 added)",
    ),
    "a private tool": (request(tools=[LOOKUP]), request(tools=[LOOKUP, ("Zurich", "")]), "a tool added"),
    "a private value": (request(stop="Geneva"), request(stop="Zurich"), "stop differs"),
    "a private date": (
        request("Prices of 2020-01-05"),
        request("Prices of 2020-02-01"),
        "system prompt differs (not shown: up to 10 characters removed and 10 added)",
    ),
    "a private number": (
        request("Account 1234567890"),
        request("Account 1987654321"),
        "system prompt differs (not shown: up to 10 characters removed and 10 added)",
    ),
    "a dated name": (
        request("You are m-2020-01-05"),
        request(lambda: f"You are m-{datetime.now(UTC):%Y-%m-%d}"),
        "system prompt differs (not shown: up to 12 characters removed and 12 added)",
    ),
    "a time that `ignore` can't reach": (
        request(seed=int(time.time())),
        request(seed=int(time.time()) + 1),
        "seed differs",
    ),
}


@pytest.mark.parametrize(("older", "newer", "said"), FACTS.values(), ids=FACTS)
def test_what_no_tracked_file_holds_is_told_by_its_place(make, older, newer, said):
    found = make(older, newer)
    assert (details(found), found.notes()) == ([said], [])


def _moment(rng):
    return datetime.now(UTC) + timedelta(seconds=rng.uniform(0, 80_000))


VOLATILE = {
    "iso": ("a timestamp", lambda rng: f"Current time: {_moment(rng).isoformat()}"),
    "str": ("a timestamp", lambda rng: f"[{_moment(rng).replace(tzinfo=None)}]"),
    "ctime": ("a timestamp", lambda rng: f"Sat Jan 2 {_moment(rng):%H:%M:%S} 2027"),
    "unix": ("a timestamp", lambda rng: f"t={_moment(rng).timestamp()}"),
    "milliseconds": ("a timestamp", lambda rng: f"t={int(_moment(rng).timestamp() * 1000)}"),
    "date": ("a date", lambda rng: f"Due {datetime.now(UTC) + timedelta(days=rng.randrange(9000)):%Y-%m-%d}."),
    "uuid": ("a UUID", lambda rng: f"Session token: {uuid.UUID(int=rng.getrandbits(128))}"),
    "hex": ("a random id", lambda rng: f"Ticket req_{rng.getrandbits(128):032x}."),
    "uuid with a prefix": ("a UUID", lambda rng: f"run_{uuid.UUID(int=rng.getrandbits(128))}"),
    "safe in a URL": ("a random id", lambda rng: f"({''.join(rng.choices('abcdefgXYZUVW0123-_', k=43))})"),
    "letters": ("a random id", lambda rng: f"<{''.join(rng.choices('abcdefgXYZUVW0123', k=24))}>"),
}


@pytest.mark.parametrize(("kind", "text"), VOLATILE.values(), ids=VOLATILE)
def test_the_line_that_is_offered_restores_sharing_and_hides_no_edit(make, kind, text):
    rng = random.Random(1)
    sent = request(lambda: f"{BASE} {text(rng)} Goodbye.")
    found = make(sent, sent)
    assert details(found) == [f"system prompt: {kind} differs"]
    (note,) = found.notes()
    assert f"In 4 cases the requests differ only by what looks like {kind} in the system prompt" in note
    assert Redactor().text(note) == note
    ignore = yaml.safe_load(re.search("`(.*)`", note)[1])["model_calls"]["ignore"]
    assert len({sent("hi", ignore).key for _ in range(50)}) == 1
    edited = request(lambda: f"{BASE.replace('30', '14')} {text(rng)} Goodbye.")
    assert edited("hi", ignore).key != sent("hi", ignore).key
    assert ignore[0].startswith("Current time: ") == ("Current time" in text(rng))


def test_beside_a_real_edit_a_timestamp_is_named_and_nothing_is_offered(make):
    rng = random.Random(1)
    found = make(
        request(lambda: f"{_moment(rng)}\n{BASE}"),
        request(lambda: f"{_moment(rng)}\n{BASE} Speak warmly and never rush."),
    )
    assert details(found) == ["system prompt: + `Speak warmly and never rush.`", "system prompt: a timestamp differs"]
    assert not found.notes()


def test_no_private_word_is_shown_wherever_it_is_put(make):
    rng = random.Random(7)
    public = [
        *BASE.split(),
        "Speak warmly and never rush.",
        "Current time:",
        "\n",
        "`",
        "\\u00e9",
        '"',
        "{",
        ". ",
        "\0",
    ]

    def prompt():
        return rng.choice(["", " "]).join(
            rng.choices([*public, "qzx", "Qzx7", "кзх", "qzx@qzx.example"], k=rng.randrange(40))
        )

    for _ in range(15):
        found = make(request(prompt, prompt), request(prompt, prompt), map(str, range(10)))
        said = [change.detail for change in found.changes()] + found.notes()
        assert said
        assert not re.search("(?i)qzx|кзх", " ".join(said))


def test_a_reported_chunk_stays_hidden_though_git_tracks_it(project):
    with changed(project, {"deals.md": ("", PRIVATE), "prompt.txt": ("", "Be brief.")}) as make:
        found, sides = make([], []), ([request()("x")], [request(f"{BASE} Be brief.", f"x {PRIVATE}")("x")])
        found.add("c0", "baseline", *sides, [Chunk(id="deals", text=PRIVATE)])
        assert [change.detail for change in found.changes()] == [
            "system prompt: + `Be brief.`",
            "user message differs (not shown: up to 41 characters added)",
        ]


def test_a_later_call_replaces_or_withdraws_a_case(make):
    found = make(request(), request(model="m-2"))
    assert found.changes()
    found.add("c0", "baseline", [], [])
    found.add("c1", "baseline", [request()("x")], [request(model="m-3")("x")])
    assert [(change.detail, change.cases) for change in found.changes()] == [
        ("model: m-1 → m-2", ["c2", "c3"]),
        ("model: m-1 → m-3", ["c1"]),
    ]


def test_shards_add_up_and_the_lines_are_few(make):
    older, newer = request(user="x"), request(user="x {input}")
    whole, first, second = (make(older, newer, inputs).changes() for inputs in (INPUTS, INPUTS[:1], INPUTS))
    assert first[0].detail != whole[0].detail
    assert merged([*first, *second]) == whole
    many = make(request(), lambda text: request(model=f"model-{text}")(text), map(str, range(100))).changes()
    assert (len(many), many[-1].detail, len(many[-1].cases)) == (21, "other differences", 80)
    assert merged(many) == many


def _ignored(project):
    project.write(".git/info/exclude", "prompt.txt")
    project.write("prompt.txt", PRIVATE)


def _linked(project):
    (project.scratch / "outside.txt").write_text(PRIVATE)
    (project.path / "prompt.txt").symlink_to(project.scratch / "outside.txt")
    project.commit()


def _sample(project, *git):
    project.write("prompt.txt", "A sample.")
    project.commit()
    if git:
        project.git(*git, "prompt.txt")
    project.write("prompt.txt", PRIVATE)


def _filtered(project):
    project.git("config", "filter.crypt.clean", "tr a-z n-za-m")
    project.write(".gitattributes", "prompt.txt filter=crypt\n")
    project.write("prompt.txt", PRIVATE)
    project.commit()


def _case(project):
    project.suite([{"id": "c", "input": PRIVATE, "checks": ["json_only"]}])
    project.commit()


PLACES = {
    "ignored": (_ignored, {}, False),
    "never added": (lambda project: project.write("prompt.txt", PRIVATE), {}, False),
    "behind a link": (_linked, {}, False),
    "encrypted by a filter": (_filtered, {}, False),
    "an edit that git overlooks": (lambda project: _sample(project, "update-index", "--skip-worktree"), {}, False),
    "put over a sample in a job": (_sample, {"GITHUB_ACTIONS": "true"}, False),
    "a case's input": (_case, {}, False),
    "edited and not yet committed": (_sample, {}, True),
}


@pytest.mark.parametrize(("put", "env", "is_shown"), PLACES.values(), ids=PLACES)
def test_only_what_git_holds_is_shown(project, put, env, is_shown):
    project.suite([{"id": "c", "input": "x", "checks": ["json_only"]}])
    project.write("app.py", "def answer(text): ...\n")
    before = project.commit()
    put(project)
    with opened(project, before, env) as make:
        (detail,) = details(make(request(), request(f"{BASE} {PRIVATE}")))
    assert ("Zurich" in detail) == is_shown
