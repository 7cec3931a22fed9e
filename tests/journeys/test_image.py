import json

import pytest

from evalveto import __version__
from tests.support.container import image_entrypoint, run_image

PROBE = """
import importlib.util, json, os, subprocess, evalveto, uv

def output(*command):
    return subprocess.check_output(command, text=True).strip()

print(json.dumps({
    "input": os.environ["INPUT_BASELINE-REF"],
    "head": output("git", "rev-parse", "HEAD"),
    "uv": output(uv.find_uv_bin(), "--version").split()[0],
    "compiled": os.path.exists(importlib.util.find_spec("evalveto.core.files").cached),
    "version": output("evalveto", "--version").split()[-1],
}))
"""


@pytest.mark.component
def test_the_images_interpreter_has_its_tools_and_imports_nothing_from_the_checkout(project):
    project.write("json.py", "raise SystemExit('the checkout was imported')")
    head = project.commit()
    *interpreter, script = image_entrypoint()
    mounts, env = {project.path: "/github/workspace"}, {"INPUT_BASELINE-REF": "v1, 2"}
    result = run_image(mounts=mounts, env=env, command=[*interpreter, "-c", PROBE])
    assert result.code == 0, result.text
    expected = {"input": "v1, 2", "head": head, "uv": "uv", "compiled": True, "version": __version__}
    assert json.loads(result.stdout) == expected
    assert script.endswith("/entrypoint.py")
