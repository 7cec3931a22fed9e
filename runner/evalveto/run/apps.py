"""A run's sides, from their commits to apps that can be called."""

import asyncio
import re
from contextlib import AsyncExitStack
from functools import partial

from msgspec.structs import replace

from evalveto.call.app import RunningApp
from evalveto.call.limiter import Limiter
from evalveto.call.model.sent import Equality
from evalveto.call.model.sharing import Sharing
from evalveto.call.model.taps import tapped
from evalveto.call.model.traffic import Traffic
from evalveto.call.process import keep_bytecode
from evalveto.call.spending import Spending
from evalveto.call.targets.base import CallFailed, Setup, Target
from evalveto.call.targets.registry import make_target
from evalveto.core.errors import Incomplete, SuiteError
from evalveto.core.progress import Progress
from evalveto.core.rules import BASELINE, CHECK
from evalveto.formats.report import Age, Version
from evalveto.formats.results import Side
from evalveto.run.draws import Draws
from evalveto.run.drift import age_of, has_the_same_app
from evalveto.run.options import RunOptions
from evalveto.workspace.checkout import (
    Checkout,
    candidate_checkout,
    check_variables,
    commit_checkout,
    lacks_the_app,
    variables_of,
)
from evalveto.workspace.process import SetupFailed
from evalveto.workspace.session import Session
from evalveto.workspace.side import Workspace, prepare

BASE_LEFT_OUT = "The base commit can't run, so this is compared with the baseline alone"
_NO_APP_YET = "The base commit doesn't have the app yet, so only the absolute thresholds apply."
# Without one, the prices are loaded at the first request, if there is any.
_SIGN_OF_A_MODEL = re.compile(r"_API_KEY$|^(AZURE_)?OPENAI_|^ANTHROPIC_|BEDROCK|VERTEX|^OLLAMA_")


def _load_what_replies_need() -> None:
    import cryptography.hazmat.primitives.ciphers.aead  # noqa: F401

    import evalveto.traces.model.replies  # noqa: F401
    from evalveto.metrics.prices import load_prices

    load_prices()


def app_of(
    session: Session,
    checkout: Checkout,
    workspace: Workspace | CallFailed,
    limiter: Limiter,
    spending: Spending,
    traffic: Traffic | None = None,
) -> RunningApp:
    """Not yet started. Whoever starts it closes its target."""
    section, timeout = checkout.app, session.suite.config.generation.timeout_seconds
    target = Target()
    if isinstance(workspace, Workspace):
        shared = [session.home_root / path for path in section.shared_files]
        shared += [] if checkout.folder.is_relative_to(checkout.top) else [checkout.folder]
        setup = Setup(workspace, section.start_timeout_seconds, session.home, shared)
        target = make_target(section, setup._replace(reply=section.reply, suite=session.suite.folder))
    return RunningApp(target, section.reply, checkout.parameters, timeout, limiter, spending, traffic)


class Apps:
    def __init__(
        self, session: Session, options: RunOptions, spending: Spending, draws: Draws, progress: Progress
    ) -> None:
        self.session, self.options, self.spending, self.progress = session, options, spending, progress
        self.limiter = Limiter(options.concurrency or session.suite.config.generation.concurrency, draws.times_calls)
        self.draws, self.sharing = draws, Sharing(draws.cache.replies, spending, self.limiter)
        self.equality = Equality(session.suite.config.model_calls.ignore, session.redactor.learn_secret)
        candidate = options.stand_in.checkout if options.stand_in else candidate_checkout(session)
        self.swap = options.stand_in.swap if options.stand_in else None
        self.checkouts: dict[Side, Checkout] = {"candidate": candidate}
        self.workspaces: dict[Side, Workspace | CallFailed] = {}
        self.running: dict[Side, RunningApp] = {}
        self.stack = AsyncExitStack()  # stops whatever was started
        self.baseline: Version | None = None
        self.baseline_age: Age | None = None
        self.is_dirty = False  # the candidate has uncommitted changes
        self.notes: list[str] = []

    def check_out(self) -> None:
        session = self.session
        if (repository := session.repository) and not session.commit:
            if self.options.baseline and repository.lacks_submodules():
                self.notes.append("This checkout lacks a submodule: `git submodule update --init` fetches it.")
            self.is_dirty = bool(session.uncommitted())
        if baseline := self.options.baseline:
            commit = self._resolve(baseline.ref)
            checkout = commit_checkout(session, "baseline", commit)
            if baseline.source == "base" and lacks_the_app(session, checkout):
                self.notes.append(_NO_APP_YET)
            else:
                self.checkouts["baseline"] = checkout
                self.baseline = replace(checkout.version(commit), source=baseline.source)
        check_variables(session, list(self.checkouts.values()))

    def _resolve(self, ref: str) -> str:
        if self.session.repository is None:
            raise Incomplete(BASELINE, "a baseline needs a git repository, and the app is not in one")
        return self.session.repository.resolve(ref)

    @property
    def can_look_up(self) -> bool:
        """Whether the base branch is past the baseline. A service that is already running has no such deployment."""
        proposal = self.options.proposal
        if not (self.baseline and proposal and proposal.look_up) or proposal.base == self.baseline.commit:
            return False
        if self.checkouts["baseline"].app.is_deployed:
            return False
        config = proposal.review.base_config if proposal.review else None
        return not has_the_same_app(self.session, self.baseline.commit or "", proposal.base, config)

    def install(self, side: Side) -> None:
        self.progress.begin(f"Setting up the {side}")
        self.workspaces[side] = make_ready(self.session, self.checkouts[side], self.options.interpreter)

    def grading_workspace(self) -> Workspace:
        """The candidate's. Where that can't be installed, the baseline must still be graded, to show that it works."""
        workspace, other = self.workspaces["candidate"], self.workspaces.get("baseline")
        if self.checkouts["candidate"].top != self.session.top:  # a commit stands in, and must not grade itself
            workspace = make_ready(self.session, candidate_checkout(self.session), self.options.interpreter)
        if isinstance(workspace, Workspace):
            return workspace
        if not isinstance(other, Workspace):
            raise Incomplete(BASELINE if other else CHECK, str(other or workspace))
        suite = self.session.suite
        node = other.node and other.node._replace(top=self.session.top)
        return other._replace(top=self.session.top, root=suite.root, folder=suite.folder, node=node)

    async def start(self) -> None:
        """A candidate that won't start gives errors. A baseline that won't ends the run."""
        keep_bytecode()
        await asyncio.gather(*map(self._start, self.checkouts), self._prepare_for_replies())
        has_turns = any(case.turns for case in self.session.suite.cases)
        self.notes += self.running["candidate"].check_settings(self.running.get("baseline"), has_turns)
        if not ((baseline := self.baseline) and (failure := self.running["baseline"].failure)):
            return
        if baseline.source != "base" or not lacks_the_app(self.session, self.checkouts["baseline"], failure.missing):
            raise Incomplete(BASELINE, f"the baseline {(baseline.commit or '')[:7]} can't run: {failure}")
        del self.running["baseline"], self.checkouts["baseline"]
        self.baseline = None
        self.notes.append(_NO_APP_YET)

    async def _prepare_for_replies(self) -> None:
        """While the apps start. Later, a call that waits for the runner would count this as its own latency."""
        config, workspace = self.session.suite.config, self.workspaces["candidate"]
        variables = workspace.env if isinstance(workspace, Workspace) else ()
        if config.is_watched and (config.app.prompt or any(map(_SIGN_OF_A_MODEL.search, variables))):
            await asyncio.to_thread(_load_what_replies_need)

    async def start_base(self) -> bool:
        """Where the base commit can't run, nothing is excused as inherited."""
        assert self.options.proposal
        assert self.options.baseline
        try:
            self.checkouts["base"] = commit_checkout(self.session, "base", self._resolve(self.options.proposal.base))
            variables_of(self.session, self.checkouts["base"])
            self.install("base")
            await self._start("base")
            failure: Exception | None = self.running["base"].failure
        except (Incomplete, SuiteError) as error:
            failure = error
        if failure:
            self.checkouts.pop("base", None)
            self.notes.append(f"{BASE_LEFT_OUT}: {failure}")
        else:
            self.baseline_age = age_of(self.session, self.options.baseline, self.options.proposal.base)
        return failure is None

    async def _start(self, side: Side) -> None:
        checkout, workspace = self.checkouts[side], self.workspaces[side]
        traffic = None
        if isinstance(workspace, Workspace) and self.session.suite.config.is_watched and not checkout.app.is_deployed:
            traffic, workspace = await self._watch(workspace)
        app = self.running[side] = app_of(self.session, checkout, workspace, self.limiter, self.spending, traffic)
        self.stack.push_async_callback(app.target.close)
        await (app.give_up(workspace) if isinstance(workspace, CallFailed) else app.start())

    async def _watch(self, workspace: Workspace) -> tuple[Traffic, Workspace]:
        """Only the app gets these variables. What a check or a judge asks of a model is not the app's traffic."""
        wants_trace = any("trace" in check.needs for check in self.session.suite.checks.values())
        traffic = Traffic(self.sharing, self.equality, self.draws.starting, wants_trace, self.swap)
        if self.swap:
            self.swap.start(workspace.env, workspace.root)
            self.stack.push_async_callback(self.swap.close)
        self.stack.callback(traffic.close)
        variables = await traffic.listen(self.session.scratch / f"{workspace.side}.socket", workspace.env)
        env = workspace.env | variables
        if names := self.session.suite.config.model_calls.base_url_env:
            from evalveto.call.model.gateway import gateway

            stop = partial(setattr, self.spending, "fault")
            try:
                env |= await self.stack.enter_async_context(gateway(names, env, workspace.root, stop))
            except SuiteError:
                if workspace.side == "candidate":  # an older version may lack the variable, and then goes unseen
                    raise
        return traffic, workspace._replace(env=tapped(env))

    @property
    def traffic(self) -> list[Traffic]:
        return [app.traffic for app in self.running.values() if app.traffic]

    @property
    def sees_traffic(self) -> bool:
        return any(traffic.is_seen for traffic in self.traffic)


def make_ready(session: Session, checkout: Checkout, interpreter: str | None) -> Workspace | CallFailed:
    if other := next((patch for patch in checkout.patches if patch.kind not in checkout.app.kinds), None):
        return CallFailed("start", f"it is no `{other.kind}` app, so its real `{other.tool}` can't be patched")
    app, graders = checkout.app, session.suite.graders
    if app.prompt and not (
        app.setup or (graders and checkout.side == "candidate")
    ):  # none of the repository's code runs
        app, graders = replace(app, setup="none"), []
    try:
        return prepare(
            checkout.side,
            app,
            top=checkout.top,
            root=checkout.root,
            folder=checkout.folder,
            home=session.home,
            home_root=session.home_root,
            scratch=session.scratch,
            supervisor=session.supervisor,
            interpreter=interpreter,
            graders=graders,
            patches=checkout.patches,
        )
    except SetupFailed as failure:
        return CallFailed("start", f"the app can't be installed: {failure}")
    except SuiteError as error:
        if checkout.side == "candidate":
            raise
        return CallFailed("start", str(error))  # an old config is nothing that this change could mend
