"""Joins a cluster as one more node. usage: joining_node.py ADDRESS CORES

`ray start --address` swaps 127.0.0.1 for the machine's outer address; this stays on loopback.
"""

import signal
import sys

if __name__ == "__main__":
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    settings = RayParams(
        gcs_address=sys.argv[1],
        node_ip_address="127.0.0.1",
        num_cpus=int(sys.argv[2]),
        object_store_memory=300_000_000,
        min_worker_port=0,
        max_worker_port=0,
        node_manager_port=0,
        dashboard_agent_listen_port=None,
    )
    node = Node(settings, head=False)
    print("Ray runtime started", flush=True)
    signal.pause()
