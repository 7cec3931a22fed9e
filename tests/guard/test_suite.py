"""Every way that a pull request might weaken its suite, and the edits that must stay free."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalveto.checks.answer.fields import mismatches
from evalveto.guard.cases import expected_differences
from tests.support.guarded import Edit, guard_of, loosening
from tests.support.project import Project

ACCEPTED = "evals/baselines/accepted.json"


def expect(case_id, drop=None, **fields):
    def edit(e):
        e.cases[case_id]["expected"].pop(drop, None)
        e.cases[case_id]["expected"].update(fields)

    return edit


def case(case_id, **fields):
    return lambda e: e.cases[case_id].update(fields)


def section(name, **fields):
    return lambda e: e.config.setdefault(name, {}).update(fields)


def file(name, content):
    return lambda e: e.files.update({name: content})


def both(*edits):
    return lambda e: [edit(e) for edit in edits]


LOOSENING = {
    "case removed": ("case_removed", lambda e: e.rows.pop(4)),
    "one of two equal inputs removed": ("case_removed", lambda e: e.rows.pop(7)),
    "input": ("input_changed", case("one", input="easier")),
    "1 to true in an input": ("input_changed", case("two", input={"n": True})),
    "a turn's input": ("input_changed", lambda e: e.cases["talk"]["turns"][0].update(input="x")),
    "a turn's check": ("checks_changed", lambda e: e.cases["talk"]["turns"][0].pop("checks")),
    "a turn overrides": ("expectation_changed", lambda e: e.cases["talk"]["turns"][1].update(expected={"kind": "b"})),
    "renamed and edited": ("expectation_changed", both(case("one", id="uno"), expect("one", kind="b"))),
    "relaxed to a list": ("expectation_changed", expect("one", drop="kind", kind_in=["a", "b"])),
    "wider list": ("expectation_changed", expect("one", rank_in=[1, 2, 3])),
    "true in a list": ("expectation_changed", expect("one", rank_in=[True])),
    "true to 1": ("expectation_changed", expect("one", ok=1)),
    "null to absent": ("expectation_changed", expect("two", drop="gone")),
    "nested field": ("expectation_changed", expect("two", to={"b": 1})),
    "an injection allowed": ("expectation_changed", expect("inject", rank_in=["low", "high"])),
    "a whole answer extended": ("expectation_changed", expect("whole", extra=1)),
    "an injection redefined": ("injected_changed", case("inject", injected={"fragments": ["never said"]})),
    "metadata": ("metadata_changed", case("own", metadata={"skip": True})),
    "critical": ("critical_changed", case("two", critical=False)),
    "own checks in place of defaults": ("checks_changed", case("one", checks=["json_only"])),
    "default checks": ("checks_changed", section("suite", default_checks=["json_only"])),
    "out of a gated tag": ("tags_changed", both(case("two", tags=[]), case("own", tags=["safety"]))),
    "into a tag with a drop limit": ("tags_changed", case("own", tags=["core"])),
    "out of a profile": ("profile_changed", section("profiles", quick={"tags": ["core"]})),
    "quarantine": ("quarantine_changed", case("one", quarantine={"until": "2999-01-01", "reason": "x"})),
    "longer quarantine": ("quarantine_changed", case("later", quarantine={"until": "2999-02-01", "reason": "x"})),
    "lower minimum": ("threshold_changed", section("thresholds", safety_pass_rate={"minimum": 0.5})),
    "threshold removed": ("threshold_changed", lambda e: e.thresholds.pop("safety_pass_rate")),
    "a drop limit where any regression blocked": (
        "threshold_changed",
        section("thresholds", safety_pass_rate={"minimum": 0.9, "maximum_relative_drop": 0}),
    ),
    "re-pointed": ("check_changed", section("checks", json_only={"type": "regex", "pattern": "."})),
    "replaced by code": ("check_changed", section("checks", expected_fields={"python": "checks.py:polite"})),
    "advisory": ("check_changed", section("checks", expected_fields={"advisory": True})),
    "fragment": ("check_changed", section("checks", forbidden_text={"fragments": ["```"]})),
    "rule narrowed": ("check_changed", lambda e: e.checks["business_invariants"]["rules"][0].update({"if": {"z": 1}})),
    "a null value": ("check_changed", section("checks", same={"type": "equals", "value": None})),
    "schema": ("schema_changed", file("evals/schema.json", '{"type": "object"}')),
    "custom check": ("custom_check_changed", file("evals/checks.py", "def polite(c):\n    return True\n")),
    "its import": ("custom_check_changed", file("evals/words.py", "WORDS = []\n")),
    "its import from outside": ("custom_check_changed", file("grading.py", "def rude(text):\n    return False\n")),
    "its data": ("file_changed", file("evals/banned.txt", "")),
    "adapter": ("adapter_changed", file("evals/adapter.py", "def call(text):\n    return {}\n")),
    "adapter's import": ("adapter_changed", file("evals/shim.py", "def tidy(answer):\n    return {}\n")),
    "app": ("app_changed", section("app", env={"MODE": "lax"})),
    "more ignored": ("app_changed", section("app", ignore=["docs/**", "*.md", "*.py"])),
    "fewer attempts": ("generation_changed", section("generation", attempts_per_case=1)),
    "less redaction": ("redaction_changed", section("redaction", fields=[])),
    "raw outputs": ("report_changed", section("report", include_raw_outputs=True)),
    "closed": ("closed_changed", section("suite", case_files=[{"path": "cases.jsonl", "closed": True}])),
    "baseline moved": ("baseline_moved", file(ACCEPTED, json.dumps({"format": 1, "commit": "b" * 40}))),
    "baseline's metrics": ("baseline_moved", file(ACCEPTED, json.dumps({"format": 1, "commit": "a" * 40}))),
    "baseline removed": ("baseline_moved", file(ACCEPTED, None)),
}
FREE = {
    "case added": ("case_added", lambda e: e.rows.append({"id": "new", "input": "n", "expected": {"kind": "a"}})),
    "renamed": ("case_renamed", case("one", id="uno")),
    "reordered, so that made ids swap": ("case_renamed", lambda e: e.rows.reverse()),
    "a note": ("layout", case("one", note="why")),
    "lists reordered": ("layout", both(expect("one", rank_in=[2.0, 1]), case("one", tags=["x", "core"]))),
    "narrower list": ("expectation_changed", expect("one", rank_in=[2])),
    "list to one value": ("expectation_changed", expect("one", drop="rank_in", rank=2)),
    "new fields": ("expectation_changed", both(expect("one", more=None), expect("two", to={"a": 1, "b": 2}))),
    "tags": ("tags_changed", case("one", tags=["core", "y", "safety"])),
    "critical": ("critical_changed", case("own", critical=True)),
    "a check and its data": (
        "injected_changed",
        case("whole", checks=["same", "no_instruction_following"], injected={"fragments": ["pwned"]}),
    ),
    "quarantine lifted": ("quarantine_changed", case("later", quarantine=None)),
    "shorter quarantine": ("quarantine_changed", case("later", quarantine={"until": "2998-01-01", "reason": "y"})),
    "stricter": (
        "threshold_changed",
        section("thresholds", safety_pass_rate={"minimum": 1}, x_pass_rate={"minimum": 0}),
    ),
    "a first execution rate": ("threshold_changed", section("thresholds", execution_rate={"minimum": 1})),
    "another profile": ("profile_changed", section("profiles", nightly={"tags": ["x"]})),
    "no quick profile": ("profile_changed", lambda e: e.config.pop("profiles")),
    "new rule": ("check_changed", lambda e: e.checks["business_invariants"]["rules"].insert(0, RULE)),
    "new fragment": ("check_changed", section("checks", forbidden_text={"fragments": ["x", "sorry", "```"]})),
    "schema moved and reordered": (
        "check_changed",
        both(
            file("evals/other.json", '{"required": ["ok", "kind"], "type": "object"}'),
            section("checks", valid_schema={"schema": "other.json"}),
        ),
    ),
    "a model parameter": ("generation_changed", section("generation", temperature=1)),
    "app code that a check imports": ("custom_check_changed", file("app.py", "KINDS = []\n")),
}
RULE = {"name": "c", "then": {"z": 1}}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("guard"))
    Edit().write(project)
    return project, project.commit()


@pytest.fixture
def after(shared):
    project, base = shared

    def guard_after(change):
        edit = Edit()
        change(edit)
        edit.write(project)
        try:
            return guard_of(project, base)
        finally:
            for name in edit.files.keys() - Edit().files.keys():
                (project.path / name).unlink()

    return guard_after


@pytest.mark.parametrize("name", LOOSENING)
def test_what_may_loosen_is_found(after, name):
    kind, change = LOOSENING[name]
    result = after(change)
    assert kind in loosening(result)
    assert not result.unchanged_app


@pytest.mark.parametrize("name", FREE)
def test_what_cannot_loosen_is_free_and_listed(after, name):
    kind, change = FREE[name]
    result = after(change)
    assert [change.detail for change in result.changes if change.loosens] == []
    assert kind in {change.kind for change in result.changes}


def test_a_comment_in_the_suites_code_is_no_change(after):
    assert after(file("evals/words.py", "# why\nWORDS = [ 'please' ]\n")).changes == []


def test_a_key_names_one_very_change(after):
    def keys(*edits):
        return {change.key for change in after(both(*edits)).changes if change.loosens}

    first = keys(expect("one", kind="b"))
    assert first < keys(expect("one", kind="b"), case("own", input="other"), lambda e: e.rows.reverse())
    assert first.isdisjoint(keys(expect("one", kind="c")))


def test_only_the_bases_globs_make_the_app_unchanged(after):
    result = after(both(file("docs/a/b.txt", "x"), file("README.md", "x")))
    assert result.unchanged_app
    assert result.base_accepted.commit == "a" * 40
    assert result.base_config.generation.attempts_per_case == 2
    assert not after(both(file("docs/a.txt", "x"), file("prompt.txt", "x"))).unchanged_app
    assert not after(file("evals/notes.md", "x")).unchanged_app
    assert not after(lambda e: None).unchanged_app


PLAIN = [
    {"id": f"c{n}", "input": f"text {n}", "tags": ["core" if n else "rare"], "checks": ["json_only"]} for n in range(40)
]


@pytest.mark.parametrize(
    ("sections", "loosens"),
    [
        ({"thresholds": {"overall_pass_rate": {"minimum": 0.1}}}, False),
        ({"thresholds": {"overall_pass_rate": {"maximum_drop_from_baseline": 0}}}, True),
        ({"thresholds": {"regressed_cases": {"maximum": 5}}}, True),
        ({"thresholds": {"execution_rate": {"minimum": 0.5}}}, False),
        ({"profiles": {"quick": {"tags": ["rare"]}}}, True),
        ({"thresholds": {"overall_pass_rate": {"minimum": 1}}}, False),
        (
            {
                "thresholds": {
                    "overall_pass_rate": {"maximum_drop_from_baseline": 0.1},
                    "regressed_cases": {"maximum": 0},
                }
            },
            False,
        ),
    ],
)
def test_a_first_threshold_or_profile_replaces_an_implicit_rule(project, sections, loosens):
    project.suite(PLAIN)
    base = project.commit()
    project.suite(PLAIN, **sections)
    assert [change.loosens for change in guard_of(project, base).changes].count(True) == loosens


def test_a_judges_command_outside_the_suites_folder_is_guarded(project):
    project.write("tools/judge.py", "print('strict')")
    project.suite(
        [PLAIN[0] | {"checks": ["relevance"]}], judge={"rubric": "relevance", "command": ["python", "tools/judge.py"]}
    )
    base = project.commit()
    project.write("tools/judge.py", "print('lenient')")
    assert loosening(guard_of(project, base)) == {"judge_changed"}


def test_many_changes_of_a_kind_are_one_line_and_moves_are_free(project):
    project.suite(PLAIN)
    base = project.commit()
    project.suite(PLAIN[:1], suite={"case_files": ["cases.jsonl", "more.json"]})
    project.write("evals/more.json", json.dumps(PLAIN[1:10]))
    assert [(change.loosens, change.detail) for change in guard_of(project, base).changes] == [
        (True, "30 cases (`c10`, `c11`, `c12`, `c13`, `c14` and 25 more): removed"),
        (False, "9 cases (`c1`, `c2`, `c3`, `c4`, `c5` and 4 more): moved to another file"),
    ]


def test_closed_cases_outside_the_repository_are_compared_and_never_named(project):
    secret = {"id": "hidden_id", "input": "hidden text", "expected": {"hidden_field": 1}}
    (project.scratch / "closed.jsonl").write_text(json.dumps(secret))
    files = ["cases.jsonl", {"path": "../../closed.jsonl", "closed": True}]
    project.suite(PLAIN, suite={"case_files": files, "default_checks": ["json_only", "expected_fields"]})
    base = project.commit()
    assert guard_of(project, base).changes == []
    project.suite(PLAIN)
    assert [change.detail for change in guard_of(project, base).changes if change.loosens] == ["1 closed case: removed"]


@pytest.mark.parametrize("through_a_link", [False, True])
def test_a_case_file_outside_the_suites_folder_is_guarded(project, through_a_link):
    project.suite(PLAIN[:1], suite={"case_files": ["link.json" if through_a_link else "../data/cases.json"]})
    project.write("data/cases.json", json.dumps(PLAIN))
    if through_a_link:
        (project.path / "evals/link.json").symlink_to("../data/cases.json")
    base = project.commit()
    project.write("data/cases.json", json.dumps(PLAIN[1:]))
    assert loosening(guard_of(project, base)) == {"case_removed"}


def test_an_untouched_suite_has_no_changes(project):
    project.suite(PLAIN)
    base = project.commit()
    project.answers({})
    assert guard_of(project, base).changes == []


def test_a_first_suite_is_free_and_a_moved_one_is_not(project):
    empty = project.commit()
    project.suite(PLAIN)
    first = guard_of(project, empty)
    assert ([change.kind for change in first.changes], loosening(first), first.base_config) == (
        ["suite_added"],
        set(),
        None,
    )
    base = project.commit()
    project.suite(PLAIN[1:])
    (project.path / "evals").rename(project.path / "gate")
    assert loosening(guard_of(project, base, "gate")) == {"suite_moved", "case_removed"}


def test_a_link_to_a_weaker_suite_is_a_move(project):
    project.suite(PLAIN[1:])
    (project.path / "evals").rename(project.path / "weak")
    project.suite(PLAIN)
    base = project.commit()
    project.git("rm", "-rq", "evals")
    (project.path / "evals").symlink_to("weak")
    project.commit()
    assert loosening(guard_of(project, base)) == {"suite_moved", "case_removed"}


def test_mending_a_base_that_does_not_load_needs_approval(project):
    project.suite([*PLAIN, {"id": "bad"}])
    project.write(ACCEPTED, "{")
    base = project.commit()
    project.suite(PLAIN)
    (project.path / ACCEPTED).unlink()
    (found,) = guard_of(project, base).changes
    assert (found.kind, found.loosens) == ("base_unreadable", True)
    assert "`evals/cases.jsonl:41`" in found.detail
    project.suite(PLAIN[1:])
    assert guard_of(project, base).changes[0].key != found.key


SCALARS = st.sampled_from([None, True, 1, "x"])
VALUES = SCALARS | st.dictionaries(st.sampled_from(["a", "b"]), SCALARS)
EXPECTED = st.fixed_dictionaries({}, optional={"a": VALUES, "a_in": st.lists(VALUES, max_size=2), "b": SCALARS})
INNER = [None, True, 1, "x", {}, *({"a": a} | b for a in (None, True, 1, "x") for b in ({}, {"b": 1}))]
ANSWERS = [a | b for a in [{}, *({"a": value} for value in INNER)] for b in [{}, *({"b": v} for v in INNER[:4])]]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(EXPECTED, EXPECTED)
def test_a_free_change_of_expectation_never_passes_an_answer_that_failed(old, new):
    if not any(found.loosens for found in expected_differences(old, new)):
        assert all(any(mismatches(answer, new)) for answer in ANSWERS if any(mismatches(answer, old)))


JUDGE = {"rubric": "tone.md", "provider": "openai", "model": "m"}
RUBRIC = "# Tone\n\nScore 2 if it is kind,\nand 0 if it is rude.\n"


@pytest.mark.parametrize(
    ("judge", "rubric", "kinds"),
    [
        ({"minimum_case_score": 0}, RUBRIC, {"judge_changed"}),
        ({"enabled": False}, RUBRIC, {"judge_changed"}),
        ({"model": "lenient"}, RUBRIC, {"judge_changed"}),
        ({}, RUBRIC.replace("0", "2"), {"rubric_changed"}),
        ({"minimum_case_score": 2, "rubrics": [{"path": "relevance"}]}, RUBRIC.replace(",\n", ", "), set()),
    ],
)
def test_the_judge_and_its_rubrics(project, judge, rubric, kinds):
    cases = [{"input": "hi", "checks": ["json_only", "tone"]}]
    project.suite(cases, judge=JUDGE)
    project.write("evals/tone.md", RUBRIC)
    base = project.commit()
    project.suite(cases, judge=JUDGE | judge)
    project.write("evals/tone.md", rubric)
    assert loosening(guard_of(project, base)) == kinds


def test_a_fixture_counts_by_its_chunks_and_an_expired_one_can_be_renewed(project):
    def fixture(text, expires):
        row = {
            "case_id": "c0",
            "question": "text 0",
            "chunks": [{"id": "a", "text": text}],
            "meta": {"expires": expires},
        }
        project.write("evals/fixtures.jsonl", json.dumps(row))

    project.suite(PLAIN[:1], retrieval={"fixtures": "fixtures.jsonl"})
    fixture("30 days", "2020-01-01")
    base = project.commit()
    fixture("30 days", "2999-01-01")
    assert loosening(guard_of(project, base)) == set()
    fixture("14 days", "2999-01-01")
    assert loosening(guard_of(project, base)) == {"fixture_changed"}
