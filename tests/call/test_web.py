import pytest

from evalveto.call.web import _proxy


@pytest.mark.parametrize(
    ("host", "environ", "expected"),
    [
        pytest.param("a.example", {"HTTPS_PROXY": "p:1"}, "http://p:1", id="without a scheme"),
        pytest.param("a.example", {"https_proxy": "http://p", "HTTPS_PROXY": "q"}, "http://p", id="lower case wins"),
        pytest.param("a.example", {"https_proxy": "", "HTTPS_PROXY": "q"}, None, id="emptied"),
        pytest.param("a.example", {"ALL_PROXY": "http://p", "HTTP_PROXY": "q"}, "http://p", id="for all"),
        pytest.param("a.example", {"HTTPS_PROXY": "p", "NO_PROXY": "b, .example"}, None, id="exempt"),
        pytest.param("localhost", {"HTTPS_PROXY": "p"}, None, id="loopback"),
        pytest.param("a.example", {}, None, id="only the process has one"),
    ],
)
def test_the_proxy_is_the_one_that_the_session_names(monkeypatch, host, environ, expected):
    monkeypatch.setenv("HTTPS_PROXY", "http://of-the-process")
    assert _proxy("https", host, environ) == expected
