#!/usr/bin/env bash
# Runs a command beside a one-node Slurm cluster that exists only for it.
# The cluster lives in namespaces of its own, with loopback alone, and ends with the command.
set -euo pipefail

for program in slurmctld slurmd sbatch munged ip unshare; do
    if [ "$(id -u)" != 0 ] || ! command -v "$program" > /dev/null; then
        echo "This needs root, and: apt-get install slurmctld slurmd slurm-client munge iproute2" >&2
        exit 1
    fi
done
if [ -z "${INSIDE_TEST_CLUSTER:-}" ]; then
    INSIDE_TEST_CLUSTER=1 exec unshare --net --cgroup --pid --fork --kill-child --mount-proc bash "$0" "$@"
fi

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT

# With cgroup v1, Slurm enforces memory limits. In this namespace the top group is the caller's own,
# so the jobs' groups lie below it, and its limits hold for them too.
tasks=task/none
if grep -qE '^[0-9]+:memory:' /proc/self/cgroup; then
    groups=$(mktemp -d)
    mkdir "$groups/memory"
    mount -t cgroup -o memory cgroup "$groups/memory"
    tasks=task/cgroup
    export TEST_CLUSTER_LIMITS_MEMORY=1
    trap 'rm -rf "$state"; remove_groups' EXIT
fi

remove_groups() {
    for _ in $(seq 10); do # The last job's processes may still be leaving.
        find "$groups"/memory/slurm* -depth -type d -delete 2> /dev/null && break
        sleep 1
    done
    umount "$groups/memory" && rmdir "$groups/memory" "$groups"
}

ip link set lo up
ip address add 127.0.0.2/8 dev lo # Without a second address, Slurm resolves no host name.

export SLURM_CONF=$state/slurm.conf
cat > "$SLURM_CONF" << CONF
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state
SlurmdSpoolDir=$state
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=$tasks
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000 Gres=gpu:1
PartitionName=test Nodes=ALL Default=YES State=UP
CONF
cat > "$state/cgroup.conf" << CONF
CgroupPlugin=cgroup/v1
CgroupMountpoint=${groups:-/sys/fs/cgroup}
ConstrainRAMSpace=yes
CONF
echo "Name=gpu File=/dev/null" > "$state/gres.conf" # Lets a job that asks for a GPU be scheduled.

head -c 128 /dev/urandom > "$state/munge.key"
chmod 600 "$state/munge.key"
munged --force --socket "$state/munge.socket" --key-file "$state/munge.key" \
    --pid-file "$state/munge.pid" --log-file "$state/munge.log" --seed-file "$state/munge.seed"
slurmctld -D > "$state/slurmctld.log" 2>&1 &
slurmd -D > "$state/slurmd.log" 2>&1 &

for _ in $(seq 60); do
    if [ "$(sinfo --noheader --format %t 2> /dev/null)" = idle ]; then
        "$@"
        exit
    fi
    sleep 1
done
echo "Slurm did not start:" >&2
tail "$state"/*.log >&2
exit 1
