# A cluster on AWS. docs/cluster.md says how to fill in the three REPLACE values.
cluster_name: raysys
max_workers: 9
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-east-1
  use_internal_ips: true  # no public addresses: run `ray up` from inside the VPC, or over a VPN
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu
  ssh_private_key: ~/.ssh/raysys.pem

head_node_type: head
available_node_types:
  head:  # runs each job's driver, and `fit`
    resources: {CPU: 0}
    node_config: &node
      InstanceType: m7i.4xlarge
      KeyName: raysys
      # Ubuntu 22.04 or later, with NVIDIA's driver 580 or later.
      ImageId: ami-REPLACE
      # A private subnet with a NAT gateway, and a gateway endpoint for S3.
      SubnetIds: [subnet-REPLACE]
      # Without a group of your own, Ray makes one that opens SSH to the world.
      SecurityGroupIds: [sg-REPLACE]
      # Its role reaches the bucket, which is the only storage that the nodes share.
      IamInstanceProfile: {Name: raysys-head}
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 300, VolumeType: gp3, Encrypted: true}
  cpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 32}
    node_config:
      <<: *node
      InstanceType: m7i.8xlarge
      IamInstanceProfile: {Name: raysys-worker}
      InstanceMarketOptions: {MarketType: spot}
  gpu:
    min_workers: 0
    max_workers: 1
    # The autoscaler is told of no CPUs here, so that only GPU work starts this costly node.
    resources: {CPU: 0, GPU: 8}
    node_config:
      <<: *node
      InstanceType: p5.48xlarge
      IamInstanceProfile: {Name: raysys-worker}

# Nodes get the dependencies alone. Each job brings its own code.
file_mounts:
  ~/setup/pyproject.toml: pyproject.toml
  ~/setup/constraints.txt: constraints.txt
  ~/.ray/auth_token: ~/.ray/auth_token
cluster_synced_files: []

setup_commands:
  - test -x ~/.local/bin/uv || curl -LsSf https://astral.sh/uv/install.sh | sh
  # vLLM compiles kernels, with a C compiler and the headers that uv's own Python has.
  - command -v gcc || (sudo apt-get update && sudo apt-get install -y build-essential)
  - test -d ~/venv || ~/.local/bin/uv venv --managed-python --python 3.11 ~/venv
  - >-
    ~/.local/bin/uv pip install --python ~/venv --compile-bytecode
    -r ~/setup/pyproject.toml --extra gpu --extra aws -c ~/setup/constraints.txt
  - >-
    grep -q RAY_AUTH_MODE ~/.bashrc ||
    echo 'export PATH=~/venv/bin:$PATH RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
    RAY_USAGE_STATS_REPORT_URL=disabled' >> ~/.bashrc
head_setup_commands: []
worker_setup_commands: []

# `ray up` exports OMP_NUM_THREADS=1. Without it, Ray gives each worker a thread for each CPU.
head_start_ray_commands:
  - ray stop
  # Keys, such as OPENAI_API_KEY, go in this file on the head.
  - >-
    touch ~/secrets.env; set -a; . ~/secrets.env; set +a; unset OMP_NUM_THREADS; ulimit -n 65536;
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --metrics-export-port=8080
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  # Once it is up, a worker offers all the CPUs that it has, and not the number above.
  - >-
    unset OMP_NUM_THREADS RAY_OVERRIDE_RESOURCES; ulimit -n 65536;
    ray start --address=$RAY_HEAD_IP:6379 --metrics-export-port=8080
