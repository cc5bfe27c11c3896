import io
import json
import re
import subprocess
import sys

import pytest
import yaml

from tests.support.crds import EXAMPLES, REFUSED_UPSTREAM, needs_upstream
from tests.support.docs import blocks
from tests.support.rules import INVALID, REMOVED, ROLES, edited, job
from tools.generate import ROOT
from trainop.cli import main
from trainop.errors import UserError
from trainop.files import yaml_text
from trainop.files.manifests import load, load_model
from trainop_api import GenericJob, PaddleJob, PyTorchJob, RunPolicy, TFJob

JOB = job(PyTorchJob)
TEXT = yaml.safe_dump(JOB)
CONTAINER = f"{ROLES}.Worker.template.spec.containers.0"
SHOWN = f"{ROLES}[Worker].template.spec"
CONFIG_MAP = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {}}


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(content):
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (tmp_path / "job.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return "job.yaml"

    return write


@pytest.fixture
def render(capsys):
    def run(*arguments):
        code = main(["render", *map(str, arguments)])
        out, err = capsys.readouterr()
        return code, list(yaml.safe_load_all(out)), err

    return run


def test_services_come_before_pods(file, render):
    code, printed, err = render(file(JOB), "-n", "team")
    names = ["j-master-0", "j-worker-0", "j-worker-1"]
    assert (code, err) == (0, "")
    assert [(each["kind"], each["metadata"]["name"]) for each in printed] == [
        (kind, name) for kind in ("Service", "Pod") for name in names
    ]
    assert {each["metadata"]["namespace"] for each in printed} == {"team"}


@pytest.mark.parametrize("path", sorted(ROOT.glob("config/samples/*.yaml")), ids=lambda p: p.stem)
def test_every_kind_addresses_its_pods_through_a_shared_service(file, render, path):
    sample = list(yaml.safe_load_all(path.read_text()))[-1]
    name = sample["metadata"]["name"]
    sample["metadata"]["annotations"] = {"trainop/shared-service": "true"}

    code, (service, *pods), _ = render(file(sample))

    assert (code, service["kind"], service["metadata"]["name"]) == (0, "Service", name)
    assert {(pod["kind"], pod["spec"]["subdomain"]) for pod in pods} == {("Pod", name)}
    containers = json.dumps([pod["spec"]["containers"] for pod in pods])
    assert set(re.findall(rf"{name}-[a-z]+-(?:\d+|%d)(\.{name}\b)?", containers)) == {f".{name}"}


@pytest.mark.parametrize(
    ("changes", "explanation"),
    [
        (
            {"spec.nprocPerNode": 4},
            'spec.nprocPerNode: must be a string: put it in quotes, as in "4"',
        ),
        (
            {"spec.cleanPodPolicy": "All"},
            "spec.cleanPodPolicy: unknown field here: it belongs under spec.runPolicy",
        ),
        (
            {"spec.ttlSecondsAfterFinished": 5},
            "spec.ttlSecondsAfterFinished: unknown field here: it belongs under spec.runPolicy",
        ),
        (
            {"spec.runPolicy.nprocPerNode": "2"},
            "spec.runPolicy.nprocPerNode: unknown field here: it belongs under spec",
        ),
        (
            {"spec.runPolicy.backofLimit": 1},
            "spec.runPolicy.backofLimit: unknown field: did you mean backoffLimit?",
        ),
        ({"spec.run_policy": {}}, "spec.run_policy: unknown field: write runPolicy"),
        ({"spec.zzz": 1}, "spec.zzz: unknown field"),
        ({"spec.\x1b[2J": 1}, r"spec.\x1b[2J: unknown field"),
        (
            {f"{CONTAINER}.comand": ["a"]},
            f"{SHOWN}.containers[0].comand: unknown field: did you mean command?",
        ),
        (
            {f"{ROLES}.Worker.template.spec.env": []},
            f"{SHOWN}.env: unknown field here: it belongs under {SHOWN}.containers[*]",
        ),
        (
            {f"{CONTAINER}.command": "python train.py"},
            f"{SHOWN}.containers[0].command: must be a list: begin each entry with a hyphen",
        ),
        (
            {f"{CONTAINER}.resources.limits.memory": "1GB"},
            f"{SHOWN}.containers[0].resources.limits[memory]: "
            "must be a quantity such as 2, 500m or 1Gi",
        ),
        ({f"{CONTAINER}.name": REMOVED}, f"{SHOWN}.containers[0].name: is required"),
        (
            {f"{ROLES}.Worker.replicas": "2"},
            f"{ROLES}[Worker].replicas: must be a whole number: remove the quotes",
        ),
        ({f"{ROLES}.Worker.replicas": True}, f"{ROLES}[Worker].replicas: must be a whole number"),
        ({f"{ROLES}.Worker.replicas": 2**31}, f"{ROLES}[Worker].replicas: does not fit in 32 bits"),
        ({"spec": REMOVED}, "spec: is required"),
        ({"metadata.name": REMOVED}, "metadata.name: is required"),
        ({"kind": "PytorchJob"}, "kind: must be PyTorchJob"),
        ({"kind": "TorchJob"}, "kind: TorchJob is not served here: did you mean PyTorchJob?"),
        ({"apiVersion": "kubeflow.org/v1beta2"}, "apiVersion: must be kubeflow.org/v1"),
    ],
)
def test_a_slip_is_explained(file, render, changes, explanation):
    assert render(file(edited(JOB, changes))) == (1, [], f"error: job.yaml: {explanation}\n")


@pytest.mark.parametrize("spelling", ["worker", "WORKER", "Workers"])
def test_a_misspelt_role_gets_its_spelling(file, render, spelling):
    _, _, err = render(file(job(PyTorchJob, roles={"Master": 1, spelling: 1})))
    assert err == f"error: job.yaml: {ROLES}[{spelling}]: unknown role: write Worker\n"


@pytest.mark.parametrize("name", INVALID)
def test_what_admission_refuses_is_refused(file, name):
    with pytest.raises(UserError) as refusal:
        load(file(INVALID[name].document))
    assert f"job.yaml: {INVALID[name].field}" in str(refusal.value).replace("trainer[", "trainer.")


BOMB = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(12))


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("", "holds no job"),
        (json.dumps(CONFIG_MAP), "holds no job"),
        ("just words", "must be a mapping"),
        ("a: b", "apiVersion: is required"),
        ("a:\n\t- b", "line 2, column 1: not valid YAML"),
        ("a:\n\t- b", "line 2 has a tab"),
        ("a: b\nc:\xa0d\ne: f", "line 2 has a no-break space"),
        ("a: 1\nb: 2\na: 3", "line 3, column 1: not valid YAML: the key a is given twice"),
        ("a: !!python/name:os.system", "not valid YAML"),
        ("a: !!binary YQ==", "has no JSON form"),
        ("a: \x00", "not valid YAML"),
        ("a: &a [*a]", "an alias refers to itself"),
        (BOMB, "expands to more than"),
        (b"a: \xe9", "not UTF-8"),
        (f"{TEXT}---\n{TEXT}", "document 2: metadata.name: an earlier PyTorchJob is also named j"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_a_bad_file_gets_its_name_and_a_reason(file, render, content, reason):
    code, printed, err = render(file(content))
    assert (code, printed) == (1, [])
    assert err.startswith("error: job.yaml: ")
    assert reason in err


def test_a_missing_file_is_named(render, tmp_path):
    assert render(tmp_path / "none.yaml")[2].endswith(
        "none.yaml: cannot read it: No such file or directory\n"
    )


@pytest.mark.parametrize(
    "content",
    [
        ("\ufeff" + TEXT).encode(),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.encode("utf-16"),
        f"---\n# nothing\n---\n\ufeff{TEXT}---\n",
        json.dumps(JOB, indent="\t"),
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [JOB]}),
        json.dumps(edited(JOB, {"metadata.uid": "u", "status": {"x": 1}, "spec.runPolicy": None})),
    ],
    ids=["BOM", "CRLF", "UTF-16", "empty documents", "JSON", "List", "from a cluster"],
)
def test_the_form_of_a_file_does_not_matter(file, content):
    assert [each.document for each in load(file(content)).jobs] == [JOB]


def test_other_documents_are_passed_through(monkeypatch):
    text = yaml.safe_dump_all([CONFIG_MAP, JOB, job(TFJob)])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    found = load("-")
    assert [each.kind.name for each in found.jobs] == ["PyTorchJob", "TFJob"]
    assert found.others == [CONFIG_MAP]


def test_a_generated_name_is_left_for_the_cluster_to_make(file):
    (found,) = load(file({**JOB, "metadata": {"generateName": "j-"}})).jobs
    assert found.document["metadata"] == {"generateName": "j-"}
    assert found.job.metadata.name == "j-xxxxx"


def test_scalars_mean_what_they_mean_to_kubectl():
    text = b"a: [1:30, 2026-01-01, 1e3, n, 0o17, 010, =, 1.5]\nb: &b {c: 1}\nd: {<<: *b, c: 2}"
    scalars = ["1:30", "2026-01-01", 1000, False, 15, 8, "=", 1.5]
    assert yaml_text.parse(text) == [{"a": scalars, "b": {"c": 1}, "d": {"c": 2}}]


def test_strings_are_written_so_that_they_stay_strings():
    document = {"a": ["n", "1e3", "0o17", "1:30", "", "null", "two\nlines", "\x1b[2J"]}
    stream = io.StringIO()
    yaml_text.write([document], stream)
    assert yaml_text.parse(stream.getvalue().encode()) == [document]
    assert "\x1b" not in stream.getvalue()


@pytest.mark.parametrize(
    ("document", "warning"),
    [
        (job(PaddleJob, elasticPolicy={}), "spec.elasticPolicy has no effect"),
        (job(TFJob, roles={"Worker": 1, "Wroker": 1}), "Wroker: TensorFlow knows only"),
        (job(PyTorchJob, runPolicy={"suspend": True}), "it is suspended"),
        (job(PyTorchJob, elasticPolicy={"nProcPerNode": 2}), "is deprecated"),
    ],
)
def test_a_doubtful_job_is_rendered_with_a_warning(file, render, document, warning):
    code, printed, err = render(file(document))
    assert code == 0 and printed
    assert err.startswith("warning: ") and warning in err


def test_a_reader_that_stops_early_causes_no_traceback(file):
    command = [sys.executable, "-m", "operator", "render", file(job(GenericJob, roles={"a": 999}))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"apiVersion: v1\n"
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_model_is_read_with_the_same_checks(file):
    assert load_model(file("backoffLimit: 3"), RunPolicy).backoff_limit == 3
    assert load_model(file("# nothing yet"), RunPolicy) == RunPolicy()
    with pytest.raises(UserError, match=r"^job.yaml: backoffLimit: must be 0 or more$"):
        load_model(file("backoffLimit: -1"), RunPolicy)
    with pytest.raises(UserError, match="restartScope: unknown field here: it belongs under f"):
        load_model(file("restartScope: Gang"), RunPolicy)


@needs_upstream
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_upstream_examples(render, path):
    code, printed, err = render(path)
    example = yaml.safe_load(path.read_text())
    if example["kind"] == "MPIJob":
        assert code == 1 and "MPIJob is not served here" in err
    elif path.name == REFUSED_UPSTREAM:
        assert code == 1 and "[Master].template.apiVersion: unknown field\n" in err
    else:
        roles = next((v for k, v in example["spec"].items() if k.endswith("eplicaSpecs")), None)
        sizes = {"master": 1, "pserver": 2, "trainer": 2}
        if roles:
            sizes = {role.lower(): spec.get("replicas", 1) for role, spec in roles.items()}
        name = example["metadata"]["name"]
        pods = {each["metadata"]["name"] for each in printed if each["kind"] == "Pod"}
        assert pods == {f"{name}-{role}-{i}" for role, size in sizes.items() for i in range(size)}


def test_the_documented_slips_get_the_documented_errors(file, render):
    (slips,), (errors,) = blocks("docs/render.md", "yaml"), blocks("docs/render.md", "text")
    assert render(file(slips))[2].splitlines() == errors.splitlines()


def test_the_documented_command_prints_pods(render):
    (command,) = blocks("docs/render.md", "sh")
    code, printed, _ = render(ROOT / command.removeprefix("python -m operator render ").strip())
    assert (code, printed[-1]["kind"]) == (0, "Pod")
