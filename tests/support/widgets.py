"""A custom resource that has nothing to do with training, for the tests of the runtime."""

from kubeloop import Conditions, Model, Resource, Scale


class WidgetSpec(Model):
    size: int = 1
    colour: str | None = None


class WidgetStatus(Model):
    parts: int | None = None
    note: str | None = None
    conditions: Conditions = ()


class Widget(Resource, group="test.example.com", plural="widgets"):
    spec: WidgetSpec = WidgetSpec()
    status: WidgetStatus = WidgetStatus()

    @classmethod
    def crd_markers(cls):
        return [Scale(".spec.size", ".status.parts")]


class Gadget(Resource, group="test.example.com", plural="gadgets", namespaced=False):
    spec: WidgetSpec = WidgetSpec()


class ConfigMap(Resource, plural="configmaps"):
    data: dict[str, str] = {}


class StoredEvent(Resource, plural="events", kind="Event"):
    reason: str
    message: str
    type: str
    count: int
    source: dict[str, str]


PART = {"part": "yes"}


def named(name, labels=None, **fields):
    return {"metadata": {"name": name, "labels": labels}, **fields}


def names(objects):
    return sorted(obj.metadata.name for obj in objects)


def lists(request):
    return request.method == "GET" and "limit" in request.query


def watching(resource):
    return lambda request: request.is_watch and request.resource == resource
