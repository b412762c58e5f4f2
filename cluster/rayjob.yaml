# A search as a KubeRay RayJob, with its run in object storage:
#
#   kubectl create configmap evolve-project --from-file=project/
#   kubectl create secret generic evolve-s3 --from-env-file=s3.env    # AWS_ACCESS_KEY_ID and so on
#   kubectl apply -f cluster/rayjob.yaml
#
# Build an image that has evolve with its extras "cluster" and "s3", and name it in the two places
# below. A ConfigMap holds 1 MiB, so put larger files in the image. Each retry gets a new cluster,
# and `evolve run` continues the run that it finds in the bucket. Deleting the job leaves the run.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: evolve
spec:
  entrypoint: evolve run /project/search.toml --out s3://bucket/runs/search
  backoffLimit: 5
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"  # as in the image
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
              envFrom:
                - secretRef: {name: evolve-s3}
              volumeMounts:
                - {name: project, mountPath: /project, readOnly: true}
          volumes:
            - name: project
              configMap: {name: evolve-project, defaultMode: 0555}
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
