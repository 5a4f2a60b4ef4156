# An ordinary Job. It names no queue, so it uses its namespace's LocalQueue "default".
apiVersion: batch/v1
kind: Job
metadata:
  name: prepare
spec:
  completions: 4
  parallelism: 4
  completionMode: Indexed
  template:
    metadata:
      annotations:
        # Read only by the sandbox, whose pods are simulated.
        sandbox.workload.kcp.io/run-for: 2m
    spec:
      restartPolicy: Never
      containers:
      - name: prepare
        image: busybox:1.37
        command: [sh, -c, 'echo "preparing shard $JOB_COMPLETION_INDEX"; sleep 120']
        resources:
          requests:
            cpu: 12
            memory: 16Gi
