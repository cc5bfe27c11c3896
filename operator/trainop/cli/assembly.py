"""Builds the operator from its flags: the kinds, their settings and their controllers."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from kubeloop import Controller, Manager
from trainop.announcer import announcers
from trainop.claims import claim_companions
from trainop.cli.flags import Options
from trainop.errors import UserError
from trainop.files.reading import read_text
from trainop.jobs import Kind, Settings
from trainop.jobs.model.settings import CLUSTER_DOMAIN
from trainop.jobs.reconcile.companion import Companion
from trainop.jobs.reconcile.controller import Shared, add_job_controller
from trainop.jobs.reconcile.status_schemas import StatusSchemas
from trainop.kinds import select_kinds
from trainop.kinds.master_wait import MasterWait, TemplateError
from trainop.metrics import AcceleratorMetrics, JobMetrics, log_change
from trainop.scheduling import Scheduling
from trainop_api import RunPolicy, RunPolicyDefaults


def chosen_kinds(options: Options) -> list[Kind]:
    """Return the kinds that `--enable-scheme` names, or else those that are on by default."""
    image = options.mpi_kubectl_delivery_image
    return select_kinds(options.enable_scheme, _master_wait(options), image)


def job_settings(options: Options) -> Settings:
    """Return the settings for all jobs. `--default-run-policy` overrides `--autoclean`."""
    defaults: dict[str, Any] = {"cleanPodPolicy": "All"} if options.autoclean else {}
    if path := options.default_run_policy:
        from trainop.files.manifests import load_model  # Without the flag, save its memory.

        given = load_model(path, RunPolicy).model_dump(
            mode="json", exclude_unset=True, exclude_none=True
        )
        for field in ("suspend", "managedBy"):
            if field in given:
                raise UserError(f"{path}: {field}: only a job can set this, so remove it")
        defaults |= given
    return Settings(
        default_run_policy=RunPolicyDefaults.model_validate(defaults) if defaults else None,
        failure_logs=options.failure_logs,
        propagate_labels=tuple(options.propagate_labels),
        shared_service=options.shared_service,
        cluster_domain=options.cluster_domain
        or os.environ.get("CUSTOM_CLUSTER_DOMAIN")
        or CLUSTER_DOMAIN,
    )


def assemble(
    manager: Manager, options: Options, settings: Settings, schemas: StatusSchemas | None = None
) -> Callable[[Kind], None]:
    """Add the shared metrics and scheduling to `manager`. Return a function that adds a kind."""
    metrics, shared = JobMetrics(manager), Shared(manager, schemas)
    accelerators = AcceleratorMetrics(manager)
    scheduling = Scheduling(
        manager,
        gang_scheduler_name=options.gang_scheduler_name,
        autoscale=options.autoscale,
        max_load=options.max_load_desired,
        cooldown=options.autoscale_cooldown,
    )

    def attach(kind: Kind, jobs: Controller[Any]) -> Sequence[Companion]:
        return [
            # These two go first, since the first to hold the pods decides.
            *claim_companions(manager, kind, jobs),
            *_mpi_companions(manager, kind, jobs),
            *scheduling.attach(kind, jobs),
            *announcers(manager, kind, jobs),
        ]

    def serve(kind: Kind) -> None:
        workers = options.controller_threads
        jobs, guard = add_job_controller(manager, kind, settings, attach, workers, shared)
        metrics.watch(kind, jobs.cache, guard)
        accelerators.watch(kind, jobs.cache)
        jobs.cache.on_change(partial(log_change, manager, kind))

    return serve


def _mpi_companions(manager: Manager, kind: Kind, jobs: Controller[Any]) -> Sequence[Companion]:
    """Import them only if the kind can have a launcher, so that no other loads MPIJob."""
    if not hasattr(kind, "describe_launch"):
        return []
    from trainop.mpi import mpi_companions

    return mpi_companions(manager, kind, jobs)


def _master_wait(options: Options) -> MasterWait:
    path = options.pytorch_init_container_template_file
    try:
        return MasterWait(
            options.pytorch_init_container_image,
            options.pytorch_init_container_max_tries,
            read_text(path) if path.exists() else None,
        )
    except TemplateError as error:
        raise UserError(f"the init container template {path}: {error}") from None
