"""What every page has around its body: the styles, the scripts, and a policy under which nothing else loads."""

import base64
import hashlib
from importlib.resources import files

_SCRIPTS = ("elements.js", "text.js", "direction.js", "tables.js")


def document(title: str, body: str, style: str = "", script: str = "") -> str:
    """The title and the body are HTML. The style and the script follow those that all pages share."""
    style, script = asset("page.css") + style, "\n".join([*map(asset, _SCRIPTS), script])
    policy = (
        f"default-src 'none'; style-src {source_hash(style)}; script-src {source_hash(script)}; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{style}</style></head>
<body>{body}
<script>{script}</script></body></html>
"""


def asset(name: str) -> str:
    return (files("evalveto.present.html") / "assets" / name).read_text(encoding="utf-8")


def source_hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
