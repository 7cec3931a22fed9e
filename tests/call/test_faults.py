"""Which failures are the provider's. The errors are shaped as the real clients raise and print them."""

import pytest

from evalveto.call.faults import classify_log, classify_reply
from tests.support.tickets import cases

APP = """
class OrderError(Exception):
    code = 503
class HTTPException(Exception):
    status_code = 403
class ServerDisconnectedError(Exception):
    pass
class APIError(Exception):
    def __init__(self, message, **fields):
        super().__init__(message)
        vars(self).update(fields)
def aws(code, status=None, message="An error occurred", **more):
    about = {{"ResponseMetadata": {{"HTTPStatusCode": status, "HTTPHeaders": {{"retry-after": "0"}}}}}}
    return APIError(message, response={{"Error": {{"Code": code}}}} | more | (about if status else {{}}))
errors = [{errors}]
def answer(text):
    if error := errors[int(text[1:])]:
        errors[int(text[1:])] = None
        raise error
    return {{"label": "yes"}}
"""
PASSES = None  # on the second try
RAISED = {
    'KeyError("unknown product code 500")': "exception",
    'ValueError("could not convert string to float: HTTP 503 Service Unavailable")': "exception",
    'AssertionError("Too many requests")': "exception",
    'RuntimeError("unknown product code 500")': "exception",
    'RuntimeError("order status 429 is unknown")': "exception",
    'OrderError("delivery service unavailable in this area")': "exception",
    'HTTPException("not your order")': "exception",
    'aws("ValidationException", 400)': "exception",
    'aws("AccessDeniedException", 403)': "refused",
    'APIError("400 INVALID_ARGUMENT. API key not valid.", code=400, response=None)': "refused",
    'aws("InternalServerException", 500)': PASSES,
    'aws("ServiceUnavailableException", 503)': PASSES,
    'aws("ModelErrorException", 424)': PASSES,
    'aws("ModelStreamErrorException", 424)': PASSES,
    'aws("ModelNotReadyException")': PASSES,
    'aws("ModelErrorException", 424, originalStatusCode=400)': "exception",
    'aws("ModelErrorException", 424, "Model produced invalid sequence as part of ToolUse.")': "exception",
    'aws("DependencyFailedException", 424)': "exception",
    'aws("throttlingException")': PASSES,
    'APIError("Sorry.", type="server_error", body={})': PASSES,
    'ServerDisconnectedError("Server disconnected")': PASSES,
    'RuntimeError("the model answered HTTP 502")': PASSES,
}


def test_only_the_providers_errors_are_tried_again(project):
    project.suite(cases(len(RAISED)))
    project.write("app.py", APP.format(errors=", ".join(RAISED)))
    result = project.run()
    attempts = {error: result.attempt(f"c{at}") for at, error in enumerate(RAISED)}
    assert {error: (attempt.get("fault"), attempt["retries"]) for error, attempt in attempts.items()} == {
        error: (fault, int(fault is PASSES)) for error, fault in RAISED.items()
    }


TRACEBACK = 'Traceback (most recent call last):\n  File "app.py", line 3\n    check("HTTP 503")\n'
CAUSED = "\n\nThe above exception was the direct cause of the following exception:\n\n"


@pytest.mark.parametrize(
    ("log", "fault"),
    [
        ("unknown product code 500", "exception"),
        (f"{TRACEBACK}KeyError: 'status 500'", "exception"),
        (f"{TRACEBACK}RuntimeError: no route", "exception"),
        (f"{TRACEBACK}openai.RateLimitError: slow\nretrying\n{TRACEBACK}KeyError: 'label'", "exception"),
        ("got status 429, retrying\nTypeError: Cannot read properties of undefined", "exception"),
        ("APICallError [AI_APICallError]: No.\n  body: 'HTTP 503',\n  statusCode: 400,", "exception"),
        ("status 429", "throttled"),
        ("request failed with status code 503", "unavailable"),
        ("curl: (7) Connection refused", "unavailable"),
        (f"{TRACEBACK}openai.InternalServerError: Error code: 503 - No.{CAUSED}{TRACEBACK}Failed: no", "unavailable"),
        (f"{TRACEBACK}EventStreamError: An error occurred (throttlingException) when calling", "throttled"),
        ("ServiceUnavailableException: No.\n  '$metadata': {\n    httpStatusCode: 503,", "unavailable"),
        ("APICallError [AI_APICallError]: No.\n  statusCode: 429,", "throttled"),
        ("TypeError: terminated\n  [cause]: SocketError: other side closed", "unavailable"),
        ("TypeError: fetch failed\n  [cause]: Error: connect ECONNREFUSED 127.0.0.1:9", "unavailable"),
        ("APIConnectionTimeoutError: Request timed out.\n  status: undefined,", "timeout"),
        ("APIError: Sorry.\n  status: undefined,\n  type: 'server_error'", "unavailable"),
        ("AuthenticationError: 401 No.\n  status: 401,", "refused"),
        ('ApiError: {"error":{"code":400,"message":"API key not valid."}}\n  status: 400', "refused"),
    ],
)
def test_a_commands_log_is_read_from_the_error_that_ended_it(log, fault):
    assert classify_log("it failed", log).fault == fault


@pytest.mark.parametrize(
    ("body", "fault"), [("Internal Server Error", "unavailable"), ('{"detail": "KeyError: 7"}', "exception")]
)
def test_a_services_500_is_its_own_where_it_says_so(body, fault):
    assert classify_reply(500, {}, body).fault == fault
