"""What an acceptance pays for."""

from tests.support.asking import Asking

SIZE = 40


def test_after_a_change_that_reached_every_noisy_case_it_pays_for_few(project, model):
    app = Asking(project, model)

    def behaviour(call):
        number = int(call.text[1:])
        wrong = range(8) if call.system == "Label it." else [20]
        return 0.8 if number >= 37 else float(number not in wrong)

    model.behaviour = behaviour
    app.start(size=SIZE)
    assert project.cli("accept").code == 0
    app.app("return json.loads(chat(text, 'Be brief.'))")
    project.commit()
    project.run("--no-baseline")  # so the cache has first replies alone
    result = app.run(command="accept")
    assert (result.code, result.report["regressed"]) == (0, ["c20"])
    assert {f"c{number}" for number in range(8)} <= set(result.report["fixed"])
    assert len(result.calls) <= 1.25 * SIZE
    assert app.run("--fresh", command="accept").calls
