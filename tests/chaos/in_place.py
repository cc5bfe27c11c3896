"""The script of a job that restarts in place. Its pods have simulated supervisors."""

from tests.chaos.scripts import RULES, Script
from tests.support.in_place_world import COMMAND, IN_PLACE
from trainop.jobs.model.objects import Pod


class InPlaceScript(Script):
    """The same steps and counts as any gang's, but it calls for a new pod only if one was lost."""

    POLICIES = [
        ("OnFailure", IN_PLACE),
        ("OnFailure", IN_PLACE | {"rules": RULES}),
        ("ExitCode", IN_PLACE),
    ]
    CONTAINER = COMMAND

    async def _start(self, pod):
        await self.world.start_supervised(pod)

    def _is_running(self):
        supervisors = [self.world.supervisors[pod.metadata.uid] for pod in self.pods.values()]
        number = self.status.attempt and self.status.attempt.number
        return self.status.ending or (
            super()._is_running()
            and all((each.attempt, each.state) == (number, "running") for each in supervisors)
            and all(each.order.get("hold") for each in supervisors)
        )

    async def _exit(self, name, code, certain=True):
        self.world.exit_command(self.world.children(Pod, self.name)[name], code)
        self.exited.add(name)

    async def _replace(self, name):
        self.restarts += 1
        self.exited.clear()  # Those pods run again.
        if name in self.lost:
            del self.pods[name]
        await self._wait_for_restart()

    def _check_counts(self):
        super()._check_counts()
        assert (self.status.in_place_restarts or 0) == self.restarts, "a restart was not in place"
        assert self.name not in self.world.overlaps, "two attempts overlapped"

    def _is_cleaned_up(self):
        """A failed job's supervisors end its pods, unless they are to be left running."""
        ends_pods = self.state == "Failed" and self.clean != "None"
        pods = self.world.children(Pod, self.name).values()
        return all(pod.finished or not ends_pods for pod in pods) and super()._is_cleaned_up()
