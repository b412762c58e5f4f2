#!/usr/bin/env bash
# Runs a search on a Ray cluster that lives inside one Slurm job.
#
#   sbatch --nodes=4 --cpus-per-task=32 --time=12:00:00 cluster/slurm.sh search.toml runs/a [OPTION...]
#
# Submit it with evolve's environment active, or under --export=NONE, activate that below. It and the
# run directory must be on a file system that the nodes share. Two minutes before the time limit the
# search stops cleanly, the job requeues itself, and the next turn continues the run. Slurm requeues
# it too if a node fails.
#
# The job's traffic is encrypted with a key of its own. Export RAY_USE_TLS=0 to go without.
#
#SBATCH --job-name=evolve
#SBATCH --ntasks-per-node=1
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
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
export RAY_DIRECTORY=/tmp/evolve-$SLURM_JOB_ID-$RANDOM  # a killed turn may have left its own

export SLURM_EXPORT_ENV=ALL  # under --export=NONE, steps would not get the token
# A step covers all the nodes, since it asks for all of the job's --gpus.
step=(srun --whole --quiet --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES")
step+=(--no-kill --kill-on-bad-exit=0 --wait=0)  # one node's end must not end the others

export RAY_USE_TLS=${RAY_USE_TLS:-1}
if [ "$RAY_USE_TLS" = 1 ] && [ -z "${RAY_TLS_SERVER_CERT:-}" ]; then
  # Ray checks that the certificate names the address that it connects to.
  names=DNS:localhost,IP:127.0.0.1,IP:$head
  for address in $("${step[@]}" hostname --all-ip-addresses); do names+=,IP:$address; done
  EVOLVE_TLS_PEM=$(openssl req -x509 -newkey rsa:2048 -nodes -days 366 -subj /CN=evolve \
    -addext "subjectAltName=$names" -keyout /dev/stdout 2>/dev/null)
  export EVOLVE_TLS_PEM RAY_TLS_SERVER_KEY=$RAY_DIRECTORY/key.pem
  export RAY_TLS_SERVER_CERT=$RAY_DIRECTORY/cert.pem RAY_TLS_CA_CERT=$RAY_DIRECTORY/cert.pem
fi

# Every port is left to the system, so jobs can share a node. Ray is ended by ending its step:
# `ray stop` would kill other jobs' processes too.
run_ray_on_this_node() {
  local head_node=$1 head=$2 port=$3
  mkdir -p -m 700 "$RAY_DIRECTORY" && [ -O "$RAY_DIRECTORY" ] || exit
  trap 'rm -rf "$RAY_DIRECTORY"' EXIT
  if [ -n "${EVOLVE_TLS_PEM:-}" ]; then
    openssl pkey -out "$RAY_TLS_SERVER_KEY" <<<"$EVOLVE_TLS_PEM"
    openssl x509 -out "$RAY_TLS_SERVER_CERT" <<<"$EVOLVE_TLS_PEM"
  fi
  ulimit -S -n hard

  # Left to itself, Ray would count the CPUs and the memory of the whole node.
  local cpus=${SLURM_CPUS_ON_NODE:-1} store=2000 options=()
  local megabytes=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * cpus))}
  if [ "$megabytes" -gt 0 ]; then
    store=$((megabytes / 5 < store ? megabytes / 5 : store))
    options=(--memory=$(((megabytes - store) << 20)))
  fi
  if [ "$SLURMD_NODENAME" = "$head_node" ]; then
    options+=(--head --node-ip-address="$head" --port="$port" --include-dashboard=false)
    options+=(--temp-dir="$RAY_DIRECTORY")
  else
    options+=(--address="$head:$port")
    until (: <"/dev/tcp/$head/$port") 2>/dev/null; do sleep 1; done
  fi

  setsid ray start --block --num-cpus="$cpus" --object-store-memory=$((store << 20)) \
    --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0 --disable-usage-stats \
    "${options[@]}" >/dev/null &
  local is_stopped=false
  trap 'is_stopped=true' TERM
  wait $!
  local status=$?
  kill -KILL -- -$! 2>/dev/null  # left to itself, Ray would drain for half a minute
  $is_stopped && exit 0
  # The other nodes are of no use without the head.
  [ "$SLURMD_NODENAME" != "$head_node" ] || scancel --signal=TERM "$SLURM_JOB_ID.$SLURM_STEP_ID"
  exit $status
}
stop_ray() {
  for _ in {1..20}; do  # a step may still be starting
    [ -n "$(jobs -rp)" ] || return 0
    for id in $(squeue --steps --jobs="$SLURM_JOB_ID" --noheader --format=%i | grep '\.[0-9]'); do
      scancel --quiet --signal=TERM "$id" 2>/dev/null || true
    done
    sleep 1
  done
}
trap stop_ray EXIT

"${step[@]}" bash -c "$(declare -f run_ray_on_this_node); run_ray_on_this_node \"\$@\"" - \
  "$SLURMD_NODENAME" "$head" "$port" &
ray=$!
until [ -e "$RAY_DIRECTORY/ray_current_cluster" ]; do
  if ! kill -0 $ray 2>/dev/null || [ $SECONDS -gt 600 ]; then
    echo "Ray's head did not start." >&2
    exit 1
  fi
  sleep 1
done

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
