import os
import zlib
from collections import Counter

import msgspec
import pytest

import evalveto
from evalveto.run import contents
from tests.support.tickets import app_that, calls, cases, compared

APP = {"python": "app:answer", "env": {"MODEL": "${MODEL_CHOICE}"}, "shared_files": ["index"]}


@pytest.fixture
def second_push(project):
    project.env["MODEL_CHOICE"] = "small"
    project.write(".gitignore", "index\n")
    project.write("index", "one")
    assert compared(project, cases(5), app=APP).code == 0

    def run(*options, **env):
        calls(project)
        result = project.run("--baseline", "HEAD", *options, env=env)
        return result, Counter(side for side, _ in calls(project))

    return run


def test_a_second_push_pays_for_one_side_but_for_regressions(project, second_push):
    result, made = second_push()
    assert (made, result.report["run"]["reused"]) == ({"candidate": 5}, {"baseline results": 5})
    app_that(project, wrong=["c0"])
    app = project.path / "app.py"
    app.write_text(app.read_text().replace("answer(text)", "answer(text, params)"))  # or the change would reach nothing
    project.suite(cases(5), app=APP, generation={"temperature": 1})
    result, made = second_push()
    assert (made["baseline"], result.report["regressed"]) == (9, ["c0"])
    assert not result.attempt("c0", "baseline").get("cached")
    assert second_push("--no-cache")[1]["baseline"] == 13


def test_an_error_is_never_reused(project):
    compared(project, cases(5), {"raises": ["c4"]})
    assert project.run("--baseline", "HEAD").report["run"]["reused"] == {"baseline results": 4}


def test_a_cached_outage_neither_keeps_later_runs_red_nor_hides_a_regression(project):
    app = """
        import os
        def answer(text):
            return {{"label": "no" if text in os.getenv("DOWN", "") + {broken!r} else "yes"}}
    """
    project.suite(cases(6))
    project.write("app.py", app.format(broken=""))
    accepted = {"format": 1, "commit": project.commit(), "metrics": {"overall_pass_rate": 1}}
    project.write("evals/baselines/accepted.json", msgspec.json.encode(accepted))
    assert project.run(env={"DOWN": "c0 c1 c2 c3 c4"}).code == 3
    project.write("app.py", app.format(broken="c0"))
    result = project.run()
    assert (result.rules, result.report["regressed"], result.report["flaky"]) == (["regressed_cases"], ["c0"], [])


def test_whatever_shapes_a_result_is_in_the_key(project, second_push):
    assert second_push(MODEL_CHOICE="large")[1]["baseline"] == 5
    assert second_push(OPENAI_BASE_URL="http://127.0.0.1:9")[1]["baseline"] == 5
    suite = cases(5)
    suite[0]["input"], suite[1]["expected"] = "other", {"label_in": ["yes"]}
    project.suite(suite, app=APP)
    assert second_push()[1]["baseline"] == 2
    project.suite(suite, app=APP, generation={"attempts_per_case": 2})
    assert second_push()[1]["baseline"] == 5
    project.write("index", "two")
    assert second_push()[1]["baseline"] == 10
    project.suite(suite, app=APP, checks={"json_only": {"advisory": True}})
    assert second_push()[1]["baseline"] == 5


def test_shared_files_are_read_again_after_any_change_and_only_then(project, enter, monkeypatch):
    def reuses():
        return bool(evalveto.run(baseline="HEAD").run.reused)

    project.write(".gitignore", "index\n")
    project.write("index/part", "one")
    compared(project, cases(2), app={"python": "app:answer", "shared_files": ["index"]})
    assert not (project.scratch / "cache/contents").exists()  # the file is too new for its times to tell
    enter(project)
    monkeypatch.setattr(contents, "SETTLED_SECONDS", 0)
    assert reuses()
    with monkeypatch.context() as patch:
        patch.delattr(contents, "_file_digest")
        assert reuses()
    before = (file := project.path / "index/part").stat()
    file.write_text("two")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not reuses()


@pytest.mark.parametrize("versions", ["index", "elsewhere"])
def test_shared_files_count_behind_links_to_folders_too(project, versions):
    def reuses():
        return bool(project.run("--baseline", "HEAD").report["run"].get("reused"))

    project.write(".gitignore", "index\nelsewhere\nreports\n")
    for version in ("one", "two"):
        project.write(f"{versions}/{version}/part", version)
    project.write("index/notes", "")
    (project.path / "index/circle").symlink_to(".")
    (link := project.path / "index/current").symlink_to(f"../{versions}/one")
    compared(project, cases(2), app={"python": "app:answer", "shared_files": ["index"]})
    assert reuses()
    link.unlink()
    link.symlink_to(f"../{versions}/two")
    assert (reuses(), reuses()) == (False, True)
    project.write(f"{versions}/two/part", "three")
    assert not reuses()


def test_a_cached_latency_is_never_compared_with_a_fresh_one(project, second_push):
    project.suite(cases(5), app=APP, thresholds={"latency_p95_ms": {"maximum_increase_from_baseline": 60_000}})
    assert second_push()[1]["baseline"] == 5


def test_a_damaged_or_day_old_entry_is_a_miss(project, second_push):
    [entry] = (project.scratch / "cache/results").iterdir()
    entry.write_bytes(entry.read_bytes()[:-3])
    assert second_push()[1]["baseline"] == 5
    parts = list(map(msgspec.json.decode, zlib.decompress(entry.read_bytes()).splitlines()))
    for stored in parts[1]["attempts"].values():
        stored[0] -= 24 * 3600
    entry.write_bytes(zlib.compress(msgspec.json.Encoder().encode_lines(parts)))
    assert second_push()[1]["baseline"] == 5


def test_an_outage_is_not_blamed_on_the_candidate_because_the_baseline_was_cached(project):
    project.suite(cases(300))
    app = """
        import os
        def answer(text):
            if os.environ.get("OUTAGE"):
                raise RuntimeError("Error code: 429 - insufficient_quota")
            return {"label": "yes"}
    """
    project.write("app.py", app)
    project.commit()
    assert project.run("--baseline", "HEAD").code == 0
    result = project.run("--baseline", "HEAD", env={"OUTAGE": "1"})
    assert (result.code, result.rules) == (3, ["provider"])


def test_a_new_class_threshold_is_not_held_against_results_without_labels(project):
    limits = {"regressed_cases": {"maximum": 1}}
    assert compared(project, cases(4), thresholds=limits).code == 0
    project.suite(cases(4), thresholds=limits | {"label.yes.recall": {"maximum_drop_from_baseline": 0}})
    app_that(project, wrong=["c0"])
    assert project.run("--baseline", "HEAD").rules == ["label.yes.recall"]


def test_what_a_custom_check_imports_or_names_is_in_the_key(project):
    check = "import wanted\n\ndef own(context):\n    return wanted.OK and open('evals/ok.txt').read() == 'yes'\n"
    project.write("evals/checks.py", check)
    project.write("wanted.py", "OK = True")
    project.write("evals/ok.txt", "no")
    compared(project, cases(1, checks=["own"]), checks={"own": {"python": "checks.py:own"}})
    for name, text, status in [("evals/ok.txt", "yes", "passed"), ("wanted.py", "OK = False", "failed")]:
        project.write(name, text)
        report = project.run("--baseline", "HEAD").report
        assert (report["run"]["reused"], report["cases"][0]["baseline"]["status"]) == ({}, status)


def test_many_long_answers_come_back_whole(project):
    project.write("app.py", "import random\n\ndef answer(n):\n    return str(random.Random(n).sample(range(900), 900))")
    cases = [{"id": f"c{number}", "input": number, "checks": ["is_json"]} for number in range(150)]
    project.suite(cases, report={"include_raw_outputs": True})
    project.commit()
    first, second = project.run("--baseline", "HEAD"), project.run("--baseline", "HEAD")
    assert second.report["run"]["reused"] == {"baseline results": 150}, second.text
    for case in cases:
        assert second.attempt(case["id"], "baseline")["output"] == first.attempt(case["id"])["output"]
