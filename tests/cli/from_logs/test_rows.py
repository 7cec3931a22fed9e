import gzip
import json

import pytest

from evalveto.cli.from_logs.requests import SAMPLE, Where, read_traffic
from evalveto.cli.from_logs.rows import Log
from evalveto.cli.from_logs.shape import Shape
from evalveto.core import limits
from evalveto.core.errors import SuiteError
from tests.support.logs import as_lines
from tests.support.project import public_data

TEXTS = ["Where is my parcel, please?", "Верните деньги"]
ROWS = [{"text": text} for text in TEXTS]
TABLE = f'text,mood\n"{TEXTS[0]}",up\n{TEXTS[1]},down\n'
CHATS = [[{"role": "system", "content": "Be kind."}, {"role": "user", "content": text}] for text in TEXTS]


def read(file, content=None, path=None, where=()):
    if content is not None:
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
    log, shape = Log(file, path), Shape([])
    traffic = read_traffic(log, Where(where), shape)
    return [shape.text(request.turns) for request in traffic.sample], [one.message for one in log.problems()]


def span(trace, start, **attributes):
    pairs = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    made = {"traceId": trace, "spanId": f"{trace}{start}", "startTimeUnixNano": start, "attributes": pairs}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [made]}]}]}


def model_span(trace, start, messages):
    return span(trace, start, **{"gen_ai.operation.name": "chat", "gen_ai.input.messages": json.dumps(messages)})


# Two conversations, whose spans are mixed and out of order.
SPANS = [
    model_span("a", 2, [{"role": "user", "content": "Sum this chat up."}]),
    model_span("b", 1, CHATS[1]),
    span("b", 3, **{"user.feedback": "down"}),
    model_span("a", 1, CHATS[0]),
]
JAEGER = [
    {"traceID": text, "spans": [{"traceID": text, "operationName": "chain", "startTime": 1, "tags": tags}]}
    for text in TEXTS
    if (tags := [{"key": "openinference.span.kind", "value": "CHAIN"}, {"key": "input.value", "value": text}])
]
LANGFUSE = [
    {"type": "GENERATION", "traceId": str(number), "startTime": "2030-01-02T03:04:05Z", "input": chat}
    for number, chat in enumerate(CHATS)
]
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
BLOCKS = [[{"type": "text", "text": text}, PICTURE] for text in TEXTS]
FORMS = {
    "lines": ("log.jsonl", as_lines(ROWS), "text"),
    "marks, CRLF and blank lines": ("a.log", b"\r\n".join(b"\xef\xbb\xbf" + as_lines([r]) for r in ROWS), "text"),
    "gzip": ("log.jsonl.gz", gzip.compress(as_lines(ROWS)), "text"),
    "lines named .json": ("log.json", as_lines(ROWS), "text"),
    "an array": ("log.json", json.dumps(ROWS, indent=2), "text"),
    "an array under a key": ("log.json", json.dumps({"page": 1, "data": ROWS}), "text"),
    "a table": ("log.csv", TABLE, "text"),
    "a table with a title and semicolons": ("log.csv", f"May\n\n Text ;n\n{TEXTS[0]};1\n{TEXTS[1]};2\n;\n", "text"),
    "tabs, and a repeated header": ("log.tsv", f"text\tn\n{TEXTS[0]}\t1\ntext\tn\n{TEXTS[1]}\t2", "text"),
    "JSON in a text": ("log.jsonl", as_lines({"body": json.dumps(row)} for row in ROWS), "body.text"),
    "a path": ("log.jsonl", as_lines({"messages": chat} for chat in CHATS), "messages[-1].content"),
    "messages": ("log.jsonl", as_lines({"messages": chat} for chat in CHATS), None),
    "bare messages": ("log.jsonl", as_lines(CHATS), None),
    "a request's body": ("log.jsonl", as_lines({"r": {"model": "m", "messages": chat}} for chat in CHATS), "r"),
    "a picture beside": ("log.jsonl", as_lines([{"role": "user", "content": one}] for one in BLOCKS), None),
    "blocks": ("log.jsonl", as_lines({"content": one} for one in BLOCKS), "content"),
    "Gemini": ("log.jsonl", as_lines({"c": [{"role": "user", "parts": [row]}]} for row in ROWS), "c"),
    "OTLP": ("log.jsonl", as_lines(SPANS), "input"),
    "Jaeger": ("log.json", json.dumps({"data": JAEGER}), None),
    "Langfuse": ("log.jsonl", as_lines(LANGFUSE), None),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_requests(tmp_path, form):
    name, content, path = FORMS[form]
    texts, problems = read(tmp_path / name, content, path)
    assert (sorted(texts), problems) == (TEXTS, [])


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("agentevals/helm.json", "helm"),
        ("agentevals/tempo_export_with_batches.json", "helm"),
        ("agent-prism/rag_earnings_agent.json", " "),
        ("agent-prism/smol_deep_research_agent.json", " "),
        ("langfuse/langgraph.json", " "),
    ],
)
def test_a_real_export_is_one_request(name, words):
    (text,), _ = read(public_data("otel-traces") / name)
    assert words in text.lower()
    assert not text.startswith(("{", "["))


def test_what_cannot_be_read_is_counted_and_placed_without_its_text(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LOG_LINE_BYTES", 100)
    good = b'{"text": "fine"}'
    lines = [b'{"text": "Ann', good, b'{"text": "\xff"}', b'{"Ann": 1}', b'{"text": " "}', b"x" * 250, good]
    lines += [b'{"Ann": 1, "Ann": 2}', *[b"Ann"] * 7]
    texts, problems = read(tmp_path / "log.jsonl", b"\n".join(lines), "text")
    assert texts == ["fine", "fine"]
    assert sorted(problem.partition(":")[0] for problem in problems) == [
        *(f"1 line left out ({line})" for line in (1, 3, 4, 5, 6, 8)),
        "7 lines left out (9, 10, 11, 12, 13, …)",
    ]
    assert "Ann" not in "".join(problems)


def test_an_open_quote_accounts_for_every_line_that_it_takes(tmp_path):
    texts, problems = read(
        tmp_path / "log.csv", 'text,n\nfirst,1\nshort\n"open,3\nlost,4\n"also" x,5\nlast,6\n', "text"
    )
    assert texts == ["first", "last"]
    assert [problem.partition(":")[0] for problem in problems] == ["3 lines left out (4, 5, 6)", "1 line left out (3)"]


RATED = [
    {"text": "a", "score": 0, "user": {"happy": False}, "tags": ["beta", "eu"]},
    {"text": "b", "score": 1.0, "user": {"happy": "TRUE"}, "tags": ["eu"]},
    {"text": "c", "score": 10, "user": None},
]


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        (["score=0"], "a"),
        (["score=1"], "b"),
        (["score=1E+01"], "c"),
        (["user.happy=true"], "b"),
        (["user.happy=null"], "c"),
        (["tags=eu"], "ab"),
        (["tags=eu", "score=1"], "b"),
        (["score=0", "score=10"], "ac"),
    ],
)
def test_where(tmp_path, where, kept):
    assert read(tmp_path / "log.jsonl", as_lines(RATED), "text", where) == (list(kept), [])


def test_where_sees_every_span_of_a_trace(tmp_path):
    assert read(tmp_path / "log.jsonl", as_lines(SPANS), where=["user.feedback=down"]) == (TEXTS[1:], [])


@pytest.mark.parametrize(
    ("name", "content", "path", "where", "words"),
    [
        ("log.csv", TABLE, "txet", [], "did you mean `text`"),
        ("log.csv", TABLE, "text", ["mod=up"], "no row has `mod`; did you mean `mood`"),
        ("log.csv", TABLE, "text", ["mood=sad"], "--where left out 2 rows"),
        ("log.csv", TABLE, "text", ["mood!=up"], "takes PATH=VALUE"),
        ("log.csv", "text,text\na,b\n", "text", [], "two columns"),
        ("log.csv", TABLE.encode("utf-16"), "text", [], "save the file as UTF-8"),
        ("log.json", '[\n{"text": "a"},\n{', "text", [], "log.json:3: not valid JSON"),
        ("log.jsonl", "", "text", [], "no request was found"),
        ("log.jsonl", '{"r": {"a": "x", "b": "y"}}', "r", [], "name the field with --input"),
        ("log.jsonl.gz", gzip.compress(as_lines(ROWS), mtime=0)[:-9], "text", [], "not a whole gzip file"),
        ("log.xlsx", "PK", "text", [], "export it"),
        ("absent.jsonl", None, "text", [], "No such file"),
    ],
)
def test_refusals(tmp_path, name, content, path, where, words):
    with pytest.raises(SuiteError, match=words):
        read(tmp_path / name, content, path, where)


def test_the_sample_is_bounded_and_even(tmp_path):
    texts, _ = read(tmp_path / "log.csv", "input\n" + "early\n" * 2 * SAMPLE + "late\n" * 2 * SAMPLE)
    assert len(texts) == SAMPLE
    assert 0.47 < texts.count("late") / SAMPLE < 0.53
