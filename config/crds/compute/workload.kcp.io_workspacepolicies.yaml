---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: workspacepolicies.workload.kcp.io
spec:
  group: workload.kcp.io
  names:
    categories:
    - kcp
    kind: WorkspacePolicy
    listKind: WorkspacePolicyList
    plural: workspacepolicies
    singular: workspacepolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.podSecurity
      name: Pod Security
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.workspace
      name: Workspace
      type: string
    - jsonPath: .metadata.annotations.workload\.kcp\.io/problem
      name: Problem
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          WorkspacePolicy is what the provider allows one tenant workspace. It lives in the compute
          workspace, out of the tenant's reach. Of several for one workspace, the oldest applies.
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
            description: WorkspacePolicySpec holds the provider's settings for a workspace.
            properties:
              allowedCapabilities:
                description: |-
                  AllowedCapabilities may be added to containers although the Pod Security level forbids them. If
                  the SyncTarget lists some too, only those in both lists may. With any, the hub alone checks the
                  level, and the namespace on the cluster enforces none.
                items:
                  description: Capability represent POSIX capabilities type
                  pattern: ^[A-Z][A-Z_]*$
                  type: string
                type: array
                x-kubernetes-list-type: set
              outsideQuota:
                description: |-
                  OutsideQuota lists the resources, such as deployments.apps, whose objects may create pods
                  although queueing is on. No quota counts those pods.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: set
              podSecurity:
                description: |-
                  PodSecurity is the most that the workspace's pods may do. If the SyncTarget sets a level too,
                  the stricter one applies. If neither does, baseline applies.
                enum:
                - privileged
                - baseline
                - restricted
                type: string
              workspace:
                description: |-
                  Workspace is a path, such as root:team-a, or a logical cluster name. Without it, the policy's
                  name must be that of the logical cluster.
                maxLength: 1024
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources: {}
