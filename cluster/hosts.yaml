# A Ray cluster on a list of hosts that you can reach by SSH. Needs "ray[default]".
#
# On every host, install the same evolve in ~/evolve-env. Here, make a token once, and then:
#
#   mkdir -p ~/.ray && (umask 077; openssl rand -hex 32 > ~/.ray/auth_token)
#   ray up cluster/hosts.yaml
#   ray dashboard cluster/hosts.yaml    # forwards the Jobs server to this machine
#   evolve submit search.toml --address http://127.0.0.1:8265 --out /data/runs/a
#
# Use hosts that are yours alone: `ray down` stops every Ray process on them.
# Run it before a second `ray up`.
cluster_name: evolve
provider:
  type: local
  head_ip: head.example
  worker_ips: [worker1.example, worker2.example]
auth:
  ssh_user: ubuntu
  ssh_private_key: ~/.ssh/evolve_cluster  # it is copied to the head, which starts the workers with it
min_workers: 2
max_workers: 2
file_mounts:
  ~/.ray/auth_token: ~/.ray/auth_token
setup_commands:
  - grep -q evolve-env ~/.bashrc || echo 'source ~/evolve-env/bin/activate' >> ~/.bashrc
head_start_ray_commands:
  - >-
    ulimit -S -n hard; RAY_AUTH_MODE=token RAY_health_check_timeout_ms=3000
    ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - >-
    ulimit -S -n hard; RAY_AUTH_MODE=token
    ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
