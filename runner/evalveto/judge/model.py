"""A judge that is a model behind an API. It learns which fields the model refuses."""

import re
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from typing import Any

from evalveto.call.model.providers import PROVIDERS, body_of, without_error
from evalveto.call.targets.base import Answer, CallFailed, Isolation
from evalveto.call.web import HttpFailure, Web
from evalveto.core.values import as_text, lookup
from evalveto.formats.judge import Judge
from evalveto.formats.results import Observation
from evalveto.judge.backend import Ask, JudgeBackend
from evalveto.judge.providers import DEFAULTS, verdict_text
from evalveto.judge.question import Prompt, make_prompt
from evalveto.judge.verdict import NoVerdict
from evalveto.redact.redactor import Redactor
from evalveto.traces.usage import read_usage
from evalveto.workspace.side import Workspace

# The fields that a verdict can do without, and how a server's error names each.
_DISPENSABLE = {
    "temperature": r"\btemperature\b",
    "seed": r"\bseed\b",
    "max_completion_tokens": r"\bmax_completion_tokens\b",
    "response_format": r"response.format|json.schema|structured.output",
    "output_config": r"output.config|output.format|structured.output",
}
_REFUSES = r"(?i)support|unrecogni[sz]ed|unknown|unexpected|deprecated|not (permitted|allowed)|unavailable|must be|only"
# These come as a 400, and hold for every further request too.
_HOPELESS = r"(?i)credit balance|usage limits|spend.limit|api key not valid|invalid.api.key|model_not_found"


def _refused_fields(failure: HttpFailure, sent: Mapping[str, Any]) -> list[str]:
    """Only the error's own words count: some servers repeat the whole request beside them."""
    if failure.status not in (400, 422, 500):  # gateways turn a 400 into a 500
        return []
    body = body_of(failure.body)
    if isinstance(named := lookup(body, "error.param"), str) and named.partition(".")[0] in _DISPENSABLE:
        words = named
    elif places := lookup(body, "detail[*].loc", None) or lookup(body, "message.detail[*].loc", None):  # or Mistral's
        words = as_text(places)
    else:
        texts = [body, *(lookup(body, path) for path in ("error.message", "error", "message", "detail"))]
        words = next((text for text in texts if isinstance(text, str) and re.search(_REFUSES, text)), "")
    return [name for name, pattern in _DISPENSABLE.items() if name in sent and re.search(pattern, words)]


class Model(JudgeBackend):
    def __init__(
        self, judge: Judge, variables: Mapping[str, str], environ: Mapping[str, str], redactor: Redactor
    ) -> None:
        """The app's `variables` name the key and the address; only the session's name a proxy or certificates."""
        assert judge.provider
        self.environ = environ
        self.judge, self.provider = judge, PROVIDERS[judge.provider](judge, "the judge")
        super().__init__(self.provider.parameters(DEFAULTS[judge.provider] | judge.params))
        self.endpoint = self.provider.endpoint(variables, judge.model or "")
        self.address = self.endpoint.url
        redactor.learn_secret(self.endpoint.key)
        redactor.learn({"address": self.address})

    async def start(self, workspace: Workspace | None, stack: AsyncExitStack) -> None:
        self.web = Web(self.address, self.environ)
        stack.push_async_callback(self.web.close)

    async def send(self, ask: Ask, timeout: float, isolation: Isolation, before_call: Callable[[], None]) -> Answer:
        prompt = make_prompt(*ask)
        while True:  # each turn has fewer dispensable fields than the last
            body = self._body(prompt)
            before_call()
            try:
                reply = await self.web.send("POST", self.address, timeout, self.endpoint.headers, body)
                return Answer(without_error(reply.text, reply.headers), reply.seconds)
            except HttpFailure as failure:
                if failure.status == 404 or (failure.status == 400 and re.search(_HOPELESS, failure.body)):
                    raise CallFailed("refused", str(failure)) from None
                if not (fields := _refused_fields(failure, body)):
                    raise
                for name in fields:
                    self._drop(name)

    def _body(self, prompt: Prompt) -> dict[str, Any]:
        messages = [{"role": "system", "content": prompt.system}, {"role": "user", "content": prompt.user}]
        body = {"model": self.judge.model, **self.provider.messages(messages), **self.parameters}
        field = self.provider.format_field
        own = self.judge.params.get(field, {})
        if field not in self.refused and isinstance(own, dict) and "type" not in own:
            body[field] = self.provider.output_format(prompt.schema) | own
        return body

    def _drop(self, name: str) -> None:
        if name not in self.refused:
            self.refused.append(name)
            value = self.parameters.pop(name, None)
            if name == "max_completion_tokens":
                self.parameters["max_tokens"] = value

    def read(self, answer: Answer) -> Observation:
        reply = answer.value
        observed = Observation(output=None, error=None, retries=0, usage=read_usage(lookup(reply, "usage")))
        if isinstance(model := lookup(reply, "model"), str):
            observed.model = model
        if isinstance(fingerprint := lookup(reply, "system_fingerprint"), str):
            self.fingerprints.add(fingerprint)
        try:
            observed.output = verdict_text(self.provider, reply)
        except NoVerdict as error:
            observed.error = str(error)
        return observed
