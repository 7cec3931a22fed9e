"""`evalveto history`, on real histories and reports."""

import json
import re
import shutil
import zipfile

import pytest

from tests.support.browser import chromium
from tests.support.project import REPOSITORY
from tests.support.tickets import app_that, cases

RELEASED = REPOSITORY / "tests/released/0.1.0"
HOSTILE = '"></title></svg><script>alert(1)</script><img src=//x.test>\x1b[2J\n::error::x'


def accept(project, day, rate, folder="evals", suite="a", **fields):
    """Commits an acceptance on that day of January."""
    metrics = {"total": 10, "overall_pass_rate": rate, "cost": 0.5, "total_tokens": 4000, "latency_p50_ms": 800}
    metrics["pass_hat_k"] = {"1": rate, "2": rate}
    accepted = {"format": 1, "commit": f"{day:02}" * 20, "metrics": metrics, "digests": {"cases": suite}} | fields
    project.write(f"{folder}/config.yaml", "")
    project.write(f"{folder}/baselines/accepted.json", json.dumps(accepted))
    commit(project, day)


def commit(project, day):
    project.env["GIT_COMMITTER_DATE"] = f"2026-01-{day:02}T13:00:00+01:00"
    project.commit()


def rows(result):
    assert result.code == 0, result.text
    return [re.split(r"  +", line.strip()) for line in result.stdout.splitlines() if re.match(r"  \d{4}-", line)]


def test_acceptances_are_followed_through_moves_and_damage(project):
    accept(project, 1, 0.5, "old")
    accept(project, 2, 0.1, "other")
    project.write("old/baselines/accepted.json", "<<<<<<< HEAD")
    commit(project, 3)
    accept(project, 4, 0.6, "old", models={"app": ["small"]})
    project.git("mv", "old", "middle é")
    commit(project, 5)
    project.git("mv", "middle é", "evals")
    accept(project, 8, 0.9, suite="b", date="2026-01-07")
    result = project.cli("history")
    figures = ["10", "0.0250", "200", "800 ms"]
    assert rows(result) == [
        ["2026-01-01 12:00", "accepted", "0101010", "50.0%", *figures],
        ["2026-01-04 12:00", "accepted", "0404040", "60.0%", *figures, "small"],
        ["2026-01-07 00:00", "accepted", "0808080", "90.0%", *figures, "suite changed: cases"],
    ]
    assert "Left out: baselines/accepted.json of" in result.stdout

    shutil.copytree(project.path / "evals", project.path / "copy")
    commit(project, 9)
    assert len(rows(project.cli("history", "--suite", "copy/config.yaml"))) == 1

    origin, project.path = project.path, project.scratch / "shallow"
    project.path.mkdir()
    project.git("clone", "-q", "--depth=1", origin.as_uri(), ".")
    result = project.cli("history")
    assert (len(rows(result)), "shallow" in result.stdout) == (1, True)


def test_reports_join_the_acceptance_once_each_and_unlike_ones_are_marked(project):
    project.suite(cases(4, tags=["core"]))
    app_that(project, wrong=["c0"])
    project.commit()
    assert project.run(command="accept").code == 0
    project.commit()

    def run(name, year, *args):
        report = project.run(*args, output=name).report
        report["run"]["started"] = f"{year}-01-01T00:00:00+00:00"
        (project.scratch / name).write_text(json.dumps(report))

    run("runs/part.json", 2998, "--case", "c1")
    project.suite(cases(5, tags=["core"]))
    project.commit()
    run("runs/deep/more.json", 2999)
    with zipfile.ZipFile(project.scratch / "runs/artifact.zip", "w") as archive:
        archive.write(project.scratch / "runs/deep/more.json", "report.json")
    (project.scratch / "runs/other.json").write_text("[]")
    result = project.cli("history", project.scratch / "runs")
    assert [(row[3], row[4], "ms" not in row[-1] and row[-1]) for row in rows(result)] == [
        ("75.0%", "4", False),
        ("100%", "1", "off the trend: partial"),
        ("80.0%", "5", "suite changed: cases"),
    ]
    assert re.search(r"core +80.0%\n", result.stdout)
    assert "other.json" in result.stdout


def test_what_a_release_stored_is_shown(project):
    shutil.copytree(next(RELEASED.rglob("accepted.json")).parents[1], project.path / "evals")
    result = project.cli("history", RELEASED / "router/stored", RELEASED / "pull_request/stored/artifact.zip")
    assert "1 acceptance and 5 runs" in result.stdout, result.text
    assert {"partial", "proposed change"} <= set(re.findall("partial|proposed change", result.stdout))


@pytest.mark.parametrize(
    ("args", "said"),
    [
        ((), "there is no such suite"),
        (("--suite", "."), "nothing to show"),
        ((".gitignore",), ".gitignore: not an evalveto report"),
        ((".git/refs",), "holds no report"),
        (("missing.json",), "does not exist"),
        (("--html", "report.json"), "a report's name"),
    ],
)
def test_a_wrong_call(project, args, said):
    result = project.cli("history", *args)
    assert (result.code, said in result.stderr) == (2, True), result.text


@pytest.fixture
def page(project):
    for day, suite in enumerate("aabb", 1):
        named = {"models": {"app": [f"{day}{HOSTILE}"]}, "tags": {HOSTILE: 0.5, "x" * 300: 1}}
        accept(project, day, day / 10, **named, digests={HOSTILE: suite})
    result = project.cli("history", "--html", file := project.scratch / "history.html")
    assert len(rows(result)) == 4
    assert not re.search(r"\x1b|^\s*::error", result.stdout, re.MULTILINE)
    return file


def test_no_line_crosses_a_change_of_the_suite_and_text_stays_text(page):
    text = page.read_text()
    assert text.split("<figure")[1].count('class="trend"') == 2
    assert not re.search("<script>alert|<img src=//", text)


@pytest.mark.slow
@pytest.mark.component
def test_the_page_fits_a_phone_and_loads_nothing(page):
    with chromium() as browser:
        shown = browser(page, width=390)
        assert shown.value("document.documentElement.scrollWidth") == 390
        assert shown.complaints == []
        assert any(text.startswith(HOSTILE[:40]) for text in shown.texts("figcaption b"))
