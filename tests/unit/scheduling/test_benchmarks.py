"""The benchmarks still run, and do the work that they claim to measure."""

from tests.bench import autoscaler_simulation as simulation
from tests.bench import autoscaler_speed as speed


async def test_the_timed_rounds_grow_an_idle_cluster_and_shrink_a_full_one():
    *_, grown = await speed.one_round(*speed.make_scene(40, 10, crowded=False))
    *_, shrunk = await speed.one_round(*speed.make_scene(40, 10, crowded=True))
    assert grown == int(40 * 8 * 0.97) - 10 * 2
    assert shrunk < 0


def test_in_a_simulated_day_the_autoscaler_uses_more_gpus_and_keeps_waits_short():
    least, most, autoscaled = (
        simulation.Simulation(simulation.workload(seed=1), size).run()
        for size in simulation.POLICIES.values()
    )

    def waited(run):
        return sum(job.started - job.arrives for job in run.jobs)

    assert autoscaled.useful > least.useful
    assert waited(autoscaled) < waited(most)
