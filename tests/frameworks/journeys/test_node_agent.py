import json
import subprocess

import pytest

from tests.support import frameworks

pytestmark = pytest.mark.component

AGENT = """
    import { payBack } from "@shop/bank";

    export async function answer(text: string) {
      if (!text.includes("refund")) return "Hello";
      for (let left = 1; left > 0; left--) {
        try {
          return (await payBack(7)) ? "Sent" : "Refused";
        } catch {}
      }
      return "A colleague will check.";
    }
"""
BANK = "export async function payBack(order: number): Promise<boolean> { process.exit(order); }"


@pytest.mark.parametrize("manager", ["npm", "pnpm", "yarn"])
def test_init_inside_a_package_of_a_workspace(project, manager):
    project.env |= frameworks.env()
    project.write(".gitignore", "node_modules\n")
    project.write("package.json", json.dumps({"private": True, "workspaces": ["apps/*", "packages/*"]}))
    if manager == "pnpm":
        project.write("pnpm-workspace.yaml", "packages: [apps/*, packages/*]")
    needs = {"@shop/bank": "workspace:*" if manager == "pnpm" else "*"}
    package = {"version": "1.0.0", "type": "module"}
    project.write("apps/web/package.json", json.dumps(package | {"name": "web", "dependencies": needs}))
    project.write("apps/web/src/agent.ts", AGENT)
    project.write("packages/bank/package.json", json.dumps(package | {"name": "@shop/bank", "exports": "./index.ts"}))
    project.write("packages/bank/index.ts", BANK)
    subprocess.run(["env", manager, "install"], cwd=project.path, env=project.env, check=True, capture_output=True)
    top, project.path = project.path, project.path / "apps/web"

    said = project.cli("init", "--app", "src/agent.ts:answer", "--patch", "pay=../../packages/bank/index.ts:payBack")

    assert said.code == 0, said.text
    assert "suite: apps/web/evals/config.yaml" in (top / ".github/workflows/evals-apps-web-evals.yml").read_text()
    project.commit()
    project.write("src/agent.ts", AGENT.replace("left = 1", "left = 2"))
    bad = project.run("--baseline", "HEAD")
    assert (bad.code, bad.report["regressed"]) == (1, ["pay_times_out"]), bad.text
    assert bad.report["baseline"]["metrics"]["overall_pass_rate"] == 1
