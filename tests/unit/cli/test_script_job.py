"""The manifest that `run` and `submit` build from a script, as `--dry-run` prints it."""

import base64
import sys
from pathlib import Path
from string import Template

import pytest

from trainop.cli import COMMANDS, main
from trainop.files import yaml_text
from trainop.local.variables import expand


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    Path("train.py").write_text("print('hi')\n")


@pytest.fixture
def dry_run(capsys):
    def run(*words, command="submit"):
        assert main([command, "--dry-run", "--image=torch:1", *words]) == 0
        return yaml_text.parse(capsys.readouterr().out.encode())

    return run


def pod_of(job):
    return job["spec"]["pytorchReplicaSpecs"]["Master"]["template"]["spec"]


def test_both_commands_build_the_same_gang_with_a_finite_backoff_limit(dry_run):
    words = ("--name", "gpt2", "--nodes", "4", "--gpus", "8", "train.py", "--lr", "1e-3")
    _, job = documents = dry_run(*words)
    assert documents == dry_run(*words, command="run")

    spec, [main] = job["spec"], pod_of(job)["containers"]
    assert [role["replicas"] for role in spec["pytorchReplicaSpecs"].values()] == [1, 3]
    assert spec["runPolicy"] == {"backoffLimit": 3, "failurePolicy": {"restartScope": "Gang"}}
    assert (spec["nprocPerNode"], main["resources"]) == ("8", {"limits": {"nvidia.com/gpu": 8}})
    assert (main["command"][0], main["args"]) == ("torchrun", ["--lr", "1e-3"])


def test_every_option_reaches_the_job(dry_run, monkeypatch):
    monkeypatch.setenv("MINE", "too")
    _, job = dry_run(
        *("--cpu=500m", "--memory=1Gi", "--nproc-per-node=2", "--restarts=0", "--deadline=1h"),
        *("--env", "CONFIG=a.py", "--env=MINE", "--secret=wandb", "--label=team=vision"),
        *("--claim=data:/data/", "--claim=data:/more", "--queue=research", "--in-place"),
        *("-n", "team", "--gpus=1", "--gpu-resource=amd.com/gpu", "train.py"),
    )
    pod, policy = pod_of(job), job["spec"]["runPolicy"]
    [main], volumes = pod["containers"], {each.pop("name"): each for each in pod["volumes"]}
    mounts = {each["mountPath"]: volumes[each["name"]] for each in main["volumeMounts"]}

    assert job["metadata"]["labels"] == {"team": "vision", "kueue.x-k8s.io/queue-name": "research"}
    assert (job["metadata"]["namespace"], job["spec"]["nprocPerNode"]) == ("team", "2")
    assert (policy["backoffLimit"], policy["activeDeadlineSeconds"]) == (0, 3600)
    assert policy["failurePolicy"]["restartStrategy"] == "InPlace"
    assert main["resources"] == {
        "requests": {"cpu": "500m", "memory": "1Gi"},
        "limits": {"memory": "1Gi", "amd.com/gpu": 1},
    }
    assert {each["name"]: each["value"] for each in main["env"]} == {
        "CONFIG": "a.py",
        "MINE": "too",
    }
    assert main["envFrom"] == [{"secretRef": {"name": "wandb"}}]
    assert mounts["/dev/shm"] == {"emptyDir": {"medium": "Memory", "sizeLimit": "512Mi"}}
    assert mounts["/data"] == mounts["/more"] == {"persistentVolumeClaim": {"claimName": "data"}}


def test_what_follows_the_script_is_the_scripts_and_survives_the_kubelet_and_torchrun(dry_run):
    words = ["--help", "--nodes", "9", "other.py", "--", "", "$(RANK)", "$$", "a;b", "no", "é\n"]
    _, job = dry_run("train.py", *words)
    [main] = pod_of(job)["containers"]
    for_torchrun = [expand(each, {"RANK": "0"}) for each in main["args"]]
    assert [Template(each).safe_substitute(local_rank=0) for each in for_torchrun] == words
    assert list(job["spec"]["pytorchReplicaSpecs"]) == ["Master"]


def test_files_arrive_byte_for_byte(dry_run):
    contents = {
        "train.py": b"\xef\xbb\xbfprint('windows')\r\n",
        "a b/empty.py": b"",
        "a_b/empty.py": b"  indented\n\ttab \n\n",
        "données.bin": bytes(range(256)),
        "words.txt": "é --- \n--- \nno".encode(),
    }
    for name, content in contents.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(content)
    Path("words.txt").chmod(0o755)

    code, job = dry_run("--code", ".", "train.py")

    stored = {key: text.encode() for key, text in code["data"].items()}
    stored |= {key: base64.b64decode(text) for key, text in code["binaryData"].items()}
    items = pod_of(job)["volumes"][0]["configMap"]["items"]
    assert {each["path"]: stored[each["key"]] for each in items} == contents
    assert [each["path"] for each in items if each.get("mode")] == ["words.txt"]


@pytest.mark.parametrize(
    ("script", "stem"),
    [("Fine_Tune.v2.py", "fine-tune-v2"), ("3d.py", "job-3d"), ("训练.py", "job")],
)
def test_any_script_gets_a_name_that_a_job_can_have(dry_run, script, stem):
    Path(script).touch()
    assert dry_run(script)[1]["metadata"]["name"][:-6] == stem


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ("train.py", "a script needs --image"),
        ("--image=i --name=GPT_2 train.py", "--name: must start with a letter"),
        ("--image=i --nodes=0 train.py", "--nodes: 0 is not from 1 to 10,000"),
        ("--image=i --memory=16 train.py", "--memory: 16 is less than 16Mi: write it like 16Gi"),
        ("--image=i --memory=16GB train.py", "--memory: '16GB' is not a quantity"),
        ("--image=i --label=a=b/c train.py", "--label: 'a=b/c' is not a valid label"),
        ("--image=i --claim=data train.py", "'data' is not NAME:PATH"),
        ("--image=i --claim=../up:/data train.py", "--claim: '../up' is not the name"),
        ("--image=i --claim=data:here train.py", "'here' is not an absolute path"),
        ("--image=i --claim=a:/x --claim=b:/x/ train.py", "two claims have the same path"),
        ("--image=i --env=NO_SUCH_VARIABLE train.py", "'NO_SUCH_VARIABLE' is not set here"),
        ("--image=i train.py \udcff", "is not UTF-8 text"),
        ("--nodes=2 job.yaml", "--nodes is for a script"),
        ("job.yaml train.py", "either manifests or a script"),
        ("train.ipynb", "a notebook cannot be run"),
    ],
)
def test_a_mistake_is_named_before_any_connection(words, problem, capsys):
    try:
        code = main(["submit", *words.split()])
    except SystemExit as exit:
        code = exit.code
    assert code in (1, 2)
    assert problem in capsys.readouterr().err


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_with_an_example_under_the_name_it_was_called_by(
    command, capsys, monkeypatch
):
    monkeypatch.setattr(sys, "argv", ["/usr/bin/kubectl-trainop"])
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    usage, _, examples = capsys.readouterr().out.partition("\nexample")
    assert usage.startswith(f"usage: kubectl trainop {command}")
    assert f"\n  kubectl trainop {command}" in examples
