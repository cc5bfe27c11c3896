"""What is kept of an error that is too large, and that no text breaks the limits."""

import random

import pytest

from tests.support.logs import HEADER, LOST, raised, rank, steps, torchrun_failed
from trainop.jobs.diagnosis import summarise_log

LOG_BYTES = 256 * 1024


def test_a_short_traceback_is_kept_without_its_prefixes_and_markers():
    text = raised("ValueError: two\nlines")
    kept = summarise_log(rank(3, text) + torchrun_failed(1)).traceback
    assert kept.splitlines() == [line for line in text.splitlines() if "^" not in line]


def test_a_deep_traceback_keeps_its_innermost_frames_whole():
    frames = [f'  File "model.py", line {line}, in forward\n    call()\n' for line in range(3000)]
    text = f"{HEADER}{''.join(frames)}RecursionError: too deep"
    kept = summarise_log(text).traceback
    assert text.endswith(f"\n{kept}")
    assert kept.startswith("  File")
    assert 800 < len(kept) <= 900


@pytest.mark.parametrize("rest", ["é" * 100_000, "\nmissing key" * 10_000], ids=["long", "tall"])
def test_a_huge_message_keeps_its_start_and_the_frame_that_raised_it(rest):
    summary = summarise_log(raised(f"RuntimeError: bad state{rest}") + torchrun_failed(1))
    assert summary.headline.startswith("RuntimeError: bad state")
    assert "in fit\n    loss = step(batch)\nRuntimeError: bad state" in summary.traceback
    assert_within_limits(summary)


def test_a_headline_goes_on_when_the_first_line_says_nothing():
    assert summarise_log(raised("TypeError: \n  no len")).headline == "TypeError: no len"


def test_any_mixture_of_pieces_of_logs_stays_within_the_limits():
    chance = random.Random(0)
    pieces = [raised(LOST), rank(1, raised("ValueError: " + "🔥" * 400)), torchrun_failed(-9, 1)]
    pieces += [
        steps(2),
        "\r",
        "\n",
        "\x1b[",
        "\x00",
        "\ud800",
        "\u2028",
        "  what():  ",
        "Original ",
    ]
    pieces += [
        f"  +-+{'-' * 16} 1 ",
        "    | ",
        "exited on signal 99",
        "exits with return code = -0",
    ]
    pieces += ["During handling of the above exception, another exception occurred:\n"]
    found = 0
    for _ in range(1000):
        chosen = chance.choices(pieces, k=chance.randrange(12))
        text = "".join(each[chance.choice([0, chance.randrange(len(each))]) :] for each in chosen)
        summary = summarise_log(text)
        assert_within_limits(summary)
        found += summary.traceback is not None
    assert found > 100


@pytest.mark.parametrize(
    "unit",
    ["a", "a.", " ", "\n", "\r", "\x1b[", "[rank0]: ", 'File "', "AError", "1", "step ", HEADER],
    ids=repr,
)
def test_a_log_that_repeats_one_thing_does_not_hide_the_exception_after_it(unit):
    """A pattern that backtracked without bound would not get through these."""
    for block in (unit, unit * (1900 // len(unit)) + "\n"):
        text = block * (LOG_BYTES // len(block)) + "\n" + rank(0, raised("ValueError: last"))
        assert summarise_log(text).headline == "ValueError: last"


def assert_within_limits(summary):
    assert (summary.traceback is None) == (summary.headline is None) == (summary.category is None)
    assert summary.signal is None or 1 <= summary.signal <= 64
    if summary.traceback is not None:
        assert 0 < len(summary.traceback.encode()) <= 900
        assert 0 < len(summary.headline) <= 200
        assert len(summary.headline.splitlines()) == 1
