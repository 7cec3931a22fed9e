
def sort(text):
    return {"category": "billing" if "invoice" in text else "other", "urgent": "now" in text}
