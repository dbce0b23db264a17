#!/bin/bash
# One tuner command on a Ray cluster that lasts for the job.
# From a checkout that every node sees, after ./install:
#   TUNER_STORAGE=/shared/storage sbatch clusters/slurm.sbatch sweep coco cs_cd --data /shared/coco

# ---- EDIT: the job's size, and your site's --partition and --account ----
#SBATCH --nodes=2
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=12:00:00
# ---- Nothing below needs editing ----
#SBATCH --ntasks-per-node=1
# Jobs of one name take turns, since they would overwrite each other's record in the storage.
#SBATCH --job-name=tuner
#SBATCH --dependency=singleton
# Two minutes before the time limit, the command is stopped, so that it can save its record.
#SBATCH --signal=B:TERM@120

set -euo pipefail
: "${TUNER_STORAGE:?name a folder that every node sees}" "${1:?give a tuner command, such as sweep}"
export PATH="$SLURM_SUBMIT_DIR/.venv/bin:$PATH"

# On the node's own disk, for SQLite and locks; and short, for Ray's sockets.
scratch=$(mktemp -d /tmp/tuner.XXXXXX)
# Not `ray stop`, which would also end your other jobs' Ray on these nodes.
stop_ray() {
    trap '' TERM
    set +e
    if [[ ${step:-} ]]; then
        # With a signal, this reaches only the workers. Killing srun would keep them from tidying.
        scancel --signal=TERM "$SLURM_JOB_ID"
        wait "$step"
    fi
    kill $(jobs -p) 2>/dev/null
    wait
    rm -rf "$scratch"
}
trap stop_ray EXIT
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token TUNER_WORKSPACE="$scratch/workspace"
export TUNER_NODE_CACHE="${TUNER_NODE_CACHE:-$scratch/cache}"

# Ray's default ports may be another job's.
port=$((20000 + SLURM_JOB_ID % 5000 * 2))
address=$(python -c 'import ray; print(ray.util.get_node_ip_address())'):$port
node=(--block --disable-usage-stats --num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="${SLURM_GPUS_ON_NODE:-0}")
node+=(--dashboard-agent-listen-port=0 --ray-client-server-port=$((port + 1)))

# Without this file in its home, Ray asks the cloud metadata address which cloud it is on.
echo '{}' > "$scratch/ray_bootstrap_config.yaml"
start_head() {
    HOME=$scratch ray start --head --port="$port" --temp-dir="$scratch" --include-dashboard=false "${node[@]}" >&2 &
    until [[ -e $scratch/ray_current_cluster ]]; do
        kill -0 $! 2>/dev/null || return 1
        sleep 1
    done
}
# Ray gives its agents 15 s to start, which a first read from a network file system can exceed.
start_head || start_head || start_head

workers=$((SLURM_JOB_NUM_NODES - 1))
if ((workers)); then
    # Ray makes the head's scratch folder on each worker too.
    worker='trap "wait; rm -rf $0" EXIT; for attempt in 1 2 3; do "$@" & wait $! && break; done'
    srun --nodes="$workers" --ntasks="$workers" --exclude="$SLURMD_NODENAME" \
        --cpus-per-task="$SLURM_CPUS_PER_TASK" \
        bash -c "$worker" "$scratch" ray start --address="$address" "${node[@]}" >&2 &
    step=$!
fi

# The command sizes itself from the nodes that have joined.
timeout 600 python - "$address" "$SLURM_JOB_NUM_NODES" >&2 <<'PYTHON'
import sys, time, ray
ray.init(sys.argv[1])
while sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[2]):
    time.sleep(2)
PYTHON

# In the background, since the shell handles a signal only between its foreground commands.
tuner "$@" --address "$address" &
command=$!
advice="This job's cluster ends with it. To go on, submit the same sbatch command again."
trap 'echo "$advice" >&2; kill $command; wait $command; exit' TERM
wait $command
