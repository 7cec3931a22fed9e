"""Small suites whose app looks its answers up, so that a test says only which cases go wrong."""

RIGHT, WRONG = {"label": "yes"}, {"label": "no"}


def cases(number, **fields):
    return [
        {"id": f"c{at}", "input": f"c{at}", "expected": RIGHT, "checks": ["expected_fields"]} | fields
        for at in range(number)
    ]


def app_that(project, wrong=(), raises=(), other=None):
    """An app that is right but for the given inputs. It logs each call to `calls(project)`."""
    source = f"""
import os
def answer(text, params=None):
    with open({str(project.scratch / "calls.log")!r}, "a") as log:
        log.write(("candidate" if os.getcwd() == {str(project.path.resolve())!r} else "baseline") + " " + text + "\\n")
    if text in {set(raises)!r}:
        raise RuntimeError("no route")
    return {other or {}!r}.get(text, {WRONG!r} if text in {set(wrong)!r} else {RIGHT!r})
"""
    project.write("app.py", source.encode())


def calls(project):
    """The (side, input) of each call since this was last asked."""
    log = project.scratch / "calls.log"
    made = [tuple(line.split(" ", 1)) for line in log.read_text().splitlines()] if log.exists() else []
    log.unlink(missing_ok=True)
    return made


def compared(project, suite_cases, before=None, after=None, *args, **sections):
    """Commit an app, change it, and run the one against the other."""
    project.suite(suite_cases, **sections)
    app_that(project, **before or {})
    project.commit()
    app_that(project, **after or {})
    return project.run("--baseline", "HEAD", *args)
