"""Which inputs a report shows without whole answers: only what its readers can see in the repository."""

import json

from markdown_it import MarkdownIt

from tests.support.project import Project


def row(name, question=None):
    return json.dumps({"id": name, "input": question or f"the {name} question", "checks": [{"contains": "yes"}]}) + "\n"


def test_only_the_inputs_that_the_commit_holds_are_published(project):
    shown = ["committed", "windows", "linked"]
    hidden = ["closed", "ignored", "untracked", "staged", "edited", "overlooked", "encrypted", "outside", "sub/private"]
    files = [{"path": f"{name}.jsonl", "closed": name == "closed"} for name in [*shown, *hidden]]
    project.suite([], suite={"case_files": files})
    project.write("app.py", "def answer(text):\n    return 'a private reply'")
    for name in ("committed", "windows", "closed", "ignored", "encrypted"):
        project.write(f"evals/{name}.jsonl", row(name))
    for name in ("edited", "overlooked"):
        project.write(f"evals/{name}.jsonl", row(name, "a sample"))
    (project.path / "evals/linked.jsonl").symlink_to("../" + project.write("real.jsonl", row("linked")).name)
    (project.scratch / "outside.jsonl").write_text(row("outside"))
    (project.path / "evals/outside.jsonl").symlink_to(project.scratch / "outside.jsonl")
    private = Project(project.scratch / "private")
    private.write("private.jsonl", row("sub/private"))
    private.commit()
    project.git("-c", "protocol.file.allow=always", "submodule", "add", str(private.path), "evals/sub")
    project.write(".gitignore", "ignored.jsonl\n")
    project.write(".gitattributes", "encrypted.jsonl filter=secret\nwindows.jsonl text eol=crlf\n")
    project.git("config", "filter.secret.clean", "base64")
    project.commit()
    project.git("update-index", "--assume-unchanged", "evals/overlooked.jsonl")
    for name in ("untracked", "staged", "edited", "overlooked"):
        project.write(f"evals/{name}.jsonl", row(name))
    project.write("evals/windows.jsonl", row("windows").replace("\n", "\r\n").encode())
    project.git("add", "evals/staged.jsonl")

    comment, page = project.scratch / "comment.md", project.scratch / "page.html"
    result = project.run("--markdown", comment, "--html", page)
    assert result.code == 1, result.text
    for text in (json.dumps(result.report), comment.read_text(), page.read_text()):
        assert [name for name in [*shown, *hidden] if f"the {name} question" in text] == shown
        assert "a private reply" not in text


def test_a_published_input_is_redacted_short_and_inert_and_a_large_suite_shows_its_failures(project):
    hostile = "@octocat `x` <img src=x> [a](http://a.example)\n# title \x1b[2J ann@example.org " + "long " * 5000
    project.suite([])
    project.write(
        "evals/cases.jsonl", "".join([*(row(f"c{at}", f"yes {at}") for at in range(1100)), row("z", hostile)])
    )
    project.write("app.py", "def answer(text):\n    return text")
    project.commit()
    for number in (1, 2):
        project.run("--shard", f"{number}/2", output=f"{number}.json")
    comment = project.scratch / "comment.md"
    merged = project.run(project.scratch / "1.json", project.scratch / "2.json", "--markdown", comment, command="merge")
    assert sum("input" in case for case in merged.report["cases"]) == 1000
    assert len(merged.case("z")["input"]) == 300
    tokens = [child for token in MarkdownIt().parse(comment.read_text()) for child in token.children or ()]
    (given,) = [token for token in tokens if "octocat" in token.content]
    assert given.type == "code_inline"
    assert given.content.startswith("@octocat `x` <img src=x> [a](http://a.example) # title  [2J [EMAIL_")
