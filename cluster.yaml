# `ray up cluster.yaml`. docs/cluster.md has the set-up: an image in ECR and two instance profiles.
cluster_name: skytile
max_workers: 104
upscaling_speed: 10
idle_timeout_minutes: 3
auth_mode: token # `ray up` copies your token to every node

provider:
  type: aws
  region: us-east-1 # that of your buckets and your image
  cache_stopped_nodes: false
  # Ray opens only SSH from outside. Reach the dashboard through `ray dashboard cluster.yaml`.
  security_group:
    GroupName: skytile

auth:
  ssh_user: ubuntu

docker:
  # Built from the Dockerfile. Never push to a tag twice: a new node must match the running head.
  image: YOUR_REGISTRY/skytile:1
  container_name: skytile
  run_options:
    - --ulimit nofile=65536:65536
    - --env RAY_AUTH_MODE=token # for `ray attach` and cron

head_node_type: head
available_node_types:
  head:
    # It lists, plans and commits. With no CPUs on offer it is never given a shard to cut.
    # `can_add_gpus` makes `--device auto` ask for GPUs while no trainer is running.
    resources: { CPU: 0, can_add_gpus: 1 }
    node_config:
      <<: &machine
        # It has Docker, the AWS CLI and NVIDIA's driver, and this name holds in every region.
        ImageId: resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
        IamInstanceProfile: { Name: skytile-worker }
        MetadataOptions: { HttpTokens: required }
        BlockDeviceMappings:
          - { DeviceName: /dev/sda1, Ebs: { VolumeSize: 150, VolumeType: gp3, Encrypted: true } }
      InstanceType: m7i.xlarge
      IamInstanceProfile: { Name: skytile-head }

  # Four spot pools. Ray turns to another when one has no capacity, but only among types that fit
  # the work equally well, so keep them alike: 16 CPUs and 32 GiB.
  cutters-c6in:
    priority: 1 # Cutting is so light that the network is the limit, and this type has the most.
    max_workers: 100
    resources: {}
    node_config: &spot
      <<: *machine
      InstanceType: c6in.4xlarge
      InstanceMarketOptions: { MarketType: spot }
  cutters-c7i:
    max_workers: 100
    resources: {}
    node_config: { <<: *spot, InstanceType: c7i.4xlarge }
  cutters-c6i:
    max_workers: 100
    resources: {}
    node_config: { <<: *spot, InstanceType: c6i.4xlarge }
  cutters-c6a:
    max_workers: 100
    resources: {}
    node_config: { <<: *spot, InstanceType: c6a.4xlarge }

  trainers:
    max_workers: 4
    resources: {}
    docker:
      worker_run_options: [--gpus=all]
    node_config: { <<: *machine, InstanceType: g6.4xlarge }

# Outside the container: log in to the account's ECR. Remove this for a public image.
initialization_commands:
  - >-
    aws ecr get-login-password | docker login --username AWS --password-stdin
    "$(aws ecr get-authorization-token --query 'authorizationData[0].proxyEndpoint' --output text)"

# Everything is in the image. Left out, these two would become Ray's own `pip install`s.
setup_commands: []
head_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
