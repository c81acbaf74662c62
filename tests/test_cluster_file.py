"""cluster.yaml, kuberay.yaml and the Dockerfile, as Ray's own autoscaler takes them.

EC2 is moto's server on loopback. A node is a shell whose programs only record their arguments.
"""

import json
import re
import shlex
import subprocess
import sys
import tomllib

import boto3
import pytest
import yaml
from moto.server import ThreadedMotoServer
from ray.autoscaler._private import command_runner
from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
from ray.autoscaler._private.kuberay import autoscaling_config as kuberay
from ray.autoscaler._private.updater import NodeUpdater
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.autoscaler.tags import TAG_RAY_NODE_KIND, TAG_RAY_USER_NODE_TYPE
from ray.autoscaler.v2.instance_manager.config import AutoscalingConfig
from ray.autoscaler.v2.instance_manager.ray_installer import RayInstaller
from ray.autoscaler.v2.scheduler import ResourceDemandScheduler, SchedulingRequest
from ray.autoscaler.v2.utils import ResourceRequestUtil
from ray.core.generated.instance_manager_pb2 import Instance
from ray.scripts.scripts import start as ray_start

from support.flights import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(90)]  # Ray waits for ever for some failures

CLUSTER = yaml.safe_load((ROOT / "cluster.yaml").read_text())
CUTTERS = [name for name in CLUSTER["available_node_types"] if name.startswith("cutters")]
DOCKERFILE = (ROOT / "Dockerfile").read_text()
IMAGE_ENV = " ".join(re.findall(r"^ENV (.*)", DOCKERFILE, re.MULTILINE)).split()
HEAD_IP = "127.0.0.1"

PROGRAM = f"""#!/bin/bash
printf '%s\\n' "${{0##*/}} $* ${{RAY_AUTH_MODE:+# auth=$RAY_AUTH_MODE}}" >> "$LOG"
case "${{0##*/}} $*" in
    "docker exec"*HOME) echo /home/ray ;;
    "docker exec"*) while [ "$1" != skytile ]; do shift; done; shift; exec "$@" ;;
    "docker inspect"*Config.Env*) echo '{json.dumps(IMAGE_ENV)}' ;;
    "aws ecr get-authorization-token"*) echo THE_REGISTRY ;;
esac
"""


class Node:
    """Stands in for `subprocess` in Ray's updater, and runs here what it would send over ssh."""

    def __init__(self, folder):
        self._folder = folder
        for name in ("aws", "cat", "chown", "docker", "mkdir", "ray", "rsync", "uptime"):
            (folder / name).write_text(PROGRAM)
            (folder / name).chmod(0o755)

    def check_output(self, command, **_):
        if command[0] != "ssh":
            return b""
        # No real program is on this path, so a command that needs any other fails.
        environment = {"PATH": self._folder, "LOG": self._folder / "log"}
        return subprocess.check_output(["/bin/bash", "-c", command[-1]], env=environment)

    check_call = check_output

    def ran(self, start):
        lines = (self._folder / "log").read_text().splitlines()
        return [line.strip() for line in lines if line.startswith(start)]


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    """As `ray up` leaves it: merged with Ray's defaults, and filled in from EC2."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    token = tmp_path_factory.mktemp("token") / "auth_token"
    token.write_text("not a real token")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
        patch.setenv("AWS_ACCESS_KEY_ID", "test")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "test")
        for name in ("skytile-head", "skytile-worker"):
            boto3.client("iam", "us-east-1").create_instance_profile(InstanceProfileName=name)
        merged = AWSNodeProvider.fillout_available_node_types_resources(prepare_config(CLUSTER))
        validate_config(merged)
        merged = AWSNodeProvider.bootstrap_config(merged)
        del merged["head_node"]
        merged["file_mounts"]["~/.ray/auth_token"] = str(token)
        yield merged
    server.stop()


def launched(config, kind, folder):
    """Start an instance of a node type, and set it up as the launcher or the autoscaler does."""
    provider = AWSNodeProvider(config["provider"], config["cluster_name"])
    tags = {TAG_RAY_USER_NODE_TYPE: kind, TAG_RAY_NODE_KIND: "head" if kind == "head" else "worker"}
    node_type = config["available_node_types"][kind]
    (name,) = provider.create_node(node_type["node_config"], tags, 1)
    assert name in provider.non_terminated_nodes({})  # which also fills Ray's cache of tags
    node = Node(folder)
    if kind != "head":
        installer = RayInstaller(provider, AutoscalingConfig(config), node)
        installer.install_ray(Instance(instance_type=kind, cloud_instance_id=name), HEAD_IP)
        return node
    NodeUpdater(
        name,
        config["provider"],
        provider,
        config["auth"],
        config["cluster_name"],
        config["file_mounts"],
        config["initialization_commands"],
        config["head_setup_commands"],
        config["head_start_ray_commands"],
        runtime_hash="new",
        file_mounts_contents_hash=None,
        is_head_node=True,
        node_resources=node_type["resources"],
        docker_config=config["docker"],
        process_runner=node,
        auth_mode=config["auth_mode"],
    ).run()
    return node


@pytest.mark.parametrize("kind", CLUSTER["available_node_types"])
def test_each_node_type_starts_ray_in_the_one_image(config, kind, tmp_path, monkeypatch):
    monkeypatch.setattr(command_runner, "is_using_login_shells", lambda: False)
    monkeypatch.setattr("ray.autoscaler._private.aws.node_provider.TAG_BATCH_DELAY", 0)
    monkeypatch.setattr(
        command_runner,
        "run_cmd_redirected",
        lambda cmd, process_runner, **_: process_runner.check_call(cmd),
    )
    node = launched(config, kind, tmp_path)

    assert node.ran("docker login") == ["docker login --username AWS --password-stdin THE_REGISTRY"]
    (container,) = node.ran("docker run")
    assert container.endswith(f"{CLUSTER['docker']['image']} bash")
    assert ":/home/ray/.ray/auth_token " in container
    assert ("--gpus=all" in container) == (kind == "trainers")
    assert not [line for line in node.ran("") if "pip" in line]

    (start,) = node.ran("ray start")
    assert start.endswith("# auth=token")
    flags = ray_start.make_context("start", shlex.split(start, comments=True)[2:]).params
    if kind == "head":
        assert (flags["head"], flags["dashboard_host"]) == (True, "127.0.0.1")
        assert flags["autoscaling_config"] == "/home/ray/ray_bootstrap_config.yaml"
    else:
        assert flags["address"] == f"{HEAD_IP}:6379"


def test_no_node_gets_rays_old_machine_image_or_an_open_port(config):
    for name, node_type in config["available_node_types"].items():
        machine = node_type["node_config"]
        assert "ubuntu-24.04" in machine["ImageId"]
        assert ("InstanceMarketOptions" in machine) == (name in CUTTERS)
        role = "skytile-head" if name == "head" else "skytile-worker"
        assert machine["IamInstanceProfile"] == {"Name": role}
    ec2 = boto3.client("ec2", config["provider"]["region"])
    (group,) = ec2.describe_security_groups(GroupIds=machine["SecurityGroupIds"])["SecurityGroups"]
    assert [rule["ToPort"] for rule in group["IpPermissions"] if rule["IpRanges"]] == [22]


def nodes_added(config, demand, count, sold_out=()):
    settings = AutoscalingConfig(config, skip_content_hash=True)
    workers = settings.get_node_type_configs()
    del workers[config["head_node_type"]]
    request = SchedulingRequest(
        disable_launch_config_check=True,
        node_type_configs=workers,
        max_num_nodes=settings.get_max_num_nodes(),
        resource_requests=ResourceRequestUtil.group_by_count(
            [ResourceRequestUtil.make(demand)] * count
        ),
        recoverable_resource_availabilities=dict.fromkeys(sold_out, 0.0),
    )
    added = ResourceDemandScheduler().schedule(request).to_launch
    return {each.instance_type: each.count for each in added}


def test_work_brings_up_the_right_nodes_from_none(config):
    assert nodes_added(config, {"CPU": 1}, 0) == {}
    assert nodes_added(config, {"CPU": 1}, 32) == {"cutters-c6in": 2}
    assert nodes_added(config, {"GPU": 1}, 2) == {"trainers": 2}
    assert config["available_node_types"]["head"]["resources"] == {"CPU": 0, "can_add_gpus": 1}


@pytest.mark.parametrize("left", CUTTERS)
def test_any_spot_pool_stands_in_for_the_others(config, left):
    sold_out = set(CUTTERS) - {left}
    assert sold_out
    assert nodes_added(config, {"CPU": 1, "memory": 2**30}, 32, sold_out) == {left: 2}


def test_kuberay_scales_the_same_image_from_none():
    job = yaml.safe_load((ROOT / "kuberay.yaml").read_text())["spec"]
    spec = job["rayClusterSpec"]
    cluster = {"metadata": {"name": "skytile", "namespace": "default"}, "spec": spec}
    config = kuberay._derive_autoscaling_config_from_ray_cr(cluster)
    assert nodes_added(config, {"CPU": 1}, 0) == {}
    assert nodes_added(config, {"CPU": 1}, 32) == {"cutters": 4}
    assert nodes_added(config, {"GPU": 1}, 2) == {"trainers": 2}
    head = config["available_node_types"][config["head_node_type"]]["resources"]
    assert (head["CPU"], head["can_add_gpus"]) == (0, 1)
    groups = [spec["headGroupSpec"], *spec["workerGroupSpecs"]]
    images = {group["template"]["spec"]["containers"][0]["image"] for group in groups}
    assert images == {CLUSTER["docker"]["image"]}
    assert (ROOT / job["entrypoint"].split()[1].removeprefix("/skytile/")).exists()


def test_the_image_is_given_all_that_its_jobs_need(tmp_path):
    allowed = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    for line in re.findall(r"^COPY \S+ (.*) \S+$", DOCKERFILE, re.MULTILINE):
        for name in line.split():
            assert name in allowed
            (tmp_path / name).symlink_to(ROOT / name)
    project = tomllib.loads((tmp_path / "pyproject.toml").read_text())["project"]
    assert (tmp_path / project["readme"]).exists()
    extras = re.search(r"^ARG EXTRAS=(.*)", DOCKERFILE, re.MULTILINE)[1].split(",")
    assert set(extras) <= set(project["optional-dependencies"])
    subprocess.run([sys.executable, "jobs/tile.py", "--help"], cwd=tmp_path, check=True)
