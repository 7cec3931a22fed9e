"""A pairwise judge for an app that answers in prose: the model that the app itself asks, with the same key."""

import re
from typing import Any

from evalveto.cli.init.app import Probed
from evalveto.cli.init.needs import MODEL_VARIABLES, PROVIDER_KEYS
from evalveto.cli.init.source import Source
from evalveto.cli.init.steady import as_data, prose_field

_FEWEST_WORDS, _FEWEST_LETTERS = 5, 40  # some scripts have no spaces
# The judge wouldn't know of such an address, and would send the app's key to the provider's own.
_ADDRESS, _OTHER_CLIENT = r"(?i:base_?url|api_base|api_url)", r"(?i:OpenAICompatible|Bedrock|Vertex)"


def pairwise_setting(seen: list[Probed], fields: list[str]) -> bool | dict[str, str]:
    """False unless most answers are prose, or have it in one field."""
    answers = [as_data(answer) for one in seen for answer in one.answers]
    field = prose_field(answers, fields)
    texts = [text for answer in answers if isinstance(text := answer[field] if field else answer, str)]
    prose = sum(len(text.split()) >= _FEWEST_WORDS or len(text) >= _FEWEST_LETTERS for text in texts)
    return 2 * prose > len(answers) and ({"field": field} if field else True)


def _has_own_address(code: str, provider: str) -> bool:
    """The judge reads the provider's usual variable too, so code may name that one, if it shows no other address."""
    if (usual := f"{provider.upper()}_BASE_URL") not in code:
        return bool(re.search(f"{_ADDRESS}|{_OTHER_CLIENT}", code))
    other_variable = rf"""(environ|getenv|\benv)(\.get)?[.(\[]\s*["']?(?!{usual}\b)\w*{_ADDRESS}"""
    return bool(re.search(rf"https?://(?!api\.{provider}\.com\b)|{other_variable}|{_OTHER_CLIENT}", code))


def judge_model(app: dict[str, Any], source: Source, keys: list[str], answered: list[str]) -> dict[str, str]:
    """Empty where it can't be told how to reach the models that `answered`."""
    if prompt := app.get("prompt"):
        return {"provider": prompt["provider"], "model": prompt["model"]}
    if not answered:
        return {}
    provider = "anthropic" if answered[0].startswith("claude") else "openai"
    is_sure = [key for key in keys if key in MODEL_VARIABLES] == [*PROVIDER_KEYS[provider]]
    return (
        {"provider": provider, "model": answered[0]}
        if is_sure and not _has_own_address("\n".join(source.values()), provider)
        else {}
    )
