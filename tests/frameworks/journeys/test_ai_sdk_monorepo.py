import json
import shutil
import subprocess

import pytest

from tests.support import frameworks
from tests.support.container import image_name, run_image
from tests.support.project import GIT_ENV, REPOSITORY

pytestmark = pytest.mark.component

FILES = {
    ".gitignore": "node_modules\n",
    "pnpm-workspace.yaml": "packages: [apps/*, packages/*]\n",
    "packages/prompts/package.json": '{"name": "@shop/prompts", "type": "module", "exports": "./src/index.ts"}',
    "packages/prompts/src/index.ts": 'export const TRIAGE: string = "Sort this ticket. Charges go to billing.";\n',
    "apps/web/tsconfig.json": '{"compilerOptions": {"module": "nodenext", "paths": {"@/*": ["./src/*"]}}}',
    "apps/web/src/schema.ts": """
        import { z } from "zod";

        export const ticket = z.object({ category: z.enum(["billing", "other"]), summary: z.string() });
    """,
    "apps/web/src/triage.ts": """
        import { openai } from "@ai-sdk/openai";
        import { TRIAGE } from "@shop/prompts";
        import { generateText, Output } from "ai";
        import { ticket } from "@/schema.js";

        export async function triage(text: string) {
          const { output } = await generateText({
            model: openai("gpt-4.1-mini"),
            system: TRIAGE,
            prompt: text,
            output: Output.object({ schema: ticket }),
          });
          return output;
        }
    """,
}
# One container does it all, since each new one would fetch Node and the packages again.
SCRIPT = """
    evalveto init --app apps/web/src/triage.ts:triage
    git add -A && git commit -qm "Add evals"
    sed -i 's/Sort this/Please sort this/' packages/prompts/src/index.ts
    evalveto run --baseline HEAD --output /out/harmless.json
    sed -i 's/ Charges go to billing.//' packages/prompts/src/index.ts
    evalveto run --baseline HEAD --output /out/bad.json
"""


def sorter(call):
    is_billing = "charged" in call.text and "billing" in call.system
    return {"category": "billing" if is_billing else "other", "summary": f"Ticket {call.random.random()}"}


def test_a_prompt_in_another_package_is_gated_inside_the_image(user, project, model):
    """The image has no Node, no pnpm and no loader."""
    image_name()
    model.behaviour = sorter
    known = json.loads((REPOSITORY / "tests/frameworks/package.json").read_bytes())["devDependencies"]
    needs = {name: known[name] for name in ("ai", "@ai-sdk/openai", "zod")} | {"@shop/prompts": "workspace:*"}
    pnpm = json.loads((frameworks.node_modules() / "pnpm/package.json").read_bytes())["version"]
    project.write("package.json", json.dumps({"private": True, "packageManager": f"pnpm@{pnpm}"}))
    project.write("apps/web/package.json", json.dumps({"name": "web", "type": "module", "dependencies": needs}))
    user.write(FILES)
    subprocess.run(["env", "pnpm", "install", "--lockfile-only"], cwd=project.path, env=project.env, check=True)
    project.commit()
    assert "--app apps/web/src/triage.ts:triage" in project.cli("init").stderr
    (out := project.scratch / "out").mkdir()
    # As in the image's build, the container trusts the certificates that this machine trusts.
    shutil.copy("/etc/ssl/certs/ca-certificates.crt", out)
    trust = dict.fromkeys(["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"], "/out/ca-certificates.crt")
    mounts, env = {project.path: "/github/workspace", out: "/out"}, frameworks.OFFLINE | GIT_ENV | model.env | trust

    result = run_image(mounts=mounts, env=env, command=["sh", "-ec", SCRIPT])

    assert (result.code, (out / "bad.json").exists()) == (1, True), result.text
    bad = json.loads((out / "bad.json").read_bytes())
    assert (bad["regressed"], bad["baseline"]["metrics"]["overall_pass_rate"]) == (["problem"], 1)
    assert user.secrets == ["OPENAI_API_KEY"]
    assert project.git("status", "--porcelain") == "M packages/prompts/src/index.ts"
