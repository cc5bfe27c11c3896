"""The simulated supervisor, on which the planner's tests rest, does what the real one does."""

import json
import signal
from random import Random

import pytest

from tests.support.simulated_supervisor import SimulatedSupervisor
from tests.support.supervisor import UID

SCRIPT = "trap 'exit 3' USR1; trap 'exit 0' USR2; echo ran $TRAINOP_ATTEMPT.; sleep 600 & wait"
SIGNALS = {3: signal.SIGUSR1, 0: signal.SIGUSR2}


async def catch_up(pod, simulated):
    await pod.reports_that(**simulated.facts())
    if simulated.state == "running":
        await pod.prints(f"ran {simulated.attempt}.")


@pytest.mark.parametrize("seed", range(6))
async def test_both_report_and_end_alike_under_random_orders_and_exits(pod, seed):
    random, simulated = Random(seed), SimulatedSupervisor(UID)
    order = {"attempt": 0, "state": random.choice(["run", "stop"]), "hold": True}
    await pod.start(["sh", "-c", SCRIPT], **order)
    simulated.follow(json.dumps(order))
    await catch_up(pod, simulated)
    for step in range(12):
        if simulated.state == "running" and random.random() < 0.4:
            code = random.choice([3, 3, 0]) if step > 6 else 3
            pod.process.send_signal(SIGNALS[code])
            simulated.exit(code)
        else:
            stops = order["state"] == "run" and random.random() < 0.5
            order = {
                "attempt": order["attempt"] + (not stops) * random.choice([1, 1, 2]),
                "state": "stop" if stops else random.choice(["run", "run", "stop"]),
                "hold": True,
            }
            pod.order(**order)
            simulated.follow(json.dumps(order))
        if simulated.container_exit is not None:
            await pod.exit_code()
            break
        await catch_up(pod, simulated)
    order |= {"state": "stop", "hold": False}
    pod.order(**order)
    simulated.follow(json.dumps(order))

    assert await pod.exit_code() == simulated.container_exit
    assert pod.stdout.decode().splitlines() == [f"ran {each}." for each in simulated.started]
