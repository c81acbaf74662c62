"""The Ray engine on a running cluster: against the local engine, and two nodes against one.

usage: on_ray.py [local] [nodes] [local-progressive] [nodes-progressive] [doors]
"""

import os
from functools import partial
from itertools import product

from corpus import flights, real_frames, resaved
from harness import EVERY_WINDOW, SCRATCH, header, job, row, run_cases, tiled

from skytile.storage import open_store
from support.cluster import ray_cluster
from support.s3 import s3_server

# Each is about a minute of work on two cores. The first moves 29 GB, so the disk can limit it.
WORK = {
    "real frames": (real_frames, 3500),
    "progressive frames": (partial(resaved, "JPEG", progressive=True, quality=92), 900),
}


def submitted(cluster, source, *flags, dest=SCRATCH / "out"):
    """The job's own process, from its start to its end, as `ray job submit` runs it."""
    environment = cluster.environment | {"RAY_ADDRESS": cluster.address}
    run = job("tile", source, dest, *EVERY_WINDOW, *flags, env=environment)
    store = open_store(dest)
    store.delete(list(store.list()))
    return run


def against_local(work):
    files, count = WORK[work]
    with flights(files(), count) as source:
        local = tiled(source, *EVERY_WINDOW)
        with ray_cluster(len(os.sched_getaffinity(0))) as cluster:
            small = submitted(cluster, "demo:"), submitted(cluster, "demo:")
            on_ray = submitted(cluster, source)
    row(
        f"Ray against local, {count:,} {work}",
        on_ray.seconds,
        local.seconds,
        on_ray.seconds / local.seconds,
    )
    row("Ray, the demo: a node's first job, then its second", *(run.seconds for run in small), "")


def two_nodes(work):
    files, count = WORK[work]
    first, second = (["taskset", "-c", str(core)] for core in sorted(os.sched_getaffinity(0))[:2])
    with flights(files(), count) as source, ray_cluster() as cluster:
        seconds = []
        for pinned in (first, second):
            cluster.add_node(1, pinned)
            submitted(cluster, "demo:")
            seconds.append(submitted(cluster, source).seconds)
    row(f"One one-core node against two, {count:,} {work}", *seconds, seconds[0] / seconds[1])


def doors():
    """Both formats, on a disk and on S3, for work that is short beside Ray's start-up."""
    with s3_server(SCRATCH) as server:
        os.environ.update(server.environment)
        places = {"disk": SCRATCH, "S3": server.new_bucket()}
        with ray_cluster(len(os.sched_getaffinity(0))) as cluster:
            submitted(cluster, "demo:")
            for (name, place), count in product(places.items(), (20, 300)):
                with flights(real_frames(), count, place=f"{place}/in{count}") as source:
                    for kind in ("webdataset", "parquet"):
                        ray, local = (
                            submitted(
                                cluster,
                                source,
                                f"--format={kind}",
                                f"--engine={engine}",
                                dest=f"{place}/out",
                            ).seconds
                            for engine in ("ray", "local")
                        )
                        row(
                            f"Ray against local, {count} frames, {kind}, {name}",
                            ray,
                            local,
                            ray / local,
                        )


if __name__ == "__main__":
    header("Comparison", "s", "s", "Ratio")
    run_cases(
        {
            "local": partial(against_local, "real frames"),
            "nodes": partial(two_nodes, "real frames"),
            "local-progressive": partial(against_local, "progressive frames"),
            "nodes-progressive": partial(two_nodes, "progressive frames"),
            "doors": doors,
        }
    )
