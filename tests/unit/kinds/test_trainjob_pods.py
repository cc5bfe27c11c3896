"""How a TrainJob and its runtime merge, and the pods that they get."""

import copy

import pytest
import yaml

from tests.support.crds import UPSTREAM, needs_upstream
from tests.support.mpi import GANG, file_of
from tests.support.rules import edited
from tests.support.trainjob import runtime, shipped, staged_runtime, step, train_job, world_of
from trainop.cli import main as run_command
from trainop.jobs import Settings, build_pod
from trainop.jobs.render.events import spec_warnings
from trainop.kinds.trainjob import runtimes
from trainop.scheduling.minimum import gang_members, min_member
from trainop_api import RunPolicyDefaults

TRAINER = UPSTREAM / "trainer"
INDEX = {
    "fieldRef": {"fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']"}
}
HEAD = "j-node-0-0.j"
GPU = "nvidia.com/gpu"


def resolved(its_runtime=None, on=None, **spec):
    return world_of(its_runtime, train_job(on=on, **spec)).job


def pods(*arguments, **spec):
    job = resolved(*arguments, **spec)
    assert job.blocker is None, job.blocker
    return {each.name: build_pod(job, each, Settings()) for each in job.replicas()}


def main(pod):
    return pod["spec"]["containers"][0]


def env(container):
    found = [(e["name"], e.get("value", e.get("valueFrom"))) for e in container.get("env", ())]
    assert len(dict(found)) == len(found), "no variable is there twice"
    assert dict(found).pop("JOB_COMPLETION_INDEX") == INDEX
    return {name: value for name, value in found if name != "JOB_COMPLETION_INDEX"}


def warnings(job):
    return [event.reason for event in spec_warnings(job)]


def patch(name="node", manager="example.com/team", metadata=None, **pod_spec):
    template = {"spec": pod_spec, **({"metadata": metadata} if metadata else {})}
    steps = [{"name": name, "template": {"spec": {"template": template}}}]
    spec = {"template": {"spec": {"replicatedJobs": steps}}}
    return {"manager": manager, "trainingRuntimeSpec": spec}


@pytest.mark.parametrize(
    ("policy", "variables"),
    [
        ({}, {}),
        (
            {"torch": {}},
            {
                "PET_NNODES": "3",
                "PET_NPROC_PER_NODE": "auto",
                "PET_NODE_RANK": INDEX,
                "PET_MASTER_ADDR": HEAD,
                "PET_MASTER_PORT": "29500",
            },
        ),
        (
            {"jax": {}},
            {
                "JAX_NUM_PROCESSES": "3",
                "JAX_PROCESS_ID": INDEX,
                "JAX_COORDINATOR_ADDRESS": f"{HEAD}:29500",
            },
        ),
        (
            {"xgboost": {}},
            {
                "DMLC_TRACKER_URI": HEAD,
                "DMLC_TRACKER_PORT": "29500",
                "DMLC_TASK_ID": INDEX,
                "DMLC_NUM_WORKER": "12",
            },
        ),
    ],
)
def test_a_policy_sets_its_variables_in_the_trainer_alone_even_with_no_spec_trainer(
    policy, variables
):
    own = {
        "resources": {"limits": {GPU: 4}},
        "env": [{"name": n, "value": "old"} for n in variables],
    }
    first = [{"name": "first", "image": "i"}]
    node = step("node", "trainer", container=own, pod={"initContainers": first})
    built = pods(runtime(node, step("other"), policy={"numNodes": 3, **policy}))

    assert list(built) == ["j-node-0-0", "j-node-0-1", "j-node-0-2", "j-other-0-0"]
    assert env(main(built["j-node-0-2"])) == variables
    assert main(built["j-node-0-2"]).get("ports", []) == [{"containerPort": 29500}] * bool(policy)
    assert env(built["j-node-0-2"]["spec"]["initContainers"][0]) == {}
    assert env(main(built["j-other-0-0"])) == {}


@pytest.mark.parametrize(
    ("of_runtime", "torch", "trainer", "expected"),
    [
        ({}, {}, {}, "1"),
        ({"requests": {"cpu": "2500m"}, "limits": {"cpu": 8}}, {}, {}, "3"),
        ({"limits": {"cpu": 8, GPU: 0}}, {}, {}, "8"),
        ({"limits": {GPU: 2}}, {}, {"resourcesPerNode": {"limits": {"cpu": 8}}}, "auto"),
        ({"limits": {GPU: 2}}, {"numProcPerNode": 4}, {}, "4"),
        ({"limits": {"cpu": 6}}, {"numProcPerNode": "auto"}, {}, "6"),
        ({"limits": {GPU: 2}}, {"numProcPerNode": 4}, {"numProcPerNode": 5}, "5"),
    ],
)
def test_processes_are_counted_from_the_merged_container(of_runtime, torch, trainer, expected):
    node = step("node", "trainer", container={"resources": of_runtime})
    built = pods(runtime(node, policy={"torch": torch}), trainer=trainer)

    assert env(main(built["j-node-0-0"]))["PET_NPROC_PER_NODE"] == expected


def test_env_injection_reaches_init_containers():
    target = {"jobName": "node", "containerNames": ["check"]}
    node = step("node", "trainer", pod={"initContainers": [{"name": "check", "image": "i"}]})
    pod = pods(runtime(node, policy={"torch": {"envInjection": {"targets": [target]}}}))[
        "j-node-0-0"
    ]

    assert env(pod["spec"]["initContainers"][0]) == env(main(pod))


def test_the_job_overrides_only_what_it_gives_and_leaves_the_runtime_as_it_is():
    own = {
        "command": ["a"],
        "args": ["b"],
        "env": [{"name": "A", "value": "1"}, {"name": "B", "value": "1"}],
        "resources": {"limits": {GPU: 2, "cpu": 1}},
    }
    job = resolved(
        staged_runtime(own, policy={}),
        trainer={
            "command": ["c"],
            "env": [{"name": "C", "value": "2"}, {"name": "A", "value": "2"}],
            "resourcesPerNode": {"limits": {"cpu": 4}, "requests": {"memory": "1Gi"}},
        },
        initializer={"model": {"storageUri": "hf://a/b", "secretRef": {"name": "token"}}},
    )
    before = copy.deepcopy(job.stored.to_wire())
    node, dataset, model = (main(build_pod(job, each, Settings())) for each in job.replicas())

    assert (node["image"], node["command"], node["args"]) == ("image", ["c"], ["b"])
    assert list(env(node).items()) == [("A", "2"), ("B", "1"), ("C", "2")]
    assert node["resources"] == {"limits": {GPU: 2, "cpu": 4}, "requests": {"memory": "1Gi"}}
    assert (env(model), model["envFrom"]) == (
        {"STORAGE_URI": "hf://a/b"},
        [{"secretRef": {"name": "token"}}],
    )
    assert env(dataset) == {}
    assert job.stored.to_wire() == before
    assert (
        before["status"]["runtime"]
        == world_of(staged_runtime(own, policy={})).job.stored.status.runtime.to_wire()
    )


def test_patches_merge_in_order_and_only_kueues_tolerations_are_added():
    def tolerating(key):
        return [{"key": key, "operator": "Exists"}]

    own = {
        "nodeSelector": {"a": "1", "b": "1"},
        "tolerations": tolerating("runtime"),
        "volumes": [{"name": "data", "emptyDir": {}}],
    }
    mounts = [{"name": "data", "mountPath": "/data"}, {"name": "data", "mountPath": "/more"}]
    node = step("node", "trainer", container={"volumeMounts": mounts}, pod=own)
    claim = {"name": "data", "persistentVolumeClaim": {"claimName": "c"}}
    read_only = {"name": "node", "volumeMounts": [mounts[0] | {"readOnly": True}]}
    patches = [
        patch(
            nodeSelector={"b": "2"},
            tolerations=tolerating("team"),
            volumes=[claim],
            containers=[read_only],
        ),
        patch(
            manager="kueue.x-k8s.io/manager",
            metadata={"labels": {"podset": "node"}},
            nodeSelector={"b": "3"},
            tolerations=[*tolerating("flavor"), *tolerating("team")],
        ),
    ]
    pod = pods(runtime(node), runtimePatches=patches)["j-node-0-1"]

    assert pod["spec"]["nodeSelector"] == {"a": "1", "b": "3"}
    assert [each["key"] for each in pod["spec"]["tolerations"]] == ["team", "flavor"]
    assert pod["spec"]["volumes"] == [claim]
    assert main(pod)["volumeMounts"] == [*read_only["volumeMounts"], mounts[1]]
    assert pod["metadata"]["labels"]["podset"] == "node"


def test_pods_carry_jobsets_labels_as_labels_and_annotations():
    pod = pods(staged_runtime(coordinator={"replicatedJob": "node"}))["j-node-0-1"]
    expected = {
        "jobset-name": "j",
        "replicatedjob-name": "node",
        "job-index": "0",
        "replicatedjob-replicas": "1",
        "job-global-index": "2",
        "global-replicas": "3",
        "restart-attempt": "0",
        "group-name": "default",
        "group-replicas": "3",
        "job-group-index": "2",
        "coordinator": HEAD,
    }
    both = {f"jobset.sigs.k8s.io/{name}": value for name, value in expected.items()}
    both["batch.kubernetes.io/job-completion-index"] = "1"

    assert both.items() <= pod["metadata"]["annotations"].items()
    assert (both | {"job-name": "j-node-0"}).items() <= pod["metadata"]["labels"].items()
    assert (pod["spec"]["hostname"], pod["spec"]["subdomain"]) == ("j-node-0-1", "j")
    assert pod["spec"]["restartPolicy"] == "OnFailure"


@pytest.mark.parametrize(("policy", "waits"), [(None, []), ({"failurePolicy": GANG}, ["image"])])
def test_a_gangs_nodes_wait_for_the_first_in_their_own_image(policy, waits):
    first, second = pods(policy=policy).values()

    assert "initContainers" not in first["spec"]
    assert [each["image"] for each in second["spec"].get("initContainers", ())] == waits


LORA, QLORA = "model.lora_attn_modules=[q_proj]", "model.quantize_base=True"


def tuned(model, gpus=2, args=(), nodes=1):
    trainer = {"command": ["tune", "run"], "args": list(args), "numNodes": nodes}
    trainer["resourcesPerNode"] = {"limits": {GPU: gpus}}
    return resolved(shipped("torchtune-llama3.2-1b"), f"torchtune-{model}", trainer=trainer)


@pytest.mark.parametrize(
    ("options", "recipe", "config"),
    [
        (("llama3.2-1b", 1), "full_finetune_single_device", "llama3_2/1B_full_single_device"),
        (
            ("llama3.2-3b", 1, [LORA]),
            "lora_finetune_single_device",
            "llama3_2/3B_lora_single_device",
        ),
        (
            ("llama3.2-1b", 1, [LORA, QLORA]),
            "lora_finetune_single_device",
            "llama3_2/1B_qlora_single_device",
        ),
        (("qwen2.5-1.5b", 2), "full_finetune_distributed", "qwen2_5/1.5B_full"),
        (
            ("llama3.2-1b", 2, [LORA, QLORA, "model.use_dora=True"]),
            "lora_finetune_distributed",
            "llama3_2/1B_lora",
        ),
        (("llama3.3-70b", 2, [QLORA]), "lora_finetune_distributed", "llama3_3/70B_qlora"),
        (("llama3.3-70b", 1, [], 2), "full_finetune_distributed", "llama3_3/70B_full_multinode"),
    ],
)
def test_torchtune_gets_the_recipe_for_its_shape(options, recipe, config):
    job = tuned(*options)
    pod = build_pod(job, next(job.replicas()), Settings())

    assert main(pod)["command"] == [
        *("tune", "run"),
        *[f"--rdzv_endpoint={HEAD}:29500"] * ("single" not in recipe),
        *(recipe, "--config", config),
        "output_dir=/workspace/output",
        "tokenizer.path=/workspace/model/original/tokenizer.model",
        "checkpointer.checkpoint_dir=/workspace/model",
    ]
    assert list(env(main(pod))) == ["PET_NNODES", "PET_NPROC_PER_NODE", "PET_NODE_RANK"]
    assert pod["spec"]["volumes"] == [
        {"name": "initializer", "persistentVolumeClaim": {"claimName": "initializer-j"}}
    ]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("gpt-2",), "takes its model from the runtime's name"),
        (("llama3.2-1b", 1, ["output_dir=/x"]), "args may not set output_dir"),
        (("qwen2.5-1.5b", 1, [QLORA]), "no QLoRA config for qwen2_5/1.5B on one device"),
        (("llama3.2-1b", 2, [QLORA]), "no QLoRA config for llama3_2/1B on several"),
        (("llama3.2-1b", 1, [], 2), "on several nodes only"),
        (("llama3.3-70b", 1, [LORA], 2), "on several nodes only"),
    ],
)
def test_torchtune_refuses_what_it_has_no_recipe_for(options, words):
    assert words in tuned(*options).blocker.message


def test_mpi_makes_the_launcher_one_of_the_nodes():
    trainer = {"numNodes": 3, "image": "mine", "resourcesPerNode": {"limits": {GPU: 4}}}
    job = resolved(shipped("deepspeed-distributed"), trainer=trainer)
    launcher, *workers = (build_pod(job, each, Settings()) for each in job.replicas())

    assert file_of(launcher, "hostfile") == "".join(
        f"j-{pod}.j slots=4\n" for pod in ("node-0-0", "node-0-1", "launcher-0-0")
    )
    assert env(main(launcher))["OMPI_MCA_orte_set_default_slots"] == "4"
    assert env(main(launcher))["PRTE_MCA_prte_default_hostfile"] == "/etc/mpi/hostfile"
    assert [main(pod)["image"] == "mine" for pod in (launcher, *workers)] == [True, False, False]
    for pod in (launcher, *workers):
        keys = pod["spec"]["volumes"][0]
        assert (keys["name"], keys["secret"]["secretName"]) == (
            "mpi-ssh-auth",
            "j-mpi-ssh-auth-job-uid",
        )
        assert [each["mode"] for each in keys["secret"]["items"]] == [0o640, 0o644, 0o644]
        assert main(pod)["resources"] == {"limits": {GPU: 4}}
    assert warnings(job) == ["WorkersKeepImage"]
    assert min_member(job, gang_members(job)) == 2


@pytest.mark.parametrize("trainer", [{}, {"numNodes": 1}])
def test_mpi_on_one_node_is_the_launcher_alone(trainer):
    assert list(pods(shipped("mlx-distributed"), trainer=trainer)) == ["j-launcher-0-0"]


def test_a_gang_leaves_out_the_steps_before_and_after_the_training():
    evaluate = step("evaluate", depends={"node": "Complete"})
    its_runtime = staged_runtime()
    its_runtime["spec"]["template"]["spec"]["replicatedJobs"].append(evaluate)

    assert gang_members(resolved(its_runtime)) == {"node": 2}


def test_each_field_of_the_run_policy_comes_from_the_first_that_sets_it():
    node = step("node", "trainer", backoffLimit=1, activeDeadlineSeconds=9)
    stated = {
        "runPolicy": {"ttlSecondsAfterFinished": 2, "failurePolicy": {"stallTimeoutSeconds": 2}}
    }
    admins = Settings(
        RunPolicyDefaults(backoff_limit=4, clean_pod_policy="All", ttl_seconds_after_finished=4)
    )
    job = train_job(
        policy={"failurePolicy": GANG, "activeDeadlineSeconds": 3}, activeDeadlineSeconds=5
    )

    assert world_of(runtime(node, spec=stated), job, admins).job.policy.to_wire() == {
        "suspend": False,
        "activeDeadlineSeconds": 5,
        "failurePolicy": {"restartScope": "Gang", "stallTimeoutSeconds": 2},
        "ttlSecondsAfterFinished": 2,
        "backoffLimit": 1,
        "cleanPodPolicy": "All",
    }
    assert world_of(settings=admins).job.policy.backoff_limit == 4
    assert resolved().policy.backoff_limit == 6
    assert resolved(runtime(node)).policy.active_deadline_seconds == 9


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("backoffLimit: 3", "must be JSON such as"),
        ("[]", "must be JSON such as"),
        ('{"backoffLimit": "3"}', "backoffLimit: must be a whole number: remove the quotes"),
        ('{"backoffLimit": 99999999999}', "backoffLimit: does not fit in 32 bits"),
        (
            '{"schedulingPolicy": {"minResources": {"cpu": "x"}}}',
            "schedulingPolicy.minResources[cpu]: must be a quantity",
        ),
        ('{"backoffLimit": -1}', "backoffLimit: must be 0 or more"),
        ('{"suspend": true}', "suspend: unknown field"),
        (
            '{"failurePolicy": {"rules": [{"action": "Count", "on": 1}]}}',
            "failurePolicy.rules[0].on: unknown",
        ),
        ("[" * 100_000, "must be JSON such as"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_run_policy_is_named_and_the_steps_stay(text, words):
    job = edited(train_job(), {"metadata.annotations": {"trainop/run-policy": text}})
    found = world_of(job=job).job

    assert f"the annotation trainop/run-policy: {words}" in found.blocker.message
    assert found.size == 2


MPI = shipped("mlx-distributed")
ALPHA = {"annotations": {"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"}}
PROBLEMS = {
    "names the step other, which the runtime lacks": (
        runtime(),
        {"runtimePatches": [patch("other")]},
    ),
    "names the container c, which the step node lacks": (
        runtime(),
        {"runtimePatches": [patch(containers=[{"name": "c"}])]},
    ),
    "gives env to node": (
        runtime(),
        {"runtimePatches": [patch(containers=[{"name": "node", "env": [{"name": "A"}]}])]},
    ),
    "may not set PET_NNODES": (runtime(), {"trainer": {"env": [{"name": "PET_NNODES"}]}}),
    "may not set OMPI_MCA_plm_rsh_args": (
        MPI,
        {"trainer": {"env": [{"name": "OMPI_MCA_plm_rsh_args"}]}},
    ),
    "has no dataset-initializer step": (
        runtime(),
        {"initializer": {"dataset": {"storageUri": ""}}},
    ),
    "needs a container named node": (runtime(step("node", "trainer", container={"name": "a"})), {}),
    "has no image for the container node": (runtime(step("node", container={"image": ""})), {}),
    "has no containers": (runtime({"name": "node", "template": {}}), {}),
    "a name that pods cannot have": (runtime(step("a_b")), {}),
    "of over 63 characters": (runtime(step("a" * 60)), {}),
    "restartPolicy Always": (runtime(step("node", pod={"restartPolicy": "Always"})), {}),
    "NonIndexed is not supported": (
        runtime(step("node", "trainer", completionMode="NonIndexed")),
        {},
    ),
    "depends on b, which is not among the steps before": (
        runtime(step("a", depends={"b": "Ready"}), step("b")),
        {},
    ),
    "the step a has activeDeadlineSeconds": (
        runtime(step("a", activeDeadlineSeconds=1), step("b")),
        {},
    ),
    "successPolicy needs a step named x": (
        runtime(successPolicy={"operator": "All", "targetReplicatedJobs": ["x", "node"]}),
        {},
    ),
    "no step that could complete the job": (runtime(step("a", parallelism=0)), {}),
    "mlPolicy.mpi needs a step named launcher": (runtime(policy={"mpi": {}}), {}),
    "mlPolicy.numNodes above 1 is not supported": (edited(MPI, {"spec.mlPolicy.numNodes": 2}), {}),
    "exclusive-topology is not supported": (
        edited(runtime(), {"spec.template.metadata": ALPHA}),
        {},
    ),
    "mlPolicy.flux: is not supported": (runtime(policy={"flux": {}}), {}),
    "spec.podTemplateOverrides: is not supported": (runtime(), {"podTemplateOverrides": [{}]}),
    "its hostfile has room for": (MPI, {"trainer": {"numNodes": 9000}}),
}


@pytest.mark.parametrize("words", PROBLEMS)
def test_a_job_that_cannot_run_waits_with_no_pod_and_names_the_cause(words):
    its_runtime, spec = PROBLEMS[words]
    world = world_of(its_runtime, train_job(**spec))
    world.settle()

    assert world.pods == {}
    if world.states[-1] == "Failed":  # No pod can be built, and so it is for other kinds too.
        assert words in ("has no containers", "of over 63 characters")
        assert words in world.job.blocker.message
    else:
        assert world.status["waiting"]["reason"] == "InvalidSpec"
        assert words in world.status["waiting"]["message"]


def test_what_has_no_effect_or_another_is_warned_of():
    with_gpus = runtime(step("node", "trainer", container={"resources": {"limits": {GPU: 2}}}))
    only_cpu = train_job(trainer={"resourcesPerNode": {"limits": {"cpu": 1}}})
    queued = edited(only_cpu, {"metadata.labels": {"kueue.x-k8s.io/queue-name": "q"}})

    assert warnings(world_of(with_gpus, only_cpu).job) == []
    assert warnings(world_of(with_gpus, queued).job) == ["NotCountedByKueue"]
    assert warnings(resolved(runtime(step("node")), trainer={"numNodes": 2})) == ["TrainerIgnored"]
    assert warnings(resolved(runtime(step("a", podReplacementPolicy="Failed")))) == ["FieldIgnored"]
    assert warnings(resolved(runtime(failurePolicy={"maxRestarts": 1}))) == ["FewerTries"]


def rendered(capsys, *paths):
    code = run_command(["render", *map(str, paths)])
    printed = capsys.readouterr()
    return code, [e for e in yaml.safe_load_all(printed.out) if e["kind"] == "Pod"], printed.err


@needs_upstream
@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("01-multi-node", ["node"] * 3),
        ("02-runtime-patches", ["node"] * 2),
        ("03-kueue-integration", ["node"] * 3),
        ("04-volcano-integration", ["node"] * 4),
        ("05-multi-step", ["node", "node", "dataset-initializer"]),
    ],
)
def test_an_upstream_example_renders(capsys, name, steps):
    path = TRAINER / f"examples/{name}.yaml"
    (given,) = (e for e in yaml.safe_load_all(path.read_text()) if e and e["kind"] == "TrainJob")

    code, built, errors = rendered(capsys, path)

    assert code == 0 and (not errors or "suspended" in errors)
    assert [
        p["metadata"]["labels"]["jobset.sigs.k8s.io/replicatedjob-name"] for p in built
    ] == steps
    assert main(built[1])["command"] == given["spec"]["trainer"]["command"]
    assert env(main(built[1]))["PET_NNODES"] == str(steps.count("node"))


@needs_upstream
def test_upstreams_flux_example_is_refused_by_name(capsys):
    job, flux = (TRAINER / f"examples/{each}.yaml" for each in ("lammps-train-job", "flux-runtime"))

    assert "spec.mlPolicy.flux: is not supported: use mpi" in rendered(capsys, job, flux)[2]
    assert "there is no ClusterTrainingRuntime named flux-distributed" in rendered(capsys, job)[2]


@needs_upstream
@pytest.mark.parametrize("path", sorted(TRAINER.glob("runtimes/*")), ids=lambda path: path.stem)
def test_an_upstream_runtime_gets_the_pods_that_ours_of_its_name_gets(path):
    theirs = yaml.safe_load(path.read_text())
    name = theirs["metadata"]["name"]

    def outline(its_runtime):
        built = pods(its_runtime, name, trainer={"numNodes": 2})
        for pod in built.values():
            del pod["metadata"]["annotations"]["trainop/template-hash"]
            for container in (*pod["spec"]["containers"], *pod["spec"].get("initContainers", ())):
                container["image"] = container["image"].removesuffix(f":{runtimes.TRAINER_VERSION}")
                container["readinessProbe"] = container.get("readinessProbe", {}).get("tcpSocket")
        return built

    if name == "torch-distributed-with-cache":  # We do not ship it: it needs Trainer's data cache.
        assert list(outline(theirs)) == ["j-node-0-0", "j-node-0-1", "j-dataset-initializer-0-0"]
    else:
        assert outline(theirs) == outline(shipped(name))
        assert theirs["metadata"]["labels"] == shipped(name)["metadata"]["labels"]
