import pytest
import yaml
from ray.autoscaler._private.util import validate_config

from support.flights import ROOT


@pytest.fixture
def config():
    return yaml.safe_load((ROOT / "cluster.yaml").read_text())


def test_it_fits_rays_schema(config):
    validate_config(config)
    with pytest.raises(Exception, match="max_worker"):
        validate_config(config | {"max_worker": 1})


def test_workers_scale_from_zero_and_cutters_are_spot(config):
    cutters, trainers = (config["available_node_types"][name] for name in ("cutters", "trainers"))
    assert cutters["min_workers"] == trainers["min_workers"] == 0
    assert cutters["node_config"]["InstanceMarketOptions"] == {"MarketType": "spot"}


def test_it_is_closed_to_the_world(config):
    for role in ("head", "worker"):
        assert "RAY_AUTH_MODE=token" in config[f"{role}_start_ray_commands"][-1]
    assert "--dashboard-host=127.0.0.1" in config["head_start_ray_commands"][-1]
    assert "IpPermissions" not in config["provider"]["security_group"]
    nodes = config["available_node_types"].values()
    assert all("IamInstanceProfile" in node["node_config"] for node in nodes)
