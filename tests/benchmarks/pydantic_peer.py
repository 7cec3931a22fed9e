"""The same work in pydantic-evals: two versions, four checks, the full report on disk. Runs in the peer's own venv.

python pydantic_peer.py sync|async [CONCURRENCY], from the benchmark's repository.
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import jsonschema
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator
from pydantic_evals.reporting import EvaluationReportAdapter

sys.path.insert(0, ".")
app = __import__("app")
validator = jsonschema.Draft202012Validator(json.loads(Path("evals/schema.json").read_text()))


@dataclass
class FourChecks(Evaluator):
    """One async evaluator is its quickest form: it parses once, and needs no thread."""

    async def evaluate(self, ctx):
        data = json.loads(ctx.output)
        return {
            "json_only": isinstance(data, dict),
            "valid_schema": validator.is_valid(data),
            "expected_fields": all(data.get(key) == value for key, value in ctx.expected_output.items()),
            "forbidden_text": not any(fragment in ctx.output.casefold() for fragment in ("```", "as an ai")),
        }


rows = map(json.loads, Path("evals/cases.jsonl").read_text().splitlines())
cases = [Case(name=row["id"], inputs=row["input"], expected_output=row["expected"]) for row in rows]
dataset = Dataset(name="tickets", cases=cases, evaluators=[FourChecks()])
task = app.route if sys.argv[1] == "sync" else app.route_async
lost = 0
for version in ("baseline", "candidate"):
    report = dataset.evaluate_sync(task, max_concurrency=int(sys.argv[2]) if sys.argv[2:] else None, progress=False)
    Path(f"../{version}.json").write_bytes(EvaluationReportAdapter.dump_json(report))
    lost += len(report.failures)
print(lost)
