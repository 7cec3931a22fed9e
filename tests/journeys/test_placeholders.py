"""A hidden value goes by one name on both sides, cached or not, and the name tells nothing about it."""

import hashlib
import json
import zlib

from evalveto.redact.redactor import KeptPlaceholders, Placeholders
from tests.support.tickets import cases

ANN, BOB, EVE = "ann@example.org", "bob@example.org", "eve@example.org"


def cache_text(project):
    return "".join(zlib.decompress(file.read_bytes()).decode() for file in project.scratch.glob("cache/results/*"))


def test_a_cached_side_and_a_fresh_one_name_equal_values_alike_and_others_apart(project):
    project.suite(cases(2, checks=["json_only"]), report={"include_raw_outputs": True})
    project.answers({"c0": {"to": ANN}, "c1": {"to": BOB}})
    project.commit()
    project.run("--baseline", "HEAD")
    project.answers({"c0": {"to": EVE}, "c1": {"to": BOB}})
    result = project.run("--baseline", "HEAD")
    assert result.report["run"]["reused"] == {"baseline results": 2}
    assert result.attempt("c1")["output"] == result.attempt("c1", "baseline")["output"]
    assert result.attempt("c0")["output"] != result.attempt("c0", "baseline")["output"]
    assert not any(text in cache_text(project) for text in (BOB, hashlib.sha256(BOB.encode()).hexdigest()[:8]))


def resumed(kept, secrets):
    placeholders = Placeholders()
    placeholders.resume(kept, secrets)
    return placeholders


def test_a_guess_cannot_be_tested_against_the_cache_without_the_apps_secrets():
    first = resumed(KeptPlaceholders(), b"right")
    of_baseline, _ = first.of("EMAIL", ANN), first.of("EMAIL", BOB)
    kept = first.to_keep([of_baseline])
    assert list(kept.by_fingerprint.values()) == ["[EMAIL_1]"]
    assert resumed(kept, b"right").of("EMAIL", ANN) == "[EMAIL_1]"
    assert resumed(kept, b"wrong").of("EMAIL", ANN) == "[EMAIL_3]"


def test_a_private_class_is_scored_under_one_name_in_every_shard(project):
    wanted = [ANN, BOB, "desk"] * 2
    suite = [case | {"expected": {"to": to}} for case, to in zip(cases(6), wanted, strict=True)]
    project.suite(suite, suite={"label_fields": ["to"]})
    project.answers({f"c{at}": {"to": to} for at, to in enumerate([*wanted[:4], ANN, "desk"])})
    project.commit()
    whole = project.run("--baseline", "HEAD", "--html", project.scratch / "page.html")
    published = (
        whole.text + json.dumps(whole.report) + (project.scratch / "page.html").read_text() + cache_text(project)
    )
    assert "example.org" not in published
    assert whole.case("c4")["labels"] == {"to": "(private class 2)"}
    assert whole.attempt("c4")["labels"] == {"to": "(private class 1)"}
    for shard in (1, 2):
        project.run("--baseline", "HEAD", "--shard", f"{shard}/2", output=f"{shard}.json")
    merged = project.run(project.scratch / "1.json", project.scratch / "2.json", command="merge")
    assert merged.report["candidate"]["metrics"]["labels"] == whole.report["candidate"]["metrics"]["labels"]
