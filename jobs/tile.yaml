# What `python jobs/tile.py` does when nothing names a SOURCE. Any flag can go here, by its name.
source: "demo:" # your flights: s3://my-raw-bucket/flights
dest: out/demo # on a cluster, shared storage: s3://my-datasets/cows
# tile: 640
# overlap: 0.2
