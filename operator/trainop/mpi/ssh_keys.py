"""Gives each job that launches over SSH a key pair of its own, in a Secret."""

import asyncio
import re
from collections.abc import Hashable

from kubeloop import AlreadyExists, ApiError, Resource
from trainop.jobs import ResolvedJob
from trainop.jobs.model.labels import SSH_SECRET
from trainop.jobs.reconcile.prerequisite import Prerequisite, lacks_permission, owned_by, refused
from trainop.kinds.mpi.launch import launch_of
from trainop.kinds.mpi.ssh import PRIVATE_KEY, PUBLIC_KEY
from trainop_api import Waiting, WaitingReason

ROLE = "mpi-ssh"
RULES = [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["create"]}]

_BASE64 = re.compile(r"[A-Za-z0-9+/=]{24,}")


class Secret(Resource, plural="secrets"):
    """It has no `data`, so the key is dropped from the API server's reply."""


class SshKeys(Prerequisite):
    def version(self, job: ResolvedJob) -> Hashable | None:
        """Try again in each attempt, in case the Secret was deleted."""
        if not ((launch := launch_of(job)) and launch.over_ssh) or SSH_SECRET in job.annotations:
            return None
        attempt = job.stored.status.attempt
        return (attempt and attempt.number) or 0

    async def create(self, job: ResolvedJob) -> Waiting | None:
        name = (launch := launch_of(job)) and launch.secret
        secret = {
            "metadata": {"name": name, "labels": {"app": job.name}},
            "type": "kubernetes.io/ssh-auth",
            "immutable": True,
            "stringData": await asyncio.to_thread(new_key_pair),
        }
        try:
            await self.client.create(Secret, owned_by(job, secret))
        except AlreadyExists:
            pass
        except ApiError as error:  # None is raised again, since a webhook's may quote the key.
            if not lacks_permission(error):
                return refused(f"the Secret {name}", _BASE64.sub("...", error.message))
            message = (
                f"the operator may not create the Secret with the job's SSH keys in the namespace "
                f"{job.namespace}. Bind the role trainop-{ROLE} to it, or name a Secret of your "
                f"own in the job's annotation {SSH_SECRET}"
            )
            return Waiting(reason=WaitingReason.MISSING_PERMISSION, message=message)
        return None


def new_key_pair() -> dict[str, str]:
    """Return the data of a new Secret, with the sort of key that mpi-operator's images expect."""
    # Imported here, so that an operator with no such job saves the memory.
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP521R1())
    private = key.private_bytes(
        forms.Encoding.PEM, forms.PrivateFormat.TraditionalOpenSSL, forms.NoEncryption()
    )
    public = key.public_key().public_bytes(forms.Encoding.OpenSSH, forms.PublicFormat.OpenSSH)
    return {PRIVATE_KEY: private.decode(), PUBLIC_KEY: f"{public.decode()}\n"}
