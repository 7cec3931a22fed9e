"""What `init` reads from an app's code, without importing it."""

import textwrap

import pytest

from evalveto.cli.init.entry_points import likely_entry_points, service_for
from evalveto.cli.init.needs import model_keys
from evalveto.core.errors import SuiteError

APPS = {
    "a graph, and not its nodes": (
        {
            "src/bot/graph.py": """
                import re
                from langgraph.graph import StateGraph
                WORD = re.compile("a")
                def respond(state): return llm.invoke(state)
                graph = StateGraph(dict).add_node("respond", respond).compile()
            """
        },
        ["bot.graph:graph"],
    ),
    "a chain": ({"qa.py": "import langchain_openai\nchain = prompt | llm\nFLAGS = A | B"}, ["qa:chain"]),
    "agents, the last first": (
        {"desk.py": "from agents import Agent\nbilling = Agent()\ntriage: Agent = Agent[None](handoffs=[billing])"},
        ["desk:triage", "desk:billing"],
    ),
    "a function, and not its helper": (
        {
            "app/router.py": """
                from openai import OpenAI
                def complete(messages): return client.chat.completions.create(messages=messages)
                def route(ticket): return complete([ticket])
                def main(): print(route(input()))
                def clean(text): return text.strip()
            """,
            "tests/test_router.py": "import openai\ndef test_it(client): client.create()",
        },
        ["app.router:route"],
    ),
    "a method": (
        {"bot.py": "import anthropic\nclass Bot:\n  def ask(self, text): return self.client.messages.create()"},
        ["bot:Bot.ask"],
    ),
    "a service, and not its route": (
        {"main.py": "import openai\napp = FastAPI()\n@app.post('/')\ndef chat(body): return client.create()"},
        ["main:app"],
    ),
    "exports": (
        {
            "src/a.ts": """
                import { generateText } from 'ai';
                export const MODEL = "small";
                export const triage = async (text: string) => generateText({ prompt: text });
                export function tidy(text: string) { return text.trim(); }
            """,
            "app/api/chat/route.ts": 'import { streamText } from "ai";\nexport function POST(r) { streamText(r) }',
            "src/b.mjs": 'import OpenAI from "openai";\nexport default async function (text) { return c.create(text) }',
            "src/c.cjs": 'const OpenAI = require("openai");\nfunction ask(q) { c.create(q) }\nmodule.exports = {ask}',
            "node_modules/x/index.js": 'import "x" from "ai";\nexport function own(a) { generateText(a) }',
        },
        ["app/api/chat/route.ts:POST", "src/a.ts:triage", "src/b.mjs:default", "src/c.cjs:ask"],
    ),
    "what can't be read": ({"old.py": "import openai\nprint 'hi'", "odd.py": "import openai\0"}, []),
}


@pytest.mark.parametrize("name", APPS)
def test_likely_entry_points(tmp_path, name):
    files, wanted = APPS[name]
    for file, text in files.items():
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text(textwrap.dedent(text))
    assert likely_entry_points(tmp_path) == wanted


def service(root, fields, route='@app.post("/chat")', more=""):
    (root / "main.py").touch()
    body = "".join(f"\n    {field}" for field in fields.split("; "))
    routes = f"router = APIRouter(prefix='/talk')\nclass Body(BaseModel):{body}\n{route}\ndef chat(body: Body): ...\n"
    if "router" in route:
        source = {root / "main.py": f"app = FastAPI()\n{more}", root / "chat.py": routes}
    else:
        source = {root / "main.py": f"app = FastAPI()\n{routes}{more}"}
    return service_for("main:app", source, root)


@pytest.mark.parametrize(
    ("fields", "body"),
    [
        ("question: str; top_k: int = 3", {"question": "{input}"}),
        ("threadId: str | None = None; text: str", {"threadId": "{session}", "text": "{input}"}),
        ("message: str; history: list = []", {"message": "{input}", "history": "{history}"}),
        ("messages: list[Message]", {"messages": [{"role": "user", "content": "{input}"}]}),
    ],
)
def test_the_body_of_a_service(tmp_path, fields, body):
    assert service(tmp_path, fields)["body"] == body


def test_the_path_of_a_router(tmp_path):
    more = "app.include_router(users.router, prefix='/users')\napp.include_router(chat.router, prefix='/v1')"
    found = service(tmp_path, "message: str", '@router.post("/{session_id}")', more)
    assert found["url"] == "http://127.0.0.1:{port}/v1/talk/{session}"


@pytest.mark.parametrize(
    ("fields", "route", "more", "said"),
    [
        ("message: str; account: int", '@app.post("/chat")', "", "no route plainly"),
        ("message: str", '@app.post("/chat")', "@app.post('/ask')\ndef ask(body: Body): ...", "`/chat`, `/ask` each"),
        ("text: str", '@app.post("/notes")', "", "no route plainly"),
    ],
)
def test_a_route_is_not_guessed(tmp_path, fields, route, more, said):
    with pytest.raises(SuiteError, match=f"{said}.*--start .* --url .* --body"):
        service(tmp_path, fields, route, more)


@pytest.mark.parametrize(
    ("code", "keys"),
    [
        ("client = openai.AsyncOpenAI()", "OPENAI_API_KEY"),
        ("Agent('anthropic:claude-sonnet-4-5')", "ANTHROPIC_API_KEY"),
        ("init_chat_model('gpt-4.1')", "OPENAI_API_KEY"),
        ("litellm.completion(model='anthropic/claude-haiku-4-5')", "ANTHROPIC_API_KEY"),
        ("from openai import AzureOpenAI\nAzureOpenAI('gpt-4o')", "AZURE_OPENAI_API_KEY AZURE_OPENAI_ENDPOINT"),
        ("openai.AsyncAzureOpenAI()", "AZURE_OPENAI_API_KEY AZURE_OPENAI_ENDPOINT"),
        ("import { google } from '@ai-sdk/google'", "GOOGLE_GENERATIVE_AI_API_KEY"),
        ("generateText({ model: 'anthropic/claude-sonnet-4.5' })", "AI_GATEWAY_API_KEY"),
        ("ChatAnthropic(); os.environ['TAVILY_API_KEY']", "ANTHROPIC_API_KEY TAVILY_API_KEY"),
        ("createClient({ key: process.env.SEARCH_API_KEY, home: process.env.HOME })", "SEARCH_API_KEY"),
    ],
)
def test_the_variables_that_a_workflow_passes(tmp_path, code, keys):
    assert model_keys({tmp_path / "app": code}, tmp_path) == keys.split()
