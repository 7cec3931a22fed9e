"""A JavaScript or TypeScript function. `call/node_worker` is its side of the workers' protocol."""

from pathlib import Path

from evalveto.call.faults import classify_reply
from evalveto.call.targets.base import Answer, Request, Setup
from evalveto.call.targets.worker import WorkerTarget

_WORKER = Path(__file__).parents[1] / "node_worker" / "serve.mjs"


class NodeTarget(WorkerTarget):
    def __init__(self, entry: str, setup: Setup) -> None:
        node = setup.workspace.node
        assert node, "a side is made ready for each of its entry points"
        super().__init__(entry, setup._replace(workspace=setup.workspace.moved_to(node.top)), ["node", str(_WORKER)])
        self.greeting |= {"loader": str(node.loader), "parser": node.parser and str(node.parser)}

    async def call(self, request: Request) -> Answer:
        """A Response is read as a service's reply is."""
        answer = await super().call(request)
        if not (head := (answer.beside or {}).get("http")):
            return answer
        from evalveto.call.targets.streams.answer import answer_in
        from evalveto.call.web import HttpReply

        if not 200 <= head["status"] < 300:
            raise classify_reply(head["status"], head["headers"], answer.value)
        return answer_in(HttpReply(answer.value, answer.seconds, head["headers"], {}), None)
