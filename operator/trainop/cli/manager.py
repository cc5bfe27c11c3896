"""`python -m operator` with no command: run the controllers until told to stop."""

import asyncio
import json
import logging
from collections.abc import Callable, Sequence, Set
from functools import partial
from importlib.metadata import version

import kubeloop
from kubeloop import Client, ConfigError, LeaderElection, Manager
from trainop.cli.assembly import assemble, chosen_kinds, job_settings
from trainop.cli.flags import Options, parse
from trainop.cli.register import is_served, register
from trainop.crds import placeholders
from trainop.jobs import Kind, Settings
from trainop.jobs.reconcile.status_schemas import StatusSchemas
from trainop.kinds.pytorch import PyTorch
from trainop_api import Job

log = logging.getLogger("trainop")


def main(arguments: Sequence[str]) -> int:
    """Run the operator. Flags, and the files that they name, are checked before it connects."""
    options = parse(arguments)
    kubeloop.configure_logging(options.zap_log_level.upper(), format=options.log_format)
    for flag in options.ignored:
        log.info("Ignored %s, which has no meaning here", flag)
    for flag in options.overridden:
        log.warning("%s takes one value and was given several: the last one is used", flag)
    return kubeloop.run(partial(_serve, options, chosen_kinds(options), job_settings(options)))


async def _serve(
    options: Options, kinds: Sequence[Kind], settings: Settings, stop: asyncio.Event
) -> None:
    async with Client.connect(
        options.kubeconfig or None,
        options.context or None,
        qps=options.kube_api_qps or None,
        burst=options.kube_api_burst or None,
        fair=True,
        user_agent=f"trainop/{version('trainop')}",
    ) as client:
        if options.register_crds:
            await register(client, kinds)
        await _check_crds(client, kinds, options.enable_scheme)
        groups = await _api_groups(client)
        _warn_if_kueue_would_exit(groups, kinds)
        manager = Manager(
            client,
            namespaces=options.namespaces,
            election=LeaderElection(name=options.lease_name) if options.leader_elect else None,
            metrics_address=options.metrics_bind_address,
            health_address=options.health_probe_bind_address,
            untrack_cached_objects=True,  # Else a collection takes 100 ms with 10,000 pods.
        )
        schemas = StatusSchemas(client)
        await schemas.read(*(kind.model for kind in kinds))
        if "security.openshift.io" in groups:
            kinds = [kind.on_openshift() if isinstance(kind, PyTorch) else kind for kind in kinds]
        add = assemble(manager, options, settings, schemas)

        async def announce(kind: Kind) -> None:
            where = ", ".join(options.namespaces) or "all namespaces"
            log.info("Serving %s in %s", kind.name, where)

        def serve(kind: Kind) -> None:
            add(kind)
            manager.task(partial(announce, kind), leader_only=False)

        for kind in kinds:
            _when_all_served(manager, kind.model.versions(), partial(serve, kind))
        await manager.run(stop)


def _when_all_served(
    manager: Manager, versions: Sequence[type[Job]], setup: Callable[[], None]
) -> None:
    """Call `setup` once the cluster serves every version of a kind.

    A CRD with only one of them is another operator's, and two controllers must not run one job.
    """
    first, *rest = versions
    manager.when_served(first, partial(_when_all_served, manager, rest, setup) if rest else setup)


async def _api_groups(client: Client) -> set[str]:
    """Return the cluster's API groups. One is listed even while its own server is down."""
    return {group["name"] for group in json.loads(await client.request("GET", "/apis"))["groups"]}


def _warn_if_kueue_would_exit(groups: Set[str], kinds: Sequence[Kind]) -> None:
    for kind in kinds if "kueue.x-k8s.io" in groups else ():
        for crd in (each for each in placeholders(kind) if each["spec"]["group"] not in groups):
            log.warning(
                "Kueue exits without the CRD %s beside that of %s: run `python -m operator crd "
                "--enable-scheme=%s --apply`",
                *(crd["metadata"]["name"], kind.name, kind.name),
            )


async def _check_crds(client: Client, kinds: Sequence[Kind], named: Sequence[str]) -> None:
    """Raise `ConfigError` if no kind has its CRD, or if one that was `named` lacks it.

    For a kind of several versions, log a warning instead. Training Operator's arguments name
    MPIJob, and must keep working while its CRD is still that operator's.
    """
    names, missing = {name.lower() for name in named}, []
    for kind in kinds:
        if not await is_served(client, kind.model):
            missing.append(kind)
        elif not names:
            return
    asked = [kind for kind in missing if kind.name.lower() in names]
    needed = [kind for kind in asked if len(kind.model.versions()) == 1]
    if needed or len(missing) == len(kinds):
        raise ConfigError(_no_crd(client, needed or missing, are_named=bool(names)))
    for kind in asked:
        log.warning("%s is not served yet: %s", kind.name, _no_crd(client, [kind], are_named=True))


def _no_crd(client: Client, kinds: Sequence[Kind], *, are_named: bool) -> str:
    which = "".join(f" --enable-scheme={kind.name}" for kind in kinds) if are_named else ""
    how = "--apply" if any(map(placeholders, kinds)) else "| kubectl apply -f -"
    ours = " of ours" * any(len(kind.model.versions()) > 1 for kind in kinds)
    return (
        f"{client.server} has no CRD{ours} for {', '.join(kind.name for kind in kinds)}: "
        f"run `python -m operator crd{which} {how}`, or pass --register-crds"
    )
