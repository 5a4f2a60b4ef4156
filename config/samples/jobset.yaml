# A leader and four GPU workers. They are admitted together, and run on one cluster.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train
  labels:
    kueue.x-k8s.io/queue-name: default
spec:
  replicatedJobs:
  - name: leader
    template:
      spec:
        template:
          metadata:
            annotations:
              # Read only by the sandbox, whose pods are simulated.
              sandbox.workload.kcp.io/run-for: 5s
          spec:
            containers:
            - name: leader
              image: busybox:1.37
              command: [sleep, "5"]
              resources:
                requests:
                  cpu: 1
                  memory: 1Gi
  - name: workers
    template:
      spec:
        completions: 4
        parallelism: 4
        template:
          metadata:
            annotations:
              sandbox.workload.kcp.io/run-for: 5s
          spec:
            containers:
            - name: worker
              image: busybox:1.37
              command: [sleep, "5"]
              resources:
                requests:
                  cpu: 8
                  memory: 16Gi
                limits:
                  nvidia.com/gpu: 4
