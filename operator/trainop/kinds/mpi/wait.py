"""The init container with which a launcher waits until it can reach every worker.

`mpirun` fails at once on a name that does not resolve, and DNS often caches the denial for 30 s.
After a restart it may just as long give a pod's old address. So the container asks DNS only once
the operator has listed the pods' addresses, and ends when DNS gives those same addresses.
"""

from trainop.jobs import Role
from trainop.kinds import init_container
from trainop.kinds.mpi import hosts
from trainop.kinds.mpi.launch import Launch
from trainop.kinds.mpi.volumes import CONFIG_FOLDER, Json

CONTAINER = "wait-for-workers"
DNS_SECONDS = "TRAINOP_DNS_WAIT_SECONDS"
"""A variable that says how long to wait for DNS. After that, the launcher starts anyway."""

# $1 is the folder of the files. $2 is the launcher's own DNS name, and is empty if DNS is not used.
_SCRIPT = f"""\
echo waiting for the workers to be ready
until [ -s "$1/{hosts.ADDRESSES}" ]; do sleep 0.2; done
left=${{{DNS_SECONDS}:-45}}
[ -n "$2" ] && [ "$left" -gt 0 ] && command -v getent >/dev/null || exit 0
names=$2
while read -r name _; do names="$names ${{name%:*}}"; done <"$1/{hosts.HOSTFILE}"
resolved() {{
  found=" `getent hosts $names | tr '\\n' ' '`"
  for address in `cat "$1/{hosts.ADDRESSES}"`; do
    case "$found - " in *" $address "*) ;; *) return 1 ;; esac
  done
}}
sleep 0.5
until resolved "$1" || [ "$left" -le 0 ]; do
  echo waiting for DNS to give their addresses
  sleep 1
  left=`expr "$left" - 1`
done
exit 0
"""


def container(launch: Launch, role: Role) -> Json:
    """Return the container. It uses the launcher's image, so no other has to be pulled."""
    main = role.main_container
    own_name = launch.launcher + launch.dns_suffix if launch.over_ssh else ""
    fields = {
        "name": CONTAINER,
        "image": main.get("image"),
        "imagePullPolicy": main.get("imagePullPolicy"),
        "command": ["/bin/sh", "-c", _SCRIPT, CONTAINER, CONFIG_FOLDER, own_name],
        "resources": init_container.resources(role.pod_spec),
        "securityContext": main.get("securityContext"),
        "volumeMounts": [{"name": launch.volume, "mountPath": CONFIG_FOLDER}],
    }
    return {name: value for name, value in fields.items() if value}
