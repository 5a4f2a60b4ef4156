- name: minimal
- name: generated name
  metadata: {name: null, generateName: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}
- name: name of 63 characters
  metadata: {name: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}
- name: name of 64 characters
  metadata: {name: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}
  refused: spec.template.labels
  message: no more than 63 characters
- name: long name with a manual selector
  metadata: {name: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}
  spec: {manualSelector: true, selector: {matchLabels: {app: x}}, template: {metadata: {labels: {app: x}}}}
- name: name with a dot
  metadata: {name: a.b}
- name: indexed name with a dot
  metadata: {name: a.b}
  spec: {completionMode: Indexed, completions: 2}
  refused: metadata.name
- name: indexed name that just fits
  metadata: {name: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}
  spec: {completionMode: Indexed, completions: 10}
- name: indexed name too long for its last pod
  metadata: {name: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}
  spec: {completionMode: Indexed, completions: 11}
  refused: metadata.name
- name: labels come from the pods
  spec: {template: {metadata: {labels: {app: x}}}}
- name: own labels stay
  metadata: {labels: {team: a}}
  spec: {template: {metadata: {labels: {app: x}}}}
- name: work queue
  spec: {parallelism: 3}
- name: completions only
  spec: {completions: 3}
- name: explicit zeros
  spec: {parallelism: 0, completions: 0, backoffLimit: 0, ttlSecondsAfterFinished: 0}
- name: negative counts
  spec: {parallelism: -1, completions: -1, backoffLimit: -1, activeDeadlineSeconds: -1, ttlSecondsAfterFinished: -1}
  refused: spec.parallelism spec.completions spec.backoffLimit spec.activeDeadlineSeconds spec.ttlSecondsAfterFinished
- name: count beyond 32 bits
  spec: {parallelism: 4294967297}
  refused: spec.parallelism
  cluster: refuses
- name: quoted count
  spec: {parallelism: "2"}
  refused: spec.parallelism
  cluster: refuses
- name: no restart policy
  pod: {restartPolicy: null}
  refused: $pod.restartPolicy
  message: '"OnFailure", "Never"'
- name: restart always
  pod: {restartPolicy: Always}
  refused: $pod.restartPolicy
- name: misspelt restart policy
  pod: {restartPolicy: never}
  refused: $pod.restartPolicy
- name: restart on failure
  pod: {restartPolicy: OnFailure}
- name: unknown completion mode
  spec: {completionMode: Ordered}
  refused: spec.completionMode
- name: indexed without completions
  spec: {completionMode: Indexed, parallelism: 2}
  refused: spec.completions
- name: indexed and too wide
  spec: {completionMode: Indexed, completions: 200000, parallelism: 100001}
  refused: spec.parallelism
- name: backoff per index
  spec: {completionMode: Indexed, completions: 4, backoffLimitPerIndex: 1, maxFailedIndexes: 4}
- name: backoff per index, not indexed
  spec: {backoffLimitPerIndex: 1, maxFailedIndexes: 1}
  refused: spec.backoffLimitPerIndex spec.maxFailedIndexes
- name: failed indexes without backoff per index
  spec: {completionMode: Indexed, completions: 2, maxFailedIndexes: 3}
  refused: spec.backoffLimitPerIndex spec.maxFailedIndexes
- name: backoff per index with many completions
  spec: {completionMode: Indexed, completions: 100001, parallelism: 10001, backoffLimitPerIndex: 1}
  refused: spec.maxFailedIndexes spec.parallelism
- name: pod failure policy
  spec:
    podFailurePolicy:
      rules:
      - {action: FailJob, onExitCodes: {containerName: main, operator: In, values: [1, 42]}}
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
- name: empty pod failure policy
  spec: {podFailurePolicy: {}}
- name: pod failure policy with restarts
  spec: {podFailurePolicy: {rules: []}}
  pod: {restartPolicy: OnFailure}
  refused: $pod.restartPolicy
- name: pod failure policy with early replacement
  spec: {podFailurePolicy: {rules: []}, podReplacementPolicy: TerminatingOrFailed}
  refused: spec.podReplacementPolicy
- name: bad exit codes
  spec: {podFailurePolicy: {rules: [{action: Count, onExitCodes: {containerName: other, operator: In, values: [3, 0, 3]}}]}}
  refused: >-
    spec.podFailurePolicy.rules[0].onExitCodes.containerName spec.podFailurePolicy.rules[0].onExitCodes.values
    spec.podFailurePolicy.rules[0].onExitCodes.values[1] spec.podFailurePolicy.rules[0].onExitCodes.values[2]
- name: rule without a trigger
  spec: {podFailurePolicy: {rules: [{action: FailIndex}]}}
  refused: spec.podFailurePolicy.rules[0] spec.podFailurePolicy.rules[0].action
- name: rule with two triggers
  spec: {podFailurePolicy: {rules: [{action: Count, onExitCodes: {operator: NotIn, values: [0]}, onPodConditions: [{type: Ready, status: Maybe}]}]}}
  refused: spec.podFailurePolicy.rules[0] spec.podFailurePolicy.rules[0].onPodConditions[0].status
- name: success policy
  spec: {completionMode: Indexed, completions: 5, successPolicy: {rules: [{succeededIndexes: "0,2-4", succeededCount: 4}]}}
- name: success policy, not indexed
  spec: {successPolicy: {rules: [{succeededCount: 1}]}}
  refused: spec.successPolicy
- name: bad success rules
  spec:
    completionMode: Indexed
    completions: 5
    successPolicy:
      rules: [{succeededIndexes: "3-5"}, {succeededIndexes: "2,1"}, {succeededIndexes: one}, {succeededIndexes: "0-1", succeededCount: 3}, {succeededCount: 6}, {}]
  refused: >-
    spec.successPolicy.rules[0].succeededIndexes spec.successPolicy.rules[1].succeededIndexes spec.successPolicy.rules[2].succeededIndexes
    spec.successPolicy.rules[3].succeededCount spec.successPolicy.rules[4].succeededCount spec.successPolicy.rules[5]
- name: manual selector that misses the pods
  spec: {manualSelector: true, selector: {matchLabels: {app: x}}, template: {metadata: {labels: {app: z}}}}
  refused: spec.template.metadata.labels
- name: manual selector that is missing
  spec: {manualSelector: true}
  refused: spec.selector spec.template.metadata.labels
- name: own name as a label
  spec: {template: {metadata: {labels: {job-name: sample}}}}
- name: labels of another job
  spec: {template: {metadata: {labels: {job-name: other, controller-uid: 0b1c}}}}
  refused: spec.template.metadata.labels[job-name] spec.template.metadata.labels[controller-uid]
- name: built-in controller
  spec: {managedBy: kubernetes.io/job-controller}
