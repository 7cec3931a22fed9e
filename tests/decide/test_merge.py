from tests.support.tickets import cases, compared


def without_timing(value):
    if isinstance(value, dict):
        return {
            key: without_timing(item)
            for key, item in value.items()
            if not key.startswith(("latency", "seconds", "started"))
        }
    return list(map(without_timing, value)) if isinstance(value, list) else value


def shard(project, part, name):
    result = project.run("--baseline", "HEAD", "--no-cache", "--shard", part, output=name)
    assert (result.code, result.report["verdict"], result.rules) == (0, "incomplete", ["shard"])
    return project.scratch / name


def test_merged_shards_equal_the_single_run_and_anything_less_is_never_a_pass(project):
    suite = [case | {"tags": [f"t{at % 3}"], "critical": at == 4} for at, case in enumerate(cases(30))]
    settings = {
        "generation": {"confirm_attempts": 2},
        "thresholds": {"t1_pass_rate": {"maximum_drop_from_baseline": 0}},
    }
    single = compared(
        project, suite, {"wrong": ["c2"]}, {"wrong": ["c4", "c7"], "raises": ["c9"]}, "--no-cache", **settings
    )
    one, two, three = (shard(project, f"{number}/3", f"{number}.json") for number in (1, 2, 3))
    merged = project.run(three, one, two, command="merge")
    assert (merged.code, without_timing(merged.report)) == (1, without_timing(single.report))

    half = shard(project, "2/2", "half.json")
    project.suite(suite[:-1], **settings)
    edited = shard(project, "3/3", "edited.json")
    for reports, cause in [
        ([one, two], "missing: 3"),
        ([one, two, two, three], "more than once: 2"),
        ([one, half, three], "number of shards"),
        ([one, two, edited], "digest of the cases"),
    ]:
        result = project.run(*reports, command="merge")
        assert (result.code, result.rules) == (3, ["shard"]), cause
        assert cause in result.stdout, cause


def test_a_shard_without_cases_still_counts(project):
    compared(project, cases(1))
    parts = [shard(project, f"{number}/2", f"{number}.json") for number in (1, 2)]
    assert project.run(*parts, command="merge").code == 0
