"""`Blueprint`, the name under which release 0.1.0 exports `ResolvedJob`."""

from typing import TYPE_CHECKING

from trainop.jobs.model.kind import J, Kind, ResolvedJob
from trainop.jobs.model.resolve import resolve_with
from trainop_api import RunPolicyDefaults

if TYPE_CHECKING:  # A kind that annotates its methods with this name must still match `Kind`.
    Blueprint = ResolvedJob
else:

    class _AnyResolvedJob(type):
        def __instancecheck__(cls, instance: object) -> bool:
            return issubclass(type(instance), ResolvedJob if cls is Blueprint else cls)

    class Blueprint(ResolvedJob[J], metaclass=_AnyResolvedJob):
        """A `ResolvedJob` that resolves itself. New code calls `resolve_job`."""

        def __init__(
            self,
            kind: Kind[J],
            stored: J,
            defaults: RunPolicyDefaults | None = None,
            found_shared: bool | None = None,
        ) -> None:
            vars(self).update(vars(resolve_with(kind, stored, defaults, found_shared)))
