"""How fast a command's processes are started."""

import json
import os
import sys

import pytest

from tests.support.tickets import cases

# It works in a child, as npx does, and then waits until all the others are under way too.
COMMAND = """
touch working/$$
(i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done; ls working | wc -l >> counts; rm working/$$)
touch waiting/$$
while [ $(ls waiting | wc -l) -lt {size} ]; do sleep 0.2; done
echo '{answer}'
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells what a process is doing")
def test_few_processes_work_at_once_and_those_that_wait_hold_none_back(project):
    most = 2 * len(os.sched_getaffinity(0))
    size = 4 * most
    project.suite(cases(size), app={"command": ["sh", "app.sh"]}, generation={"concurrency": size})
    project.write("app.sh", COMMAND.format(size=size, answer=json.dumps({"label": "yes"})))
    for folder in ("working", "waiting"):
        (project.path / folder).mkdir()
    result = project.run()
    assert (result.code, result.report["run"]["retries"]) == (0, 0), result.text
    assert max(map(int, (project.path / "counts").read_text().split())) <= 2 * most
