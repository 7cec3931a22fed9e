"""The suite's `app`, `generation` and `judge`: built in where that asks what promptfoo asks, and else an adapter."""

import json
import re
import shlex
from functools import cache
from pathlib import Path
from typing import Any

from evalveto.cli.init.needs import model_keys
from evalveto.cli.init.promptfoo.adapters.runtime import chat_in, each_text, is_simple
from evalveto.cli.init.promptfoo.assertions import field_of
from evalveto.cli.init.promptfoo.output import Line, Output, slug
from evalveto.cli.init.promptfoo.prompts import Prompt, read_prompts
from evalveto.cli.init.promptfoo.providers import NO_KEY, Provider, provider_entries, read_provider
from evalveto.cli.init.promptfoo.secrets import is_harmless
from evalveto.cli.init.promptfoo.source import Place, Source, Unfit, code_in, is_among
from evalveto.cli.init.promptfoo.templates import ENV, is_template, names_in
from evalveto.cli.init.promptfoo.tests import COPIED, LEFT_OUT, Test
from evalveto.cli.init.source import read_source
from evalveto.core.errors import nearest
from evalveto.formats.app import EntryPoint
from evalveto.formats.judge import SUGGESTED_MODELS
from evalveto.readers.node.imports import NodeImports

_NOT_IN_TEST = re.compile(r"\btest\b\W{1,8}(?:get\W+)?(description|metadata|assert|options)\b")
_BASELINE = "BASELINE_URL"
_FIELD = re.compile(r"\{\{\s*(\w+)\s*\}\}")


class App:
    def __init__(self, source: Source, output: Output, wanted: str | None) -> None:
        """`wanted` is the label or the number of the prompt to gate."""
        self.source, self.output = source, output
        key = "providers" if "providers" in source.config else "targets"
        self.entries = provider_entries(source, source.config[key], source.at(source.config, key))
        if not self.entries:
            raise source.at(source.config, key).error(f"`{key}` is empty")
        self.prompts = read_prompts(source)
        self.prompt = self._chosen(wanted)
        entry, place = next(
            (one for one in self.entries if is_among(self.prompt.names, one[0].get("prompts"))), self.entries[0]
        )
        try:
            self.provider = read_provider(source, entry, place, self.prompt.config)
        except Unfit as reason:
            raise place.error(f"the provider can't be imported: {reason}") from None
        self.others = [one for one in self.entries if one[0] is not entry]
        self.section: dict[str, Any] = {}
        self.generation: dict[str, Any] = {}
        self.variables = self.provider.variables
        self.required: list[str] = []  # those of them that an adapter would otherwise send empty
        self.takes_transforms = False

    def _chosen(self, wanted: str | None) -> Prompt:
        prompts = self.prompts
        if wanted:
            prompts = [one for number, one in enumerate(prompts, 1) if wanted in (*one.names, str(number))]
        elif allowed := [one for one in prompts if is_among(one.names, self.entries[0][0].get("prompts"))]:
            prompts = allowed
        if not prompts:
            hint = nearest(wanted, (one.names[0][:40] for one in self.prompts if one.names))
            raise self.source.top.error(f"it has no prompt `{wanted}`{hint}" if wanted else "its prompts are empty")
        if prompts[0].unfit:
            raise prompts[0].place.error(f"the prompt can't be imported: {prompts[0].unfit}")
        return prompts[0]

    def own(self, tests: list[Test]) -> list[Test]:
        """Those that are for this prompt and this provider."""
        kept = []
        for test in tests:
            with self.source.or_noted(test.place, LEFT_OUT):
                if not is_among(self.prompt.names, test.settings.get("prompts")):
                    raise Unfit("it is for another prompt")
                if not is_among(self.provider.names, test.settings.get("providers")):
                    raise Unfit("it is for another provider")
                for name in sorted(self.source.credentials & test.vars.keys()):
                    if not is_harmless("", str(test.vars[name])):
                        raise Unfit(f"`{name}` may be secret; have the provider read {{{{ env.NAME }}}} in its place")
                for end in ("prefix", "suffix"):
                    if test.options.get(end):
                        test.vars[f"__{end}"] = str(test.options[end])
                kept.append(test)
        return kept

    def transforms(self, test: Test) -> list[Any]:
        """What is still to be done to the app's answer, before the test's assertions see it."""
        return [] if self.takes_transforms else [one for one in (self.provider.transform, test.transform) if one]

    @property
    def is_parsed(self) -> bool:
        shape = self.provider.params.get("response_format")
        return "prompt" in self.section and isinstance(shape, dict) and shape.get("type") == "json_schema"

    def build(self, tests: list[Test]) -> None:
        provider, prompt = self.provider, self.prompt
        reads = cache(self.may_read)
        for test in tests:
            for name in [name for name in test.live if not reads(name)]:  # test data, whatever its name
                del test.live[name]
                self.source.note(test.place, COPIED)
        self.output.texts |= {reference: None for test in tests for reference in test.live.values()}
        templates = [] if prompt.function else prompt.templates(self.source)
        if any("_conversation" in text for text in templates):
            raise prompt.place.error("`_conversation` can't be imported, as cases run apart; write them with `turns`")
        shared = self.transforms(tests[0])
        if any(self.transforms(test) != shared for test in tests) or field_of(shared):
            shared = []
        is_plain = not shared and not any(test.live or {"__prefix", "__suffix"} & {*test.vars} for test in tests)
        if is_plain and provider.is_built_in and not {"tools", "functions"} & {*provider.params}:
            if not prompt.part and (file := self._prompt_file(prompt, tests)):
                params = dict(provider.params)
                named = {"file": file, "provider": provider.kind, "model": params.pop("model")} | provider.target
                self.section, self.generation = {"prompt": named}, _generation(params)
                return
        elif is_plain and provider.kind == "http" and (http := self._http(tests)):
            self.section = http
            return
        self._adapter(templates, shared)

    def _file_of(self, prompt: Prompt) -> Path:
        """The team's own file, or else a new one."""
        if prompt.file:
            return prompt.file
        chat = chat_in(prompt.text)
        text = prompt.text.strip() if chat is None else json.dumps(chat, indent=2, ensure_ascii=False)
        label = next((name for name in prompt.names if name != prompt.text and not is_template(name)), "")
        stem = slug(re.sub(r".*/|\.\w+$", "", label), most=30) or "prompt"
        suffix = ".json" if chat is not None else ".j2" if re.search(r"(?m)^\s*---\s*$", text) else ".txt"
        name = self.output.add(f"prompts/{stem}", suffix, text + "\n")
        if prompt.part:
            self.source.note(prompt.place, f"this prompt isn't gated, and is copied to {name} for `compare`")
        return self.output.folder / name

    def _prompt_file(self, prompt: Prompt, tests: list[Test]) -> str | None:
        """For `app.prompt`. To Nunjucks a missing variable is empty, so the cases may gain empty ones."""
        if prompt.function or prompt.unfit:
            return None
        trial = prompt.file or self.output.scratch / "trial"
        if not prompt.file:
            trial.write_text(prompt.text, encoding="utf-8")
        if not prompt.is_sent_alike(self.source, trial, [test.vars for test in tests]):
            try:
                empty = {
                    name: "" for text in prompt.templates(self.source) for name in sorted(names_in(text) - {"env"})
                }
            except Unfit:
                return None
            if not prompt.is_sent_alike(self.source, trial, [empty | test.vars for test in tests]):
                return None
            for test in tests:
                for name in (name for name in empty if name not in test.vars):
                    self.source.note(test.place, f"this test lacks `{name}`, so its case has it empty")
                    test.vars[name] = ""
        return self.output.from_root(self._file_of(prompt))

    def _http(self, tests: list[Test]) -> dict[str, Any] | None:
        """The `app` section, where the request only holds variables' text, and the answer is a part of the reply."""
        target, prompt = self.provider.target, self.prompt
        parser = re.sub(r"^\s*json\b", "output", str(target.get("transformResponse", "")))
        path, method = field_of([parser]), str(target.get("method", "GET")).upper()
        if prompt.file or prompt.function or prompt.part or chat_in(prompt.text) is not None or not path:
            return None
        if method not in ("POST", "PUT") or not isinstance(target.get("body"), dict) or "queryParams" in target:
            return None

        def placed(text: str, in_body: bool = True) -> str:
            text = _FIELD.sub(lambda found: prompt.text if found[1] == "prompt" else found[0], text)
            if not in_body:
                text = ENV.sub(lambda found: found[0] if found[2] else f"$\0{found[1]}\1", text)
            values = [test.vars.get(name) for name in _FIELD.findall(text) for test in tests]
            if re.search("[{}]", _FIELD.sub("", text)) or (values and not in_body):
                raise Unfit
            if not all(isinstance(value, str) and chat_in(value) is None for value in values):
                raise Unfit
            return _FIELD.sub(r"{input.\1}", text).replace("\0", "{").replace("\1", "}")

        try:
            sent = each_text({"url": target["url"], "headers": target.get("headers") or {}}, lambda t: placed(t, False))
            http: dict[str, Any] = {"url": {"candidate": sent["url"], "baseline": f"${{{_BASELINE}}}"}}
            http |= ({"method": method} if method != "POST" else {}) | {"headers": sent["headers"]}
            http["body"] = each_text(target["body"], placed)
        except Unfit:
            return None
        if "{input." not in json.dumps(http["body"]):
            return None
        self._needs_a_baseline("give `app.http` a `start` command and a URL with {port}")
        return {"http": http, "reply": Line(output=path)}

    def _needs_a_baseline(self, alternative: str) -> None:
        self.variables.append(_BASELINE)
        remedy = f"set {_BASELINE} to the URL of the accepted version, or {alternative}"
        self.source.note(self.provider.place, f"one URL would compare a service with itself; {remedy}")

    def _adapter(self, templates: list[str], shared: list[Any]) -> None:
        provider, prompt = self.provider, self.prompt
        is_rich = not all(map(is_simple, templates))
        language = _language(provider) or (prompt.function.language if prompt.function else None)
        languages = {code.language if (code := code_in(one)) else "node" for one in shared}
        needs_node = is_rich or "node" in languages or EntryPoint(command=provider.target.get("command")).runs_on_node
        language = language or ("node" if needs_node else "python")
        if prompt.function and prompt.function.language != language:
            raise prompt.place.error("this prompt and the provider are in different languages; write both in one")
        settings: dict[str, Any] = {"folder": self.output.from_root(self.source.folder)}
        files: list[Path] = []
        if prompt.function:
            settings["prompt"] = {key: value for key, value in prompt.function._asdict().items() if value}
        elif not (prompt.file or prompt.part) and _FIELD.fullmatch(prompt.text.strip()):
            settings["prompt"] = {"text": prompt.text}
        else:
            files.append(prompt.part[0] if prompt.part else self._file_of(prompt))
            settings["prompt"] = {"template": self.source.relative(files[0])}
            settings["prompt"] |= {"part": prompt.part[1]} if prompt.part else {}
            settings["prompt"] |= {"yaml": True} if prompt.is_yaml and (prompt.file or prompt.part) else {}
        if "yaml" in settings["prompt"] or any(name.endswith((".yaml", ".yml")) for name in self.output.texts):
            package = "js-yaml" if language == "node" else "PyYAML"
            self.source.note(
                prompt.place, f"reading your YAML needs the package {package}; add it to your dependencies"
            )
        settings["provider"] = provider.for_adapter()
        if shared and languages == {language}:
            self.takes_transforms, settings["transform"] = True, shared
        self._guard([*settings.get("transform", ()), provider.target.get("transformResponse")])
        if provider.kind == "http":
            each_text([provider.target.get(key) for key in ("url", "headers", "body", "queryParams")], templates.append)
            is_rich = not all(map(is_simple, templates))
        if is_rich:
            self._needs_templates(language, templates, settings)
        self.required += [one[1] for text in templates for one in ENV.finditer(text) if one[2] is None]
        self.section = {language: self.output.adapter(language, "app", "call", settings)}
        self.section["reply"] = Line(output="output", usage="usage")
        self.section |= {"prompts": list(map(self.output.from_root, files))} if files else {}
        self.generation = _generation(provider.params)
        self._prepare(provider)
        if provider.kind == "http" or provider.target.get("id") == "http":
            self.section |= {"env": self.section.get("env", {}) | {"SIDE": "{side}"}}
            self.required.append(_BASELINE)
            self._needs_a_baseline("to the same one if only the prompt is under test")

    def _guard(self, transforms: list[Any]) -> None:
        """Whoever can rewrite what stands between the provider and the assertions can pass them all."""
        under_test = (self.provider.target.get("file"), self.prompt.function and self.prompt.function.file)
        for step in filter(None, transforms):
            if not (code := code_in(step)):
                self.output.guarded |= set(NodeImports(self.output.root, self.output.root).of(step, self.source.folder))
            elif code.file in under_test:
                remedy = "move it to a file of its own, and list that in `suite.guarded_files`"
                self.source.note(self.provider.place, f"a transform in {code.file} can change unapproved; {remedy}")
            else:
                self.output.guarded |= set(self.source.matches(code.file))

    def may_read(self, name: str) -> bool:
        """Whether a variable of this name may reach the model."""
        if self.prompt.function or not (self.provider.is_model or self.provider.kind in ("echo", "http")):
            return True
        texts = [*self.prompt.templates(self.source), json.dumps([self.provider.target, self.provider.params])]
        return any(re.search(rf"\{{[{{%][^}}]*\b{re.escape(name)}\b", text) for text in texts)

    def _needs_templates(self, language: str, templates: list[str], settings: dict[str, Any]) -> None:
        package = "nunjucks" if language == "node" else "jinja2"
        if language == "node":
            settings["nunjucks"] = True
        else:
            try:
                for text in templates:
                    names_in(text)
            except Unfit as reason:
                raise self.prompt.place.error(f"a Python provider's prompt must also be Jinja: {reason}") from None
        self.source.note(self.prompt.place, f"this template needs the package {package}; add it to your dependencies")

    def _prepare(self, provider: Provider) -> None:
        """What an adapter's provider needs around it."""
        self.required += provider.variables
        if "file" in provider.target:
            code = read_source([self.source.folder / provider.target["file"]])
            self.variables += model_keys(code, self.output.root)
            if found := _NOT_IN_TEST.search("\n".join(code.values())):
                self.source.note(
                    provider.place, f"this provider reads `test.{found[1]}`, and now gets only `test.vars`"
                )
        if provider.kind == "package":
            quiet = {"PROMPTFOO_CACHE_ENABLED": "false", "PROMPTFOO_DISABLE_TELEMETRY": "1"}
            self.section["env"] = self.section.get("env", {}) | quiet
            needs = "keep promptfoo in package.json, and give the workflow this provider's variables"
            self.source.note(provider.place, f"this provider is called through promptfoo's own code, so {needs}")

    def judge(self, graders: list[tuple[Any, Place]]) -> dict[str, Any]:
        """A suite has one judge: the first that a rubric names."""
        written, place = next(((one, place) for one, place in graders if one), graders[0])
        for other, there in graders:
            if other != written:
                self.source.note(there, "this rubric is now graded by the suite's one judge")
        written = written.get("text", written) if isinstance(written, dict) else written
        entries = [one for one in self.entries if written and written in (one[0].get("label"), one[0]["id"])]
        with self.source.or_noted(place, "its grading provider is not imported"):
            for entry, there in (entries or provider_entries(self.source, written, place))[:1]:
                return self._judge(read_provider(self.source, entry, there, {}))
        if self.provider.kind == "azure" and self.provider.is_built_in:
            section = self._judge(self.provider) | {"params": None}
        else:
            kind = "anthropic" if self.provider.kind == "anthropic" else "openai"
            section = self._judge(Provider(place, [], kind, {}, {"model": SUGGESTED_MODELS[kind]}))
        self.source.note(
            place, f"no grading provider is named, so the judge is {section['model']}; change it if you like"
        )
        return {key: value for key, value in section.items() if value}

    def _judge(self, provider: Provider) -> dict[str, Any]:
        self.variables += provider.variables
        if provider.is_built_in:
            section = {"provider": provider.kind, "model": provider.params["model"]} | provider.target
            own = ("model", "temperature", "max_tokens", "response_format", "tools", "tool_choice")
            params = {name: value for name, value in provider.params.items() if name not in own}
            return section | ({"params": params} if params else {})
        language, target = _language(provider) or "python", provider.for_adapter()
        settings = {"folder": self.output.from_root(self.source.folder), "provider": target, "config": provider.params}
        self._prepare(provider)
        return {language: self.output.adapter(language, "judge", "grade", settings)}

    def environment(self) -> dict[str, str]:
        """`app.env`, once the app and the judge are known."""
        env: dict[str, str] = self.section.get("env", {}) | ({NO_KEY: "not-needed"} if NO_KEY in self.variables else {})
        self.variables = [name for name in dict.fromkeys(self.variables + self.required) if name != NO_KEY]
        return env

    def comparisons(self, tests: list[Test], config: str | None) -> list[str]:
        """The commands that try what isn't gated. `config` is the suite's, unless it has the usual place."""
        models, prompts = [], []
        for entry, place in self.others:
            with self.source.or_noted(place, "provider not imported"):
                models += ["--model", self._variant(entry, place)]
        for number, prompt in enumerate(self.prompts, 1):
            if prompt is self.prompt:
                continue
            is_comparable = "prompt" in self.section and prompt.config == self.prompt.config
            is_comparable &= all(is_among(prompt.names, test.settings.get("prompts")) for test in tests)
            if is_comparable and (file := self._prompt_file(prompt, tests)):
                prompts += ["--prompt", file]
                continue
            remedy = prompt.unfit or f"for a suite of its own, add `--promptfoo-prompt {number} --suite FOLDER`"
            self.source.note(prompt.place, f"prompt not imported: {remedy}")
        start = ["evalveto", "compare", *(["--suite", config] if config else []), "--ref", "."]
        return [shlex.join([*start, *variants]) for variants in (models, prompts) if variants]

    def _variant(self, entry: dict[str, Any], place: Place) -> str:
        first = self.provider
        with self.source.quietly():
            other = read_provider(self.source, entry, place, self.prompt.config)
        name = str(other.params.get("model"))
        if other.is_model and (other.kind, other.target) == (first.kind, first.target) and not is_template(name):
            variant = name
        elif other.is_built_in and "prompt" in self.section and not other.target and other.kind != first.kind:
            variant = f"{other.kind}:{name}"
        else:
            raise Unfit("`compare` can't reach it from the first one; to gate it, put it first and import again")
        if variant == first.params["model"]:
            raise Unfit("it is the first one's model; try its settings in `generation`, on a branch")
        if other.params | {"model": ""} != first.params | {"model": ""}:
            self.source.note(place, "`compare` asks this model with the first one's settings, and its own differ")
        return variant


def _language(provider: Provider) -> str | None:
    """Of the adapter that can call it; None for either."""
    return {"python": "python", "node": "node", "http": "node", "package": "node"}.get(provider.kind)


def _generation(params: dict[str, Any]) -> dict[str, Any]:
    types: dict[str, Any] = {
        "model": str,
        "temperature": int | float,
        "top_p": int | float,
        "max_tokens": int,
        "seed": int,
    }
    named = {name: value for name, value in params.items() if name in types and isinstance(value, types[name])}
    rest = {name: value for name, value in params.items() if name not in named}
    return named | ({"params": rest} if rest else {})
