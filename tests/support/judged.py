"""A suite with a judged check."""

import pytest

RUBRIC = "# Faithful\n\nIs the answer faithful to\nthe input?\n\n- **2**: yes\n- **1**: nearly\n- **0**: no\n"


@pytest.fixture
def judged(project, model_server):
    """Writes a suite in which the stand-in judges each answer, by case id, with the rubric `faithful`."""

    def write(answers, provider="openai", judge=None, case=None, **sections):
        section = model_server.section(provider, rubric="faithful.md") if provider else {"rubric": "faithful.md"}
        section = {key: value for key, value in (section | (judge or {})).items() if value is not None}
        project.write("evals/faithful.md", RUBRIC)
        project.answers({f"about {name}": answer for name, answer in answers.items()})
        cases = [{"id": name, "input": f"about {name}", "checks": ["faithful"]} | (case or {}) for name in answers]
        project.suite(cases, judge=section, **sections)
        return project

    project.env |= model_server.env
    return write
