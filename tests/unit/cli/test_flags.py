import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.docs import ROOT
from trainop.cli import main
from trainop.cli.assembly import chosen_kinds, job_settings
from trainop.cli.flags import IGNORED, LEASE, Options, parse
from trainop.errors import UserError

HONOURED = [
    ("metrics-bind-address", "127.0.0.1:9090", "127.0.0.1:9090"),
    ("metrics-bind-address", "0", None),
    ("health-probe-bind-address", "[::1]:9091", "[::1]:9091"),
    ("leader-election-id", "a.b", "a.b"),
    ("enable-scheme", "TFJob", ["TFJob"]),
    ("gang-scheduler-name", "volcano", "volcano"),
    ("gang-scheduler-name", "", ""),
    ("controller-threads", "3", 3),
    ("kube-api-qps", "20", 20),
    ("kube-api-qps", "-1", 0),
    ("kube-api-burst", "30", 30),
    ("pytorch-init-container-image", "busybox:1.37", "busybox:1.37"),
    ("pytorch-init-container-template-file", "/a=b.yaml", Path("/a=b.yaml")),
    ("pytorch-init-container-max-tries", "7", 7),
    ("kubeconfig", "-odd name", "-odd name"),
    ("zap-log-level", "2", "debug"),
    ("zap-log-level", "ERROR", "error"),
    ("zap-encoder", "console", "console"),
    ("max-load-desired", "0.5", 0.5),
    ("max_load_desired", "0.5", 0.5),
    ("default-run-policy", "policy.yaml", "policy.yaml"),
]


@pytest.fixture(autouse=True)
def _no_ambient_namespace(monkeypatch):
    monkeypatch.delenv("KUBEFLOW_NAMESPACE", raising=False)


def spellings(name, value):
    for dashes in ("-", "--"):
        yield [f"{dashes}{name}={value}"]
        yield [f"{dashes}{name}", value]


def test_no_flags_give_the_defaults():
    assert parse([]) == Options()


@pytest.mark.parametrize(("name", "text", "value"), HONOURED)
def test_a_flag_takes_one_dash_or_two_and_a_space_or_an_equals_sign(name, text, value):
    for arguments in spellings(name, text):
        assert parse(arguments) == Options(**{name.replace("-", "_"): value})


@pytest.mark.parametrize(
    "name", ["leader-elect", "autoclean", "autoscale", "failure-logs", "register-crds"]
)
@pytest.mark.parametrize(
    ("suffix", "value"),
    [("", True), ("=true", True), ("=T", True), ("=1", True), ("=False", False), ("=0", False)],
)
def test_a_switch_takes_a_value_only_after_an_equals_sign(name, suffix, value):
    for dashes in ("-", "--"):
        options = parse([f"{dashes}{name}{suffix}", "--namespace", "n"])
        assert options == Options(**{name.replace("-", "_"): value}, namespaces=("n",))


@pytest.mark.parametrize("flag", sorted(set(IGNORED) - {"--zap-devel"}))
def test_a_flag_with_no_meaning_here_is_noted(flag):
    for arguments in spellings(flag[2:], "9443"):
        assert parse([*arguments, "-zap-devel"]).ignored == tuple(sorted([flag, "--zap-devel"]))


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["--leader-elect", "false"], "--leader-elect=false"),
        (["--leader-elect=maybe"], "'maybe' is not true or false"),
        (["--leader"], "--leader"),
        (["--no-such-flag=1"], "--no-such-flag"),
        (["descibe", "job"], "describe"),
        (["--namespace"], "expected one argument"),
        (["--namespace=a,b"], "not the name of one namespace"),
        (["--leader-election-id=../x"], "not a name that a Lease can have"),
        (["--controller-threads=0"], "--controller-threads"),
        (["--kube-api-qps=nan"], "--kube-api-qps"),
        (["--max_load_desired=1.5"], "at most 1"),
        (["--metrics-bind-address=8080"], "HOST:PORT"),
        (["--metrics-bind-address=:99999"], "HOST:PORT"),
        (["--zap-log-level=loud"], "--zap-log-level"),
    ],
)
def test_a_bad_flag_gets_one_line(arguments, problem, capsys):
    assert main(arguments) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert problem in line


def test_the_flag_wins_over_the_namespace_in_the_environment(monkeypatch):
    monkeypatch.setenv("KUBEFLOW_NAMESPACE", "from-env")
    assert parse([]).namespaces == ("from-env",)
    assert parse(["--namespace=given"]).namespaces == ("given",)
    assert parse(["--namespace="]).namespaces == ()


def test_every_namespace_that_is_named_is_served():
    for arguments in spellings("namespace", "b"):
        assert parse([*arguments, "--namespace=a", *arguments]) == Options(namespaces=("a", "b"))
    assert parse(["--namespace=", "--namespace=a"]).namespaces == ("a",)
    assert parse(["--namespace=a", "--namespace="]).namespaces == ()


def test_the_last_of_several_values_is_used_and_the_flag_is_noted():
    options = parse(["--max_load_desired=0.5", "--max-load-desired=1", "-autoscale", "-autoscale"])
    assert options.max_load_desired == 1
    assert options.overridden == ("--max-load-desired",)


def test_any_list_of_namespaces_has_a_valid_lease_name_of_its_own():
    assert parse(["--namespace=b", "--namespace=a"]).lease_name == f"{LEASE}.a.b"
    many = [f"--namespace=team-{number}" for number in range(100)]
    name = parse(many).lease_name
    assert parse([f"--leader-election-id={name}"]).lease_name == name
    assert parse(many[::-1]).lease_name == name != parse(many[1:]).lease_name


def test_each_namespace_has_a_lease_of_its_own_unless_one_is_named():
    assert parse([]).lease_name == "1ca428e5.training-operator.kubeflow.org"
    assert parse(["--namespace=a"]).lease_name == f"{LEASE}.a"
    assert parse(["--namespace=a", "--leader-election-id=mine"]).lease_name == "mine"


def kinds(*names):
    return [kind.name for kind in chosen_kinds(Options(enable_scheme=names))]


def test_training_jobs_are_served_only_when_named():
    assert "PyTorchJob" in kinds()
    assert "TrainingJob" not in kinds()
    assert kinds("trainingjob", "TFJOB", "tfjob") == ["TFJob", "TrainingJob"]


def test_mpi_jobs_are_served_only_when_named():
    assert "MPIJob" not in kinds()
    assert kinds("pytorchjob", "MPIJob") == ["PyTorchJob", "MPIJob"]
    assert kinds("mpijob", "default") == [*kinds(), "MPIJob"]


@pytest.mark.parametrize("names", [["mxjob"], ["pytorchjob", "torchjob"]])
def test_a_kind_that_cannot_be_served_stops_start_up(names):
    with pytest.raises(UserError, match=f"{names[-1]}.*PyTorchJob"):
        kinds(*names)


def test_a_template_file_replaces_the_built_in_container_only_if_it_exists(tmp_path):
    path = tmp_path / "init.yaml"
    options = Options(enable_scheme=["pytorchjob"], pytorch_init_container_template_file=path)
    assert chosen_kinds(options)

    path.write_text("- name: {{.Nope}}")
    with pytest.raises(UserError, match=r"init\.yaml.*\.Nope"):
        chosen_kinds(options)


def defaults(tmp_path, text, **flags):
    path = tmp_path / "policy.yaml"
    path.write_text(text)
    found = job_settings(Options(default_run_policy=str(path), **flags)).default_run_policy
    return found and found.to_wire()


def test_autoclean_is_a_default_that_the_file_can_override(tmp_path):
    assert job_settings(Options()).default_run_policy is None
    assert defaults(tmp_path, "") is None
    assert defaults(tmp_path, "backoffLimit: 0", autoclean=True) == {
        "cleanPodPolicy": "All",
        "backoffLimit": 0,
    }
    assert defaults(tmp_path, "cleanPodPolicy: None", autoclean=True) == {"cleanPodPolicy": "None"}


@pytest.mark.parametrize(
    ("text", "field"),
    [
        ("suspend: false", "suspend"),
        ("managedBy: kubeflow.org/training-operator", "managedBy"),
        ("backofLimit: 1", "backofLimit"),
        ("backoffLimit: -1", "backoffLimit"),
        ("failurePolicy: {restartScope: All}", "failurePolicy.restartScope"),
        ("failurePolicy: {rules: [{action: Ignore}]}", "failurePolicy.rules"),
    ],
)
def test_a_bad_defaults_file_is_rejected_with_the_field(tmp_path, text, field):
    with pytest.raises(UserError, match=rf"policy\.yaml: {field}"):
        defaults(tmp_path, text)


def test_the_manager_loads_nothing_that_it_does_not_use():
    script = "import sys, trainop.cli.manager; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "trainop.jobs.reconcile.controller" in loaded
    assert not loaded & {"rich", "kubeloop.envtest", "trainop.local", "psutil", "rattler"}
    assert not loaded & {"trainop.scheduling.gang", "trainop.files.manifests"}


def test_the_manual_and_the_help_name_the_same_flags(capsys):
    with pytest.raises(SystemExit):
        parse(["-h"])
    in_help = set(re.findall(r"(?:^  |, )(--[\w-]+)", capsys.readouterr().out, re.MULTILINE))
    section = (ROOT / "docs/operating.md").read_text().split("\n## ")[1]
    assert set(re.findall(r"`(--[\w-]+)", section)) == in_help - {"--help"}
