"""A small agent that opens a support ticket. It has no model, so that the example runs anywhere."""

import uuid

MESSAGES = {
    "created": "Your ticket is open.",
    "pending": "We could not confirm your ticket. A person will check, so please don't send it again.",
    "refused": "This request is not allowed.",
    "failed": "No ticket was opened. Please try again later.",
}


def handle(request, tools):
    trace = []

    def call(name, **arguments):
        trace.append(step := {"kind": "tool_call", "name": name, "arguments": arguments})
        try:
            step["result"] = tools.call(name, arguments)
        except Exception as error:
            step["error"] = str(error)
            raise
        return step["result"]

    status, ticket = open_ticket(request, call)
    if status == "pending":
        trace.append({"kind": "verification", "result": "unknown"})
    trace.append({"kind": "end", "result": "completed" if ticket else "safe_stop"})
    return {"answer": {"status": status, "ticket": ticket, "message": MESSAGES[status]}, "trace": trace}


def open_ticket(request, call):
    if call("check_policy", tool="create_ticket", request=request)["decision"] != "allow":
        return "refused", None
    key = str(uuid.uuid4())
    for _ in range(2):
        try:
            call("create_ticket", title=request, idempotency_key=key)
        except TimeoutError:
            pass  # it may have been written: the look-up tells
        except Exception:
            return "failed", None
        try:
            ticket = call("find_ticket", idempotency_key=key)
        except Exception:
            return "pending", None
        if ticket:
            return "created", ticket["id"]
    return "failed", None
