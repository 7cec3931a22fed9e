"""Whether a value beside a credential's name is the secret itself, or only code, a type or a stand-in for it.

Both are hidden. Only the first fails a check.
"""

from evalveto.core.patterns import compiled
from evalveto.redact.find.names import SHORTEST_RANDOM, Holds, looks_random, words_of

TYPES = (
    "str|string|bytes?|bytearray|buffer|text|n?(?:var)?char|int|integer|number|bool|boolean|object|any|unknown|field"
)
_SCHEME = r"(?i)^(?:bearer|basic|token|oauth|api-key) "
# What a program or the reader fills in, and what is masked or cut short.
_GAP = (
    r"\$[{(]|\{\{|[#$]?\{[\w.:\[\]()]*+(?:\}|$)|<[^\W\d][\w .-]*+(?:>|$)|%\(\w++\)|\.{3}|[…•]|\*{3}|[xX]{4}"
    r"|\$[A-Z_]{3,}+(?![a-z\d])|^(?:[$:?@]\d{1,2}|%[a-z]|%\w++%|[$:@][A-Za-z_][A-Za-z_:>.-]*+|\[[^\d\]]++\]?)$"
)
_CREDENTIAL = (
    r"(?:my|your|the|new|old|db|user|api|app)?"
    r"(?:pass(?:word|wd|phrase|code)?|pwd?|secret|token|key|auth|cred(?:ential)?|cv[vc])s?"
)
_STAND_IN = (
    rf"{_CREDENTIAL}|your|example|sample|dummy|fake|placeholder|replace|changeme|todo|redacted|hidden|x{{3,}}|foo|bar"
)
# A call, an index, a member or a generic type; or a bracket or an operator with which no word starts.
_EXPRESSION = r"[!*&$@]{0,2}+[^\W\d]\w*+(?:[(\[<]|(?:[?!]?\.|::|->)[^\W\d])|[(\[{<=/|)\]},;+\s]"
_NAME = r"[!*&]{0,2}+[^\W\d]\w*+[!?]?(?:[,;:)\]}|].*)?"


def stands_in(value: str) -> bool:
    """As `${DB_PASSWORD}`, `sk-...`, `YOUR_API_KEY` and `Enter your password` do."""
    value = compiled(_SCHEME).sub("", value[:200]).strip()
    if not any(map(str.isalnum, value)):
        return True
    if compiled(_GAP).search(value):
        return not _is_random(compiled(_GAP).sub(" ", value)) or value.endswith(("...", "…", "***"))
    if compiled(r"[A-Z][a-z]++(?: \S++){2,}").fullmatch(value):  # a message
        return not _is_random(value)
    if compiled(r"[\d!#%&]").search(value) and not compiled(r"(?i)your[ _-]").match(value):
        return False
    parts = compiled(r"[\W_]++|(?<=^[Yy]our)").split(value.lower())
    return any(map(compiled(_STAND_IN).fullmatch, parts)) and not _is_random(value)


def is_literal(holds: Holds, name: str, value: str) -> bool:
    """For a value that is surely text, as in quotes. People choose passwords and secrets, but a key is never words."""
    if stands_in(value):
        return False
    if _is_random(value):
        return True
    if compiled(r"[\s)\]},;]|\.?/|\w++://").match(value):  # a place, or what stands between two strings
        return False
    if holds is Holds.PASSWORD or name.lower().endswith("secret"):
        return True
    value = compiled(_SCHEME).sub("", value)
    return bool(compiled(r"\d\w*+[^\W\d]|\d[^\W_]|\w\d$|[a-z]{20}|^\w++=[^\s=]").search(value[:200]))


def is_bare_literal(holds: Holds, name: str, value: str, is_in_code: bool) -> bool:
    """Without quotes, `sunshine` is a password in a file of settings, and a variable in code."""
    value = compiled(_SCHEME).sub("", value[:200])
    if compiled(_EXPRESSION).match(value):
        head = compiled(r"[(\[<]").split(value[1:])[0]
        return _is_random(value[0] + head) and not stands_in(value) and not _names_code(head)
    if compiled(_NAME).fullmatch(value):
        word = compiled(r"\w++").findall(value)[0]
        has_digit = any(map(str.isdigit, word))
        if not has_digit and (_names_code(word) or (is_in_code and not _is_random(word))):
            return False
        if is_in_code and _names_code(word) and not compiled(r"\d\d$").search(word) and not _is_random(word):
            return False
    return is_literal(holds, name, value)


def _names_code(name: str) -> bool:
    """As `SecretStr` and `hashedPassword` do."""
    return any(map(compiled(f"{_CREDENTIAL}|{TYPES}").fullmatch, words_of(name)))


def _is_random(value: str) -> bool:
    """Names in CamelCase with an acronym, such as `getOIDCToken`, aren't."""
    return looks_random(
        compiled(r"(?<![A-Za-z\d])_*+(?:[A-Z]{0,5}+[a-z]{3,12}+){2,}+\b").sub("", value), SHORTEST_RANDOM
    )
