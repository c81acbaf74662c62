# `ray up cluster.yaml`, from the root of this checkout. docs/cluster.md has the set-up: a token,
# an instance profile that may read SOURCE and write DEST, and a security group.
cluster_name: skytile
max_workers: 104
upscaling_speed: 10
idle_timeout_minutes: 3

provider:
  type: aws
  region: us-east-1 # that of your buckets
  cache_stopped_nodes: false
  # Ray opens only SSH from outside. Reach the dashboard through `ray dashboard cluster.yaml`.
  security_group:
    GroupName: skytile

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    # It lists, plans and commits. With no CPUs on offer it is never given a shard to cut.
    resources: { CPU: 0 }
    node_config:
      InstanceType: m7i.xlarge
      # The head starts the other nodes, so its role also needs EC2 and iam:PassRole.
      IamInstanceProfile: { Name: skytile-head }
      MetadataOptions: &metadata { HttpTokens: required }
      BlockDeviceMappings: &disk
        - { DeviceName: /dev/sda1, Ebs: { VolumeSize: 150, VolumeType: gp3, Encrypted: true } }
  cutters:
    min_workers: 0
    max_workers: 100
    resources: {}
    node_config:
      # Cutting is so light that the network is the limit, hence the network-heavy type.
      InstanceType: c6in.4xlarge
      InstanceMarketOptions: { MarketType: spot }
      IamInstanceProfile: &worker { Name: skytile-worker }
      MetadataOptions: *metadata
      BlockDeviceMappings: *disk
  trainers:
    min_workers: 0
    max_workers: 4
    resources: {}
    worker_setup_commands:
      - ~/venv/bin/pip install --quiet "$HOME/skytile[train]"
    node_config:
      InstanceType: g6.4xlarge
      IamInstanceProfile: *worker
      MetadataOptions: *metadata
      BlockDeviceMappings: *disk

# Code and the token only. Data is read from storage, never copied to the cluster.
file_mounts:
  ~/skytile/jobs: jobs
  ~/skytile/lib: lib
  ~/skytile/pyproject.toml: pyproject.toml
  ~/skytile/README.md: README.md
  ~/skytile/LICENSE: LICENSE
  ~/.ray/auth_token: ~/.ray/auth_token
cluster_synced_files: []
rsync_exclude: ["**/__pycache__"]

setup_commands:
  - test -d ~/venv || (pip install --user --quiet uv && python3 -m uv venv --seed --python 3.12 ~/venv)
  - ~/venv/bin/pip install --quiet "$HOME/skytile[geo]" boto3
  - grep -q RAY_AUTH_MODE ~/.bashrc || echo 'export RAY_AUTH_MODE=token PATH=~/venv/bin:$PATH' >> ~/.bashrc
head_setup_commands:
  - ~/venv/bin/pip install --quiet "$HOME/skytile[train]"

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; cd ~/skytile && RAY_AUTH_MODE=token ray start --head --port=6379
    --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; RAY_AUTH_MODE=token ray start --address=$RAY_HEAD_IP:6379
