
def answer(text, history=()):
    if text == "Crash.":
        raise RuntimeError("out of order")
    said = "No." if text in [] else f"Gladly, after {len(history)} messages."
    return {"said": said, "model": "desk-1", "usage": {"input_tokens": 9, "output_tokens": 4}}
