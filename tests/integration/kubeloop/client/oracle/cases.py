"""The table of kubeconfigs and environments. `Servers.values` fills in each `<placeholder>`.

Every case names a server of the test's own. What has none is in `test_credentials.py`, since
kubectl would try its default address.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import yaml

from tests.integration.kubeloop.client.oracle.servers import HOST, SERVICE_IP, b64

SECRET = "s3cret"
V1, V1BETA1 = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"
PLUGIN = """#!/bin/sh
printf '%s\\n' "$(echo "$KUBERNETES_EXEC_INFO")" "$GREETING" "$@" > <folder>/plugin-call
printf '%s' "$ANSWER"
exit ${CODE:-0}
"""


def as_yaml(content):
    """Return block YAML with every string in double quotes, to keep it text once filled in."""
    return yaml.dump(content, Dumper=_Quoting, width=10_000)


class _Quoting(yaml.SafeDumper):
    yaml_representers = yaml.SafeDumper.yaml_representers | {
        str: lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"')
    }


@dataclass(frozen=True)
class Case:
    files: dict
    expect: dict | str
    """A part of what the servers must see, or of kubeloop's error if both must fail."""
    env: dict = field(default_factory=dict)
    """`KUBECONFIG` is `config` unless this says otherwise. `None` unsets a variable."""
    kubeconfig: str | None = None
    context: str | None = None
    links: dict = field(default_factory=dict)
    dump: Callable = as_yaml
    encoding: str = "utf-8"
    newline: str = "\n"
    needs_namespace: bool = False
    kubectl_says: str = ""
    """kubectl's error, for the few inputs that kubeloop accepts on purpose."""


def config(name="dev", *, cluster=(), user=None, context=(), current=True):
    """Return a kubeconfig whose context, cluster, user, token and server are all called `name`."""
    cluster = {"server": f"https://<{name}>", **CA, **dict(cluster)}
    user = {"token": name} if user is None else user
    context = {"cluster": name, "user": name, **dict(context)}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": context}],
        "current-context": name if current else "",
    }


def bearer(token, **more):
    return {"authorization": f"Bearer {token}", **more}


def as_user(user, expect, files=(), **options):
    return Case({"config": config(user=user), **dict(files)}, expect, **options)


def to_cluster(cluster, expect, files=(), **options):
    return Case({"config": config(cluster=cluster), **dict(files)}, expect, **options)


def merged(paths, expect, files=(), **options):
    both = {"dev": config("dev"), "prod": config("prod"), **dict(files)}
    return Case(both, expect, {"KUBECONFIG": paths}, **options)


def plugin(status, expect, *, settings=(), reply=(), user=(), cluster=(), env=(), **options):
    """Return a case whose plugin prints `status`, or all of `reply` if that is a string."""
    run = {"apiVersion": V1, "command": "<folder>/bin/plugin", "interactiveMode": "Never"}
    run |= dict(settings)
    if not isinstance(reply, str):
        whole = {"apiVersion": run["apiVersion"], "kind": "ExecCredential", "status": status}
        reply = json.dumps(whole | dict(reply))
    run["env"] = [{"name": "ANSWER", "value": reply}, *run.get("env", ())]
    files = {"kube/config": config(user={"exec": run, **dict(user)}, cluster=cluster)}
    env = {"KUBECONFIG": "kube/config", **dict(env)}
    return Case(files | {"bin/plugin": PLUGIN, "ca.crt": "<ca-pem>"}, expect, env, **options)


def oidc(settings, expect, files=()):
    given = {"client-id": "kubectl", "idp-issuer-url": "https://<prod>", "refresh-token": "first"}
    return as_user({"auth-provider": {"name": "oidc", "config": given | settings}}, expect, files)


def ambient(host, env, expect, *, scheme="https", cluster=()):
    """Return a case with proxy variables. `expect` is the name of the proxy, `None`, or more."""
    server = f"{scheme}://{host}:<{'dev' if scheme == 'https' else 'plain'}-port>"
    expect = {"proxy": expect} if expect in (None, "proxy", "other-proxy", "socks") else expect
    return to_cluster({"server": server, **dict(cluster)}, expect, env=env, needs_namespace=True)


CA = {"certificate-authority-data": "<ca-data>"}
NO_CA = {"certificate-authority-data": None}
CA_FILE = {**NO_CA, "certificate-authority": "ca.crt"}
ALICE = {"client-certificate-data": "<alice-data>", "client-key-data": "<alice-key-data>"}
ALICE_FILES = {"client-certificate": "alice.crt", "client-key": "keys/../alice.key"}
BOB = {"clientCertificateData": "<bob-json>", "clientKeyData": "<bob-key-json>"}
TOKEN = {"token": "issued"}
DEV, PROD = bearer("dev", server="dev"), bearer("prod", server="prod")
PROXY = {"HTTPS_PROXY": "http://<proxy>"}
BY_HAND = """
# No apiVersion and no kind.
current-context: 2026-01-01
preferences: {}
unknown: [1, 2]
extensions: null
contexts:
- {name: 2026-01-01, context: {cluster: dev, user: dev, namespace: null}}
x-shared: &shared
  certificate-authority-data: <ca-data>
clusters:
- name: dev
  cluster:
    <<: *shared
    server: https://<dev>
    insecure-skip-tls-verify: no
users:
- name: unused
  user:
- name: dev
  user: {token: dev}
"""

FILES = {
    "the first current-context wins": merged("dev:prod", DEV),
    "the first current-context wins, reversed": merged("prod:dev", PROD),
    "an empty current-context does not count": merged(
        "dev:prod", PROD, {"dev": config(current=False)}
    ),
    "a file with only a current-context": merged(
        "pick:dev:prod", PROD, {"pick": "current-context: prod"}
    ),
    "a context given by name": merged("dev:prod", PROD, context="prod"),
    "a context that does not exist": merged("dev:prod", "no context 'qa'", context="qa"),
    "a context across three files": merged(
        "mix:dev:prod",
        bearer("prod", server="dev"),
        {"mix": config(context={"user": "prod"}) | {"clusters": None, "users": []}},
    ),
    "the first cluster of a name wins whole": merged(
        "dev:late", DEV | {"proxy": None}, {"late": config(cluster={"proxy-url": "http://<proxy>"})}
    ),
    "the first user of a name wins whole": merged(
        "dev:late", DEV | {"certificate": None}, {"late": config(user=ALICE | {"token": "late"})}
    ),
    "the first context of a name wins whole": merged(
        "dev:late", {"namespace": "default"}, {"late": config(context={"namespace": "late"})}
    ),
    "an empty file": merged("empty:prod", PROD, {"empty": ""}),
    "a file of comments": merged("empty:prod", PROD, {"empty": "# Nothing yet.\n"}),
    "the null device": merged("/dev/null:prod", PROD),
    "a missing file": merged("missing:prod:dev", PROD),
    "empty and repeated entries": merged(":dev::prod:dev:", DEV),
    "a tilde is not expanded": merged("~/config:prod", PROD, {"home/config": config()}),
    "a malformed later file": merged("dev:bad", "bad is not valid", {"bad": f"[{SECRET}"}),
    "a folder among the files": merged("sub:dev", "Is a directory", {"sub/file": ""}),
    "an explicit file is not merged": merged("dev", PROD, kubeconfig="prod"),
    "an explicit file with a colon": merged("dev", PROD, {"a:b": config("prod")}, kubeconfig="a:b"),
    "an explicit file must exist": merged("dev", "no such file", kubeconfig="missing"),
    "the home folder": merged(None, PROD, {"home/.kube/config": config("prod")}),
    "an empty variable": merged("", PROD, {"home/.kube/config": config("prod")}),
    "the variable hides the home folder": merged("dev", DEV, {"home/.kube/config": config("prod")}),
    "paths are relative to their own file": merged(
        "a/config:b/config",
        bearer("from-b", certificate="alice"),
        {
            "a/config": config(cluster=CA_FILE) | {"users": []},
            "a/ca.crt": "<ca-pem>",
            "a/token": "from-a",
            "b/config": config(user=ALICE_FILES | {"tokenFile": "token"}),
            "b/alice.crt": "<alice-pem>",
            "b/alice.key": "<alice-key-pem>",
            "b/token": "from-b",
        },
    ),
    "paths are relative to a link, not to its target": merged(
        "link",
        bearer("beside-link"),
        {"a/config": config(user={"tokenFile": "t"}), "a/t": "beside-target", "t": "beside-link"},
        links={"link": "a/config"},
    ),
    "a name twice in one file": Case(
        {"config": config() | {"users": config()["users"] * 2}}, "'dev' appears twice"
    ),
    "another kind": Case({"config": config() | {"kind": "Secret"}}, "kind"),
    "a field of the wrong type": as_user({"token": [SECRET]}, "users[0].user.token"),
    "written by hand": Case({"config": BY_HAND}, DEV),
    "a second document": Case({"config": f"{BY_HAND}---\ncurrent-context: other\n"}, DEV),
    "JSON": merged("dev", DEV, dump=json.dumps),
    "JSON with tabs": merged("dev", DEV, dump=partial(json.dumps, indent="\t")),
    "JSON with a BOM": merged("dev", DEV, dump=json.dumps, encoding="utf-8-sig"),
    "a BOM and CRLF": merged("dev", DEV, encoding="utf-8-sig", newline="\r\n"),
    "UTF-16": merged("dev", DEV, encoding="utf-16", newline="\r\n"),
    "a namespace": Case({"config": config(context={"namespace": "team"})}, {"namespace": "team"}),
    "POD_NAMESPACE outside a pod": as_user(
        None, {"namespace": "default"}, env={"POD_NAMESPACE": "pod"}
    ),
}

USERS = {
    "a token file": as_user({"tokenFile": "t"}, bearer("filed"), {"t": " filed\r\n"}),
    "a token file wins over a token": as_user(
        {"token": "inline", "tokenFile": "t"}, bearer("filed"), {"t": "filed"}
    ),
    "a token stands in for a missing file": as_user(
        {"token": "inline", "tokenFile": "t"}, bearer("inline")
    ),
    "a token stands in for an empty file": as_user(
        {"token": "inline", "tokenFile": "t"}, bearer("inline"), {"t": "\n"}
    ),
    "an empty token beside a file": as_user(
        {"token": "", "tokenFile": "t"}, bearer("filed"), {"t": "filed"}
    ),
    "a missing token file": as_user({"tokenFile": "t"}, "No such file"),
    "an empty token file": as_user({"tokenFile": "t"}, "is empty", {"t": ""}),
    "a token of two lines": as_user({"token": f"{SECRET}\nX-Other: 1"}, "control character"),
    "basic auth": as_user(
        {"username": "zoë", "password": "a:b"}, {"authorization": f"Basic {b64('zoë:a:b')}"}
    ),
    "basic auth with no password": as_user(
        {"username": "ann"}, {"authorization": f"Basic {b64('ann:')}"}
    ),
    "basic auth in the server's URL": to_cluster(
        {"server": "https://ann:p%40ss@<dev>"}, {"authorization": f"Basic {b64('ann:p@ss')}"}
    ),
    "basic auth and a token": as_user({"username": "ann", "token": SECRET}, "both set"),
    "an inline certificate": as_user(ALICE, {"certificate": "alice", "authorization": None}),
    "a certificate and a token": as_user(ALICE | TOKEN, bearer("issued", certificate="alice")),
    "a certificate and its key in one file with CRLF": as_user(
        {"client-certificate": "both", "client-key": "both"},
        {"certificate": "alice"},
        {"both": "<alice-key-pem><alice-pem>"},
        newline="\r\n",
    ),
    "a certificate with no key": as_user({"client-certificate-data": "<alice-data>"}, "client-key"),
    "a key with no certificate": as_user({"client-key": "missing"} | TOKEN, {"certificate": None}),
    "another's key": as_user(ALICE | {"client-key-data": "<bob-key-data>"}, "or its key"),
    "an encrypted key": as_user(
        ALICE | {"client-key-data": "<alice-encrypted-key-data>"}, "encrypted"
    ),
    "a certificate both inline and in a file": as_user(
        ALICE | {"client-certificate": "c"}, "both set", {"c": "<bob-pem>"}
    ),
    "no credentials": as_user({}, {"authorization": None}, kubectl_says="EOF"),
    "impersonation": as_user(TOKEN | {"as": "ann"}, bearer("issued", impersonate=["user=ann"])),
    "impersonation with every field": as_user(
        TOKEN
        | {"as": "zoë", "as-uid": "u1", "as-groups": ["a", "b"]}
        | {"as-user-extra": {"corp.test/scope": ["read", "write"]}},
        {
            "impersonate": [
                *("extra-corp.test%2fscope=read", "extra-corp.test%2fscope=write"),
                *("group=a", "group=b", "uid=u1", "user=zoë"),
            ]
        },
    ),
    "impersonated groups with no user": as_user(TOKEN | {"as-groups": ["a"]}, "need `as`"),
    "OIDC with a valid token": oidc(
        {"id-token": "<valid-jwt>"}, bearer("valid-jwt", refresh_token=None)
    ),
    "OIDC with an expired token": oidc(
        {"id-token": "<expired-jwt>", "idp-certificate-authority-data": "<ca-data>"},
        bearer("refreshed-jwt", refresh_token="first"),
    ),
    "OIDC with the issuer's CA in a file": oidc(
        {"idp-certificate-authority": "<folder>/c"}, bearer("refreshed-jwt"), {"c": "<ca-pem>"}
    ),
    "OIDC with a revoked refresh token": oidc(
        {"refresh-token": "revoked", "idp-certificate-authority-data": "<ca-data>"},
        "cannot refresh the OIDC id-token (HTTP 400)",
    ),
    "OIDC with an issuer that is not trusted": oidc({}, "CERTIFICATE_VERIFY_FAILED"),
    "an unknown auth provider": as_user({"auth-provider": {"name": "azure"}}, "'azure'"),
}

NAMED, BELOW = {"server": "https://<named>"}, {"server": "https://<below-intermediate>"}
INTERMEDIATE = {"certificate-authority-data": "<intermediate-data>"}
INSECURE = {"insecure-skip-tls-verify": True}
CLUSTERS = {
    "an intermediate CA": to_cluster(BELOW | INTERMEDIATE, {"server": "below-intermediate"}),
    "an intermediate CA that the server also sends": to_cluster(
        {"server": "https://<with-chain>"} | INTERMEDIATE, {"server": "with-chain"}
    ),
    "the root above an intermediate CA": to_cluster(
        {"server": "https://<with-chain>"}, {"server": "with-chain"}
    ),
    "an intermediate CA does not vouch for its root": to_cluster(
        INTERMEDIATE, "certificate verify"
    ),
    "the server's own certificate as the CA": to_cluster(
        {"certificate-authority-data": "<leaf-data>"}, DEV
    ),
    "a bundle with comments": to_cluster(
        CA_FILE, DEV, {"ca.crt": "# Főtanúsítvány\n<stranger-pem>\n# Ours\n<ca-pem>"}
    ),
    "another CA": to_cluster(
        {"certificate-authority-data": "<stranger-data>"}, "certificate verify"
    ),
    "the system's CAs": to_cluster(NO_CA, DEV, {"c": "<ca-pem>"}, env={"SSL_CERT_FILE": "c"}),
    "the cluster's CA replaces the system's": to_cluster(
        {"certificate-authority-data": "<stranger-data>"},
        "certificate verify",
        {"c": "<ca-pem>"},
        env={"SSL_CERT_FILE": "c"},
    ),
    "no CA": to_cluster(NO_CA, "certificate verify"),
    "a missing CA file": to_cluster(CA_FILE, "ca.crt"),
    "a CA that is not PEM": to_cluster(CA_FILE, "certificate authority", {"ca.crt": "text"}),
    "a CA both inline and in a file": to_cluster(CA_FILE | CA, "both set", {"ca.crt": "<ca-pem>"}),
    "an empty inline CA beside a file": to_cluster(
        CA_FILE | {"certificate-authority-data": ""}, DEV, {"ca.crt": "<ca-pem>"}
    ),
    "insecure-skip-tls-verify": to_cluster(NAMED | NO_CA | INSECURE, {"server": "named"}),
    "insecure-skip-tls-verify and a CA": to_cluster(INSECURE, "both set"),
    "insecure-skip-tls-verify as text": to_cluster(
        NO_CA | {"insecure-skip-tls-verify": "false"}, "insecure-skip-tls-verify"
    ),
    "a certificate for another name": to_cluster(NAMED, "mismatch"),
    "tls-server-name": to_cluster(
        NAMED | {"tls-server-name": "kubernetes.test"}, {"server": "named"}
    ),
    "a wrong tls-server-name": to_cluster({"tls-server-name": "kubernetes.test"}, "mismatch"),
    "a trailing slash": to_cluster({"server": "https://<dev>/"}, {"prefix": ""}),
    "a path prefix": to_cluster({"server": "https://<dev>/k8s/c-1"}, {"prefix": "k8s/c-1/"}),
    "a path prefix with a query": to_cluster(
        {"server": "https://<dev>/k8s/root:org/?a=b#c"}, {"prefix": "k8s/root:org/"}
    ),
    "a scheme in capitals": to_cluster({"server": "HTTPS://<dev>"}, DEV),
    "plain HTTP gets no token": to_cluster(
        {"server": "http://<plain>"}, {"server": "plain", "authorization": None}
    ),
    "no scheme means HTTP": to_cluster({"server": "<plain>"}, {"server": "plain"}),
}

ISSUED = bearer("issued")
EXTENSION = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a", "n": [1]}}
PLUGINS = {
    "a token": plugin(TOKEN, ISSUED),
    "v1beta1": plugin(TOKEN, ISSUED, settings={"apiVersion": V1BETA1, "interactiveMode": None}),
    "v1alpha1": plugin(TOKEN, "apiVersion", settings={"apiVersion": V1 + "alpha1"}),
    "v1 with no interactiveMode": plugin(
        TOKEN, ISSUED, settings={"interactiveMode": None}, kubectl_says="interactiveMode must be"
    ),
    "IfAvailable with no terminal": plugin(
        TOKEN, ISSUED, settings={"interactiveMode": "IfAvailable"}
    ),
    "Always with no terminal": plugin(
        TOKEN, "not a terminal", settings={"interactiveMode": "Always"}
    ),
    "a certificate": plugin(BOB, {"certificate": "bob", "authorization": None}),
    "a token and a certificate": plugin(BOB | TOKEN, ISSUED | {"certificate": "bob"}),
    "an empty token and a certificate": plugin(BOB | {"token": ""}, {"certificate": "bob"}),
    "a certificate with no key": plugin(BOB | {"clientKeyData": ""}, "only one of"),
    "an expiry": plugin(TOKEN | {"expirationTimestamp": "2999-01-01T00:00:00.5+02:00"}, ISSUED),
    "a past expiry": plugin(TOKEN | {"expirationTimestamp": "2001-01-01T00:00:00Z"}, ISSUED),
    "a null expiry": plugin(TOKEN | {"expirationTimestamp": None}, ISSUED),
    "an empty status": plugin({}, "neither"),
    "no status": plugin(None, "status"),
    "an answer in another version": plugin(TOKEN, "answered in", reply={"apiVersion": V1BETA1}),
    "an answer in YAML": plugin(
        None, ISSUED, reply=f"apiVersion: {V1}\nkind: ExecCredential\nstatus: {{token: issued}}"
    ),
    "a bare token as the answer": plugin(None, "no ExecCredential", reply=SECRET),
    "a failure": plugin({"token": SECRET}, "exit code 3", env={"CODE": "3"}),
    "a command relative to its file": plugin(TOKEN, ISSUED, settings={"command": "../bin/plugin"}),
    "a command on the PATH": plugin(
        TOKEN, ISSUED, settings={"command": "plugin"}, env={"PATH": "<folder>/bin"}
    ),
    "a command on the plugin's own PATH": plugin(
        TOKEN,
        "was not found",
        settings={"command": "plugin", "env": [{"name": "PATH", "value": "<folder>/bin"}]},
    ),
    "a missing command": plugin(
        TOKEN,
        "Install it first",
        settings={"command": "absent", "installHint": "Install it\nfirst"},
    ),
    "arguments and variables stay text": plugin(
        TOKEN,
        {"plugin_saw": ["$HOME", "a b", "; exit 1", ""]},
        settings={"args": ["a b", "; exit 1", ""], "env": [{"name": "GREETING", "value": "$HOME"}]},
        env={"GREETING": "outer"},
    ),
    "inherited variables": plugin(
        TOKEN, {"plugin_saw": ["outer"]}, settings={"args": None}, env={"GREETING": "outer"}
    ),
    "provideClusterInfo": plugin(
        TOKEN,
        ISSUED,
        settings={"provideClusterInfo": True},
        cluster={**NO_CA, "certificate-authority": "../ca.crt", "extensions": [EXTENSION]}
        | {"tls-server-name": HOST, "proxy-url": "http://<proxy>", "disable-compression": True},
    ),
    "provideClusterInfo with few fields": plugin(
        TOKEN, ISSUED, settings={"provideClusterInfo": True}, cluster=NO_CA | INSECURE
    ),
    "beside a token": plugin(TOKEN, bearer("own", plugin_saw=None), user={"token": "own"}),
    "beside a certificate": plugin(TOKEN, {"certificate": "alice", "plugin_saw": None}, user=ALICE),
    "with impersonation": plugin(TOKEN, ISSUED | {"impersonate": ["user=ann"]}, user={"as": "ann"}),
    "beside an auth provider": plugin(TOKEN, "both set", user={"auth-provider": {"name": "oidc"}}),
}

TLS_NAME = NAMED | {"tls-server-name": "kubernetes.test"}
PROXIES = {
    "proxy-url": to_cluster({"proxy-url": "http://<proxy>"}, DEV | {"proxy": "proxy"}),
    "proxy-url with a login": to_cluster(
        {"proxy-url": "http://ann:p%40ss@<proxy>"}, DEV | {"proxy_login": "ann:p@ss"}
    ),
    "proxy-url with a wrong login": to_cluster(
        {"proxy-url": f"http://unknown:{SECRET}@<proxy>"}, "from proxy-url (HTTP 407"
    ),
    "proxy-url that is down": to_cluster(
        {"proxy-url": f"http://ann:{SECRET}@<closed>"}, "through the proxy http://127.0.0.1:"
    ),
    "proxy-url over TLS": to_cluster({"proxy-url": "https://<tls-proxy>"}, {"proxy": "tls-proxy"}),
    "proxy-url and tls-server-name": to_cluster(
        TLS_NAME | {"proxy-url": "http://<proxy>"}, {"server": "named", "proxy": "proxy"}
    ),
    "proxy-url for plain HTTP": to_cluster(
        {"server": "http://<plain>", "proxy-url": "http://<proxy>"}, {"proxy": "proxy"}
    ),
    "proxy-url of another scheme": to_cluster({"proxy-url": "socks4://<socks>"}, "proxy-url must"),
    "SOCKS": to_cluster({"proxy-url": "socks5://<socks>"}, DEV | {"proxy": "socks"}),
    "SOCKS with a login": to_cluster(
        {"proxy-url": "socks5://ann:p%40ss@<socks>"}, {"proxy_login": "ann:p@ss"}
    ),
    "SOCKS resolves the name": to_cluster(
        {"server": "https://localhost:<dev-port>", "proxy-url": "socks5://<socks>"},
        {"proxy_target": "localhost"},
    ),
    "SOCKS and tls-server-name": to_cluster(
        TLS_NAME | {"proxy-url": "socks5://<socks>"}, {"server": "named", "proxy": "socks"}
    ),
    "SOCKS still verifies the server": to_cluster(
        NAMED | {"proxy-url": "socks5://<socks>"}, "mismatch"
    ),
    "SOCKS that is down": to_cluster(
        {"proxy-url": f"socks5://ann:{SECRET}@<closed>"}, "through the proxy socks5://127.0.0.1:"
    ),
    "loopback is never proxied": to_cluster({}, {"proxy": None}, env=PROXY),
    "localhost is never proxied": ambient("localhost", PROXY, None),
    "HTTPS_PROXY for an address": ambient(SERVICE_IP, PROXY, "proxy"),
    "HTTPS_PROXY for a name": ambient(HOST, PROXY, {"proxy": "proxy", "proxy_target": HOST}),
    "HTTPS_PROXY with no scheme": ambient(HOST, {"HTTPS_PROXY": "<proxy>"}, "proxy"),
    "HTTPS_PROXY with SOCKS": ambient(HOST, {"HTTPS_PROXY": "socks5://<socks>"}, "socks"),
    "HTTPS_PROXY with socks5h": ambient(HOST, {"HTTPS_PROXY": "socks5h://<socks>"}, "socks"),
    "HTTPS_PROXY that is down": ambient(HOST, {"HTTPS_PROXY": "<closed>"}, "from $HTTPS_PROXY"),
    "https_proxy": ambient(HOST, {"HTTPS_PROXY": "", "https_proxy": "<proxy>"}, "proxy"),
    "HTTPS_PROXY wins over https_proxy": ambient(
        HOST, PROXY | {"https_proxy": "<other-proxy>"}, "proxy"
    ),
    "HTTP_PROXY is not for HTTPS": ambient(HOST, {"HTTP_PROXY": "<proxy>"}, None),
    "HTTP_PROXY for plain HTTP": ambient(HOST, {"HTTP_PROXY": "<proxy>"}, "proxy", scheme="http"),
    "ALL_PROXY is ignored": ambient(HOST, {"ALL_PROXY": "http://<proxy>"}, None),
    "no_proxy": ambient(HOST, PROXY | {"no_proxy": HOST}, None),
    "NO_PROXY wins over no_proxy": ambient(
        HOST, PROXY | {"NO_PROXY": "a", "no_proxy": "*"}, "proxy"
    ),
    "proxy-url wins over the variables": ambient(
        HOST,
        PROXY | {"NO_PROXY": "*"},
        "other-proxy",
        cluster={"proxy-url": "http://<other-proxy>"},
    ),
}
for host, exempt, not_exempt in [
    (
        SERVICE_IP,
        ["10.96.0.0/12", "a, 10.100.7.7/12 ,b", SERVICE_IP, f"{SERVICE_IP}:<dev-port>", "a,*"],
        ["10.0.0.0/12", "10.96.0.10", f"{SERVICE_IP}:443", "10.96.*", ".0.1", "::/0", "10.96/12"],
    ),
    (
        HOST,
        [HOST.upper(), "corp.test", ".corp.test", "*.corp.test", "corp.test:<dev-port>"],
        ["orp.test", f".{HOST}", f"*.{HOST}", f"{HOST}:443", "*corp.test", "127.0.0.0/8", ",:,."],
    ),
]:
    for value in exempt + not_exempt:
        PROXIES[f"NO_PROXY={value} for {host}"] = ambient(
            host, PROXY | {"NO_PROXY": value}, None if value in exempt else "proxy"
        )

GROUPS = {"files": FILES, "user": USERS, "cluster": CLUSTERS, "exec": PLUGINS, "proxy": PROXIES}
CASES = {f"{group}: {name}": case for group in GROUPS for name, case in GROUPS[group].items()}
