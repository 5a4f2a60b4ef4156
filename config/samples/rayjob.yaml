# Runs a task on a Ray cluster of a head and a worker. It needs: bin/sandbox install kuberay
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: squares
  labels:
    kueue.x-k8s.io/queue-name: default
spec:
  entrypoint: python /code/squares.py
  rayClusterSpec:
    rayVersion: 2.54.0
    headGroupSpec:
      # With no CPUs of its own to offer, the head leaves the tasks to the worker.
      rayStartParams: {num-cpus: "0", object-store-memory: "100000000"}
      template:
        spec:
          containers:
          - name: ray
            image: ray:sandbox
            resources:
              requests: {cpu: 200m, memory: 2Gi}
            volumeMounts: [{name: code, mountPath: /code}]
          volumes: [{name: code, configMap: {name: squares}}]
    workerGroupSpecs:
    - groupName: worker
      replicas: 1
      rayStartParams: {num-cpus: "1", object-store-memory: "100000000"}
      template:
        spec:
          containers:
          - name: ray
            image: ray:sandbox
            resources:
              requests: {cpu: 200m, memory: 1Gi}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: squares
data:
  squares.py: |
    import socket
    import ray

    @ray.remote
    def sum_of_squares(count):
        return sum(n * n for n in range(count)), socket.gethostname()

    total, host = ray.get(sum_of_squares.remote(100))
    print(f"The sum is {total}, says {host}")
