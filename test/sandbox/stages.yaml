# The simulated kubelet, as kwok stages. nodes.go describes the annotations.
# kwok picks at random among the stages that match, so the selectors exclude one another.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: node-start
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
    - jq: {key: .status.phase, operator: NotIn, values: [Running]}
  steps:
  - patch:
      subresource: status
      root: status
      type: strategic
      template: |
        phase: Running
        conditions:
        - {type: Ready, status: "True", reason: KubeletReady, lastHeartbeatTime: {{ Now | Quote }}, lastTransitionTime: {{ Now | Quote }}}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-stuck
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
    - jq: {key: .status.phase, operator: In, values: [Pending]}
    - jq: {key: '.metadata.annotations["sandbox.workload.kcp.io/stuck"]', operator: Exists}
    - jq: {key: .status.startTime, operator: DoesNotExist}
  steps:
  - patch:
      subresource: status
      root: status
      type: strategic
      template: |
        {{ $reason := index .metadata.annotations "sandbox.workload.kcp.io/stuck" }}
        startTime: {{ Now | Quote }}
        conditions:
        - {type: Ready, status: "False", reason: ContainersNotReady, lastTransitionTime: {{ Now | Quote }}}
        containerStatuses:
        {{ range .spec.containers }}
        - name: {{ Quote .name }}
          image: {{ Quote .image }}
          state:
            waiting: {reason: {{ Quote $reason }}, message: {{ printf "Cannot start %s" .image | Quote }}}
        {{ end }}
  - event: {type: Warning, reason: Failed, message: The container cannot start}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-start
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
    - jq: {key: .status.phase, operator: In, values: [Pending]}
    - jq: {key: '.metadata.annotations["sandbox.workload.kcp.io/stuck"]', operator: DoesNotExist}
  steps:
  - patch:
      subresource: status
      root: status
      type: strategic
      template: |
        {{ $now := Now | Quote }}
        phase: Running
        startTime: {{ $now }}
        conditions:
        {{ range list "Initialized" "ContainersReady" "Ready" }}
        - {type: {{ . }}, status: "True", reason: null, lastTransitionTime: {{ $now }}}
        {{ end }}
        initContainerStatuses:
        {{ range .spec.initContainers }}
        - name: {{ Quote .name }}
          image: {{ Quote .image }}
          ready: true
          state:
            {{ if .restartPolicy }}
            running: {startedAt: {{ $now }}}
            {{ else }}
            terminated: {exitCode: 0, reason: Completed, startedAt: {{ $now }}, finishedAt: {{ $now }}}
            {{ end }}
        {{ end }}
        containerStatuses:
        {{ range .spec.containers }}
        - {name: {{ Quote .name }}, image: {{ Quote .image }}, ready: true, started: true, state: {running: {startedAt: {{ $now }}}}}
        {{ end }}
---
# The containers exit, by themselves or because the pod was deleted. Under restartPolicy Always they
# never exit by themselves, and under OnFailure a failure restarts them in place.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-exit
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - jq: {key: .status.phase, operator: In, values: [Pending, Running]}
    - jq:
        key: 'select(.metadata.deletionTimestamp or (.status.phase == "Running" and .spec.restartPolicy != "Always")) | .metadata.name'
        operator: Exists
  delay:
    durationFrom:
      jq:
        expression: |
          (.metadata.annotations // {}) as $annotations
          | if .metadata.deletionTimestamp then
              $annotations["sandbox.workload.kcp.io/terminate-for"] // "0s"
            else
              ($annotations["sandbox.workload.kcp.io/run-for"] // "2s" | gsub(" "; "") | split(","))
              | .[$annotations["batch.kubernetes.io/job-completion-index"] // "0" | tonumber] // last
            end
  steps:
  - patch:
      subresource: status
      root: status
      type: strategic
      template: |
        {{ $now := Now | Quote }}
        {{ $annotations := or .metadata.annotations dict }}
        {{ $codes := get $annotations "sandbox.workload.kcp.io/exit-code" | default "0" | splitList "," }}
        {{ $index := get $annotations "batch.kubernetes.io/job-completion-index" | atoi }}
        {{ $code := index $codes (min $index (sub (len $codes) 1)) | trim | atoi }}
        {{ if .metadata.deletionTimestamp }}{{ $code = 143 }}{{ end }}
        {{ $reason := ternary "Completed" (get $annotations "sandbox.workload.kcp.io/exit-reason" | default "Error") (eq $code 0) }}
        {{ $exit := dict "exitCode" $code "reason" $reason "finishedAt" Now "startedAt" .status.startTime }}
        {{ $exit = set $exit "message" (get $annotations "sandbox.workload.kcp.io/exit-message") | toJson }}
        {{ if and (ne $code 0) (eq .spec.restartPolicy "OnFailure") (not .metadata.deletionTimestamp) }}
        containerStatuses:
        {{ range .status.containerStatuses }}
        - name: {{ Quote .name }}
          image: {{ Quote .image }}
          ready: true
          started: true
          restartCount: {{ .restartCount | toString | atoi | add1 }}
          state: {running: {startedAt: {{ $now }}}}
          lastState: {terminated: {{ $exit }}}
        {{ end }}
        {{ else }}
        phase: {{ ternary "Succeeded" "Failed" (eq $code 0) }}
        conditions:
        {{ range list "ContainersReady" "Ready" }}
        - {type: {{ . }}, status: "False", reason: {{ ternary "PodCompleted" "PodFailed" (eq $code 0) }}, lastTransitionTime: {{ $now }}}
        {{ end }}
        initContainerStatuses:
        {{ range .status.initContainerStatuses }}
        - {name: {{ Quote .name }}, image: {{ Quote .image }}, state: {terminated: {exitCode: 0, reason: Completed, finishedAt: {{ $now }}}}}
        {{ end }}
        containerStatuses:
        {{ range .status.containerStatuses }}
        - {name: {{ Quote .name }}, image: {{ Quote .image }}, restartCount: {{ .restartCount }}, started: false, state: {terminated: {{ $exit }}}}
        {{ end }}
        {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-remove
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - jq: {key: .metadata.deletionTimestamp, operator: Exists}
    - jq: {key: .status.phase, operator: In, values: [Succeeded, Failed]}
  steps:
  - delete: true
