# Three pods that find each other by host name. Each sends a line to the next, and prints the one
# that it gets. In the sandbox, it needs NODE=real.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: ring
spec:
  replicatedJobs:
  - name: peers
    template:
      spec:
        completions: 3
        parallelism: 3
        template:
          spec:
            containers:
            - name: peer
              image: busybox
              command:
              - sh
              - -c
              - |
                nc -l -p 8080 -e sh -c 'read -r line; echo "$line" > /tmp/received' &
                next=ring-peers-0-$(( (JOB_COMPLETION_INDEX + 1) % 3 )).ring
                until echo "a line from $(hostname)" | nc "$next" 8080 2> /dev/null; do sleep 1; done
                wait
                echo "got $(cat /tmp/received)"
              resources:
                requests:
                  cpu: 10m
                  memory: 16Mi
