import json

import pytest
import yaml

import kubeloop
from kubeloop import Resource
from kubeloop.envtest import ControlPlane, EnvtestError, eventually
from kubeloop.envtest.crd_files import manifests_of
from kubeloop.kinds import ConfigMap, Namespace
from tests.support.widgets import Gadget, Widget, named


class Filed(Resource, group="files.example.com", plural="fileds"):
    pass


async def test_a_folder_and_what_kubectl_exported_are_installed(control_plane, client, tmp_path):
    (tmp_path / "filed.json").write_text(json.dumps(kubeloop.crd(Filed)))
    (tmp_path / "kustomization.yaml").write_text("resources: [filed.json]")
    (tmp_path / "README.md").write_text("{")
    await control_plane.install_crds(tmp_path)
    assert await client.list(Filed) == []

    selector = "--field-selector=metadata.name=fileds.files.example.com"
    exported = await control_plane.kubectl(
        "get", "crd", selector, "-oyaml", "--show-managed-fields"
    )
    (tmp_path / "all.yaml").write_text(exported.stdout)
    await control_plane.install_crds(str(tmp_path / "all.yaml"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_however_it_was_saved(encoding, tmp_path):
    crds = [kubeloop.crd(Widget), kubeloop.crd(Gadget)]
    text = f"# é\n---\n{yaml.safe_dump_all([crds[0], None, crds[1]])}"
    (tmp_path / "crds").write_text(text, encoding=encoding, newline="\r\n")
    assert manifests_of([tmp_path / "crds"]) == crds


def test_an_equals_sign_and_a_date_stay_text(tmp_path):
    text = "kind: CustomResourceDefinition\nmetadata: {name: a}\nenum:\n- =\n- 2030-01-01\n"
    (tmp_path / "crd.yaml").write_text(text)
    assert manifests_of([tmp_path])[0]["enum"] == ["=", "2030-01-01"]


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, "No such file"), ("{", "is not valid YAML"), ("kind: Pod", "holds no CustomResource")],
)
def test_a_bad_path_is_named(text, message, tmp_path):
    if text:
        (tmp_path / "crd.yaml").write_text(text)
    with pytest.raises(EnvtestError, match=f"crd.yaml.*{message}"):
        manifests_of([tmp_path / "crd.yaml"])


async def test_the_garbage_collector_knows_a_new_kind_and_namespaces_end():
    async with ControlPlane(garbage_collector=True) as control_plane:
        client = control_plane.client
        await control_plane.install_crds(Widget)
        await client.create(Namespace, named("doomed"))
        await client.create(Widget, named("inside"), "doomed")
        await client.delete(Namespace, "doomed")
        owner = await client.create(Widget, named("owner"))
        child = {"metadata": {"name": "child", "ownerReferences": [owner.owner_reference()]}}
        await client.create(ConfigMap, child)
        await client.delete(Widget, "owner")

        async def all_are_gone():
            assert not await client.list(ConfigMap, "default")
            return not await client.list(Namespace, fields={"metadata.name": "doomed"})

        await eventually(all_are_gone)
