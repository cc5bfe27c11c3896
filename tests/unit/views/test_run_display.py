from kubeloop.envtest import StepUpdate
from trainop.views.console import PlainConsole
from trainop.views.run_display import RunDisplay


def test_a_log_gets_each_step_of_the_start_up_once(capsys):
    display = RunDisplay(PlainConsole())
    updates = [StepUpdate("Downloading", f"{done} of 9 MB") for done in (1, 2)]

    for step in [*updates, "Starting: etcd", "Starting: etcd"]:
        display.progress(step)
        display.refresh()

    assert updates[1] == "Downloading: 2 of 9 MB"
    assert capsys.readouterr().out.splitlines() == ["Downloading", "Starting: etcd"]
