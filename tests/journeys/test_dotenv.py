"""An app may load a `.env` by itself, without the suite naming it."""

from tests.support.tickets import cases

FILES = {".env": "quiet-Harbour-4471", ".env.local": "tangerine-Walrus-91", "shop/.env": "amber-Falcon-2208"}


def test_secrets_in_undeclared_files_are_hidden_and_not_handed_to_the_app(project):
    for name, secret in FILES.items():
        project.write(name, f"DB_PASSWORD={secret}\nDATABASE_URL=postgres://app:password@db/shop\n")
    project.write(".env.example", "DB_PASSWORD=reset\n")
    project.write(".env.enc", b"\xff\xfe\x00\xd8")
    project.write("tools/.env/pyvenv.cfg", "")
    said = f"reset your password: {' '.join(FILES.values())}"
    project.write("app.py", f"import os\ndef answer(text):\n    return [{said!r}, os.getenv('DB_PASSWORD')]\n")
    project.suite(cases(1), report={"include_raw_outputs": True})
    said, given = project.run().attempt("c0")["output"]
    assert (said, given) == ("reset your password: [SECRET_1] [SECRET_2] [SECRET_3]", None)
