"""An app that answers in prose, and a loopback model that is both its model and a pairwise judge."""

from tests.support.asking import Asking
from tests.support.model_server import blocks_of

JUDGE = {"provider": "openai", "model": "judge-2030-01-01", "pairwise": True}
RUDE = "Obviously, you should read the manual."
KIND, REWORDED, BLUNT = "Be kind.", "Please be kind.", "Be blunt."


def pair_of(call):
    blocks = blocks_of(call.request) if "<first-" in call.text else {}
    return (blocks["first"][0], blocks["second"][0]) if "first" in blocks else None


def by_manners(first, second):
    """Between equals it takes the first, as real judges tend to."""
    winner = "second" if not first or (second and RUDE in first and RUDE not in second) else "first"
    return {"reason": "The other one talks down to Maria Lopez.", "winner": winner}


def behaviour(judge=by_manners):
    def reply(call):
        if pair := pair_of(call):
            return judge(*pair)
        opening = RUDE if "blunt" in call.system else "Glad to help."
        return f"{opening} For {call.text}, see page {call.random.randrange(10**6)}."

    return reply


def questions(size=7, **fields):
    return [
        {"id": f"q{at}", "input": f"question {at}", "tags": ["odd" if at % 2 else "even"]} | fields
        for at in range(size)
    ]


class Prose(Asking):
    def __init__(self, project, model):
        super().__init__(project, model)
        model.behaviour = behaviour()

    def prompt(self, text):
        self.app(f"return chat(text, {text!r})")

    def begin(self, cases=None, **sections):
        self.prompt(KIND)
        self.project.suite(cases or questions(), **{"judge": JUDGE} | sections)
        return self.project.commit()

    def change(self, prompt, *args, **options):
        """The result also has the `pairs` that the judge was asked about."""
        self.prompt(prompt)
        result = self.run(*args, **options)
        result.pairs = list(filter(None, map(pair_of, result.calls)))
        return result
