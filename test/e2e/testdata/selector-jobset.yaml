# A parameter server and its trainers, which the author wants on separate nodes. The selectors do
# nothing to that end, and keep a cluster from creating the Jobs.
apiVersion: v1
kind: ConfigMap
metadata:
  name: training
data:
  serve.sh: echo serving
  train.sh: echo training
---
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: training
spec:
  successPolicy: {operator: All, targetReplicatedJobs: [trainers]}
  replicatedJobs:
  - name: server
    template:
      spec:
        selector: {matchLabels: {run: training}}
        template: &pod
          metadata:
            labels: {run: training}
            annotations: {sandbox.workload.kcp.io/run-for: 100ms}
          spec:
            affinity:
              podAntiAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                - topologyKey: kubernetes.io/hostname
                  labelSelector: {matchLabels: {run: training}}
            containers:
            - name: main
              image: busybox:1.36
              volumeMounts: [{name: training, mountPath: /training}]
            volumes: [{name: training, configMap: {name: training, defaultMode: 0555}}]
  - name: trainers
    template:
      spec:
        parallelism: 2
        completions: 2
        selector: {matchLabels: {run: training}}
        template: *pod
