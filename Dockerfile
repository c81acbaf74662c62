# One image for every node, under `ray up` and KubeRay alike: Ray refuses a node whose Ray or
# Python differs from the head's by as much as a patch. docs/cluster.md says how to use it.
FROM python:3.12-slim-bookworm

# The autoscaler reaches workers by ssh and rsync, and KubeRay's probes may call wget. The two
# libraries are for the OpenCV that YOLOX imports.
RUN apt-get update \
    && apt-get install -y --no-install-recommends openssh-client rsync wget libgl1 libglib2.0-0 \
    && rm -rf /var/lib/apt/lists/*

# The id is that of the AMI's `ubuntu`, who owns the token that `ray up` mounts.
RUN useradd --create-home --uid 1000 ray && install -d -o ray /skytile /home/ray/.ray
WORKDIR /skytile
COPY --chown=ray pyproject.toml README.md LICENSE ./
COPY --chown=ray lib lib

# `train` brings PyTorch and CUDA, which are most of the image. boto3 is for the autoscaler.
ARG EXTRAS=geo,video,train,onnx,hf
RUN pip install --no-cache-dir --editable ".[$EXTRAS]" boto3
COPY --chown=ray jobs jobs

# `ray up` finds where to mount the token from HOME.
ENV HOME=/home/ray
# By default botocore asks once, for a second, which fails when a node's workers start together.
ENV AWS_METADATA_SERVICE_NUM_ATTEMPTS=5 AWS_METADATA_SERVICE_TIMEOUT=5
USER 1000
CMD ["skytile", "--help"]
