"""Making the target that a config section describes."""

from pkgutil import resolve_name

from evalveto.call.targets.base import Setup, Target
from evalveto.formats.app import EntryPoint

# For each kind of EntryPoint and App, what takes its value and a Setup. By name, so that a run imports only its own.
_TARGETS = {
    "python": "evalveto.call.targets.worker:python_target",
    "node": "evalveto.call.targets.node:NodeTarget",
    "command": "evalveto.call.targets.command:CommandTarget",
    "http": "evalveto.call.targets.http:HttpTarget",
    "prompt": "evalveto.call.targets.prompt:PromptTarget",
}


def make_target(section: EntryPoint, setup: Setup) -> Target:
    kind = section.kinds[0]  # the loader lets no section through without one
    target: Target = resolve_name(_TARGETS[kind])(getattr(section, kind), setup)
    return target
