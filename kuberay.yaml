# `kubectl create -f kuberay.yaml` runs one job on a cluster that is made for it and then removed.
# docs/cluster.md has the set-up: KubeRay, an image and a service account.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  generateName: skytile-
spec:
  entrypoint: python /skytile/jobs/tile.py s3://raw/flights s3://sets/cows --ready-marker READY
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0" # what `ray --version` prints in the image
    authOptions: { mode: token }
    enableInTreeAutoscaling: true
    headGroupSpec:
      # With no CPUs on offer the head is never given a shard to cut.
      # `can_add_gpus` makes `--device auto` ask for GPUs while no trainer is running.
      rayStartParams: { num-cpus: "0", resources: '"{\"can_add_gpus\": 1}"' }
      template:
        spec:
          serviceAccountName: skytile
          containers:
            - name: ray
              image: &image YOUR_REGISTRY/skytile:1
              resources:
                limits: { cpu: "4", memory: 16Gi }
    workerGroupSpecs:
      - groupName: cutters
        replicas: 0
        minReplicas: 0
        maxReplicas: 50
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: skytile
            containers:
              - name: ray
                image: *image
                resources:
                  limits: { cpu: "8", memory: 16Gi }
      - groupName: trainers
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: skytile
            containers:
              - name: ray
                image: *image
                resources:
                  limits: { cpu: "12", memory: 48Gi, nvidia.com/gpu: "1" }
