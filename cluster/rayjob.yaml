# A search as a KubeRay RayJob:  kubectl apply -f cluster/rayjob.yaml
#
# Build an image that has evolve and "ray[default]", and name it in the two places below. Put the
# config and its files in the volume, under project/. Each retry gets a new cluster, and `evolve run`
# continues the run that it finds in the volume.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: evolve-runs
spec:
  accessModes: [ReadWriteOnce]  # only the head mounts it
  resources:
    requests:
      storage: 10Gi
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: evolve
spec:
  entrypoint: evolve run /data/project/search.toml --out /data/runs/search
  backoffLimit: 5
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"  # leaves the head to the driver
        disable-usage-stats: "true"
      template:
        spec:
          containers:
            - name: head
              image: registry.example/evolve:latest
              resources:
                limits: {cpu: "2", memory: 8Gi}
              env:
                - {name: RAY_health_check_timeout_ms, value: "3000"}  # give up a silent node sooner
              volumeMounts:
                - {name: runs, mountPath: /data}
          volumes:
            - name: runs
              persistentVolumeClaim: {claimName: evolve-runs}
    workerGroupSpecs:
      - groupName: workers
        replicas: 1
        minReplicas: 0
        maxReplicas: 16
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: registry.example/evolve:latest
                resources:
                  limits: {cpu: "8", memory: 16Gi}
