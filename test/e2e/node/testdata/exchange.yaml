# In each round, either pod serves its own UID and fetches the other's. The ConfigMap starts the rounds.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: exchange
spec:
  replicatedJobs:
  - name: peers
    template:
      spec:
        completions: 2
        parallelism: 2
        backoffLimit: 0
        template:
          spec:
            restartPolicy: Never
            containers:
            - name: peer
              image: busybox
              command:
              - sh
              - -ec
              - |
                peer=exchange-peers-0-$((1 - JOB_COMPLETION_INDEX)).exchange
                await() { until [ "$(cat /rounds/current)" = "$1" ]; do sleep 0.2; done; }
                httpd -p 8080 -h /tmp
                for round in first second; do
                  await "$round"
                  echo "$round from $POD_UID" > /tmp/next
                  mv /tmp/next "/tmp/$round"
                  until wget -q -O - "http://$peer:8080/$round" 2> /dev/null; do sleep 0.2; done
                done
                await none
              env:
              - name: POD_UID
                valueFrom:
                  fieldRef: {fieldPath: metadata.uid}
              volumeMounts:
              - {name: rounds, mountPath: /rounds}
            volumes:
            - name: rounds
              configMap: {name: rounds}
