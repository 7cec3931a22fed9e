
def grade(question):
    return {"score": 2, "reason": "Polite."} if "Gladly" in question["output"] else {"score": 0, "reason": "Curt."}
