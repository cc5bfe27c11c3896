"""The pods of an MPIJob, and the files that its launcher reads."""

import copy
import json
import shlex
import subprocess

import pytest

from tests.support.crds import EXAMPLES, needs_upstream
from tests.support.jobs import running
from tests.support.mpi import GANG, VERSIONS, file_of, mpi_job, mpi_role
from tests.support.world import World
from trainop.files import manifests
from trainop.jobs import Settings, build_pod, resolve_job
from trainop.jobs.model.objects import Pod
from trainop.jobs.render.events import spec_warnings
from trainop.kinds.mpi import MPI, hosts, wait
from trainop.kinds.mpi.kubectl_exec import access
from trainop.kinds.mpi.launch import launch_of
from trainop.scheduling.minimum import gang_members, min_member

LABEL = "training.kubeflow.org/"
NO_GPUS = {"NVIDIA_VISIBLE_DEVICES": "", "NVIDIA_DRIVER_CAPABILITIES": ""}


def resolved(manifest, kind=None):
    return World(manifest, kind=kind or MPI()).job


def pods_of(job):
    return {each.name: build_pod(job, each, Settings()) for each in job.replicas()}


def pods(*arguments, **options):
    return pods_of(resolved(mpi_job(*arguments, **options)))


def main(pod):
    return pod["spec"]["containers"][0]


def env(pod):
    return {each["name"]: each["value"] for each in main(pod).get("env", ())}


def mounts(pod):
    return {each["name"]: each["mountPath"] for each in main(pod).get("volumeMounts", ())}


def volume(pod, name):
    (found,) = (each for each in pod["spec"]["volumes"] if each["name"] == name)
    return found


def init_containers(pod):
    return [each["name"] for each in pod["spec"].get("initContainers", ())]


def warnings(manifest):
    return [event.reason for event in spec_warnings(resolved(manifest))]


@needs_upstream
@pytest.mark.parametrize(
    "path", [each for each in EXAMPLES if "kind: MPIJob" in each.read_text()], ids=lambda p: p.stem
)
def test_an_upstream_example_gets_the_pods_of_its_own_operator(path):
    (manifest,) = manifests.load(path).jobs
    given = copy.deepcopy(manifest.document)
    spec, name = given["spec"], given["metadata"]["name"]
    launcher, *workers = pods_of(resolve_job(manifest.kind, manifest.job)).values()
    over_ssh = given["apiVersion"].endswith("v2beta1")
    declared = {r: main(each["template"]) for r, each in spec["mpiReplicaSpecs"].items()}

    assert manifest.document == given, "building pods leaves the job as it is"
    assert declared["Launcher"].items() <= main(launcher).items()
    assert launcher["spec"]["restartPolicy"] == ("OnFailure" if over_ssh else "Never")
    assert NO_GPUS.items() <= env(launcher).items()
    assert "/etc/mpi/hostfile" in env(launcher).values()
    assert len(workers) == file_of(launcher, "hostfile").count("\n") == 2
    for index, worker in enumerate(workers):
        assert declared["Worker"].items() <= main(worker).items()
        assert worker["metadata"]["name"] == f"{name}-worker-{index}"
        assert worker["spec"]["restartPolicy"] == "Never"
        words = [*main(worker).get("command", ()), *main(worker).get("args", ())]
        assert words[:2] == (["/usr/sbin/sshd", "-De"] if over_ssh else ["sleep", "365d"])
        keys = spec.get("sshAuthMountPath", "/root/.ssh")
        assert mounts(worker) == (
            {"ssh-auth": keys} if over_ssh else {"mpi-job-config": "/etc/mpi"}
        )


@pytest.mark.parametrize(
    ("implementation", "line", "variables"),
    [
        (
            "OpenMPI",
            "j-worker-0.j.ns.svc slots=4",
            {
                "OMPI_MCA_orte_keep_fqdn_hostnames": "true",
                "OMPI_MCA_orte_default_hostfile": "/etc/mpi/hostfile",
                "OMPI_MCA_plm_rsh_args": "-o ConnectionAttempts=10",
                "OMPI_MCA_orte_set_default_slots": "4",
                "PRTE_MCA_prte_default_hostfile": "/etc/mpi/hostfile",
                "PRTE_MCA_prte_set_default_slots": "4",
                "PRTE_MCA_plm_ssh_args": "-o ConnectionAttempts=10",
                "PRTE_MCA_prte_keep_fqdn_hostnames": "true",
            },
        ),
        (
            "Intel",
            "j-worker-0.j.ns.svc:4",
            {
                "I_MPI_HYDRA_HOST_FILE": "/etc/mpi/hostfile",
                "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS": "-o ConnectionAttempts=10",
                "I_MPI_PERHOST": "4",
            },
        ),
        (
            "MPICH",
            "j-worker-0.j.ns.svc:4",
            {
                "HYDRA_HOST_FILE": "/etc/mpi/hostfile",
                "HYDRA_LAUNCH_EXTRA_ARGS": "-o ConnectionAttempts=10",
            },
        ),
    ],
)
def test_each_mpi_gets_its_own_variables_and_hostfile(implementation, line, variables):
    built = pods(spec={"mpiImplementation": implementation, "slotsPerWorker": 4})

    assert env(built["j-launcher"]) == {"K_MPI_JOB_ROLE": "launcher", **variables, **NO_GPUS}
    assert env(built["j-worker-0"]) == {"K_MPI_JOB_ROLE": "worker"}
    assert file_of(built["j-launcher"], "hostfile") == f"{line}\n{line.replace('-0', '-1')}\n"


def test_a_launcher_that_is_a_worker_is_the_first_host_and_moves_the_indexes_up():
    built = pods(spec={"runLauncherAsWorker": True})
    launcher = built["j-launcher"]

    assert file_of(launcher, "hostfile").startswith("j-launcher.j.ns.svc slots=1\nj-worker-0.")
    assert file_of(launcher, "discover_hosts.sh") == "#!/bin/sh\necho j-launcher.j.ns.svc\n"
    assert [p["metadata"]["labels"][f"{LABEL}replica-index"] for p in built.values()] == [*"012"]
    assert env(launcher).keys().isdisjoint(NO_GPUS)
    assert env(launcher)["PRTE_MCA_prte_keep_fqdn_hostnames"] == "false"


def test_hydra_is_given_the_launcher_by_its_bare_name_so_that_it_needs_no_sshd():
    launcher = pods(spec={"runLauncherAsWorker": True, "mpiImplementation": "MPICH"})["j-launcher"]
    assert file_of(launcher, "hostfile").startswith("j-launcher:1\nj-worker-0.j.ns.svc:1\n")


@pytest.mark.parametrize(
    ("version", "operator", "roles"),
    [
        ("v2beta1", "mpi-operator", ["launcher", "worker"]),
        ("v1", "mpijob-controller", ["master", None]),
    ],
)
def test_pods_have_the_labels_of_their_versions_operator(version, operator, roles):
    labels = [pod["metadata"]["labels"] for pod in pods(version).values()][:2]

    assert [each[f"{LABEL}operator-name"] for each in labels] == [operator] * 2
    assert [each.get(f"{LABEL}job-role") for each in labels] == roles
    assert [each[f"{LABEL}replica-type"] for each in labels] == ["launcher", "worker"]


def test_a_cluster_domain_is_in_the_hosts_and_the_search_domain():
    worker = mpi_role(2, dnsConfig={"searches": ["example.com"], "options": [{"name": "rotate"}]})
    built = pods_of(resolved(mpi_job(worker=worker), MPI("corp.local")))

    assert "j-worker-1.j.ns.svc.corp.local slots=1" in file_of(built["j-launcher"], "hostfile")
    assert built["j-worker-0"]["spec"]["dnsConfig"] == {
        "searches": ["example.com", "j.ns.svc.corp.local"],
        "options": [{"name": "rotate"}],
    }


@pytest.mark.parametrize(("folder", "mode"), [("/root/.ssh", 0o600), ("/home/mpi/.ssh", None)])
def test_only_roots_keys_are_unreadable_for_others(folder, mode):
    for pod in pods(spec={"sshAuthMountPath": folder}).values():
        secret = volume(pod, "ssh-auth")["secret"]
        assert (mounts(pod)["ssh-auth"], secret.get("defaultMode")) == (folder, mode)
        assert [each["path"] for each in secret["items"]] == [
            "id_rsa",
            "id_rsa.pub",
            "authorized_keys",
        ]


@pytest.mark.parametrize(
    ("annotations", "name"), [({}, "j-ssh-job-uid"), ({"trainop/ssh-secret": "own"}, "own")]
)
def test_a_template_that_names_mpi_operators_secret_gets_the_jobs(annotations, name):
    worker = mpi_role(1, volumes=[{"name": "keys", "secret": {"secretName": "j-ssh"}}])
    pod = pods(worker=worker, annotations=annotations)["j-worker-0"]

    assert [each["secret"]["secretName"] for each in pod["spec"]["volumes"]] == [name, name]


def test_a_templates_own_mount_and_settings_for_open_mpi_5_are_kept():
    own = {
        "volumeMounts": [{"name": "mine", "mountPath": "/root/.ssh/"}],
        "env": [{"name": "PRTE_MCA_plm_ssh_args", "value": "-p 2222"}],
    }
    launcher = pods(launcher=mpi_role(container=own))["j-launcher"]

    assert mounts(launcher) == {"mine": "/root/.ssh/", "mpi-job-config": "/etc/mpi"}
    assert env(launcher)["PRTE_MCA_plm_ssh_args"] == "-p 2222"


def test_over_exec_the_launcher_gets_kubectl_and_an_account():
    own = {"env": [{"name": "I_MPI_HYDRA_BOOTSTRAP", "value": "ssh"}]}
    job = resolved(mpi_job("v1", launcher=mpi_role(container=own)), MPI(kubectl_image="deliver:1"))
    launcher = pods_of(job)["j-launcher"]

    assert not job.has_services and "subdomain" not in launcher["spec"]
    assert launcher["spec"]["serviceAccountName"] == "j-launcher"
    assert init_containers(launcher) == ["wait-for-workers", "kubectl-delivery"]
    assert launcher["spec"]["initContainers"][-1]["image"] == "deliver:1"
    assert mounts(launcher) == {"mpi-job-kubectl": "/opt/kube", "mpi-job-config": "/etc/mpi"}
    assert file_of(launcher, "hostfile") == "j-worker-0 slots=1\nj-worker-1 slots=1\n"
    assert env(launcher)["OMPI_MCA_plm_rsh_agent"] == "/etc/mpi/kubexec.sh"
    assert env(launcher)["I_MPI_HYDRA_BOOTSTRAP"] == "ssh"


def test_over_exec_a_launcher_with_a_gpu_is_a_host():
    with_gpu = mpi_role(container={"resources": {"limits": {"amd.com/gpu": 1}}})

    assert file_of(pods("v1", launcher=with_gpu)["j-launcher"], "hostfile").startswith(
        "j-launcher "
    )
    assert "launcher" not in file_of(pods(launcher=with_gpu)["j-launcher"], "hostfile")


def test_the_agent_passes_the_main_container_and_the_command_as_text(tmp_path):
    odd = "a'; echo $(id) \"b"
    script = file_of(pods("v1", spec={"mainContainer": odd})["j-launcher"], "kubexec.sh")
    script = script.replace("/opt/kube/kubectl", "printf '%s\\n'")

    printed = subprocess.check_output(["sh", "-c", script, "-", "pod", "orted", "$X"], text=True)

    assert printed.splitlines() == [
        "exec",
        "pod",
        f"--container={odd}",
        "--",
        "/bin/sh",
        "-c",
        "orted $X",
    ]


@pytest.mark.parametrize(("workers", "names"), [(2, [["j-worker-0", "j-worker-1"]]), (0, [])])
def test_a_launcher_may_exec_into_its_own_workers_alone(workers, names):
    _, role, _ = access(resolved(mpi_job("v1", worker=mpi_role(workers))))

    assert [r["resourceNames"] for r in role["rules"] if r["resources"] == ["pods/exec"]] == names


ELASTIC = {"command": ["horovodrun", "--host-discovery-script", "/etc/mpi/discover_hosts.sh"]}


@pytest.mark.parametrize(
    ("options", "waits"),
    [
        ({}, True),
        ({"worker": mpi_role(0)}, False),
        ({"annotations": {"trainop/wait-for-workers": "false"}}, False),
        ({"launcher": mpi_role(container=ELASTIC)}, False),
        (
            {
                "launcher": mpi_role(container=ELASTIC),
                "annotations": {"trainop/wait-for-workers": "true"},
            },
            True,
        ),
    ],
)
def test_a_launcher_waits_for_its_workers_unless_it_can_do_without_some(options, waits):
    assert init_containers(pods(**options)["j-launcher"]) == ["wait-for-workers"] * waits


def live(name, address, status=None):
    status = {**(status or running()), "podIP": address}
    return Pod.model_validate({"metadata": {"name": name}, "status": status})


@pytest.mark.parametrize(
    ("version", "echoed", "addresses"),
    [
        ("v2beta1", "j-worker-1.j.ns.svc", "10.0.0.9\n10.0.0.1\n10.0.0.2"),
        ("v1", "j-worker-1:1", "-\n-"),
    ],
)
def test_the_files_follow_the_workers(version, echoed, addresses):
    job, pending = resolved(mpi_job(version)), {"phase": "Pending"}
    unready = running() | {"conditions": [{"type": "Ready", "status": "False"}]}

    def files(first):
        found = [live("j-launcher", "10.0.0.9", pending), first, live("j-worker-1", "10.0.0.2")]
        return hosts.files(launch_of(job), {pod.metadata.name: pod for pod in found})

    starting = files(live("j-worker-0", "10.0.0.1", pending))
    assert (starting["discover_hosts.sh"], starting["addresses"]) == (
        f"#!/bin/sh\necho {echoed}\n",
        "",
    )
    assert files(live("j-worker-0", "10.0.0.1", unready))["addresses"] == ""
    assert files(live("j-worker-0", "10.0.0.1"))["addresses"] == addresses


@pytest.mark.parametrize(("seconds", "lookups"), [("45", 3), ("1", 2), ("0", 0)])
def test_the_wait_ends_when_dns_gives_the_new_addresses_or_time_is_up(tmp_path, seconds, lookups):
    """DNS first denies a name, and then gives an old address of which the new one is a part."""
    answers = ["10.0.0.9 l", "10.0.0.9 l\n110.0.0.1 w", "10.0.0.9 l\n10.0.0.1   w"]
    asked = tmp_path / "asked"
    asked.touch()
    cases = "".join(f"{n}) echo {shlex.quote(text)};; " for n, text in enumerate(answers, 1))
    for name, text in {
        "getent": f'#!/bin/sh\necho "$@" >>{asked}\ncase $(grep -c . {asked}) in {cases}esac',
        "sleep": "#!/bin/sh",
        "addresses": "10.0.0.9\n10.0.0.1\n-",
        "hostfile": "w:2\nx:2\n",
    }.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    *command, _, _ = pods()["j-launcher"]["spec"]["initContainers"][0]["command"]

    variables = {"PATH": f"{tmp_path}:/usr/bin:/bin", wait.DNS_SECONDS: seconds}
    subprocess.run([*command, tmp_path, "l"], env=variables, check=True)

    assert asked.read_text().splitlines() == ["hosts l w x"] * lookups


@pytest.mark.parametrize("version", VERSIONS)
def test_the_largest_job_fits_into_annotations_and_one_more_host_waits(version):
    name = "j" * 50
    small = resolved(mpi_job(version, name))
    most = launch_of(small).most_hosts(small)
    job = resolved(mpi_job(version, name, worker=mpi_role(most)))
    everywhere = {each.name: live(each.name, "ffff:" * 7 + "ffff") for each in job.replicas()}

    assert most > 500 and job.blocker is None
    assert len(json.dumps(hosts.files(launch_of(job), everywhere))) < 256 * 1024
    too_many = resolved(mpi_job(version, name, worker=mpi_role(most + 1))).blocker
    assert f"has {most + 1} hosts, and its hostfile has room for {most}" in too_many.message


@pytest.mark.parametrize("value", ["", "Keys", "a/b"])
def test_an_impossible_secret_is_named(value):
    job = resolved(mpi_job(annotations={"trainop/ssh-secret": value}))
    assert f"trainop/ssh-secret is {value!r}, which is not the name" in job.blocker.message


@pytest.mark.parametrize(("policy", "least"), [("AtStartup", 3), ("WaitForWorkersReady", 2)])
def test_a_gang_leaves_out_a_launcher_that_is_created_later(policy, least):
    job = resolved(mpi_job(spec={"launcherCreationPolicy": policy}))
    assert min_member(job, gang_members(job)) == least


def test_over_ssh_the_pod_group_takes_its_queue_and_class_as_under_mpi_operator():
    options = {
        "worker": mpi_role(2, priorityClassName="high"),
        "annotations": {"scheduling.volcano.sh/queue-name": "a"},
    }
    implied = resolved(mpi_job(**options)).policy.scheduling_policy
    stated = resolved(mpi_job(**options, schedulingPolicy={"queue": "b"})).policy.scheduling_policy

    assert (implied.queue, implied.priority_class, stated.queue) == ("a", "high", "b")


def test_what_would_surprise_is_warned_of():
    config = [{"name": "c", "configMap": {"name": "j-config"}}]

    assert warnings(mpi_job()) == warnings(mpi_job("v1")) == []
    assert warnings(mpi_job(worker=mpi_role(None))) == ["NoWorkers"]
    assert warnings(mpi_job(worker=mpi_role(volumes=config))) == ["NoConfigMap"]
    assert warnings(mpi_job() | {"status": {"transport": "Exec"}}) == ["TransportKept"]


def test_it_cannot_restart_in_place():
    launcher = mpi_role(container={"command": ["mpirun"]})
    job = resolved(mpi_job(launcher=launcher, failurePolicy=GANG | {"restartStrategy": "InPlace"}))

    assert (job.restarts_in_place, job.in_place_obstacle.reason) == (False, "RemoteRanks")
