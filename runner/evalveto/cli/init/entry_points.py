"""Finding an app's likely entry points, and the request that a FastAPI app takes. Nothing is imported."""

import ast
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from evalveto.cli.init.source import (
    FUNCTIONS,
    Source,
    assignments,
    functions_in,
    last_name,
    module_name,
    python_trees,
    read_source,
)
from evalveto.core.errors import SuiteError
from evalveto.core.wording import first_few_names
from evalveto.formats.app import NODE_SUFFIXES
from evalveto.readers.node.project import own_files

_MOST_FILES = 5000
_NOT_THE_APP = re.compile(r"(^|/)(tests?|__tests__|evals|dist|build|venv|docs)/|(^|/)(conf)?test[_.]|\.(test|spec|d)\.")
_USES_A_MODEL = re.compile(
    r"(?m)^\s*(?:from|import) (?:openai|anthropic|langchain|langgraph|pydantic_ai|agents\b|litellm|ollama|llama_index)"
    r"""|google(\.| import )genai|bedrock-runtime|(?:from |require\()["'](?:ai|openai|@anthropic-ai/.*|@google/genai"""
    r"""|@langchain/.*|@openai/agents|@mastra/.*)["']"""
)
_MAKES_AN_AGENT = re.compile(r"Agent|AgentExecutor|RunnableWithMessageHistory|create_\w*(agent|chain)")
_ASKS_A_MODEL = re.compile(
    r"create|parse|a?invoke|a?stream|a?completion|run(_sync|_stream(ed)?)?|converse|chat|generate_?[cC]ontent\w*"
    r"|(generate|stream)(Text|Object)|generate"
)
_INPUT = re.compile(r"(user_?)?(message|question|query|prompt|input|text|content)")
_SESSION = re.compile(r"(?i)(session|conversation|thread|chat)(_?id)?")
_TALKS = re.compile(r"(?i)chat|ask|answer|query|question|assist|agent|convers|stream|talk|generate|complet|rag\b")
_HISTORY = re.compile(r"(chat_)?history")


def likely_entry_points(root: Path) -> list[str]:
    """Services first, then agents and chains, then the functions that ask a model and that no other one calls."""
    files = (file for file in own_files(root) if file.suffix in (".py", *NODE_SUFFIXES))
    wanted = (file for file in files if not _NOT_THE_APP.search(str(file.relative_to(root))))
    source = read_source(islice(wanted, _MOST_FILES))
    using = {file: text for file, text in source.items() if _USES_A_MODEL.search(text)}
    served = python_trees({file: text for file, text in source.items() if "FastAPI(" in text})
    found = [
        f"{module_name(file, root)}:{name}"
        for trees, fits in ((served, _is_a_service), (python_trees(using), _is_an_agent))
        for file, tree in trees.items()
        for name, value in reversed(list(assignments(tree.body)))
        if fits(value) and name[:1] != "_"
    ]
    functions = functions_in(using, root)
    asking = [one for one in functions if any(map(_ASKS_A_MODEL.fullmatch, one.calls))]
    asking += [one for one in functions if one not in asking and any(other.name in one.calls for other in asking)]
    inner = {name for one in asking if one.is_public for name in one.calls - {one.name}}
    inner |= {name for text in using.values() for name in re.findall(r"add_node\((?:[^,()]*, *)?(\w+)", text)}
    outer = (one for one in asking if one.is_public and not one.is_tool and one.name not in inner)
    return found + [one.target for one in outer if one.target and not _is_a_route(one.definition)]


def _is_a_service(value: ast.expr) -> bool:
    return last_name(value) == "FastAPI"


def _is_an_agent(value: ast.expr) -> bool:
    if isinstance(value, ast.BinOp):  # prompt | model | parser
        return isinstance(value.op, ast.BitOr) and bool(re.search(r"(?i)llm|model|chat|prompt", ast.unparse(value)))
    is_a_graph = last_name(value) == "compile" and not re.match(r"re(gex)?\.", ast.unparse(value))
    return isinstance(value, ast.Call) and (is_a_graph or bool(_MAKES_AN_AGENT.fullmatch(last_name(value))))


def _is_a_route(definition: Any) -> bool:
    return any(last_name(one) in ("get", "post") for one in getattr(definition, "decorator_list", ()))


def service_for(entry: str, source: Source, root: Path) -> dict[str, Any] | None:
    """The `http` section, where a Python entry point is a FastAPI app."""
    (module, _, variable), trees = entry.rpartition(":"), python_trees(source)
    own = (tree for file, tree in trees.items() if module_name(file, root) == module)
    if not any(name == variable and _is_a_service(value) for tree in own for name, value in assignments(tree.body)):
        return None
    routes = dict(_routes(trees))
    folder = ["--app-dir", "src"] * (not any(root.glob(f"{module.partition('.')[0]}*")))
    start = ["python", "-m", "uvicorn", entry, *folder, "--port", "{port}"]
    if len(routes) != 1:
        doubt = f"{first_few_names(routes)} each take a message" if routes else "no route plainly takes a message"
        options = f"""--start '{" ".join(start)}' --url 'http://127.0.0.1:{{port}}{next(iter(routes), "/chat")}'"""
        body = str(next(iter(routes.values()), {"message": "{input}"})).replace("'", '"')
        raise SuiteError(
            f"{entry} is a web app, and {doubt}; in place of --app, name one as in {options} --body '{body}'"
        )
    [(path, template)] = routes.items()
    return {"start": start, "url": f"http://127.0.0.1:{{port}}{path}", "body": template}


def _routes(trees: dict[Path, ast.Module]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each POST that is named like a way to talk to the app, and whose body can be filled in from a case."""
    nodes = [node for tree in trees.values() for node in ast.walk(tree)]
    classes = {node.name: node for node in nodes if isinstance(node, ast.ClassDef)}
    included = [node for node in nodes if isinstance(node, ast.Call) and last_name(node) == "include_router"]
    for file, tree in trees.items():
        for function in (node for node in tree.body if isinstance(node, FUNCTIONS)):
            bodies = (classes.get(last_name(argument.annotation)) for argument in function.args.args)
            template = next(filter(None, map(_template, filter(None, bodies))), None)
            for decorator in function.decorator_list if template else ():
                match decorator:
                    case ast.Call(ast.Attribute(ast.Name(owner), "post"), [ast.Constant(str(path)), *_]):
                        path = _prefix(dict(assignments(tree.body)).get(owner), file, included) + path
                        path = re.sub(rf"\{{(?:{_SESSION.pattern.removeprefix('(?i)')})\}}", "{session}", path)
                        if template and _TALKS.search(path) and "{" not in path.replace("{session}", ""):
                            yield path, template


def _prefix(router: ast.expr | None, file: Path, included: list[ast.Call]) -> str:
    if not isinstance(router, ast.Call) or _is_a_service(router):
        return ""
    own = [call for call in included if len(included) == 1 or any(file.stem in ast.unparse(a) for a in call.args)]
    given = (word.value for call in (*own[:1], router) for word in call.keywords if word.arg == "prefix")
    return "".join(str(value.value) for value in given if isinstance(value, ast.Constant))


def _template(body: ast.ClassDef) -> dict[str, Any] | None:
    template: dict[str, Any] = {}
    for field in (node for node in body.body if isinstance(node, ast.AnnAssign)):
        name = last_name(field.target)
        if _INPUT.fullmatch(name) and "{input}" not in template.values():
            template[name] = "{input}"
        elif _SESSION.fullmatch(name) or _HISTORY.fullmatch(name):
            template[name] = "{session}" if _SESSION.fullmatch(name) else "{history}"
        elif name == "messages" and field.value is None:
            template[name] = [{"role": "user", "content": "{input}"}]
        elif field.value is None:
            return None
    return template if "{input}" in str(template) else None
