"""Whether a value beside a credential's name is the secret itself, or only code, a type or a stand-in for it.

Both are hidden. Only the first fails a check.
"""

from evalveto.core.patterns import compiled
from evalveto.redact.find.names import SHORTEST_RANDOM, Holds, is_credential, looks_random, words_of

TYPES = (
    "str|string|bytes?|bytearray|buffer|text|n?(?:var)?char|int|integer|number|bool|boolean"
    "|object|array|any|function|field"
)
_SCHEME = r"(?i)^(?:bearer|basic|token|oauth|api-key) "
# What a program or the reader fills in, and what is masked or cut short.
_GAP = (
    r"\$[{(]|\{\{|[#$]?\{[\w.:\[\]()]*+(?:\}|$)|<[^\W\d][\w .-]*+(?:>|$)|%\(\w++\)|\.{3}|[…•]|\*{3}|[xX]{4}"
    r"|\$[A-Z_]{3,}+(?![a-z\d])"
    r"|^(?:[$:?@]\d{1,2}|%[a-z]|%\w++%|[$:?@][A-Za-z_][A-Za-z_:>.-]*+|\[[^\d\]]++\]?)$"
)
_CREDENTIAL = (
    r"(?:my|your|the|new|old|db|user|api|app)?"
    r"(?:pass(?:word|wd|phrase|code)?|pwd?|secret|token|key|auth|cred(?:ential)?|cv[vc])s?"
)
_STAND_IN = (
    rf"{_CREDENTIAL}|your|example|sample|dummy|fake|placeholder|replace|changeme|todo|tbd"
    rf"|redacted|hidden|x{{3,}}|foo|bar"
)
_STATE = (
    r"(?i)(?:un|in|re)?(?:set|changed|updated|expired|(?:en|dis)abled|locked|saved|encrypted|hashed|verified|forgotten"
    r"|revoked|valid|correct|known)[.!?]?"
)
_MESSAGE = r"[A-Z][a-z]++ (?:.*\b(?:is|be|not|an?|at|to|of|or|the)\b.+|.*[a-z]\.$)"
# A call, an index, a member or a generic type; or a bracket or an operator with which no word starts.
_EXPRESSION = r"[!*&$@]{0,2}+[^\W\d]\w*+(?:[(\[<]|(?:[?!]?\.|::|->)[^\W\d])|[*_]*+[(\[{<=/|)\]},;+\s]"
_CAMEL_CASE = (
    r"(?<![A-Za-z\d])(?:(?:[A-Z]{0,5}+[a-z]{3,12}+){2,}+"
    r"|(?=[A-Za-z\d]{0,60}[A-Z](?=[a-z]{5})(?:[b-z]{0,3}[aeiou]){2})[A-Za-z]++\d{1,4}+[A-Za-z]++)(?![A-Za-z\d])"
)
_MIXED = r"(?=\S{8,200}$)(?=.*[\d!#%^*+&@])(?=.*[A-Z])(?=.*[a-z])(?!.*(?:[a-z]{5}|[A-Z]{6}|\(\)|\.{3}|\*{3})).*"
# A variable's name, a place, or what stands between two strings.
_NO_SECRET = r"[A-Z]++(?:_[A-Z]++)++$|\.?/|\w++://|[\s)\]},;]"
_NAME = r"[!*&]{0,2}+[^\W\d]\w*+[!?]?(?:[,;:)\]}|].*)?"


def stands_in(value: str) -> bool:
    """As `${DB_PASSWORD}`, `sk-...`, `YOUR_API_KEY` and `Enter your password` do."""
    value = compiled(_SCHEME).sub("", value[:200]).strip()
    if sum(map(str.isalnum, value)) < 3 or compiled(TYPES).fullmatch(value) or compiled(_STATE).fullmatch(value):
        return True
    if _is_jumble(value):
        return False
    if compiled(_GAP).search(value):
        return not is_random(compiled(_GAP).sub(" ", value)) or value.endswith(("...", "…", "***"))
    if compiled(_MESSAGE).match(value):
        return not is_random(value)
    if compiled(rf"(?i){_CREDENTIAL}[_-]?\d").fullmatch(value) and "pass" not in value.lower():  # `key1`
        return True
    if compiled(r"[\d!#%&]").search(value) and not compiled(r"(?i)(?<![^ _-])your[ _-]").search(value):
        return False
    parts = compiled(r"[\W_]++|(?<=^[Yy]our)").split(value.lower())
    return any(map(compiled(_STAND_IN).fullmatch, parts)) and not is_random(value)


def is_literal(holds: Holds, name: str, value: str) -> bool:
    """For a value that is surely text, as in quotes. People choose passwords and secrets, but a key is never words."""
    if stands_in(value):
        return False
    if is_random(value) or _is_jumble(value):
        return True
    if compiled(_NO_SECRET).match(value):
        return False
    if holds is Holds.PASSWORD or name.lower().endswith("secret"):
        return True
    value = compiled(_SCHEME).sub("", value)
    if holds is Holds.MAYBE_KEY and compiled(rf"[^=]*[./:]|{_CAMEL_CASE}").match(value[:200]):  # a store's key, a class
        return False
    return not (value.isalpha() and _names_code(value)) and bool(
        compiled(r"\d\w*+[^\W\d]|\d[^\W_]|\w\d$|^[A-Za-z]{12,}+$|^\w++=[^\s=]").search(value[:200])
    )


def is_bare_literal(holds: Holds, name: str, value: str, is_in_code: bool) -> bool:
    """Without quotes, `sunshine` is a password in a file of settings, and a variable in code."""
    value = compiled(_SCHEME).sub("", value[:200])
    if _is_jumble(value):
        return True
    if compiled(_EXPRESSION).match(value) and (is_in_code or not compiled(r"[a-z.]++\d{3,4}").fullmatch(value)):
        head = compiled(r"[(\[<]").split(value[1:])[0]
        return is_random(value[0] + head) and not stands_in(value) and not _names_code(head)
    if compiled(_NAME).fullmatch(value):
        word = compiled(r"\w++").findall(value)[0]
        has_digit = any(map(str.isdigit, word))
        if not is_credential(Holds.KEY, word):  # `password=None):`
            return False
        if not has_digit and (_names_code(word) or (is_in_code and not is_random(word))):
            return False
        if is_in_code and _names_code(word) and not compiled(r"\d\d$").search(word) and not is_random(word):
            return False
    return is_literal(holds, name, value)


def _names_code(name: str) -> bool:
    """As `SecretStr` and `hashedPassword` do."""
    return any(map(compiled(f"{_CREDENTIAL}|{TYPES}").fullmatch, words_of(name)))


def _is_jumble(value: str) -> bool:
    """A generated password may hold the signs of code, as `Kq.zT8(mw2` does, but no words."""
    if not compiled(_MIXED).fullmatch(value):
        return False
    runs = compiled(r"[A-Z]?[a-z]{3,}+|[a-z]++|[A-Z]++|\d++|[^\w.()]").findall(value)
    return 2 * len(runs) >= len(value) and 5 * sum(map(str.isalnum, value)) >= 2 * len(value)


def is_scrambled(value: str) -> bool:
    """Too short to count as random, and still no word, version or product: `Xk9mP2vL`."""
    return _is_jumble(value) and not compiled(r"[.-]").search(value)


def is_random(value: str) -> bool:
    """Names in CamelCase with an acronym or one number aren't: `getOIDCToken`, `OAuth2Client`."""
    return looks_random(compiled(_CAMEL_CASE).sub("", value), SHORTEST_RANDOM)
