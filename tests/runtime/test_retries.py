import time

import pytest

from raysys.runtime.retries import Transient, retry_after, with_retries


def test_pauses_double_up_to_a_minute_unless_the_server_asks_for_more(monkeypatch):
    pauses, announced, asked = [], [], iter([0, 0, 500, 0, 0])
    monkeypatch.setattr(time, "sleep", pauses.append)

    def attempt():
        raise Transient("busy", next(asked))

    with pytest.raises(Transient, match="busy"):
        with_retries(attempt, 4, 10, lambda _, retry, seconds: announced.append((retry, seconds)))
    assert pauses == pytest.approx([10, 20, 500, 60], rel=0.25)
    assert announced == list(enumerate(pauses, 1))


def test_any_other_error_is_raised_at_once():
    results = iter([1])
    with pytest.raises(ZeroDivisionError):
        with_retries(lambda: next(results) / 0, 3)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "1.5"}, 1.5),
        ({"retry-after": "1", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "0"}, 0),
        ({"retry-after": "nan"}, None),
        ({}, None),
    ],
)
def test_retry_after(headers, seconds):
    assert retry_after(headers) == seconds
