#!/bin/bash
# One tuner command on a Ray cluster that lasts for the job. It has never run under SLURM.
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

set -euo pipefail
: "${TUNER_STORAGE:?name a folder that every node sees}" "${1:?give a tuner command, such as sweep}"
export PATH="$SLURM_SUBMIT_DIR/.venv/bin:$PATH"

# On the node's own disk, for SQLite and locks; and short, for Ray's sockets.
scratch=$(mktemp -d /tmp/tuner.XXXXXX)
# Not `ray stop`, which would also end your other jobs' Ray on this node.
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -rf "$scratch"' EXIT
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token TUNER_WORKSPACE="$scratch/workspace"

port=$((20000 + SLURM_JOB_ID % 10000))
address=$(python -c 'import ray; print(ray.util.get_node_ip_address())'):$port
node=(--block --disable-usage-stats --num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="${SLURM_GPUS_ON_NODE:-0}")

# Without this file in its home, Ray asks the cloud metadata address which cloud it is on.
echo '{}' > "$scratch/ray_bootstrap_config.yaml"
HOME=$scratch ray start --head --port="$port" --temp-dir="$scratch" --include-dashboard=false "${node[@]}" &
timeout 300 bash -c "until ray health-check --address=$address 2>/dev/null; do sleep 2; done"

workers=$((SLURM_JOB_NUM_NODES - 1))
if ((workers)); then
    srun --nodes="$workers" --ntasks="$workers" --exclude="$SLURMD_NODENAME" \
        --cpus-per-task="$SLURM_CPUS_PER_TASK" ray start --address="$address" "${node[@]}" &
fi

# The command sizes itself from the nodes that have joined.
timeout 600 python - "$address" "$SLURM_JOB_NUM_NODES" <<'PYTHON'
import sys, time, ray
ray.init(sys.argv[1])
while sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[2]):
    time.sleep(2)
PYTHON

tuner "$@" --address "$address"
