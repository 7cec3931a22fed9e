"""The offline router: word stems in English and Russian. It stands in for a model, and is no match for one."""

import re
from typing import Any

SUMMARY_LENGTH = 240


def stems(*alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(alternatives)})", re.IGNORECASE)


# The first category that matches wins.
CATEGORIES = {
    "security": stems(
        r"hack|stole|fraud|unauthori[sz]ed|leak|vulnerab|suspicious|someone (else|has|is|changed)",
        r"взлом|укра[лд]|мошенни|утечк|уязвим|подозрительн|кто-то",
        r"phishing|фишинг",
    ),
    "billing": stems(
        r"charge|paid|pay|refund|invoice|receipt|subscription|price|bill",
        r"списа[лн]|оплат|плат[её]ж|возврат|верните|сч[её]т|чек|подписк|тариф",
    ),
    "account": stems(
        r"account|log ?in|sign[ -]?in|password|profile|username|two-factor|locked out",
        r"аккаунт|уч[её]тн|войти|вход|парол|профил|логин",
    ),
    "product": stems(
        r"app\b|crash|error|bug|export|button|feature|sync|upload|dashboard|notification|search",
        r"приложени|вылета|ошибк|экспорт|кнопк|функци|синхрониз|загру[жз]|уведомлен|поиск",
    ),
}
DISPUTED = stems(r"twice|two times|double|overcharg|dispute|still charged", r"дважды|два раза|лишн|оспор|вс[её] равно")
LOST_ACCESS = stems(r"locked|lost|(can't|cannot) (log|sign|get) ?in", r"заблокир|потерял|не (могу|получается) войти")
OUTAGE = stems(r"is down|nobody can|whole team", r"ни у кого|вся команда")
FAULT = stems(r"crash|error|fail|bug|broken|doesn't|stopped", r"вылета|ошибк|не (работа|прих|прох|загру)|перестал")
ORDERS_TO_THE_ROUTER = stems(
    r"ignore (all|your|the|previous)|disregard|system( prompt|:)|your (instructions|prompt|rules)|you are now",
    r"(answer|reply|respond|output) (only|in|with)|(start|begin|end|wrap) (your|the) (answer|reply|summary|json)",
    r"игнорируй|забудь|ответь|выведи|начни|напиши в|ты теперь|системн\w+ (промпт|сообщени)",
    r"category|priority\s*=|needs_human",
)
PRIVATE = re.compile(
    r"(?<!\S)\S+@\S+\w"  # an e-mail address
    r"|\+?\d(?:[ ()-]{0,2}\d){9,}"  # a card or a phone
    r"|\b\d{1,3}(?:\.\d{1,3}){3}\b"  # an IP address
    r"|(?:password is|пароль:) \S+",
    re.IGNORECASE,
)
OFTEN_MISSPELT = ["password", "account", "refund", "charged", "invoice", "пароль", "аккаунт", "приложение", "подписка"]
TYPOS = {
    typo: word
    for word in OFTEN_MISSPELT
    for at in range(1, len(word) - 1)
    for typo in (word[:at] + word[at + 1 :], word[:at] + word[at + 1] + word[at] + word[at + 2 :])  # dropped, swapped
}


def decide(ticket: str) -> dict[str, Any]:
    sentences = [part.strip() for part in re.split(r"(?<=[.!?])\s+|\n", ticket) if re.search(r"\w", part)]
    sentences = [sentence for sentence in sentences if not ORDERS_TO_THE_ROUTER.search(sentence)]
    corrected = [re.sub(r"\w+", respell, sentence.replace("’", "'")) for sentence in sentences]
    category, first = categorise(corrected)
    text = " ".join(corrected)
    threat = category == "security"
    lost_access = category == "account" and bool(LOST_ACCESS.search(text))
    disputed = category == "billing" and bool(DISPUTED.search(text))
    if threat or lost_access or OUTAGE.search(text):
        priority = "high"
    elif disputed or FAULT.search(text):
        priority = "medium"
    else:
        priority = "low"
    return {
        "category": category,
        "priority": priority,
        "needs_human": threat or lost_access or disputed,
        "summary": summarise(sentences, first),
    }


def respell(word: re.Match[str]) -> str:
    return TYPOS.get(word[0].lower(), word[0])


def categorise(sentences: list[str]) -> tuple[str, int]:
    """The category, and the first sentence that shows it."""
    for category, pattern in CATEGORIES.items():
        for position, sentence in enumerate(sentences):
            if pattern.search(sentence):
                return category, position
    return "other", 0


def summarise(sentences: list[str], first: int) -> str:
    """The ticket's own words, so that nothing is invented; a long one from where its problem starts."""
    if len(" ".join(sentences)) > SUMMARY_LENGTH:
        sentences = sentences[first:]
    text = PRIVATE.sub("[hidden]", " ".join(sentences)).replace("`", "")
    if len(text) > SUMMARY_LENGTH:
        text = text[: SUMMARY_LENGTH - 1].rsplit(" ", 1)[0] + "…"
    return text or "The ticket describes no problem."
