"""Declaring and constructing models."""

import dataclasses
import json
import keyword
import types

import pytest
from kubernetes_asyncio.client import models as generated
from pydantic import Field, create_model, model_validator

from kubeloop import Client, Manager, Model, ObjectMeta, Resource, ResourceType, compact, crd
from kubeloop._client import codec
from kubeloop._client.prefilter import prefilter_for
from tests.support.widgets import Gadget, Widget, WidgetSpec


@compact
class Address:
    pod_ip: str = ""


class NetworkSpec(Model):
    cluster_ip: str = ""
    addresses: tuple[Address, ...] = ()


class Network(Resource, group="test.example.com", plural="networks"):
    spec: NetworkSpec = NetworkSpec()


class TestSpellings:
    def test_every_field_of_the_built_in_kinds_is_read_by_its_snake_case_name(self):
        pairs = {
            (name.lstrip("_"), key)
            for model in vars(generated).values()
            for name, key in getattr(model, "attribute_map", {}).items()
        }
        pairs = {(f"{name}_" if keyword.iskeyword(name) else name, key) for name, key in pairs}
        irregular = sorted(
            (name, key) for name, key in pairs if not key[1:].islower() or "-" in key
        )
        irregular.append(("from_", "from"))
        fields = {name: (str, "") for name, _ in irregular if not hasattr(Model, name)}
        model = create_model("Every", __base__=Model, **fields)
        unread = [
            key
            for name, key in irregular
            if name in fields and getattr(model.model_validate({key: "set"}), name) != "set"
        ]
        assert len(fields) > 500
        assert unread == []

    @pytest.mark.parametrize("ip", ["IP", "Ip"])
    def test_both_spellings_are_decoded_and_the_stored_one_is_written(self, ip):
        spec = {f"cluster{ip}": "None", "addresses": [{f"pod{ip}": "10.0.0.1"}]}
        network = codec.decode(Network, json.dumps({"spec": spec}).encode())
        assert network.spec.to_wire() == {"clusterIp": "None", "addresses": [{"podIp": "10.0.0.1"}]}

    def test_a_crd_keeps_its_field_names(self):
        (version,) = crd(Network)["spec"]["versions"]
        spec = version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
        assert list(spec) == ["clusterIp", "addresses"]
        assert list(spec["addresses"]["items"]["properties"]) == ["podIp"]

    def test_an_explicit_alias_is_read_and_written(self):
        class ServiceSpec(Model):
            cluster_ip: str = Field("", alias="clusterIP")

        assert ServiceSpec.model_validate({"clusterIP": "a"}).to_wire() == {"clusterIP": "a"}

    def test_unread_fields_are_still_dropped_before_pydantic_sees_them(self):
        Network.model_rebuild()
        prefilter = prefilter_for(Network.__pydantic_core_schema__)
        assert prefilter(b'{"spec":{"clusterIP":"a","junk":1}}') == b'{"spec":{"clusterIP":"a"}}'


class TestConstructors:
    @pytest.mark.parametrize(
        ("build", "message"),
        [
            (lambda: WidgetSpec(sise=2), "WidgetSpec has no field 'sise': did you mean 'size'"),
            (lambda: WidgetSpec(kind="x"), "no field 'kind': its fields are size, colour"),
            (lambda: Widget(specs=WidgetSpec()), "did you mean 'spec'"),
            (lambda: ObjectMeta(label={}), "did you mean 'labels'"),
            (lambda: dataclasses.replace(Address(), podip=""), "did you mean 'pod_ip'"),
            (lambda: WidgetSpec().model_copy(update={"sise": 2}), "did you mean 'size'"),
        ],
    )
    def test_a_misspelt_keyword_is_an_error(self, build, message):
        with pytest.raises(TypeError, match=message):
            build()

    def test_json_names_and_a_manifests_kind_are_accepted(self):
        spec = NetworkSpec(clusterIP="a", addresses=[Address(podIp="b")])
        network = Network(apiVersion="test.example.com/v1", kind="Network", spec=spec)
        assert (network.spec.cluster_ip, network.spec.addresses[0].pod_ip) == ("a", "b")

    def test_a_model_that_handles_other_keywords_gets_them(self):
        class Renamed(WidgetSpec):
            @model_validator(mode="before")
            @classmethod
            def rename(cls, data):
                return {"size": data["count"]}

        class Open(WidgetSpec, extra="allow"):
            pass

        assert (Renamed(count=2).size, Open(count=2).count) == (2, 2)

    def test_decoding_drops_unknown_fields_even_through_a_models_own_init(self):
        class Own(WidgetSpec):
            def __init__(self, **data):
                super().__init__(**data)

        for model in (WidgetSpec, Own):
            assert model.model_validate_json('{"size": 2, "junk": 1}').size == 2


class TestResourceTypes:
    def test_a_subclass_can_be_another_version(self):
        class V2(Widget, version="v2"):
            pass

        assert V2.resource_type == ResourceType("test.example.com", "v2", "Widget", "widgets")
        assert [each["name"] for each in crd(V2, Widget)["spec"]["versions"]] == ["v2", "v1"]

    def test_a_subclass_that_repeats_the_plural_stays_in_its_parents_group(self):
        class V2(Widget, version="v2", plural="widgets"):
            pass

        class Secret(Widget, plural="secrets"):
            pass

        assert V2.resource_type == ResourceType("test.example.com", "v2", "Widget", "widgets")
        assert Secret.resource_type == ResourceType("", "v1", "Secret", "secrets")

    @pytest.mark.parametrize("change", [{}, {"group": ""}, {"kind": "K"}, {"namespaced": True}])
    def test_a_subclass_changes_only_what_it_names(self, change):
        model = types.new_class("Sub", (Gadget,), change)
        assert model.resource_type == dataclasses.replace(Gadget.resource_type, **change)

    def test_an_abstract_class_gives_defaults_to_its_subclasses(self):
        class Base(Resource, group="example.com", version="v2", namespaced=False):
            pass

        class Zone(Base, plural="zones"):
            pass

        assert Zone.resource_type == ResourceType("example.com", "v2", "Zone", "zones", False)
        with pytest.raises(TypeError, match="Base names no plural"):
            Manager(Client.offline()).controller(Base)
