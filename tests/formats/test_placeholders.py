import pytest

from evalveto.formats.placeholders import fill, fill_text, placeholder_faults

SENT = {
    "json": ('{"q": {input}, "o": {"a": {input}}}', '{"q": a/{side}, "o": {"a": a/{side}}}'),
    "graphql": ('query { ask(q: "{input}") { text } }', 'query { ask(q: "a/{side}") { text } }'),
    "compact graphql": ("mutation($q:String){ask(q:$q){text sources{id}}}", None),
    "graphql without arguments": ("{me{name}}", None),
    "a graphql field with our name": ("{ chat(id: 1) { history } }", None),
    "a variable": ("${HOME}", None),
    "another template": ("Dear {{name}} {{ name }}", None),
    "a pattern": (r"\d{3}\{2}", None),
    "escaped": (r"\{input} \{name} {input}", "{input} {name} a/{side}"),
    "only escaped": (r"\{input}", "{input}"),
}


@pytest.mark.parametrize(("text", "sent"), SENT.values(), ids=SENT)
def test_other_braces_are_sent_as_they_are(text, sent):
    assert not list(placeholder_faults({"a": [text]}))
    assert fill({"a": [text]}, lambda *_: "a/{side}") == {"a": [sent or text]}


def test_a_value_stays_one_part_of_a_url():
    assert fill_text("/a/{input}?b", lambda *_: "x/y?z", in_url=True) == "/a/x%2Fy%3Fz?b"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("{inptu}", "did you mean `{input}`"),
        ("Ask: {Input.text}", "did you mean `{input}`"),
        ("{question}", r"written `\{question}`"),
        ('{"q": {histroy}}', "did you mean `{history}`"),
        ('{ask(q: "{inptu}"){text}}', "did you mean `{input}`"),
        ("{{input}}", "write `{input}`"),
        ("{{ input }}", "write `{input}`"),
        ({"input.text": None}, 'needs quotes: write `"{input.text}"`'),
        ("{reply}", "needs the path"),
        ("{session.id}", "has no parts"),
    ],
)
def test_a_mistake_is_named_with_its_place(text, said):
    [(route, message)] = placeholder_faults({"body": {"q": [text]}})
    assert (route, said in message) == (("body", "q"), True), message
