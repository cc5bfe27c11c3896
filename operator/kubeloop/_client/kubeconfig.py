"""Reads and merges kubeconfig files by client-go's rules, to reach the same cluster as kubectl."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
import yaml
from pydantic import AfterValidator, Base64Bytes, Field, StrictBool, ValidationInfo
from pydantic.alias_generators import to_camel


def _resolve(path: str, info: ValidationInfo) -> str:
    """Make a path absolute, relative to the folder of the file that names it."""
    folder = info.context.parent if info.context else Path.cwd()
    return path and os.path.normpath(folder / path)


def _resolve_command(command: str, info: ValidationInfo) -> str:
    return _resolve(command, info) if os.sep in command else command


FilePath = Annotated[str, AfterValidator(_resolve)]


class Section(pydantic.BaseModel):
    """A mapping of a kubeconfig. As in Go, unknown keys are ignored and null means unset."""

    model_config = pydantic.ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"), frozen=True, defer_build=True
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: object) -> object:
        if isinstance(data, dict):
            return {key: value for key, value in data.items() if value is not None}
        return data

    def __repr_args__(self) -> tuple[()]:
        return ()  # Most fields are secrets.


class Extension(Section):
    name: str = ""
    extension: Any = None


class ClusterConfig(Section):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: StrictBool = False
    certificate_authority: FilePath = ""
    certificate_authority_data: Base64Bytes = b""
    proxy_url: str = ""
    disable_compression: StrictBool = False
    extensions: list[Extension] = Field(default_factory=list)


class Variable(Section):
    name: str = Field(min_length=1)
    value: str = ""


class Exec(Section):
    model_config = pydantic.ConfigDict(alias_generator=to_camel)

    api_version: str = ""
    command: Annotated[str, AfterValidator(_resolve_command)] = ""
    args: list[str] = Field(default_factory=list)
    env: list[Variable] = Field(default_factory=list)
    install_hint: str = ""
    provide_cluster_info: StrictBool = False
    interactive_mode: str = ""


class AuthProvider(Section):
    name: str = ""
    config: dict[str, Any] = Field(default_factory=dict)


class User(Section):
    client_certificate: FilePath = ""
    client_certificate_data: Base64Bytes = b""
    client_key: FilePath = ""
    client_key_data: Base64Bytes = b""
    token: str = ""
    token_file: FilePath = Field("", alias="tokenFile")
    username: str = ""
    password: str = ""
    as_user: str = Field("", alias="as")
    as_uid: str = ""
    as_groups: list[str] = Field(default_factory=list)
    as_user_extra: dict[str, list[str]] = Field(default_factory=dict)
    auth_provider: AuthProvider | None = None
    exec: Exec | None = None

    @property
    def has_certificate(self) -> bool:
        return bool(self.client_certificate or self.client_certificate_data)

    @property
    def has_credentials(self) -> bool:
        others = (self.token, self.token_file, self.username, self.auth_provider, self.exec)
        return self.has_certificate or any(others)


class Context(Section):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _NamedCluster(Section):
    name: str = ""
    cluster: ClusterConfig = Field(default_factory=ClusterConfig)


class _NamedUser(Section):
    name: str = ""
    user: User = Field(default_factory=User)


class _NamedContext(Section):
    name: str = ""
    context: Context = Field(default_factory=Context)


class File(Section):
    """The content of one kubeconfig file."""

    api_version: Literal["v1", ""] = Field("", alias="apiVersion")
    kind: Literal["Config", ""] = ""
    current_context: str = ""
    clusters: list[_NamedCluster] = Field(default_factory=list)
    users: list[_NamedUser] = Field(default_factory=list)
    contexts: list[_NamedContext] = Field(default_factory=list)

    @pydantic.field_validator("clusters", "users", "contexts")
    @classmethod
    def _names_are_unique(cls, entries: list[Any]) -> list[Any]:
        seen = set()
        for entry in entries:
            if entry.name in seen:
                raise ValueError(f"the name {entry.name!r} appears twice")
            seen.add(entry.name)
        return entries


@dataclass(frozen=True)
class Profile:
    """A context, with the cluster and the user that it names."""

    context: str
    namespace: str
    cluster: ClusterConfig
    user: User
    user_name: str = ""
    user_file: Path | None = None


class _Yaml(yaml.CSafeLoader):
    """Leaves a value that looks like a date as text, as Go does."""


_Yaml.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def read(paths: Iterable[Path]) -> dict[Path, File]:
    """Read the files that exist, in order. Raise `ValueError` for one that is malformed."""
    files = {}
    for path in paths:
        try:
            files[path] = File.model_validate(parse_document(path.read_bytes(), path), context=path)
        except FileNotFoundError:
            continue
        except pydantic.ValidationError as error:
            raise ValueError(f"{path} is not a kubeconfig: {first_problem(error)}") from None
    return files


def select(files: dict[Path, File], name: str | None) -> Profile | None:
    """Return the context `name` or the current one, or `None` if there is no current context.

    The first file to set `current-context` wins, and so does the first to define a name.
    """
    name = name or next((f.current_context for f in files.values() if f.current_context), None)
    if name is None:
        return None
    contexts: dict[str, Context] = {}
    clusters: dict[str, ClusterConfig] = {}
    users: dict[str, tuple[User, Path | None]] = {}
    for path, file in reversed(files.items()):
        contexts |= {entry.name: entry.context for entry in file.contexts}
        clusters |= {entry.name: entry.cluster for entry in file.clusters}
        users |= {entry.name: (entry.user, path) for entry in file.users}
    if (context := contexts.get(name)) is None:
        raise ValueError(f"there is no context {name!r}")
    if (cluster := clusters.get(context.cluster)) is None:
        raise ValueError(f"there is no cluster {context.cluster!r}, which context {name!r} names")
    user, user_file = users.get(context.user, (User(), None))
    _validate(cluster, user)
    return Profile(name, context.namespace, cluster, user, context.user, user_file)


def save_provider_config(profile: Profile, config: dict[str, Any]) -> None:
    """Write an auth provider's new tokens into the file that defines the user."""
    assert profile.user_file
    document = parse_document(profile.user_file.read_bytes(), profile.user_file)
    for entry in document.get("users") or ():
        if entry.get("name") == profile.user_name:
            entry["user"]["auth-provider"]["config"] = config
            profile.user_file.write_bytes(yaml.safe_dump(document, encoding="utf-8"))


def first_problem(error: pydantic.ValidationError) -> str:
    """Describe the first invalid field, without its value, which may be a secret."""
    problem = error.errors()[0]
    field = "".join(f"[{at}]" if isinstance(at, int) else f".{at}" for at in problem["loc"])
    message = "expected a mapping" if problem["type"] == "model_type" else problem["msg"]
    return f"{field[1:]}: {message.removeprefix('Value error, ')}".removeprefix(": ")


def parse_document(data: bytes, name: object) -> Any:
    """Return the first document in YAML or JSON `data`. `name` identifies it in errors."""
    try:
        document = next(yaml.load_all(data, _Yaml), None)
    except yaml.MarkedYAMLError as error:
        where = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(f"{name} is not valid YAML or JSON: {error.problem}{where}") from None
    except yaml.YAMLError as error:
        raise ValueError(f"{name} is not valid YAML or JSON: {error}") from None
    return {} if document is None else document


def _validate(cluster: ClusterConfig, user: User) -> None:
    """Reject what client-go rejects as incomplete or ambiguous."""
    authority = cluster.certificate_authority or cluster.certificate_authority_data
    conflicts = {
        "certificate-authority and certificate-authority-data": (
            cluster.certificate_authority and cluster.certificate_authority_data
        ),
        "a certificate authority and insecure-skip-tls-verify": (
            authority and cluster.insecure_skip_tls_verify
        ),
        "client-certificate and client-certificate-data": (
            user.client_certificate and user.client_certificate_data
        ),
        "client-key and client-key-data": (
            user.has_certificate and user.client_key and user.client_key_data
        ),
        "a token and a username or password": (
            (user.token and user.password) or ((user.token or user.token_file) and user.username)
        ),
        "exec and auth-provider": user.exec and user.auth_provider,
    }
    for fields, both_set in conflicts.items():
        if both_set:
            raise ValueError(f"{fields} are both set: remove one")
    if not cluster.server:
        raise ValueError("the cluster has no server")
    if user.has_certificate and not (user.client_key or user.client_key_data):
        raise ValueError("the client certificate has no client-key or client-key-data")
    if (user.as_uid or user.as_groups or user.as_user_extra) and not user.as_user:
        raise ValueError("as-uid, as-groups and as-user-extra need `as`, the user to impersonate")
