"""`evalveto compare`, on apps that ask a loopback model."""

import json
import re
import shutil
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote

import pytest

from tests.support.asking import PLAIN, Asking
from tests.support.browser import chromium
from tests.support.components import require
from tests.support.providers import KEY, Answer, Usage
from tests.support.tickets import RIGHT, WRONG, app_that, cases

pytestmark = pytest.mark.slow

OWN = "gpt-4o-mini"
FALLS_BACK = f"try:\n    {PLAIN}\nexcept Exception:\n    return {WRONG!r}"


@pytest.fixture
def asking(project, model):
    return Asking(project, model)


def wrong_on(**wrong):
    """A behaviour, from the cases that each model gets wrong. `own` is the app's."""
    return lambda call: WRONG if call.text in wrong.get("own" if call.model == OWN else call.model, ()) else RIGHT


def compare(project, *args):
    result = project.run(*args, command="compare")
    result.figures = {one["name"]: one["figures"] for one in (result.report or {}).get("variants", ())}
    return result


def models(*names):
    return [word for name in names for word in ("--model", name)]


def test_models_are_compared_on_an_unchanged_app_and_then_come_from_the_cache(asking, project, model):
    asking.start(size=12, critical=["c7"])
    many = [f"c{at}" for at in range(8)]
    model.behaviour = wrong_on(own=["c0"], **{"gpt-4o": ["c1", "c2"], "tiny": many})
    result = compare(project, *models(OWN, "gpt-4o", "tiny"))
    assert result.code == 0, result.text
    assert [call.model for call in model.calls] == [OWN] * 12 + ["gpt-4o"] * 12 + ["tiny"] * 12
    assert {call.request.headers["Authorization"] for call in model.calls} == {f"Bearer {KEY}"}
    own, big, tiny = result.figures.values()
    assert [one["standing"] for one in (own, big, tiny)] == ["reference", "unclear", "worse"]
    assert [(one["better"], one["worse"], one["vetoes"]) for one in (big, tiny)] == [(1, 2, 0), (0, 7, 1)]
    assert (own["pass_rate"], tiny["delta"]) == pytest.approx((11 / 12, -7 / 12))
    assert big["interval"] == pytest.approx([-0.3822, 0.2393], abs=1e-4)
    assert (own["cost"], big["cost"], tiny["cost"]) == (pytest.approx(12 * 27e-6), pytest.approx(12 * 45e-5), None)
    assert [case["id"] for case in result.report["differing"]] == ["c7", *many[:7]]
    assert re.search(r"tiny +33.3% +−58.3 +−\d+.\d to −\d+.\d +1 +0 +– +[\d.]+ ms", result.stdout)
    assert "The suite is too small to tell it from `gpt-4o-mini`" in result.stdout

    again = compare(project, "--model", "tiny", "--ref", ".", "--case", "c0", "--case", "c1")
    assert (list(again.figures), again.report["compared"], len(model.calls)) == (["tiny", "working tree"], 2, 36)
    assert asking.run("--no-baseline", command="run").calls == []  # it is no second try of a comparison


def test_commits_are_graded_by_the_working_tree_s_suite_and_share_equal_requests(asking, project, model):
    project.write("evals/own.py", "def check(output):\n    return False\n")
    asking.start(size=3, checks={"own": {"python": "own.py:check"}}, suite={"default_checks": ["own"]})
    project.git("branch", "old")
    asking.app("return json.loads(chat(text, prompt='Be brief.' if text == 'c1' else 'Label it.'))")
    brief = project.commit()
    asking.app("raise ValueError('uncommitted')")
    project.write("evals/own.py", "def check(output):\n    return True\n")
    project.write(
        "evals/cases.jsonl", "\n".join(json.dumps(c | {"checks": ["expected_fields", "own"]}) for c in cases(4))
    )
    model.behaviour = lambda call: WRONG if "brief" in call.system else RIGHT
    result = compare(project, "--ref", "old", "--ref", "main", "--no-cache")
    assert [one["pass_rate"] for one in result.figures.values()] == [1, 0.75], result.text
    assert (len(model.calls), result.report["variants"][1]["commit"]) == (5, brief)
    assert not (project.scratch / "cache/replies").exists()


EVERY_API = """
def at(path, body):
    origin = os.environ["ANTHROPIC_BASE_URL"]
    request = urllib.request.Request(origin + path, json.dumps(body).encode())
    return urllib.request.urlopen(request).read()
said = [{"role": "user", "content": text}]
at("/v1/embeddings", {"model": "embedder", "input": text})
at("/v1/responses", {"model": "old", "input": text})
at("/v1/messages", {"model": "old", "max_tokens": 9, "messages": said})
at("/v1beta/models/old:streamGenerateContent?alt=sse", {"contents": [{"role": "user", "parts": [{"text": text}]}]})
at("/model/old.v1%3A0/converse", {"messages": [{"role": "user", "content": [{"text": text}]}]})
at("/openai/deployments/prod/chat/completions?api-version=1", {"model": "old", "messages": said})
assert at("/v1/chat/completions", {"model": "old", "messages": said, "stream": True}).endswith(b"[DONE]\\n\\n")
return json.loads(chat(text))
"""


def test_the_model_is_replaced_wherever_an_api_has_it_but_not_for_embeddings(asking, project, model):
    asking.start(EVERY_API, size=1)
    result = compare(project, *models("new:1", "old=other"))
    assert [one["pass_rate"] for one in result.figures.values()] == [1, 1], result.text
    assert [unquote(call.model) for call in model.calls[:8]] == ["embedder", *["new:1"] * 7]
    assert model.calls[5].request.target == "/openai/deployments/new%3A1/chat/completions?api-version=1"
    assert [call.model for call in model.calls[8:]] == ["other", "other", "other", "old.v1:0", "other", "other", OWN]
    assert "stood in for all of the app's models: `gpt-4o-mini`, `old`, `old.v1:0`" in result.stdout


@pytest.mark.parametrize("asked", ["params['model']", repr(OWN)], ids=["it takes it", "it ignores it"])
def test_generation_model_is_replaced_too(asking, project, model, asked):
    asking.start(size=2, generation={"model": OWN})
    source = (project.path / "app.py").read_text()
    project.write("app.py", f"{source}\ndef answer(text, params):\n    return json.loads(chat(text, model={asked}))\n")
    model.behaviour = wrong_on(big=["c0"])
    result = compare(project, "--model", "big")
    assert {name: one["pass_rate"] for name, one in result.figures.items()} == {"working tree": 1, "big": 0.5}


def test_a_prompt_is_tried_with_other_models_providers_and_templates(project, model):
    own = {
        "file": "a.txt",
        "provider": "openai",
        "model": OWN,
        "api_key_env": "TEAM_KEY",
        "base_url": model.origin + "/v1",
    }
    project.suite(cases(2), app={"prompt": own}, generation={"temperature": 0})
    project.write("a.txt", "{{ input }}")
    (draft := project.scratch / "b.txt").write_text("Label {{ input }}")
    project.env |= model.env | {"TEAM_KEY": "only-for-this-provider-1234"}
    model.behaviour = lambda call: 404 if call.model == "typo" else WRONG if call.text == "Label c0" else RIGHT
    result = compare(project, "--ref", ".", "--prompt", draft, *models(OWN, "llama3:8b", "anthropic:claude", "typo"))
    assert [one and one["pass_rate"] for one in result.figures.values()] == [1, 0.5, 1, 1, 1, None], result.text
    asked = [(call.api, call.model) for call in model.calls[::2]]
    assert asked == [("chat", OWN), ("chat", OWN), ("chat", "llama3:8b"), ("messages", "claude"), ("chat", "typo")]
    assert model.calls[6].request.headers["x-api-key"] == KEY
    assert {call.request.json["temperature"] for call in model.calls} == {0}

    draft.write_text("{{ question }}")
    refused = project.cli("compare", "--model", "unpaid", "--prompt", draft)
    assert (refused.code, "b.txt: case `c0`: " in refused.stderr, len(model.calls)) == (2, True, 10), refused.text


def test_a_variant_that_its_provider_fails_has_no_result_though_the_app_falls_back(asking, project, model):
    asking.start(FALLS_BACK, size=10, critical=["c3"])
    faults = {"typo": 404, "picky": 400, "unpaid": 402}
    model.behaviour = lambda call: (
        faults.get(call.model) or (404 if (call.model, call.text) == ("shy", "c3") else RIGHT)
    )
    right = model.behaviour
    model.behaviour = lambda call: WRONG if (call.model, call.text) == (OWN, "c3") else right(call)
    result = compare(project, *models("typo", OWN, "picky", "unpaid", "shy"))
    assert result.code == 3
    standings = [one and (one["standing"], one["pass_rate"]) for one in result.figures.values()]
    assert standings == [None, ("reference", 1), None, None, ("same", 1)]
    assert (result.report["compared"], result.report["left_out"], result.report["differing"]) == (9, 1, [])
    assert re.search("`typo` has no result: .*may not know the model", result.stdout)
    assert re.search("`picky` has no result: .*rejects every request", result.stdout)
    assert "With `shy`, 1 of 10 cases got no answer" in result.stdout
    assert "The cases left out include 1 critical one." in result.stdout
    assert [result.figures[name]["vetoes"] for name in (OWN, "shy")] == [1, 0]


def test_a_request_that_a_model_rejects_is_its_error_also_beside_cached_replies(asking, project, model):
    asking.start(size=4, critical=["c0"])
    model.behaviour = lambda call: 400 if call.model == "small" and call.text in ("c0", "c1") else RIGHT
    for _ in range(2):
        result = compare(project, "--model", "small")
        assert result.code == 0, result.text
        assert [result.figures["small"][name] for name in ("pass_rate", "vetoes", "errors")] == [0.5, 1, 2]
    refused = project.cli("compare", "--model", "small", "--output", "table.md")
    assert (refused.code, "must end in .html or .json" in refused.stderr) == (2, True)


def test_the_app_s_time_out_holds_for_another_model(asking, project, model):
    asking.start("return json.loads(chat(text, timeout=0.5))", size=1)
    slow = [Answer(json.dumps(WRONG), delay=30)]
    model.behaviour = lambda call: slow.pop() if slow and call.model == "big" else RIGHT
    assert compare(project, "--model", "big").figures["big"]["pass_rate"] == 1
    assert [call.model for call in model.calls] == [OWN, "big", "big"]


@pytest.mark.component
def test_another_model_is_reached_by_the_app_s_own_certificates(asking, project):
    require(shutil.which("openssl"), "openssl is not installed")
    certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out ca.pem"
    certify += " -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(certify.split(), cwd=project.path, check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(project.path / "ca.pem", project.path / "key.pem")

    class Provider(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["model"]
            said = {"content": json.dumps(RIGHT if asked == "big" else WRONG)}
            reply = json.dumps({"choices": [{"message": said}]}).encode()
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(reply), reply))

    asking.start(size=1)
    with HTTPServer(("127.0.0.1", 0), Provider) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        project.env |= {"OPENAI_BASE_URL": f"https://127.0.0.1:{server.server_port}", "SSL_CERT_FILE": "ca.pem"}
        result = compare(project, "--model", "big")
        server.shutdown()
    assert [one["pass_rate"] for one in result.figures.values()] == [0, 1], result.text


SIGNED = "return json.loads(chat(text, Authorization='AWS4-HMAC-SHA256 Credential=AKID/x, Signature=1'))"
UNSEEN = f"return {RIGHT!r}"
TOLD = {"generation": {"model": "told"}}


@pytest.mark.parametrize(
    ("body", "sections", "args", "said"),
    [
        pytest.param(UNSEEN, {}, models("a", "b"), "no request to a model was seen", id="no traffic"),
        pytest.param(UNSEEN, TOLD, models("a", "b"), "nothing shows that it used them", id="no traffic, told"),
        pytest.param(PLAIN, TOLD, models("a", "b"), f"write `--model {OWN}=NAME`", id="it ignores params"),
        pytest.param(EVERY_API, {}, models("a/b", "b"), "can't be the name of a model", id="no name for a path"),
        pytest.param(SIGNED, {}, models("a", "b"), "signs its requests", id="signed"),
        pytest.param(PLAIN, {}, models("x=a", "b"), f"never asked for `x`, only for `{OWN}`", id="another old one"),
        pytest.param(PLAIN, {}, models("any-a", "any-b"), "answered both `any-a` and `any-b`", id="one model served"),
        pytest.param(
            PLAIN, {"model_calls": {"watch": False}}, models("a"), "`model_calls.watch` is off", id="unwatched"
        ),
        pytest.param(PLAIN, {}, models("anthropic:a"), "only an `app.prompt`", id="another provider"),
        pytest.param(PLAIN, {}, ["--prompt", "app.py"], "only an `app.prompt`", id="a prompt"),
        pytest.param(PLAIN, {}, ["--ref", "main", "--ref", "mian"], "--ref mian: ", id="no such ref"),
        pytest.param(PLAIN, {}, models("a", "a"), "a value of its own", id="twice"),
        pytest.param(PLAIN, {}, [], "name what to compare", id="none"),
    ],
)
def test_what_can_t_be_compared_is_an_error(asking, project, model, body, sections, args, said):
    asking.start(body, size=1, **sections)
    model.behaviour = lambda call: Answer(json.dumps(RIGHT), model="loaded" if "any" in call.model else None)
    old = project.write("old.json", '{"format":1,"variants":[]}')
    result = project.cli("compare", *args, "--output", old)
    assert (result.code, said in result.stderr, result.stdout, old.exists()) == (2, True, "", False), result.text


def test_a_commit_that_won_t_start_has_no_result_and_five_cases_tell_nothing(project):
    project.suite(cases(5))
    app_that(project, wrong=[f"c{at}" for at in range(5)])
    bad = project.commit()
    project.write("app.py", "import gone\n")
    project.commit()
    app_that(project)
    result = compare(project, "--ref", bad, "--ref", "HEAD", "--ref", ".")
    assert [one and one["standing"] for one in result.figures.values()] == ["reference", None, "unclear"]
    assert (result.code, "won't start" in result.stdout) == (3, True)


HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture
def page(asking, project, model):
    hidden = [cases(1)[0] | {"id": f"hidden-{at}", "input": f"private-{at}"} for at in range(2)]
    project.write("evals/held.jsonl", "\n".join(map(json.dumps, hidden)))
    files = ["cases.jsonl", {"path": "held.jsonl", "closed": True}]
    asking.start(size=2, suite={"case_files": files}, report={"include_raw_outputs": True})
    labels = {"c0": HOSTILE, "c1": KEY, "private-1": "private-answer"}
    model.behaviour = lambda call: Answer(
        json.dumps({"label": labels.get(call.text, "yes") if call.model == "<b>" else "yes"}), usage=Usage(9, 9)
    )
    result = project.cli("compare", "--model", "<b>", "--output", "page.html")
    return result, project.path / "page.html"


def test_closed_cases_are_paired_and_only_counted(page):
    result, file = page
    assert "Cases where they differ (3)" in result.stdout
    assert "and 1 closed case" in result.stdout
    assert [word for word in (KEY, "hidden-", "private-", HOSTILE, "<b>") if word in file.read_text()] == []
    assert [word for word in (KEY, "hidden-", "private-") if word in result.text] == []


@pytest.mark.component
@pytest.mark.slow
def test_the_page_in_a_browser(page):
    with chromium() as browser:
        tab = browser(page[1])
        assert tab.texts(".variants tbody td:first-of-type") == ["100%", "25.0%"]
        assert tab.texts(".differing thead th") == ["Case", "working tree", "<b>"]
        assert any(HOSTILE in text for text in tab.texts(".differing .text"))
        tab.click(".differing a")
        assert tab.texts(":target .id") == ["c0"]
        phone = browser(page[1], width=390)
        assert max(phone.each(".number, .pill", "element.getBoundingClientRect().right")) < 390
        assert tab.complaints == []
