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
from trainop.files.reading import read_text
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
    *others, sample = yaml.safe_load_all(path.read_text())
    name = sample["metadata"]["name"]
    sample["metadata"]["annotations"] = {"trainop/shared-service": "true"}

    code, (service, *pods), _ = render(file(yaml.safe_dump_all([*others, sample])))

    assert (code, service["kind"], service["metadata"]["name"]) == (0, "Service", name)
    assert {(pod["kind"], pod["spec"]["subdomain"]) for pod in pods} == {("Pod", name)}
    told = json.dumps([(pod["spec"]["containers"], pod["metadata"]["annotations"]) for pod in pods])
    assert set(re.findall(rf"{name}-[a-z]+(?:-\d+|-%d)+(\.{name}\b)?", told)) == {f".{name}"}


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
def test_a_mistake_is_explained(file, render, changes, explanation):
    assert render(file(edited(JOB, changes))) == (1, [], f"error: job.yaml: {explanation}\n")


@pytest.mark.parametrize("spelling", ["worker", "WORKER", "Workers"])
def test_a_misspelt_role_gets_its_spelling(file, render, spelling):
    _, _, err = render(file(job(PyTorchJob, roles={"Master": 1, spelling: 1})))
    assert err == f"error: job.yaml: {ROLES}[{spelling}]: unknown role: write Worker\n"


@pytest.mark.parametrize("name", INVALID)
def test_what_admission_rejects_is_rejected(file, name):
    with pytest.raises(UserError) as refusal:
        load(file(INVALID[name].document))
    assert f"job.yaml: {INVALID[name].field}" in str(refusal.value).replace("trainer[", "trainer.")


BOMB = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(12))
MERGE_BOMB = "a0: &a0 {x: 1}\n" + "".join(
    f"a{i + 1}: &a{i + 1} {{<<: [*a{i}, *a{i}]}}\n" for i in range(40)
)
ALIAS_CHAIN = "a0: &a0 x\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(300))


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
        ("```yaml\na: b\n```", "line 1 has a Markdown code fence"),
        ('{\n // note\n "a": 1,\n "b": 2}', "line 2 has a comment, which JSON does not allow"),
        (TEXT.replace("PyTorchJob", "PyTorchJob\xa0"), r"'PyTorchJob\xa0' is not served here"),
        ('// note\n{\n "a": 1\n}', "line 1 has a comment"),
        ("a: 1\nb: 2\na: 3", "line 3, column 1: not valid YAML: the key a is given twice"),
        ("a: !!python/name:os.system", "not valid YAML"),
        ("a: !!binary YQ==", "has no JSON form"),
        ("a: \x00", "not valid YAML"),
        ("a: &a [*a]", "an alias refers to itself"),
        (BOMB, "expands to more than"),
        (
            f"a: [&a {'x' * 80_000}, {'*a, ' * 20_000}]",
            "aliases expand to more than the limit of 16",
        ),
        (MERGE_BOMB, "expands to more than 500,000 values"),
        ('{"a": [' + "0," * 500_000 + "0]}", "expands to more than 500,000 values"),
        ("a: " + "[" * 300 + "]" * 300, "nested too deeply"),
        ('{"a": ' + "[" * 300 + "]" * 300 + "}", "nested too deeply"),
        ('{"a": ' + "[" * 100_000, "nested too deeply"),
        (ALIAS_CHAIN, "nested too deeply"),
        ('a: "\\ud800"', "line 1, column 7: not valid YAML: found invalid Unicode"),
        ('{"a": "x\\ud800"}', r"the string 'x\ud800' has half of a surrogate pair"),
        ('{"\\udc00": 1}', "half of a surrogate pair"),
        ("a: !!timestamp abc", "line 1, column 4: not valid YAML: a value tagged !!timestamp"),
        ("a: !mine b", "a value tagged !mine"),
        *((f"a: !!{tag} abc", f"'abc' is not a valid !!{tag}") for tag in ("int", "bool", "null")),
        ('a: !!float ""', "'' is not a valid !!float"),
        ('{"a": NaN}', "the number nan has no JSON form"),
        ('{"a": 1, "a": 2}', "the key a is given twice"),
        ('{"a": 1}\n{"a": }', "line 2, column 7: not valid JSON"),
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


@pytest.mark.parametrize(
    "command", [["render"], ["run"], ["--default-run-policy"]], ids=lambda command: command[0]
)
def test_an_endless_file_is_rejected_at_the_limit(command, capsys, monkeypatch):
    monkeypatch.setattr("kubeloop.configure_logging", lambda *_, **__: None)
    assert main([*command, "/dev/zero"]) == 1
    assert capsys.readouterr().err == "error: /dev/zero: it is larger than the limit of 16 MiB\n"


def test_text_is_read_with_the_same_limit(file):
    assert read_text(file("\ufeff- name: é")) == "- name: é"
    with pytest.raises(UserError, match=r"^/dev/zero: it is larger than the limit of 16 MiB$"):
        read_text("/dev/zero")


def job_of_size(size):
    small = edited(job(PyTorchJob, roles={"Worker": 1}), {f"{CONTAINER}.args": [""]})
    padding = size - len(json.dumps(small, separators=(",", ":")))
    return edited(small, {f"{CONTAINER}.args": ["x" * padding]})


def test_an_object_over_the_api_servers_limit_is_rejected(file, render):
    assert load(file(job_of_size(3 << 20))).jobs
    [line] = render(file(job_of_size((3 << 20) + 1)))[2].splitlines()
    assert "PyTorchJob is 3,145,729 bytes as JSON, over the API server's limit of 3,145,728" in line

    large = json.dumps(CONFIG_MAP | {"data": {"a": "x" * (3 << 20)}})
    assert "document 2: the ConfigMap is 3,1" in render(file(json.dumps(JOB) + large))[2]
    annotated = edited(JOB, {"metadata.annotations": {"a": "x" * (256 << 10)}})
    assert "metadata.annotations: are 262,145 bytes in all" in render(file(annotated))[2]


def test_a_job_that_only_a_tuned_etcd_stores_gets_a_warning(file, capsys):
    assert main(["render", file(job_of_size(2 << 20))]) == 0
    assert "it is 2 MiB, and by default etcd stores at most 1.5 MiB" in capsys.readouterr().err


def test_errors_are_few_and_short_whatever_the_file_holds(file, render):
    unknown = {f"{number}{'x' * 5000}": 1 for number in range(100)}
    lines = render(file(JOB | unknown))[2].splitlines()
    assert lines[20:] == ["error: job.yaml: and more problems"]
    assert all(len(line) < 1100 and line.endswith("x: unknown field") for line in lines[:20])


@pytest.mark.parametrize("between", ["", "\n", "\r\n\r\n", "\n\ufeff", "\n---\n"], ids=ascii)
def test_several_json_documents_are_read(file, between):
    documents = [JOB, CONFIG_MAP, job(TFJob)]
    found = load(file(between.join(json.dumps(each, indent=2) for each in documents)))
    assert [each.document for each in found.jobs] == [JOB, job(TFJob)]
    assert found.others == [CONFIG_MAP]


def test_a_json_string_keeps_every_character():
    document = {"k" * 2000: "\U0001f600 \x85\x7f\u2028 /"}
    for ensure_ascii in (True, False):
        text = json.dumps(document, ensure_ascii=ensure_ascii)
        assert yaml_text.parse(text.encode()) == [document]


def test_a_merged_key_may_be_overridden_wherever_the_anchor_is():
    text = b"a: &a {x: 1}\nb: {deep: &b {<<: *a, x: 2}}\nc: {<<: *b}"
    assert yaml_text.parse(text)[0]["c"] == {"x": 2}


def test_a_number_that_overflows_is_a_string():
    assert yaml_text.parse(b"[123e4567, 0x_, " + b"9" * 5000 + b"]") == [
        ["123e4567", "0x_", "9" * 5000]
    ]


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
        (edited(JOB, {"metadata.annotations": {"trainop/autoscal": "true"}}), "trainop/autoscale?"),
        (
            edited(JOB, {"spec.nprocPerNode": "2", f"{CONTAINER}.command": ["python", "train.py"]}),
            "nprocPerNode",
        ),
        (job(PyTorchJob, elasticPolicy={"nProcPerNode": 2}), "is deprecated"),
        (job(TFJob, runPolicy={"schedulingPolicy": {"queue": "q"}}), "without --gang-scheduler"),
        (
            edited(JOB, {"metadata.annotations": {"trainop/autoscale": "true"}}),
            "without --autoscale",
        ),
    ],
)
def test_a_suspicious_job_is_rendered_with_a_warning(file, render, document, warning):
    code, printed, err = render(file(document))
    assert code == 0 and printed
    assert err.startswith("warning: ") and warning in err


def test_a_reader_that_stops_early_causes_no_traceback(file):
    command = [sys.executable, "-m", "operator", "render", file(job(GenericJob, roles={"a": 999}))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"apiVersion: v1\n"
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize(
    ("command", "code", "error"),
    [
        ("render job.yaml >/dev/full", 1, "error: No space left on device\n"),
        ("rbac >/dev/full", 1, "error: No space left on device\n"),
        ("render absent.yaml 2>/dev/full", 1, ""),
        ("render job.yaml >&- <&-", 0, ""),
    ],
)
def test_an_unwritable_stream_causes_no_traceback(file, monkeypatch, command, code, error):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    file(JOB)
    shell = ["sh", "-c", f'"$0" -m operator {command}', sys.executable]
    done = subprocess.run(shell, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (code, error)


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
    if path.name == REFUSED_UPSTREAM:
        assert code == 1 and "[Master].template.apiVersion: unknown field\n" in err
    else:
        roles = next((v for k, v in example["spec"].items() if k.endswith("eplicaSpecs")), None)
        sizes = {"master": 1, "pserver": 2, "trainer": 2}
        if roles:
            sizes = {role.lower(): spec.get("replicas", 1) for role, spec in roles.items()}
        name = example["metadata"]["name"]
        pods = {each["metadata"]["name"] for each in printed if each["kind"] == "Pod"}
        named = {f"{name}-{role}-{i}" for role, size in sizes.items() for i in range(size)}
        assert pods == {each.replace("-launcher-0", "-launcher") for each in named}


def test_the_documented_mistakes_get_the_documented_errors(file, render):
    (slips,), (errors,) = blocks("docs/render.md", "yaml"), blocks("docs/render.md", "text")
    assert render(file(slips))[2].splitlines() == errors.splitlines()


def test_the_documented_command_prints_pods(render):
    (command,) = blocks("docs/render.md", "sh")
    code, printed, _ = render(ROOT / command.removeprefix("python -m operator render ").strip())
    assert (code, printed[-1]["kind"]) == (0, "Pod")


@pytest.mark.parametrize(
    ("changes", "explanation"),
    [
        ({"kind": "TRAININGRUNTIME"}, "did you mean TrainingRuntime?"),
        ({"apiVersion": "kubeflow.org/v1"}, "apiVersion: must be trainer.kubeflow.org/v1alpha1"),
        ({"metadata": {}}, "document 1: metadata.name: is required"),
    ],
)
def test_a_mistake_in_a_runtime_is_named(file, render, changes, explanation):
    runtime, job = yaml.safe_load_all((ROOT / "config/samples/trainjob-steps.yaml").read_text())

    code, _, errors = render(file(yaml.safe_dump_all([runtime | changes, job])))

    assert (code, explanation in errors) == (1, True), errors
