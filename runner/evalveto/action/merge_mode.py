"""`mode: merge`: one verdict, comment and artifact from the shards of this workflow run."""

import re
from collections import defaultdict

from evalveto.action.approvals import Approvals
from evalveto.action.deliver import deliver
from evalveto.action.step import ActionStep
from evalveto.core import limits
from evalveto.core.errors import Incomplete, SuiteError
from evalveto.core.rules import SHARD
from evalveto.decide.merge import merge_runs
from evalveto.decide.report import build_report
from evalveto.formats.report import Report, decode_report
from evalveto.github.artifacts import REPORT_FILE, Artifact, Artifacts
from evalveto.github.failures import PublishError
from evalveto.run.interrupts import interruptible


def merge(step: ActionStep) -> int:
    approvals = Approvals(step)
    approvals.record_now()
    try:
        with interruptible():
            reports = _shard_reports(step)
    except (PublishError, SuiteError) as error:
        raise Incomplete(SHARD, str(error)) from None
    return deliver(step, build_report(merge_runs(reports), step.redactor), approvals)


def _shard_reports(step: ActionStep) -> list[Report]:
    if (service := Artifacts.from_env(step.env)) is None:
        raise Incomplete(SHARD, "this runner has no artifact service; pass the shards' files to `evalveto merge`")
    prefix = f"{step.inputs.name}-shard-"
    if not (artifacts := _latest(service.find(prefix), prefix)):
        remedy = "see the shards' logs, and give this step the same `suite` and `artifact-name` as theirs"
        raise Incomplete(SHARD, f"no shard left an artifact whose name starts with `{prefix}`; {remedy}")
    return [decode_report(service.read(one, REPORT_FILE, limits.REPORT_BYTES), one.name) for one in artifacts]


def _latest(artifacts: list[Artifact], prefix: str) -> list[Artifact]:
    """Of each shard, what its last attempt left. Two from one attempt both stay, and the merge refuses them."""
    found: dict[str, dict[int, list[Artifact]]] = defaultdict(lambda: defaultdict(list))
    for artifact in artifacts:
        if parts := re.match(r"(\d+-of-\d+)-attempt-(\d+)", artifact.name.removeprefix(prefix)):
            found[parts[1]][int(parts[2])].append(artifact)
    return [artifact for attempts in found.values() for artifact in attempts[max(attempts)]]
