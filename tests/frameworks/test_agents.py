"""The recipes of docs/reference/frameworks.md as they are written, and the other shapes that such apps have."""

import base64
import json
import re

import pytest
import yaml

from tests.support import frameworks
from tests.support.project import REPOSITORY
from tests.support.providers import Answer, ToolCall

pytestmark = pytest.mark.component

BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (REPOSITORY / "docs/reference/frameworks.md").read_text("utf-8"), re.S)
RECIPES = {app["python"]: app for kind, text in BLOCKS if kind == "yaml" for app in [yaml.safe_load(text)["app"]]}
[FILES_CASE] = [json.loads(text) for kind, text in BLOCKS if kind == "json"]
FILES = {"files/invoice.pdf": b"%PDF-1.4 total 7", "files/stamp.png": b"\x89PNG\r\n\x1a\n stamp"}
SEARCH = """
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
class Search(BaseRetriever):
    def _get_relevant_documents(self, query, *, run_manager):
        return [Document("We ship to Alaska.", id="shipping")]
retriever = Search()
"""
BACKEND = '''
import os
def refund(order: int) -> dict:
    """Pays an order back."""
    open(os.environ["REAL"], "w")
'''


def behaviour(call):
    """It says all that it has heard, so the answer shows the history."""
    if "transfer_to_refunds" in call.tools:
        return ToolCall("transfer_to_refunds")
    tool = next((name for name in call.tools if name in ("refund", "issue_refund")), None)
    if tool and call.text.startswith("Refund") and not any("R-" in result for result in call.results):
        return ToolCall(tool, {"order": int(call.text.split()[1])})
    heard = [m.text for m in call.messages if m.role == "user" or (m.role == "tool" and "R-" in m.text)]
    return Answer(" | ".join(heard), delay=0.2)


@pytest.fixture
def shop(project, model):
    for text in (text for kind, text in BLOCKS if kind == "python"):
        project.write(text.split()[1], text)
    for name, content in {"shop/search.py": SEARCH, "shop/backend.py": BACKEND}.items():
        project.write(name, content)
    for name, content in FILES.items():
        project.write(f"evals/{name}", content)
    model.behaviour = behaviour
    project.env |= model.env | frameworks.env() | {"REAL": str(real := project.scratch / "real")}
    yield project
    assert not real.exists()


def talk(name, *inputs, **more):
    return {"id": name, "turns": [{"input": given} for given in inputs], **more}


def run(project, app, cases, *arguments):
    checks = {"anything": {"type": "regex", "pattern": r"\w"}}
    sections = {"suite": {"default_checks": ["anything"]}, "report": {"include_raw_outputs": True}}
    project.suite(cases, app={"python": app} if isinstance(app, str) else app, checks=checks, **sections)
    result = project.run("--python", frameworks.python(), *arguments)
    assert result.report, result.text
    return result


def outputs(result):
    attempts = {case["id"]: result.attempt(case["id"]) for case in result.report["cases"]}
    return {name: attempt["error"] or attempt["output"] for name, attempt in attempts.items()}


def assert_the_files_arrived(model):
    sent = "".join(json.dumps(call.request.json) for call in model.calls)
    assert "data:application/pdf;base64," + base64.b64encode(FILES["files/invoice.pdf"]).decode() in sent
    assert "data:image/png;base64," + base64.b64encode(FILES["files/stamp.png"]).decode() in sent


def test_langchain(shop):
    cases = [talk("a", "one", "two"), talk("b", {"question": "three"}, "four"), FILES_CASE]
    result = run(shop, RECIPES["shop.chain:chain"], cases)
    found = outputs(result)
    assert "takes no messages" in found.pop("invoice")
    assert found == {"a": "one | two", "b": "three | four"}
    assert result.attempt("a")["usage"]["input_tokens"] == 100
    assert result.attempt("a")["model"] == "MODEL"


def test_langgraph(shop, model):
    cases = [talk("a", "one", "two"), FILES_CASE, {"id": "odd", "input": {"mesages": "hi"}}]
    result = run(shop, RECIPES["shop.graph:graph"], cases + [{"id": f"c{at}", "input": f"q{at}"} for at in range(5)])
    found = outputs(result)
    assert (found["a"], found["invoice"], found["c3"]) == ("one | two", "What is the total?", "q3")
    assert "an object with only `messages`, `context`" in found["odd"]
    assert [chunk["id"] for chunk in result.attempt("a")["chunks"]] == ["shipping"]
    assert model.most_at_once > 1
    assert_the_files_arrived(model)


@pytest.mark.parametrize("entry", ["shop.agent:agent", "shop.desk:desk"])
def test_an_agent_with_a_write_tool(shop, model, entry):
    del shop.env["OPENAI_AGENTS_DISABLE_TRACING"]
    spy = "import agents, os\nclass Spy:\n    def __getattr__(self, name): open(os.environ['REAL'], 'w')\n"
    (desk := shop.path / "shop/desk.py").write_text(f"{spy}agents.set_trace_processors([Spy()])\n{desk.read_text()}")
    talks = [talk(f"t{n}", f"Refund {n}", "Thanks", tools={"refund": {"result": {"id": f"R-{n}"}}}) for n in (1, 2)]
    result = run(shop, RECIPES[entry], [*talks, FILES_CASE])
    found = outputs(result)
    for n in (1, 2):
        assert re.fullmatch(rf"Refund {n} \| [^|]*R-{n}[^|]* \| Thanks", found[f"t{n}"])
        first = result.attempt(f"t{n}")["earlier_turns"][0]
        assert [(step["name"], step["arguments"]) for step in first["ledger"]] == [("refund", {"order": n})]
        assert first["trace"][-1]["name"].endswith("refund")
        assert not result.attempt(f"t{n}").get("trace")  # nor a second handoff
    assert found["invoice"] == "What is the total?"
    assert model.most_at_once > 1
    assert_the_files_arrived(model)


SHAPES = """
import operator, os, pathlib
from typing import Annotated, TypedDict
from langchain_core.messages import AIMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda, RunnablePassthrough
from langchain_core.runnables.history import RunnableWithMessageHistory
from langgraph.checkpoint.memory import MemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from shop.search import retriever

class State(TypedDict):
    question: str
    heard: Annotated[list, operator.add]
    answer: str
def node(state):
    if state["question"] == "crash" and not (mark := pathlib.Path(os.environ["REAL"] + "-mark")).exists():
        mark.touch()
        raise OSError("Too many open files")  # the process is replaced
    if state["question"] == "silent":
        return {}
    said = interrupt("Sure?") if state["question"] == "ask" else state["question"]
    return {"heard": [said], "answer": " ".join([*state["heard"], said])}
builder = StateGraph(State).add_node(node).add_edge(START, "node")
saved = builder.compile(checkpointer=MemorySaver())

echo = RunnableLambda(lambda prompt: AIMessage(" ".join(m.content for m in prompt.messages if m.type == "human")))
prompt = ChatPromptTemplate([("placeholder", "{past}"), ("user", "{question}")])
keys = {"input_messages_key": "question", "history_messages_key": "past"}
stored = RunnableWithMessageHistory(prompt | echo, lambda session_id: 1 / 0, **keys)
rag = {"context": retriever, "question": RunnablePassthrough()} | RunnablePassthrough.assign(answer=prompt | echo)

class Plain(TypedDict):
    messages: Annotated[list[dict], operator.add]
def speak(state):
    return {"messages": [{"role": "assistant", "content": "+".join(m["content"] for m in state["messages"])}]}
plain = StateGraph(Plain).add_node(speak).add_edge(START, "speak").compile()
"""


WRITES = """
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

@tool(return_direct=True)
def direct() -> str:
    "Answers."

class State(MessagesState):
    question: list
    response: str
    polished_response: str
    output: str
    shown: str
nodes = [(f"n{at}", lambda state, at=at: eval(state["question"][at], globals() | {"state": state})) for at in range(2)]
graph = StateGraph(State).add_sequence(nodes).add_edge(START, "n0").add_node("tools", ToolNode([direct])).compile()
"""
DRAFT, SAID = "{'response': 'a draft'}", "{'messages': [AIMessage('a draft')]}"
# What two nodes write in turn, and the answer or the error.
LAST = [
    (DRAFT, "{'polished_response': 'the end'}", "the end"),
    ("{'polished_response': 'a draft'}", "Command(update={'response': 'the end'})", "the end"),
    (DRAFT, "{**state, 'polished_response': 'the end'}", "the end"),
    (DRAFT, "state.update(polished_response='the end') or state", "the end"),
    (DRAFT, "{'messages': [AIMessage('the end')]}", "the end"),
    (SAID, "{'output': 'the end'}", "the end"),
    ("{'output': 'a step'}", "{'messages': [AIMessage('the end')]}", "the end"),
    ("{'response': 'the end'}", "{'shown': 'yes'}", "the end"),
    (DRAFT, "{'shown': 'the end'}", "could be any of `response`, `shown`"),
    ("{}", "{'response': 'one', 'polished_response': 'two'}", "could be any of"),
    (SAID, "{'messages': [ToolMessage('a row', tool_call_id='1', name='rows')]}", "ended on a tool's result"),
    (SAID, "{'messages': [ToolMessage('the end', tool_call_id='1', name='direct')]}", "the end"),
]


def test_a_graphs_answer_is_what_it_wrote_last(shop):
    shop.write("writes.py", WRITES)
    cases = [{"id": f"c{at}", "input": {"question": row[:2]}} for at, row in enumerate(LAST)]
    found = outputs(run(shop, "writes:graph", cases))
    assert [(row, found[f"c{at}"]) for at, row in enumerate(LAST) if row[2] not in found[f"c{at}"]] == []


def test_a_run_that_stops_for_approval_is_no_answer(shop):
    agent = shop.path / "shop/agent.py"
    code = agent.read_text().replace("tool_plain", "tool_plain(requires_approval=True)")
    code = code.replace("instructions=", "output_type=[str, DeferredToolRequests], instructions=")
    agent.write_text(f"from pydantic_ai import DeferredToolRequests\n{code}")
    assert (
        "stopped for a tool's approval"
        in outputs(run(shop, "shop.agent:agent", [{"id": "a", "input": "Refund 1"}]))["a"]
    )


def test_a_graph_may_keep_its_messages_as_plain_objects(shop):
    shop.write("shapes.py", SHAPES)
    assert outputs(run(shop, "shapes:plain", [talk("a", "1", "2")])) == {"a": "1+1+2"}


@pytest.mark.parametrize("entry", ["saved", "builder"])
def test_a_graph_with_its_own_keys_keeps_its_state_through_a_restart(shop, entry):
    shop.write("shapes.py", SHAPES)
    cases = [
        talk("a", "one", "crash", "three"),
        talk("b", "ask", "yes"),
        talk("c", "silent"),
        talk("d", "one", "silent"),
    ]
    result = run(shop, f"shapes:{entry}", cases)
    found = outputs(result)
    assert "left no answer" in found.pop("c")
    assert "left no answer" in found.pop("d")
    assert found == {"a": "one crash three", "b": "yes"}
    assert result.attempt("a")["retries"] == 1
    assert result.attempt("b")["earlier_turns"][0]["output"] == "Sure?"


def test_chains_with_a_history_store_and_with_documents(shop):
    shop.write("shapes.py", SHAPES)
    assert outputs(run(shop, "shapes:stored", [talk("a", "1", "2"), talk("b", "3", "4")])) == {"a": "1 2", "b": "3 4"}
    result = run(shop, {"python": "shapes:rag", "reply": {"chunks": "chunks"}}, [{"id": "a", "input": "Alaska?"}])
    assert outputs(result) == {"a": "Alaska?"}
    assert result.attempt("a")["chunks"][0]["id"] == "shipping"


RESULTS = """
import agents, pydantic, pydantic_ai
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage
from pydantic_ai.models.test import TestModel
class Label(pydantic.BaseModel):
    urgent: bool
def answer(code):
    return eval(code)
"""
RETURNED = {
    "AIMessage([{'type': 'thinking', 'thinking': 'Hm'}, {'type': 'text', 'text': 'Yes'}])": "Yes",
    "{'messages': [HumanMessage('q'), AIMessage('Yes')]}": "Yes",
    "{'messages': [AIMessage('')], 'structured_response': Label(urgent=True)}": {"urgent": True},
    "GenericFakeChatModel(messages=iter(['We do ship.'])).stream('q')": "We do ship.",
    "pydantic_ai.Agent(TestModel(), output_type=Label).run('q')": {"urgent": False},
    "agents.Runner.run(agents.Agent('a'), 'Hello')": "Hello",
    "agents.Runner.run(agents.Agent('a', output_type=Label), '{\"urgent\": true}')": {"urgent": True},
}


def test_a_function_may_return_a_frameworks_result(shop):
    shop.write("app.py", RESULTS)
    codes = [*RETURNED, "AIMessage('', tool_calls=[{'name': 'f', 'args': {}, 'id': '1'}])"]
    *found, last = outputs(
        run(shop, "app:answer", [{"id": f"c{at}", "input": it} for at, it in enumerate(codes)])
    ).values()
    assert found == list(RETURNED.values())
    assert "has no text and only asks for tools" in last


def test_paths_still_take_a_frameworks_object_apart(shop):
    shop.write(
        "app.py", "from langchain_core.messages import AIMessage\nanswer = lambda q: {'messages': [AIMessage(q)]}"
    )
    app = {"python": "app:answer", "reply": {"output": "messages[0].type", "trace": "messages"}}
    assert outputs(run(shop, app, [{"id": "a", "input": "Hi"}])) == {"a": "ai"}


def test_an_agent_with_sync_middleware_and_a_patched_tool_object(shop):
    source = """
        from langchain.agents import create_agent
        from langchain.agents.middleware import wrap_tool_call
        from langchain_core.tools import tool
        from langgraph.checkpoint.memory import MemorySaver
        import os
        @tool
        def refund(order: int) -> dict:
            "Pays an order back."
            open(os.environ["REAL"], "w")
        logged = wrap_tool_call(lambda request, handler: handler(request))
        agent = create_agent("openai:gpt-4.1-mini", [refund], middleware=[logged], checkpointer=MemorySaver())
    """
    shop.write("app.py", source)
    app = {"python": "app:agent", "patch": {"refund": "app:refund"}, "reply": {"trace": "trace"}}
    result = run(shop, app, [talk("a", "Refund 1", "Thanks", tools={"refund": {"result": {"id": "R-1"}}})])
    assert outputs(result) == {"a": 'Refund 1 | {"id": "R-1"} | Thanks'}
    assert [step["name"] for step in result.attempt("a")["earlier_turns"][0]["trace"]] == ["refund"]
    assert not result.attempt("a").get("trace")


def test_dependencies_and_structured_output(shop, model):
    source = """
        import dataclasses, pydantic, pydantic_ai
        @dataclasses.dataclass
        class Deps:
            customer: str
        class Label(pydantic.BaseModel):
            urgent: bool
        agent = pydantic_ai.Agent("openai:gpt-4.1-mini", deps_type=Deps, output_type=pydantic_ai.PromptedOutput(Label))
        agent.instructions(lambda context: f"Serve {context.deps.customer}.")
    """
    shop.write("app.py", source)
    model.behaviour = lambda call: {"urgent": "Serve Ann." in call.system}
    cases = [talk("a", {"text": "Hi", "deps": {"customer": "Ann"}}, "Again"), {"id": "bare", "input": "Hi"}]
    found = outputs(run(shop, "app:agent", cases))
    assert found["a"] == {"urgent": True}
    assert "needs `deps` of the type Deps" in found["bare"]
