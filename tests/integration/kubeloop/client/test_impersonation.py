import json

import pytest

from kubeloop import Forbidden, ObjectMeta, kinds
from kubeloop.envtest import eventually
from tests.support.widgets import ConfigMap, Widget, named


async def who_am_i(client):
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    return json.loads(await client.request("POST", path, body={}))["status"]["userInfo"]


async def test_the_server_sees_the_other_user_and_the_first_client_is_unchanged(client):
    other = client.impersonate("zoë", groups=["a b"], uid="7", extra={"x.io/scope": ["r", "w"]})
    assert await who_am_i(other) == {
        "username": "zoë",
        "uid": "7",
        "groups": ["a b", "system:authenticated"],
        "extra": {"x.io/scope": ["r", "w"]},
    }
    assert (await who_am_i(client))["username"] == "admin"


@pytest.mark.parametrize(
    "arguments",
    [{"user": ""}, {"user": " "}, {"user": "a\r\nX: y"}, {"user": "a", "groups": [" admins"]}],
)
def test_a_name_that_would_not_arrive_as_it_is_is_refused(arguments, client):
    with pytest.raises(ValueError, match="cannot be impersonated"):
        client.impersonate(**arguments)


def test_one_string_is_no_list_of_groups(client):
    with pytest.raises(TypeError, match="list of strings"):
        client.impersonate("a", groups="admins")


async def test_a_reconcile_has_the_tenants_permissions_and_sees_its_writes(
    manager, proxy, client, namespace
):
    tenant, meta = manager.client.impersonate("tenant"), ObjectMeta(name="tenant")
    rule = kinds.PolicyRule(api_groups=[""], resources=["configmaps"], verbs=["create"])
    binding = kinds.RoleBinding(
        metadata=meta,
        role_ref=kinds.RoleRef(api_group="", kind="Role", name="tenant"),
        subjects=[kinds.Subject(kind="User", name="tenant")],
    )
    await client.create(kinds.Role, kinds.Role(metadata=meta, rules=[rule]), namespace)
    await client.create(kinds.RoleBinding, binding, namespace)
    widgets, maps, seen = manager.controller(Widget), manager.cache(ConfigMap), []

    @widgets.reconciler
    async def reconcile(widget):
        if seen or maps.all():
            seen.append(len(maps.all()))
            return
        await tenant.create(ConfigMap, named("a"), namespace)
        seen.append(0)
        widgets.enqueue(widget.key)

    proxy.watch_lag = 0.2
    await client.create(Widget, named("a"), namespace)
    async with manager.running():
        await eventually(lambda: seen == [0, 1])
    with pytest.raises(Forbidden, match='User "tenant" cannot get'):
        await tenant.get(ConfigMap, "a", namespace)
