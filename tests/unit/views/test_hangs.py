"""`describe` groups the ranks of a hung job by their stacks, and shows how its time was spent."""

import re
from datetime import timedelta

from tests.support.reports import NOW, drawn, incident, job, pod
from trainop.jobs.diagnosis.supervisor_lines import stacks_of
from trainop.ui.job_page import job_page
from trainop.ui.rendering import render
from trainop.views.report import report

TORCH = "/usr/lib/python3.11/site-packages/torch/distributed/distributed_c10d.py"
WAITS = [(TORCH, 2806, "all_reduce"), ("/code/train.py", 40, "step")]
LOADS = [("/code/data.py", 7, "read"), ("/code/train.py", 31, "step")]


def printed(frames, rank=None, attempt=0):
    who = "" if rank is None else f" (rank {rank})"
    return (
        f"[trainop] stack of process 7{who}, attempt {attempt}\n"
        'Thread 0x01 (most recent call first):\n  File "/code/pin.py", line 1 in pin\n\n'
        "Current thread 0x02 (most recent call first):\n"
        + "".join(f'  File "{file}", line {line} in {name}\n' for file, line, name in frames)
    )


def described(*logs):
    names = ["master-0", *(f"worker-{index}" for index in range(len(logs) - 1))]
    stacks = {f"j-{name}": stacks_of(log, 0) for name, log in zip(names, logs, strict=True)}
    hung = job(len(logs) - 1, history=[incident(1, 5, "Hang")])
    return report(hung, [pod(name) for name in names], stacks=stacks)


def test_the_odd_one_out_comes_first():
    hung = described(*(printed(LOADS if rank == 2 else WAITS, rank) for rank in range(4)), "")
    lines = [line.rstrip() for line in drawn(hung).splitlines()]
    start = lines.index("Where it hung  the odd one out first; no stack from 1 pod")
    assert lines[start + 1 : start + 3] == [
        "rank 2       read (data.py:7)",
        "ranks 0-1,3  step (train.py:40), in all_reduce",
    ]


def test_of_two_ranks_it_is_the_one_that_is_not_inside_a_library():
    hung = described(printed(WAITS, 0), printed(LOADS, 1))
    assert [(group.ranks, group.pods) for group in hung.hang] == [
        ([1], ["j-worker-0"]),
        ([0], ["j-master-0"]),
    ]


def test_launchers_data_loaders_and_other_attempts_are_left_out():
    log = printed(WAITS, 0) + printed(WAITS, 1) + printed(LOADS) + printed(LOADS, 0, attempt=3)
    assert [group.ranks for group in described(log, printed(WAITS, 2)).hang] == [[0, 1, 2]]


def test_a_kind_that_sets_no_rank_gets_its_pods_ranks():
    assert [g.ranks for g in described(printed(WAITS), printed(LOADS)).hang] == [[1], [0]]


def test_many_groups_fit_a_screen_and_their_text_stays_text():
    logs = [printed([("[red]\x1b]0;x.py", rank, "f")], rank) for rank in range(60)]
    screen = drawn(described(*logs), fit=True)
    assert len(screen.splitlines()) < 24
    assert r"rank 0   f ([red]\x1b]0;x.py:0)" in screen


def test_goodput_counts_the_present_activity_up_to_now():
    goodput = {"startingSeconds": 40, "stalledSeconds": 900, "trainingSeconds": 8000}
    goodput |= {"activity": "Training", "since": NOW - timedelta(seconds=100)}
    fallback = {"reason": "NoCommand", "message": "The Worker template has no command"}
    screen = drawn(report(job(goodput=goodput, inPlaceFallback=fallback), []))
    assert "Goodput  89%: 2h15m training, 40s starting, 15m0s stalled" in screen
    assert "InPlace  Restarts recreate all pods. The Worker template has no command" in screen


def test_the_web_page_shows_the_same_groups_as_text():
    odd = [("/code/data.py", 7, "<lambda>")]
    hung = described(printed(WAITS, 0), printed(WAITS, 1), printed(odd, 2))
    frame = {"server": "", "scope": "", "outage": None, "forbidden": [], "errors": {}}

    html = render("job.html", page=job_page(job(), hung, None, NOW), now=NOW, **frame)

    section = html.partition('<section id="hang">')[2].partition("</section>")[0]
    assert re.findall("<summary>(.*)</summary>", section) == ["Rank 2", "Ranks 0-1"]
    assert "&lt;lambda&gt; (/code/data.py:7)" in section
