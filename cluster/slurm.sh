#!/usr/bin/env bash
# Runs a search on a Ray cluster that lives inside one Slurm job.
#
#   sbatch --nodes=4 --cpus-per-task=32 --time=12:00:00 cluster/slurm.sh search.toml runs/a [OPTION...]
#
# Submit it with evolve's environment active. That and the run directory must be on a file system
# that the nodes share. Two minutes before the time limit the search stops cleanly, the job requeues
# itself, and the next turn continues the run.
#
#SBATCH --job-name=evolve
#SBATCH --ntasks-per-node=1
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --no-kill
#SBATCH --open-mode=append
set -euo pipefail

config=${1:?give a config, and then a run directory}
out=${2:?give a run directory after the config}
shift 2

# The token stays in the job's environment, which other users of a node cannot read.
export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN
export RAY_health_check_timeout_ms=3000  # a silent node is given up in half a minute

is_out_of_time=false
trap 'is_out_of_time=true' USR1

head=$(hostname --ip-address | awk '{print $1}')
[[ $head != 127.* ]] || head=$(hostname --all-ip-addresses | awk '{print $1}')
port=$(python -c 'import socket; s = socket.socket(); s.bind(("", 0)); print(s.getsockname()[1])')
cpus=${SLURM_CPUS_PER_TASK:-1}
export RAY_DIRECTORY=/tmp/evolve-$SLURM_JOB_ID-${SLURM_RESTART_COUNT:-0}

# One step a node. Every port is left to the system, so jobs can share a node. Ray is ended by
# ending its step: `ray stop` would kill other jobs' processes too.
start_ray() {
  local nodes=$1 where=$2
  shift 2
  srun --nodes="$nodes" --ntasks="$nodes" "$where" --cpus-per-task="$cpus" --no-kill --quiet bash -c '
    mkdir -p -m 700 "$RAY_DIRECTORY"
    setsid ray start --block "$@" >/dev/null &
    trap "is_stopped=true" TERM
    wait $!
    status=$?
    kill -KILL -- -$! 2>/dev/null  # left to itself, Ray would drain for half a minute
    rm -rf "$RAY_DIRECTORY"
    ${is_stopped:-false} || exit $status' - \
    --num-cpus="$cpus" --object-store-memory=2000000000 --min-worker-port=0 --max-worker-port=0 \
    --dashboard-agent-listen-port=0 --disable-usage-stats "$@" &
  steps+=($!)
}
stop_ray() {
  for _ in {1..20}; do  # a step may still be starting
    [ -n "$(jobs -rp)" ] || return 0
    for step in $(squeue --steps --jobs="$SLURM_JOB_ID" --noheader --format=%i | grep '\.[0-9]'); do
      scancel --quiet --signal=TERM "$step" 2>/dev/null || true
    done
    sleep 1
  done
}
steps=()
trap stop_ray EXIT

start_ray 1 --nodelist="$SLURMD_NODENAME" --head --node-ip-address="$head" --port="$port" \
  --include-dashboard=false --temp-dir="$RAY_DIRECTORY"
until [ -e "$RAY_DIRECTORY/ray_current_cluster" ]; do
  if ! kill -0 "${steps[0]}" 2>/dev/null || [ $SECONDS -gt 600 ]; then
    echo "Ray's head did not start." >&2
    exit 1
  fi
  sleep 1
done
if [ "$SLURM_JOB_NUM_NODES" -gt 1 ]; then
  start_ray $((SLURM_JOB_NUM_NODES - 1)) --exclude="$SLURMD_NODENAME" --address="$head:$port"
fi

evolve run "$config" --out "$out" --address "$head:$port" "$@" &
driver=$!
trap 'is_out_of_time=true; kill -TERM $driver' USR1
trap 'kill -TERM $driver' TERM
! $is_out_of_time || kill -TERM $driver
# A trapped signal ends `wait` early, so wait until the driver has really gone.
while kill -0 $driver 2>/dev/null; do wait $driver || true; done
status=0
wait $driver || status=$?

if $is_out_of_time && [ $status = 143 ]; then
  stop_ray
  trap - EXIT
  scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
