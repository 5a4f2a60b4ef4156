---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: synctargets.workload.kcp.io
spec:
  group: workload.kcp.io
  names:
    categories:
    - kcp
    kind: SyncTarget
    listKind: SyncTargetList
    plural: synctargets
    singular: synctarget
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .spec.unschedulable
      name: Unschedulable
      type: boolean
    - jsonPath: .status.kubernetesVersion
      name: Version
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: SyncTarget is a physical cluster that runs jobs.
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
            description: SyncTargetSpec is what the provider decides about a cluster.
            properties:
              allowedCapabilities:
                description: |-
                  AllowedCapabilities may be added to containers although the Pod Security level forbids them. If
                  the workspace's WorkspacePolicy lists some too, only those in both lists may. With any, the hub alone checks the
                  level, and the namespace on the cluster enforces none.
                items:
                  description: Capability represent POSIX capabilities type
                  pattern: ^[A-Z][A-Z_]*$
                  type: string
                type: array
                x-kubernetes-list-type: set
              dead:
                description: |-
                  Dead declares that the cluster is not coming back. Its attempts are abandoned and their jobs
                  run elsewhere at once, so a job runs twice if the cluster is alive after all.
                type: boolean
              declaredCapacity:
                description: DeclaredCapacity describes nodes that the cluster adds
                  on demand.
                items:
                  description: DeclaredNodes describes a node pool that grows on demand.
                  properties:
                    allocatable:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      description: Allocatable is what each node offers when empty.
                      type: object
                    labels:
                      additionalProperties:
                        type: string
                      description: Labels are on each of the pool's nodes, and identify
                        the ones that exist.
                      type: object
                    maxCount:
                      description: MaxCount is the size that the pool can reach, including
                        its existing nodes.
                      format: int32
                      minimum: 1
                      type: integer
                    taints:
                      items:
                        description: |-
                          The node this Taint is attached to has the "effect" on
                          any pod that does not tolerate the Taint.
                        properties:
                          effect:
                            description: |-
                              Required. The effect of the taint on pods
                              that do not tolerate the taint.
                              Valid effects are NoSchedule, PreferNoSchedule and NoExecute.
                            type: string
                          key:
                            description: Required. The taint key to be applied to
                              a node.
                            type: string
                          timeAdded:
                            description: TimeAdded represents the time at which the
                              taint was added.
                            format: date-time
                            type: string
                          value:
                            description: The taint value corresponding to the taint
                              key.
                            type: string
                        required:
                        - effect
                        - key
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - allocatable
                  - maxCount
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              evictAfter:
                description: |-
                  EvictAfter is the time from which the cluster's jobs are stopped and queued again, and it
                  takes no new ones. Until then it takes only the jobs whose time limit ends by then.
                format: date-time
                type: string
              keepNamespaceNames:
                description: |-
                  KeepNamespaceNames runs jobs in a namespace with the same name as in their workspace, for jobs
                  that use fully qualified host names. The cluster then refuses a job whose namespace exists and
                  serves another workspace or was not created by the syncer. Jobs already there stay put. Such a
                  namespace is never removed, so its name stays with its workspace.
                type: boolean
              networkIsolation:
                description: NetworkIsolation gives each tenant's namespace a NetworkPolicy
                  that keeps other workspaces' pods out.
                type: boolean
              podSecurity:
                description: |-
                  PodSecurity is the most that pods may do on this cluster. If the workspace's WorkspacePolicy
                  sets a level too, the stricter one applies. If neither does, baseline applies.
                enum:
                - privileged
                - baseline
                - restricted
                type: string
              preference:
                description: Preference ranks the cluster. Of those that have room
                  for a job, the highest gets it.
                format: int32
                type: integer
              storage:
                description: Storage offers the cluster's existing volumes to workspaces.
                items:
                  description: |-
                    StorageOffer lets the jobs of some workspaces name a claim that leads to an existing volume. A
                    claim serves one namespace, so the syncer gives each its own copy of the PersistentVolume object,
                    which points to the same storage and is never reclaimed.
                  properties:
                    claimName:
                      description: ClaimName is what a pod's volume names.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    persistentVolume:
                      description: PersistentVolume names the volume on the cluster.
                      minLength: 1
                      type: string
                    workspaces:
                      description: Workspaces lists paths or logical cluster names,
                        or "*" for all.
                      items:
                        type: string
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: set
                  required:
                  - claimName
                  - persistentVolume
                  - workspaces
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              unschedulable:
                description: Unschedulable keeps new jobs away. Running jobs stay.
                type: boolean
              volumes:
                description: Volumes limits the storage that pods can reach without
                  an offer. If it is absent, nothing is limited.
                properties:
                  chooseVolume:
                    description: ChooseVolume lets a claim's template pick any PersistentVolume,
                      by volumeName or selector.
                    type: boolean
                  csiDrivers:
                    description: CSIDrivers may be used in inline volumes.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: set
                  types:
                    description: Types are fields of a pod's volume, such as nfs or
                      iscsi.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: set
                type: object
            type: object
          status:
            description: SyncTargetStatus is reported by the syncer, except for the
              Ready condition, which is the hub's.
            properties:
              capacity:
                description: Capacity is the room that the cluster's nodes have left.
                properties:
                  nodeGroups:
                    description: |-
                      NodeGroups holds the nodes, grouped by what they have in common. Counting through the groups
                      and their entries from 0 gives each node its number.
                    items:
                      description: NodeGroup is a set of nodes that differ only in
                        load and in their per-node labels.
                      properties:
                        allocatable:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          description: |-
                            Allocatable is what each node offers when empty. Nodes of one model differ a little in memory
                            and storage; this is then the most that any of them offers.
                          type: object
                        labels:
                          additionalProperties:
                            type: string
                          description: Labels are on each of the nodes.
                          type: object
                        nodes:
                          items:
                            description: FreeNodes is a number of nodes with the same
                              room left.
                            properties:
                              count:
                                format: int32
                                minimum: 1
                                type: integer
                              evictable:
                                description: Evictable is what the scheduler would
                                  free on each node. It never includes the pods of
                                  jobs.
                                items:
                                  description: EvictableRoom is what pods use that
                                    a pod of some priority, or a higher one, can evict.
                                  properties:
                                    priority:
                                      format: int32
                                      type: integer
                                    room:
                                      additionalProperties:
                                        anyOf:
                                        - type: integer
                                        - type: string
                                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                        x-kubernetes-int-or-string: true
                                      description: ResourceList is a set of (resource
                                        name, quantity) pairs.
                                      type: object
                                  required:
                                  - priority
                                  - room
                                  type: object
                                type: array
                                x-kubernetes-list-type: atomic
                              free:
                                additionalProperties:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  x-kubernetes-int-or-string: true
                                description: |-
                                  Free is what each node has left, whoever's pods use the rest. A resource that is used up is
                                  left out.
                                type: object
                              jobSets:
                                description: JobSets describes the pods on each node
                                  that belong to JobSets and to no Assignment.
                                items:
                                  description: JobSetPods is what exclusive placement
                                    has to know of some pods.
                                  properties:
                                    exclusiveTopology:
                                      description: ExclusiveTopology is the key of
                                        the label whose domain they keep to themselves,
                                        if they do.
                                      type: string
                                    priority:
                                      format: int32
                                      type: integer
                                  type: object
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - count
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        perNodeLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            PerNodeLabels holds the labels that vary too much to group by, such as the host name. Each has
                            a value for each node, in the nodes' order, joined by commas.
                          type: object
                        taints:
                          items:
                            description: |-
                              The node this Taint is attached to has the "effect" on
                              any pod that does not tolerate the Taint.
                            properties:
                              effect:
                                description: |-
                                  Required. The effect of the taint on pods
                                  that do not tolerate the taint.
                                  Valid effects are NoSchedule, PreferNoSchedule and NoExecute.
                                type: string
                              key:
                                description: Required. The taint key to be applied
                                  to a node.
                                type: string
                              timeAdded:
                                description: TimeAdded represents the time at which
                                  the taint was added.
                                format: date-time
                                type: string
                              value:
                                description: The taint value corresponding to the
                                  taint key.
                                type: string
                            required:
                            - effect
                            - key
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - allocatable
                      - nodes
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  omittedLabels:
                    description: |-
                      OmittedLabels are the keys of node labels that were left out to keep the snapshot small. A
                      job that depends on one is not placed on this cluster, and is told so.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  placements:
                    description: |-
                      Placements lists the pods of Assignments that this snapshot counts. The hub subtracts the
                      others itself, and knows from these what a preemption would free.
                    items:
                      description: Placement says where the bound pods of one pod
                        set are.
                      properties:
                        assignment:
                          description: Assignment is the name of the pods' Assignment.
                          type: string
                        nodes:
                          description: Nodes has a node's number for each pod, or
                            -1 if the pod's node is not in the snapshot.
                          items:
                            format: int32
                            type: integer
                          type: array
                          x-kubernetes-list-type: atomic
                        podSet:
                          type: string
                      required:
                      - assignment
                      - nodes
                      - podSet
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              claims:
                description: Claims lists the claims in the syncer's namespaces, other
                  than those of spec.storage.
                items:
                  description: Claim is a PersistentVolumeClaim on a cluster, by the
                    names that it has in the workspace.
                  properties:
                    name:
                      type: string
                    namespace:
                      type: string
                    workspace:
                      type: string
                  required:
                  - name
                  - namespace
                  - workspace
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              classes:
                description: Classes is absent if the syncer is of an earlier release,
                  or may not read them.
                properties:
                  device:
                    description: |-
                      Device names the DeviceClasses. Each node's devices are in the capacity, as the resource
                      deviceclass.resource.kubernetes.io/NAME.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  priority:
                    items:
                      description: PriorityClass is how a cluster's scheduler ranks
                        the pods that name it.
                      properties:
                        globalDefault:
                          description: GlobalDefault is true if it also ranks the
                            pods that name no class.
                          type: boolean
                        name:
                          type: string
                        neverPreempts:
                          description: NeverPreempts is true if its pods evict no
                            others.
                          type: boolean
                        value:
                          format: int32
                          type: integer
                      required:
                      - name
                      - value
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  runtime:
                    items:
                      description: RuntimeClass is what a cluster adds to the pods
                        that name it.
                      properties:
                        name:
                          type: string
                        nodeSelector:
                          additionalProperties:
                            type: string
                          type: object
                        overhead:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          description: ResourceList is a set of (resource name, quantity)
                            pairs.
                          type: object
                        tolerations:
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
                type: object
                x-kubernetes-map-type: atomic
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              jobKinds:
                description: JobKinds has an entry for each JobKind that the syncer
                  has read. A cluster gets no job of any other.
                items:
                  description: |-
                    JobKindSupport says whether a syncer can look after the jobs of a JobKind. Whether its cluster serves the
                    resource is in syncedResources.
                  properties:
                    missingRights:
                      description: MissingRights is empty, or names the rights that
                        the syncer lacks on its cluster.
                      type: string
                    name:
                      type: string
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              kubernetesVersion:
                description: KubernetesVersion is the version of the cluster's API
                  server.
                type: string
              otherPods:
                description: OtherPods counts the pods of the synced objects that
                  are not jobs.
                items:
                  description: NamespacePods counts the unfinished pods in a tenant's
                    namespace that belong to no job.
                  properties:
                    count:
                      format: int32
                      type: integer
                    namespace:
                      type: string
                    workspace:
                      type: string
                  required:
                  - count
                  - namespace
                  - workspace
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              reportBytesPerSecond:
                description: |-
                  ReportBytesPerSecond is this cluster's share of what a fleet may report. The hub sets it in a fleet of more
                  than four clusters. A syncer of an earlier release does not keep to it.
                format: int32
                type: integer
              syncedResources:
                description: SyncedResources has an entry for each resource that the
                  syncer was asked to sync.
                items:
                  description: SyncedResource says how far one requested resource
                    has come.
                  properties:
                    group:
                      type: string
                    kind:
                      type: string
                    message:
                      description: Message gives the cause and the remedy when the
                        state is not Accepted.
                      type: string
                    resource:
                      description: Resource is the plural name or, while the cluster
                        knows no such resource, the name asked for.
                      type: string
                    state:
                      description: ResourceState is the state of a SyncedResource.
                      enum:
                      - Pending
                      - Accepted
                      - Incompatible
                      type: string
                    version:
                      type: string
                  required:
                  - resource
                  - state
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              takesResults:
                description: |-
                  TakesResults is true if the syncer lets a Job go on from its results on another cluster. One of an
                  earlier release would run it afresh.
                type: boolean
            type: object
        type: object
        x-kubernetes-validations:
        - message: 'the name becomes part of a namespace''s: use at most 43 characters
            and no dots'
          rule: self.metadata.name.size() <= 43 && !self.metadata.name.contains('.')
    served: true
    storage: true
    subresources:
      status: {}
