"""What one namespace can do to the operator: a webhook that hangs, and a quota that is full."""

import asyncio
import base64
import contextlib

from aiohttp import web

from kubeloop import ApiError
from kubeloop.envtest import eventually
from tests.support import jobs

CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"


@contextlib.asynccontextmanager
async def hanging_pod_webhook(control_plane, cluster):
    """Have the creation of any pod in the namespace hang for 30 s, the most that a webhook gets.

    It yields an event that lets all through.
    """
    mended, certificates = asyncio.Event(), control_plane.certificates

    async def review(request):
        asked = (await request.json())["request"]
        if not asked.get("dryRun"):
            await mended.wait()
        verdict = {"uid": asked["uid"], "allowed": not asked.get("dryRun")}
        kind = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
        return web.json_response(kind | {"response": verdict})

    async def is_called():
        pod = {"metadata": {"name": "probe"}, **jobs.role()["template"]}
        try:
            await cluster.call("POST", f"{cluster.core}/pods", pod, dryRun="All")
        except ApiError as error:
            return "denied the request" in error.message

    runner = web.ServerRunner(web.Server(review, handler_cancellation=True), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=certificates.server_context()).start()
    webhook = {
        "name": "hangs.example.com",
        "clientConfig": {
            "url": f"https://127.0.0.1:{runner.addresses[0][1]}/",
            "caBundle": base64.b64encode(certificates.authority.read_bytes()).decode(),
        },
        "rules": [
            {
                "apiGroups": [""],
                "apiVersions": ["v1"],
                "resources": ["pods"],
                "operations": ["CREATE"],
            }
        ],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": cluster.namespace}},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
    }
    body = {"metadata": {"name": cluster.namespace}, "webhooks": [webhook]}
    try:
        await cluster.call("POST", CONFIGURATIONS, body)
        await eventually(is_called)
        yield mended
    finally:
        mended.set()
        await cluster.call("DELETE", f"{CONFIGURATIONS}/{cluster.namespace}")
        await runner.cleanup()


async def limit_pods(cluster, count):
    """Give the namespace a quota. No controller runs here, so its status is set too."""
    quotas, hard = f"{cluster.core}/resourcequotas", {"hard": {"pods": str(count)}}
    await cluster.call("POST", quotas, {"metadata": {"name": "q"}, "spec": hard})
    await cluster.call("PATCH", f"{quotas}/q/status", {"status": hard | {"used": {"pods": "0"}}})


async def waiting_messages(cluster):
    """Return why each job of the namespace waits, which is empty for one that does not say."""
    listed = (await cluster.call("GET", cluster.jobs))["items"]
    return [job.get("status", {}).get("waiting", {}).get("message", "") for job in listed]
