"""What the tests of a leak all ask."""

import json

from evalveto.redact.redactor import Redactor

KEY = "Xk9mQ2" + "vLp7Rt4x"


def check_caught(text, secret=KEY):
    """It is hidden and fails `no_sensitive_data`, as an answer or as a field of one."""
    for answer in (text, f"Sure.\n\n{text}\n\nAnything else?", {"reply": text}):
        assert secret not in json.dumps(Redactor().value(answer))
        assert Redactor().kinds_in(answer), answer
