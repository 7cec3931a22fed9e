"""Nunjucks templates, as far as the import has to fill them in itself."""

import re
from functools import lru_cache
from typing import Any

import jinja2
from jinja2 import meta

from evalveto.cli.init.promptfoo.adapters.runtime import like_nunjucks
from evalveto.cli.init.promptfoo.source import Unfit

_ENVIRONMENT = like_nunjucks()
ENV = re.compile(r"""\{\{\s*env\.(\w+)\s*(?:(?:\|\s*default\(|or )\s*["']([^"']*)["'](?:,\s*true)?\)?\s*)?\}\}""")


def is_template(text: Any) -> bool:
    return isinstance(text, str) and ("{{" in text or "{%" in text or "{#" in text)


@lru_cache(maxsize=256)
def _compiled(text: str) -> tuple[jinja2.Template, set[str]]:
    try:
        return _ENVIRONMENT.from_string(text), meta.find_undeclared_variables(_ENVIRONMENT.parse(text))
    except jinja2.TemplateSyntaxError as error:
        raise Unfit(f"its template can't be read as Jinja ({str(error.message).rstrip('.')})") from None


def names_in(text: str) -> set[str]:
    return _compiled(text)[1] if is_template(text) else set()


def render(text: str, variables: dict[str, Any]) -> str:
    """The environment is never read, so that no secret is written into a case."""
    if not is_template(text):
        return text
    template, names = _compiled(text)
    if "env" in names and "env" not in variables:
        raise Unfit("it reads the environment, and a case can't")
    try:
        return template.render(variables)
    except Exception as error:  # a template's expression can raise anything
        raise Unfit(f"its template can't be filled in ({type(error).__name__})") from None
