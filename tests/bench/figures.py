"""What a measurement yields, and how contenders take turns."""

from dataclasses import dataclass, field
from statistics import median


@dataclass
class Figure:
    """It meets its target if it is at most `limit`. The README repeats a `headline`."""

    name: str
    value: float | None
    unit: str
    limit: float | None = None
    remark: str = ""
    samples: dict[str, list[float]] = field(default_factory=dict)
    headline: bool = False


@dataclass(frozen=True)
class Scale:
    runs: int
    shrink: int = 1

    def __call__(self, count):
        return max(2, count // self.shrink)

    def races(self, times):
        """A short run may or may not meet a garbage collection of the API server, so take many."""
        return 4 * self.runs - 3 if times == 1 else (self.runs + 1) // 2


async def race(runs, **contenders):
    """Return each contender's results. They take turns at going first."""
    results, order = {name: [] for name in contenders}, list(contenders)
    for run in range(runs):
        first = run % len(order)
        for name in (*order[first:], *order[:first]):
            results[name].append(await contenders[name]())
    return results


def ratio(name, seconds, limit, of="operator", headline=False):
    ours, bare = median(seconds[of]), median(seconds["floor"])
    remark = f"{ours * 1000:,.0f} ms against {bare * 1000:,.0f} ms"
    return Figure(name, ours / bare, "x floor", limit, remark, seconds, headline)
