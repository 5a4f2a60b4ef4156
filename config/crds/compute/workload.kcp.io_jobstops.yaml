---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: jobstops.workload.kcp.io
spec:
  group: workload.kcp.io
  names:
    categories:
    - kcp
    kind: JobStop
    listKind: JobStopList
    plural: jobstops
    singular: jobstop
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.job.kind
      name: Kind
      type: string
    - jsonPath: .spec.job.name
      name: Job
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.reason
      name: Reason
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          JobStop is the provider's order to end one job as Failed, or to send one of its runs back to the queue. It lives in
          the compute workspace, out of the tenant's reach. The hub deletes it some minutes after the job.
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
            description: JobStopSpec says which job is to stop, and why.
            properties:
              job:
                description: Job is matched by its UID, so another job that takes
                  its name is not stopped.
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
              reason:
                description: Reason is shown to the job's owner.
                maxLength: 512
                minLength: 1
                type: string
              requeue:
                description: Requeue, if set, stops only this run. The job then waits
                  in its queue again.
                properties:
                  attempt:
                    format: int32
                    type: integer
                  run:
                    format: int32
                    type: integer
                required:
                - attempt
                - run
                type: object
            required:
            - job
            - reason
            type: object
            x-kubernetes-validations:
            - message: the job cannot change; create another JobStop
              rule: self.job == oldSelf.job
            - message: a job that was ended cannot be requeued
              rule: has(oldSelf.requeue) || !has(self.requeue)
          status:
            description: JobStopStatus is the hub's answer.
            properties:
              observedGeneration:
                format: int64
                type: integer
              phase:
                description: Phase is Stopping while what was stopped may have pods,
                  and then Stopped.
                enum:
                - Pending
                - Running
                - Stopping
                - Stopped
                - Removed
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
