"""What an app would lack in a fresh checkout and in CI: its env file, its model's key, a toolchain."""

import os
import re
from pathlib import Path
from typing import Any

import msgspec

from evalveto.cli.init.source import Source, read_source
from evalveto.core.wording import first_few
from evalveto.formats.app import App
from evalveto.readers.node.project import packages_above, project_of
from evalveto.workspace.git.command import git
from evalveto.workspace.process import Supervisor
from evalveto.workspace.variables import env_file_variables

_PYTHON_MANIFESTS = ("pyproject.toml", "requirements.txt")
_PYTHON = re.compile(r"python[\d.]*|uv|.*\.py")
_AZURE = ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT")
_AWS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION")
# What each client reads, by how code shows it: an import, a class, or a model's name.
_VARIABLES = {
    r"""\b(Async|Chat)?OpenAI(Embeddings|(Chat|Responses)?Model)?\(|openai\.(chat|responses)|@ai-sdk/openai["']"""
    r"""|["']openai[\w-]*:|(model=["']openai/|_model\(["']gpt-)|(?m:^from agents import Agent)|@openai/agents""": (
        "OPENAI_API_KEY",
    ),
    r"""Azure(Chat)?OpenAI|["']azure(_openai)?:""": _AZURE,
    r"@ai-sdk/azure": ("AZURE_API_KEY", "AZURE_RESOURCE_NAME"),
    r"""Anthropic(Model)?\(|@ai-sdk/anthropic|["']anthropic:|model=["']anthropic/|_model\(["']claude""": (
        "ANTHROPIC_API_KEY",
    ),
    r"google\.genai|google import genai|@google/genai": ("GEMINI_API_KEY",),
    r"""langchain.google.genai|["']google(-gla|_genai)?:|GoogleModel\(""": ("GOOGLE_API_KEY",),
    r"""@ai-sdk/google["']""": ("GOOGLE_GENERATIVE_AI_API_KEY",),
    r"""bedrock-runtime|amazon-bedrock|ChatBedrock|["']bedrock[:/]""": _AWS,
    r"""Groq(Model)?\(|@ai-sdk/groq|["']groq:""": ("GROQ_API_KEY",),
    r"""Mistral(AI|Model)?\(|@ai-sdk/mistral|["']mistral(ai)?:""": ("MISTRAL_API_KEY",),
    r"""model: *["'`](openai|anthropic|google|xai|meta|mistral)/""": ("AI_GATEWAY_API_KEY",),
}
MODEL_VARIABLES = {name for names in _VARIABLES.values() for name in names}
PROVIDER_KEYS = {"openai": ("OPENAI_API_KEY",), "anthropic": ("ANTHROPIC_API_KEY",), "azure": _AZURE}
_BY_PACKAGE = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY"}
_OWN_KEY = re.compile(r"""(?:environ(?:\.get)?|getenv|\benv)[.(\[]\s*["']?([A-Z][A-Z\d_]*_API_KEY)\b""")


def env_file(app: dict[str, Any], root: Path, top: Path) -> dict[str, str]:
    """As a key of the `app` section. In a workspace, the entry point's own package may have it."""
    start = (root / app["node"].rpartition(":")[0]).parent if "node" in app else root
    folders = [package.folder for package in packages_above(start, top)[:1] if package.folder.is_relative_to(root)]
    files = (folder / name for folder in (*folders, root) for name in (".env", ".env.local"))
    return next(({"env_file": str(file.relative_to(root))} for file in files if file.is_file()), {})


def model_keys(source: Source, root: Path) -> list[str]:
    """The variables of the clients that the code uses or, where it shows none, that a manifest names."""
    code = "\n".join(source.values())
    found = [name for sign, names in _VARIABLES.items() if re.search(sign, code) for name in names]
    if not found:
        listed = "".join(read_source(root / name for name in (*_PYTHON_MANIFESTS, "package.json")).values())
        found = [variable for package, variable in _BY_PACKAGE.items() if package in listed]
    return list(dict.fromkeys(found + _OWN_KEY.findall(code)))


def unmet_needs(section: dict[str, Any], root: Path, top: Path, keys: list[str]) -> list[str]:
    """What only the user can add."""
    app, notes = msgspec.convert(section, App), []
    program = Path(app.words[0]).name if app.words else ""
    is_python = _PYTHON.fullmatch(program) or any((root / name).is_file() for name in _PYTHON_MANIFESTS)
    project = project_of(root, top) if app.runs_on_node else None
    if project and (locks := project.locks()) and all(lock.startswith("bun.") for lock in locks):
        program = "bun"
    if program == "bun" or (program and not is_python and not app.runs_on_node):
        notes.append(
            "The baseline is a fresh checkout, and evalveto installs only for Python and Node."
            f" Before you commit, say in `app.setup` how to install what `{program}` needs."
        )
    if keys:
        notes.append(f"The workflow passes these secrets, so save them in the repository: {', '.join(keys)}.")
    if app.env_file and not git(Supervisor(os.environ), root, "ls-files", app.env_file).text:
        names = env_file_variables(app, root, os.environ).keys() - set(keys)
        if lacking := sorted(name for name in names if re.fullmatch(r"[A-Z][A-Z\d_]*", name)):
            notes.append(
                f"CI has no {app.env_file}. Add to the workflow's `env` what the app needs of: {first_few(lacking)}."
            )
    return notes
