import os
import shutil
import tempfile
from pathlib import Path

import pytest

from support.loopback import stay_on_this_machine


def pytest_configure(config):
    home = Path(tempfile.mkdtemp(prefix="skytile-home-"))
    config.add_cleanup(lambda: shutil.rmtree(home, ignore_errors=True))
    stay_on_this_machine(home)


@pytest.fixture(scope="session")
def real_data():
    if "SKYTILE_TEST_DATA" not in os.environ:
        pytest.skip("SKYTILE_TEST_DATA does not name a folder of real drone images")
    return Path(os.environ["SKYTILE_TEST_DATA"])


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    from support.s3 import s3_server

    with s3_server(tmp_path_factory.mktemp("s3")) as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.environment.items():
            patch.setenv(name, value)
        yield server


@pytest.fixture
def proxy(s3):
    from support.proxy import proxy_for

    with proxy_for(s3) as running:
        yield running


@pytest.fixture(params=["disk", "s3"])
def place(request, tmp_path):
    """An empty location of each kind."""
    return request.getfixturevalue("s3").new_bucket() if request.param == "s3" else str(tmp_path)


@pytest.fixture
def quick_retries(monkeypatch):
    from skytile.storage import retry

    monkeypatch.setattr(retry, "PAUSES_S", [pause / 200 for pause in retry.PAUSES_S])


@pytest.fixture(scope="session")
def detr():
    """The name of a pretrained detector that is in Hugging Face's cache."""
    pytest.importorskip("transformers")
    from huggingface_hub import try_to_load_from_cache

    name = "facebook/detr-resnet-50"
    if not isinstance(try_to_load_from_cache(name, "model.safetensors"), str):
        pytest.skip(f"run `hf download {name}` first")
    return name


@pytest.fixture(scope="session")
def moto():
    """A client and fsspec's options, for tests of storage classes, which MinIO lacks."""
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    client = boto3.client(
        "s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id="a", aws_secret_access_key="b"
    )
    yield client, {"key": "a", "secret": "b", "endpoint_url": endpoint}
    server.stop()
