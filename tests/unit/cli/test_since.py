import pytest

from trainop.cli import logs, parsing
from trainop.views import rank_log


@pytest.mark.parametrize(
    ("text", "seconds"), [("30s", 30), ("1h30m", 5400), ("1.5m", 90), ("100ms", 1), ("0", 0)]
)
def test_a_duration_is_rounded_up_to_seconds(text, seconds):
    assert parsing.seconds(text) == seconds


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        *((each, "not a duration such as 30s") for each in ("", "5", "soon", "5 m", "1..2s")),
        ("-5m", "negative"),
        ("9999999h", "too long"),
    ],
)
def test_a_bad_duration_is_refused_before_connecting(text, problem, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        logs.main(["job", f"--since={text}", f"--kubeconfig={tmp_path / 'absent'}"])
    assert f"--since: {text!r} is {problem}" in capsys.readouterr().err


def test_a_log_that_is_opened_later_begins_at_the_same_moment(monkeypatch):
    monkeypatch.setattr(rank_log, "monotonic", iter([100, 100.2, 160.7]).__next__)
    since = rank_log.Since(30)
    assert [since.seconds, since.seconds] == [30, 90]
