apiVersion: batch/v1
kind: Job
metadata:
  name: web
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox
        stdin: true
        command:
        - sh
        - -c
        - |
          trap 'echo saving a checkpoint; exit 0' TERM
          echo "served by $(hostname)" > /tmp/index.html
          httpd -p 8080 -h /tmp
          echo ready
          while true; do read -t 1 line && echo "heard $line"; done
        ports:
        - {name: http, containerPort: 8080}
---
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: ranks
spec:
  replicatedJobs:
  - name: workers
    replicas: 2
    template:
      spec:
        template:
          spec:
            restartPolicy: Never
            terminationGracePeriodSeconds: 0
            containers:
            - name: main
              image: busybox
              command: [sh, -c, 'until [ -e /tmp/go ]; do sleep 0.2; done; echo "rank $RANK is done"']
              env:
              - name: RANK
                valueFrom:
                  fieldRef: {fieldPath: "metadata.labels['jobset.sigs.k8s.io/job-index']"}
---
# Index 0 succeeds, and its pod stays. The cluster deletes the pod of index 1 once that has crashed twice.
apiVersion: batch/v1
kind: Job
metadata:
  name: crash
spec:
  completionMode: Indexed
  completions: 2
  backoffLimit: 1
  template:
    spec:
      restartPolicy: OnFailure
      containers:
      - name: main
        image: busybox
        command: [sh, -c, '[ "$JOB_COMPLETION_INDEX" = 0 ] && echo fine && exit; echo "Traceback: out of memory" >&2; exit 3']
