"""`run` takes a script, and the manifests that are written for a cluster."""

import os
import shlex

import pytest
import yaml

from tests.support.docs import ROOT, blocks
from tests.support.local import by_rank, output_of, pod_specs, shell_job

CLUSTER_MANIFEST = ROOT.parent / "shared/faults/cluster-manifest.yaml"


def write(folder, name, *documents):
    (folder / name).write_text(yaml.safe_dump_all(documents))
    return name


async def test_the_readmes_command_runs_a_script_in_the_current_folder(tmp_path):
    (tmp_path / "data.txt").write_text("data")
    (tmp_path / "train.py").write_text(
        "import os, sys\n"
        "text = [open('data.txt').read(), os.environ['WORLD_SIZE'], *sys.argv[1:]]\n"
        "print(*text, file=open('out-' + os.environ['RANK'], 'w'))"
    )
    lines = (line for block in blocks("README.md", "sh") for line in block.splitlines())
    [words] = (shlex.split(each, comments=True) for each in lines if each.startswith("trainop run"))

    await output_of(*words[1:], cwd=tmp_path)

    outputs = [(tmp_path / f"out-{rank}").read_text() for rank in (0, 1)]
    assert outputs == ["data 2 --lr 1e-3\n"] * 2


async def test_a_claim_is_kept_between_runs_and_what_is_ignored_is_noted(tmp_path):
    job = shell_job(
        "echo run >> /ckpt/runs; wc -l < /ckpt/runs; echo $PET_NPROC_PER_NODE; pwd", workers=0
    )
    [spec] = pod_specs(job)
    spec["volumes"] = [
        {"name": "ckpt", "persistentVolumeClaim": {"claimName": "ckpt"}},
        {"name": "nfs", "nfs": {"server": "files", "path": "/"}},
    ]
    spec["containers"][0] |= {
        "workingDir": "/of/the/image",
        "resources": {"limits": {"nvidia.com/gpu": 3}},
        "livenessProbe": {"exec": {"command": ["false"]}},
        "volumeMounts": [
            {"name": "ckpt", "mountPath": "/ckpt"},
            {"name": "nfs", "mountPath": "/never/named"},
        ],
    }
    file = write(tmp_path, "job.yaml", job)

    first, second = [await output_of("run", file, cwd=tmp_path) for _ in range(2)]

    assert [by_rank(each)[0] for each in (first, second)] == [[n, "3", str(tmp_path)] for n in "12"]
    notes = "".join(line for line in second.splitlines() if line.startswith("note: "))
    for said in ("workingDir", "nvidia.com/gpu", "livenessProbe", "/never/named", "an earlier run"):
        assert said in notes
    assert (tmp_path / ".trainop/.gitignore").read_text() == "*\n"


@pytest.mark.skipif(
    not CLUSTER_MANIFEST.exists(), reason=f"there is no {CLUSTER_MANIFEST.name} in ../shared"
)
async def test_an_ordinary_cluster_manifest_runs_unchanged(tmp_path):
    (tmp_path / "finetune.py").write_text(
        "import os, sys; os.makedirs(sys.argv[4], exist_ok=True)\n"
        "print(open(sys.argv[2]).readline().split()[1], os.environ['WANDB_API_KEY'])"
    )
    ranks = by_rank(await output_of("run", CLUSTER_MANIFEST, cwd=tmp_path))
    assert [ranks[rank].count("distilbert/distilgpt2 made-up-value") for rank in (0, 1)] == [1, 1]
    assert (tmp_path / ".trainop/claims/default/ckpt/gpt2").is_dir()


async def test_many_jobs_keep_a_log_for_each_attempt_and_end_with_the_failures(tmp_path):
    second_try = "echo try $TRAINOP_ATTEMPT; test $TRAINOP_ATTEMPT = 1"
    gang = {"workers": 0, "restart_policy": "OnFailure", "failurePolicy": {"restartScope": "Gang"}}
    files = [
        write(tmp_path, "bad.yaml", shell_job("echo broken; exit 3", "bad", workers=0)),
        write(
            tmp_path, "good.yaml", shell_job(second_try, "flaky", **gang), shell_job("true", "ok")
        ),
    ]
    (tmp_path / "logs/bad").mkdir(parents=True)

    env = os.environ | {"COLUMNS": "120"}
    output = await output_of("run", *files, "--log-dir", "logs", cwd=tmp_path, env=env, code=1)

    summary = [f"PyTorchJob default/{name}  " for name in ("flaky", "ok", "bad")]
    positions = [output.index(each) for each in (*summary, "2 of 3 jobs succeeded. Not bad.")]
    assert positions == sorted(positions)
    logs = {str(p.relative_to(tmp_path)): p.read_text() for p in tmp_path.glob("logs/*/*/*")}
    assert logs == {
        "logs/bad.2/attempt-0/rank-0.log": "broken\n",
        "logs/flaky/attempt-0/rank-0.log": "try 0\n",
        "logs/flaky/attempt-1/rank-0.log": "try 1\n",
    }
