"""Settings that keep Ray, S3 clients and MinIO from contacting anything but this machine."""

import os
from pathlib import Path


def stay_on_this_machine(home):
    """Set this process's environment, which its children inherit. Call it before importing Ray."""
    # A Ray head asks cloud metadata services where it is, unless this file names a provider.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
    for name in list(os.environ):
        if name.startswith(("AWS_", "FSSPEC_")) or name in (
            "RAY_ADDRESS",
            "RAY_API_SERVER_ADDRESS",
        ):
            del os.environ[name]
    os.environ.update(
        HOME=str(home),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9/",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_ENDPOINT_URL="http://127.0.0.1:9",
        HF_HUB_OFFLINE="1",
        HF_DATASETS_OFFLINE="1",
        MINIO_UPDATE="off",
        YOLO_OFFLINE="true",
        NO_ALBUMENTATIONS_UPDATE="1",
        HF_HUB_DISABLE_TELEMETRY="1",
    )
