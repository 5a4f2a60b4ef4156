---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: assignments.workload.kcp.io
spec:
  group: workload.kcp.io
  names:
    categories:
    - kcp
    kind: Assignment
    listKind: AssignmentList
    plural: assignments
    singular: assignment
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.target
      name: Target
      type: string
    - jsonPath: .spec.source.kind
      name: Kind
      type: string
    - jsonPath: .spec.admission.clusterQueue
      name: Queue
      type: string
    - jsonPath: .spec.state
      name: Desired
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.source.workspace
      name: Workspace
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Assignment is one attempt of one object on one SyncTarget, and the only record of its admission.
          It lives in the target's namespace of the compute workspace. The hub writes the spec, and the
          target's syncer the status.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: AssignmentSpec is what the hub wants of the syncer.
            properties:
              admission:
                description: Admission is the quota of the current run. An unqueued
                  object has none.
                properties:
                  backfilled:
                    description: Backfilled means that the run was let into another
                      job's reservation for its limit, which therefore cannot be raised.
                    type: boolean
                  clusterQueue:
                    type: string
                  localQueue:
                    type: string
                  podSets:
                    items:
                      description: PodSetAdmission is the quota granted to one set
                        of identical pods.
                      properties:
                        count:
                          format: int32
                          type: integer
                        flavors:
                          additionalProperties:
                            type: string
                          description: Flavors names the ResourceFlavor that each
                            resource is charged to.
                          type: object
                        name:
                          type: string
                        nodeSelector:
                          additionalProperties:
                            type: string
                          description: NodeSelector holds the flavors' node labels,
                            as they were at admission.
                          type: object
                        requests:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          description: Requests is what each pod is charged.
                          type: object
                        tolerations:
                          description: Tolerations holds the flavors' tolerations,
                            as they were at admission.
                          items:
                            description: |-
                              The pod this Toleration is attached to tolerates any taint that matches
                              the triple <key,value,effect> using the matching operator <operator>.
                            properties:
                              effect:
                                description: |-
                                  Effect indicates the taint effect to match. Empty means match all taint effects.
                                  When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                                type: string
                              key:
                                description: |-
                                  Key is the taint key that the toleration applies to. Empty means match all taint keys.
                                  If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                                type: string
                              operator:
                                description: |-
                                  Operator represents a key's relationship to the value.
                                  Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                                  Exists is equivalent to wildcard for value, so that a pod can
                                  tolerate all taints of a particular category.
                                  Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                                type: string
                              tolerationSeconds:
                                description: |-
                                  TolerationSeconds represents the period of time the toleration (which must be
                                  of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                                  it is not set, which means tolerate the taint forever (do not evict). Zero and
                                  negative values will be treated as 0 (evict immediately) by the system.
                                format: int64
                                type: integer
                              value:
                                description: |-
                                  Value is the taint value the toleration matches to.
                                  If the operator is Exists, the value should be empty, otherwise just a regular string.
                                type: string
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - count
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  priority:
                    format: int32
                    type: integer
                  queuedAt:
                    description: QueuedAt is the job's place among those of equal
                      priority.
                    format: date-time
                    type: string
                  runSeconds:
                    description: RunSeconds is the longest that this run may last,
                      or 0 if it has no limit.
                    format: int32
                    type: integer
                required:
                - clusterQueue
                - localQueue
                - podSets
                type: object
              attempt:
                description: Attempt counts the source's Assignments from 1.
                format: int32
                type: integer
              claims:
                description: Claims are the PersistentVolumeClaims that the manifest
                  names.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              dependencies:
                description: |-
                  Dependencies are the objects that the manifest names. Each travels in a Secret beside the
                  Assignment.
                items:
                  description: Dependency is a ConfigMap, Secret, ServiceAccount or
                    ResourceClaimTemplate in the source's namespace.
                  properties:
                    kind:
                      enum:
                      - ConfigMap
                      - Secret
                      - ServiceAccount
                      - ResourceClaimTemplate
                      type: string
                    name:
                      type: string
                    optional:
                      description: Optional lets the object start without it.
                      type: boolean
                  required:
                  - kind
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              history:
                description: History carries what earlier runs and attempts leave
                  behind.
                properties:
                  executionSeconds:
                    description: ExecutionSeconds is how long the stopped runs were
                      admitted, in all.
                    format: int32
                    type: integer
                  lastFailure:
                    description: LastFailure is the last pod failure of an earlier
                      attempt.
                    properties:
                      container:
                        type: string
                      exitCode:
                        format: int32
                        type: integer
                      message:
                        type: string
                      node:
                        type: string
                      pod:
                        type: string
                      reason:
                        type: string
                      time:
                        format: date-time
                        type: string
                    required:
                    - pod
                    - time
                    type: object
                  previousTarget:
                    description: PreviousTarget is where the last attempt that started
                      ran. Without Results, its progress stayed there.
                    type: string
                  results:
                    description: Results are those of the earlier attempts, from which
                      this one goes on.
                    properties:
                      completedIndexes:
                        description: CompletedIndexes is a list such as "1,3-5".
                        type: string
                      failed:
                        format: int32
                        type: integer
                      failedIndexes:
                        description: FailedIndexes lists those that have failed for
                          good.
                        type: string
                      succeeded:
                        format: int32
                        type: integer
                    type: object
                  setbacks:
                    description: |-
                      Setbacks counts the runs that a target refused or whose pods did not get ready in time. The
                      backoff grows with it.
                    format: int32
                    type: integer
                type: object
              jobKind:
                description: |-
                  JobKind is the spec of the JobKind under which this attempt runs. It is set for a job of a declared
                  kind, and never changes.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              manifest:
                description: Manifest is the object to create, complete but for its
                  namespace.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              podSecurity:
                description: PodSecurity is the level to enforce on the object's namespace.
                enum:
                - privileged
                - baseline
                - restricted
                type: string
              podSets:
                description: PodSets are those of a job's current run, as its cluster
                  makes them.
                items:
                  description: PlacedPodSet is what the pods of one set have beyond
                    their template.
                  properties:
                    name:
                      type: string
                    requests:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      description: |-
                        Requests is the room that each pod takes, with its overhead, its devices and whatever the
                        cluster was seen to add.
                      type: object
                    steering:
                      description: Steering is how the hub's choice of nodes binds
                        the cluster's scheduler.
                      properties:
                        avoid:
                          description: Avoid lists, in order, the host names of nodes
                            that are reserved for other jobs.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        domain:
                          additionalProperties:
                            type: string
                          description: Domain holds the node labels of the topology
                            domain that the pods must stay in.
                          type: object
                        prefer:
                          description: Prefer selects the nodes onto which the pods
                            are best packed.
                          properties:
                            key:
                              description: The label key that the selector applies
                                to.
                              type: string
                            operator:
                              description: |-
                                Represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                              type: string
                            values:
                              description: |-
                                An array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. If the operator is Gt or Lt, the values
                                array must have a single element, which will be interpreted as an integer.
                                This array is replaced during a strategic merge patch.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                      type: object
                    tolerations:
                      description: Tolerations are those that the hub has added for
                        extended resources.
                      items:
                        description: |-
                          The pod this Toleration is attached to tolerates any taint that matches
                          the triple <key,value,effect> using the matching operator <operator>.
                        properties:
                          effect:
                            description: |-
                              Effect indicates the taint effect to match. Empty means match all taint effects.
                              When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                            type: string
                          key:
                            description: |-
                              Key is the taint key that the toleration applies to. Empty means match all taint keys.
                              If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                            type: string
                          operator:
                            description: |-
                              Operator represents a key's relationship to the value.
                              Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                              Exists is equivalent to wildcard for value, so that a pod can
                              tolerate all taints of a particular category.
                              Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                            type: string
                          tolerationSeconds:
                            description: |-
                              TolerationSeconds represents the period of time the toleration (which must be
                              of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                              it is not set, which means tolerate the taint forever (do not evict). Zero and
                              negative values will be treated as 0 (evict immediately) by the system.
                            format: int64
                            type: integer
                          value:
                            description: |-
                              Value is the taint value the toleration matches to.
                              If the operator is Exists, the value should be empty, otherwise just a regular string.
                            type: string
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              run:
                description: |-
                  Run counts, from 1, how often this attempt was told to run. A job that is suspended and
                  resumed in place starts a new run of the same attempt.
                format: int32
                type: integer
              runSince:
                description: RunSince is when the hub ordered the current run.
                format: date-time
                type: string
              source:
                description: Source identifies an object in a tenant workspace.
                properties:
                  group:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                  namespace:
                    type: string
                  resource:
                    type: string
                  uid:
                    description: |-
                      UID is a type that holds unique ID values, including UUIDs.  Because we
                      don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                      intent and helps make sure that UIDs and names do not get conflated.
                    type: string
                  version:
                    type: string
                  workspace:
                    description: Workspace is the name of the logical cluster.
                    type: string
                required:
                - kind
                - name
                - namespace
                - resource
                - uid
                - version
                - workspace
                type: object
              sourceAnnotations:
                additionalProperties:
                  type: string
                description: |-
                  SourceAnnotations holds those of the source's annotations that shape its pods, and so are as
                  fixed as its spec: one-pod-per and colocate-on.
                type: object
              sourceGeneration:
                description: |-
                  SourceGeneration is the source's generation that the manifest was made from. It is not set
                  for a job, whose status has no observedGeneration.
                format: int64
                type: integer
              sourceSpec:
                description: |-
                  SourceSpec is the source's spec as of the last change that was allowed to travel. A change
                  that got past the webhook is judged against it.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              state:
                description: DesiredState is what the hub wants an Assignment's object
                  to do.
                enum:
                - Running
                - Suspended
                - Removed
                - Abandoned
                type: string
              stop:
                description: Stop says why the latest stop was ordered.
                properties:
                  cause:
                    description: Cause refines the reason. For a preemption it is
                      the reason of the Workload's Preempted condition.
                    type: string
                  message:
                    type: string
                  preemptedBy:
                    description: PreemptedBy is the ID, in the history, of the job
                      that this one made way for. It is a hash, and names nobody.
                    type: string
                  reason:
                    description: Reason is the reason of the Workload's Evicted condition.
                    type: string
                  time:
                    format: date-time
                    type: string
                required:
                - message
                - reason
                - time
                type: object
              target:
                description: Target is the name of the SyncTarget.
                type: string
              term:
                description: |-
                  Term identifies the leadership under which the hub ordered the current run. A syncer starts
                  a run only while the hub's Lease shows the same term.
                type: string
              workspacePaths:
                description: WorkspacePaths is set beside Claims. It lists the paths
                  by which a storage offer can name the source's workspace.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
            required:
            - attempt
            - manifest
            - podSecurity
            - run
            - runSince
            - source
            - state
            - target
            - term
            type: object
            x-kubernetes-map-type: atomic
          status:
            description: AssignmentStatus is what the syncer sees on its cluster.
            properties:
              events:
                description: Events holds the latest events of the job and warnings
                  of its pods, one per reason.
                items:
                  description: Event is a Kubernetes event on its way to the workspace.
                  properties:
                    message:
                      type: string
                    reason:
                      type: string
                    time:
                      format: date-time
                      type: string
                    type:
                      enum:
                      - Normal
                      - Warning
                      type: string
                  required:
                  - message
                  - reason
                  - time
                  - type
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
              hasResults:
                description: HasResults is true once a job was stopped after some
                  of its pods had succeeded.
                type: boolean
              lastFailure:
                description: LastFailure outlasts the pod that it describes.
                properties:
                  container:
                    type: string
                  exitCode:
                    format: int32
                    type: integer
                  message:
                    type: string
                  node:
                    type: string
                  pod:
                    type: string
                  reason:
                    type: string
                  time:
                    format: date-time
                    type: string
                required:
                - pod
                - time
                type: object
              message:
                description: Message says what the syncer is waiting for, or what
                  it could not do.
                type: string
              namespace:
                description: Namespace is the object's namespace on the cluster, recorded
                  with its UID.
                type: string
              neededPods:
                additionalProperties:
                  format: int32
                  type: integer
                description: |-
                  NeededPods says, for each pod set, how many pods the started run can still have at once.
                  Quota for the others is returned.
                type: object
              objectStatus:
                description: ObjectStatus is the status of the object on the cluster.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              observedGeneration:
                description: ObservedGeneration is the generation of the spec that
                  Phase answers.
                format: int64
                type: integer
              outcome:
                description: Outcome is set once the job has ended, although its last
                  pods may still be stopping.
                enum:
                - Succeeded
                - Failed
                - Lost
                type: string
              pendingPod:
                description: PendingPod is set while the run is held up by a pod that
                  has not started.
                properties:
                  message:
                    type: string
                  reason:
                    description: Reason is the scheduler's or the kubelet's, such
                      as Unschedulable or ImagePullBackOff.
                    type: string
                required:
                - message
                - reason
                type: object
              phase:
                description: Phase is where an Assignment stands on its cluster.
                enum:
                - Pending
                - Running
                - Stopping
                - Stopped
                - Removed
                type: string
              podRequests:
                additionalProperties:
                  additionalProperties:
                    anyOf:
                    - type: integer
                    - type: string
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  description: ResourceList is a set of (resource name, quantity)
                    pairs.
                  type: object
                description: PodRequests is, for each pod set, the most that one of
                  its pods requests on the cluster.
                type: object
              podsReadyRun:
                description: PodsReadyRun is the latest run whose pods have all been
                  ready or succeeded.
                format: int32
                type: integer
              podsUnreadySince:
                description: PodsUnreadySince is set while a run whose pods were all
                  ready has lost that.
                format: date-time
                type: string
              refusal:
                description: Refusal is set if the cluster will not run the current
                  run.
                properties:
                  discardedFields:
                    description: |-
                      DiscardedFields lists the fields that the cluster accepted and did not store, with [*] for
                      list indexes.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  message:
                    description: Message is in the cluster's own words.
                    type: string
                  reason:
                    description: |-
                      Reason is empty, SuspendedOnCluster if someone else has suspended the job there, or ChangedOnCluster if
                      the job or its pods are no longer what was admitted.
                    type: string
                  run:
                    description: Run is the run that was refused.
                    format: int32
                    type: integer
                required:
                - message
                - run
                type: object
              startedAt:
                description: |-
                  StartedAt is when that start was recorded, and StoppedAt when the run was first seen to have no pods, or when
                  the job ended if that was seen only then. Both are by the cluster's clocks, and serve only the history.
                format: date-time
                type: string
              startedRun:
                description: StartedRun is the latest run that may have pods. It is
                  recorded before the job is unsuspended.
                format: int32
                type: integer
              stoppedAt:
                format: date-time
                type: string
              templates:
                additionalProperties:
                  additionalProperties:
                    type: string
                  description: TemplateDigests holds a hash of each pod set's template.
                  type: object
                description: |-
                  Templates is set for a kind that may be autoscaled. It holds, by the UID of the job and of its child, what
                  their pod templates were before any pod could edit them.
                type: object
              uid:
                description: UID is the object's UID on the cluster. Once it is recorded,
                  a job is never created again.
                type: string
            type: object
            x-kubernetes-map-type: atomic
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
