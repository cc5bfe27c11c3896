import json
from datetime import UTC, datetime

import pytest

from kubeloop import ObjectMeta, kinds
from kubeloop._client import codec

POD = kinds.PodSpec(containers=[kinds.Container(name="main")])


def test_only_what_was_given_is_written():
    volume = kinds.Volume(name="tmp", empty_dir=kinds.EmptyDirVolumeSource())
    template = kinds.PodTemplateSpec(
        metadata=ObjectMeta(labels={"a": "b"}),
        spec=POD.model_copy(update={"volumes": [volume], "host_ipc": False}),
    )
    spec = kinds.DeploymentSpec(replicas=0, selector=kinds.LabelSelector(), template=template)

    assert kinds.Deployment(metadata=ObjectMeta(name="web"), spec=spec).to_manifest() == {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "web"},
        "spec": {
            "replicas": 0,
            "selector": {},
            "template": {
                "metadata": {"labels": {"a": "b"}},
                "spec": {
                    "containers": [{"name": "main"}],
                    "hostIPC": False,
                    "volumes": [{"name": "tmp", "emptyDir": {}}],
                },
            },
        },
    }


def test_what_is_absent_or_null_can_be_read_without_a_check():
    assert codec.decode(kinds.Role, b'{"rules": null}').rules == ()
    assert kinds.Pod(spec=POD).status.container_statuses == ()
    assert kinds.Node().spec.taints == ()


def test_a_value_of_a_newer_cluster_decodes():
    pod = {"spec": {"containers": [], "restartPolicy": "Sometimes", "newField": 1}}
    assert codec.try_decode(kinds.Pod, pod).spec.restart_policy == "Sometimes"


def test_a_secret_holds_plain_bytes_and_does_not_print_them():
    secret = kinds.Secret(data={"key": b"\xffhunter2"}, string_data={"other": "hunter2"})
    assert secret.to_wire()["data"] == {"key": "/2h1bnRlcjI="}
    assert codec.decode(kinds.Secret, codec.encode(secret)) == secret
    assert "hunter2" not in repr(secret)


def test_an_events_time_keeps_its_microseconds():
    moment = datetime(2030, 1, 2, tzinfo=UTC)
    event = kinds.Event(involved_object=kinds.ObjectReference(), event_time=moment)
    assert event.to_wire()["eventTime"] == "2030-01-02T00:00:00.000000Z"


def test_a_decoded_part_can_go_into_a_mapping():
    rule = {"from": [{"ipBlock": {"cidr": "10.0.0.0/8", "except": ["10.0.0.0/9"]}}]}
    policy = codec.try_decode(kinds.NetworkPolicy, {"spec": {"ingress": [rule]}})
    assert json.loads(codec.encode({"copy": policy.spec.ingress})) == {"copy": [rule]}


def test_a_misspelt_field_is_an_error():
    with pytest.raises(TypeError, match="did you mean 'image'"):
        kinds.Container(name="main", imag="x")
