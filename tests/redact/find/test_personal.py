from evalveto.redact.redactor import Redactor
from tests.support.project import public_data
from tests.support.redaction import KINDS, banking_texts, removed_spans


def test_personal_data_is_removed_from_presidio_synth():
    counts = removed_spans(public_data("presidio-synth"))
    for kind in KINDS:
        removed, total = counts[kind]
        assert removed / total >= (0.85 if kind == "PHONE_NUMBER" else 0.99), kind


def test_banking77_stays_as_it_is():
    redactor, texts = Redactor(), banking_texts(public_data("banking77"))
    assert len(texts) == 10_003
    assert len([text for text in texts if redactor.text(text) != text]) <= len(texts) / 1000
