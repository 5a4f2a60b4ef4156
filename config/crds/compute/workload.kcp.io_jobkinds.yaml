---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: jobkinds.workload.kcp.io
spec:
  group: workload.kcp.io
  names:
    categories:
    - kcp
    kind: JobKind
    listKind: JobKindList
    plural: jobkinds
    singular: jobkind
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.kind
      name: Kind
      type: string
    - jsonPath: .spec.version
      name: Version
      type: string
    - jsonPath: .status.conditions[?(@.type=="Active")].status
      name: Active
      type: string
    - jsonPath: .status.conditions[?(@.type=="Active")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Active")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          JobKind describes a custom resource whose objects are jobs, so that they are queued, placed and stopped as
          Jobs are. It lives in the compute workspace, and is named PLURAL.GROUP.

          A path is field names joined by dots, such as spec.runPolicy.suspend. [*] after a name stands for each item of a
          list or a map. An expression is CEL. Beside a path it sees the job as object, the value at the path as self, and
          the last index or key that [*] stood for as key.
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
            description: JobKindSpec is a kind's description. A job keeps the one
              that it started under.
            properties:
              autoscaling:
                description: AutoscalingRule finds the jobs that are resized on their
                  cluster. Their pod sets must count the maximum.
                properties:
                  allowed:
                    description: |-
                      Allowed is the provider's consent, without which such jobs are refused. With it, the syncer stops any run
                      of the kind whose pod sets are edited on the cluster.
                    type: boolean
                  child:
                    description: Child is what the autoscaler edits, if that is not
                      the job itself.
                    properties:
                      namePath:
                        description: NamePath leads to its name, in the job's status.
                        type: string
                      resource:
                        description: Resource is its plural name.
                        type: string
                      specPath:
                        description: SpecPath leads to the part of the job that becomes
                          its spec.
                        type: string
                    required:
                    - namePath
                    - resource
                    - specPath
                    type: object
                  path:
                    description: Path leads to the field that turns autoscaling on.
                    type: string
                  when:
                    description: When is an expression that narrows the rule to some
                      values.
                    type: string
                required:
                - path
                type: object
              disabled:
                description: Disabled makes the kind's jobs wait. Those that run go
                  on.
                type: boolean
              force:
                description: Force then sets fields on that copy. The pod sets are
                  read from the result.
                items:
                  description: ForceRule sets a field. In its expressions self is
                    null if the job lacks it.
                  properties:
                    path:
                      type: string
                    reason:
                      description: Reason, if given, is in a warning to whoever sets
                        the field to something else.
                      type: string
                    value:
                      description: Value is an expression.
                      type: string
                    when:
                      description: When is an expression that narrows the rule to
                        some values.
                      type: string
                  required:
                  - path
                  - value
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              kind:
                description: Kind is the resource's kind, such as RayJob.
                type: string
              mutable:
                description: Mutable holds the paths, outside the pod templates, that
                  may change while the job runs.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              podSets:
                description: PodSets find every pod template. A job with a pod template
                  that none of them finds is refused.
                items:
                  description: PodSetRule gives one pod set for each object at its
                    path. In its expressions, object has only a name and a spec.
                  properties:
                    addedContainers:
                      description: |-
                        AddedContainers is an expression for the list of containers that the operator adds to each pod. They are
                        charged and checked with the template's own.
                      type: string
                    addedInitContainers:
                      description: AddedInitContainers is the same for init containers.
                      type: string
                    count:
                      description: Count is an expression for the most pods that the
                        set can have at once. The default is 1.
                      type: string
                    indexLabel:
                      description: IndexLabel is the label in which the operator numbers
                        the pods.
                      type: string
                    name:
                      description: Name is the pod set's name, and the pods' role.
                        Give it or nameFrom.
                      type: string
                    nameFrom:
                      description: NameFrom is an expression for the name, which is
                        then put in lower case.
                      type: string
                    path:
                      type: string
                    template:
                      description: Template is the path from that object to the pod
                        template. Leave it out if the object is the template.
                      type: string
                    when:
                      description: When is an expression that leaves out the objects
                        for which it is false.
                      type: string
                  required:
                  - path
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              references:
                description: References find the names of ConfigMaps and Secrets outside
                  the pod templates, so that those travel too.
                items:
                  description: ReferenceRule finds names of objects in the job's namespace.
                  properties:
                    kind:
                      enum:
                      - ConfigMap
                      - Secret
                      type: string
                    path:
                      type: string
                  required:
                  - kind
                  - path
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              refuse:
                description: Refuse is checked first, on the job as it was written.
                items:
                  description: RefuseRule refuses a job that has a value at a path.
                  properties:
                    message:
                      description: Message gives the cause and the remedy.
                      type: string
                    path:
                      description: Path may also lead into the metadata.
                      type: string
                    when:
                      description: When is an expression that narrows the rule to
                        some values.
                      type: string
                  required:
                  - message
                  - path
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              status:
                description: |-
                  StatusRules read the operator's status, and say how jobferry may add to it. In their expressions self is the
                  status, and one that reads a field which is not there is false.
                properties:
                  ending:
                    description: |-
                      Ending is an expression that is true while there is a result that the operator has yet to record, and would
                      lose in a suspension. A stop waits for it. It also sees succeededPods and failedPods, which count by pod set.
                    type: string
                  failed:
                    description: Failed is an expression.
                    type: string
                  hasConditions:
                    description: HasConditions lets jobferry say in status.conditions
                      why a job waits.
                    type: boolean
                  messageField:
                    description: MessageField is the field of the status that holds
                      a message. jobferry says there why a job waits.
                    type: string
                  ready:
                    description: Ready is an expression that is true once the job
                      has the pods that it needs. Without it, all that are counted
                      must be ready.
                    type: string
                  stopped:
                    description: Stopped is an expression that is true once the operator
                      has seen the suspension, and creates no more pods.
                    type: string
                  succeeded:
                    description: Succeeded is an expression. The first outcome is
                      final. A kind that never ends has none.
                    type: string
                  whenFailed:
                    additionalProperties:
                      type: string
                    description: WhenFailed holds fields to show in the status when
                      jobferry fails the job, as after its deletion on the cluster.
                    type: object
                  whileWaiting:
                    additionalProperties:
                      type: string
                    description: WhileWaiting holds fields to show in the status while
                      the job waits.
                    type: object
                required:
                - stopped
                type: object
              strip:
                description: Strip takes fields off the copy that goes to a cluster.
                items:
                  description: StripRule removes a field.
                  properties:
                    path:
                      type: string
                    reason:
                      description: Reason, if given, is in a warning to whoever sets
                        the field.
                      type: string
                    when:
                      description: When is an expression that narrows the rule to
                        some values.
                      type: string
                  required:
                  - path
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              suspend:
                description: SuspendRule says how a job is stopped.
                properties:
                  keepsProgress:
                    description: |-
                      KeepsProgress is true if a job that resumes goes on from where it was. It then prefers its cluster, and
                      keeps its description while it is stopped.
                    type: boolean
                  path:
                    description: Path leads to the boolean at which the operator removes
                      the job's pods, and creates none.
                    type: string
                required:
                - path
                type: object
              ttlPath:
                description: |-
                  TTLPath leads to the seconds after which an ended job is deleted. That is done in the workspace, and
                  the field is stripped, since the cluster's copy holds the result and the logs.
                type: string
              version:
                description: Version is the version of the resource that the paths
                  are for.
                type: string
            required:
            - kind
            - podSets
            - status
            - suspend
            - version
            type: object
          status:
            description: JobKindStatus is the hub's verdict.
            properties:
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
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
