---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: logrequests.workload.kcp.io
spec:
  group: workload.kcp.io
  names:
    kind: LogRequest
    listKind: LogRequestList
    plural: logrequests
    singular: logrequest
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.job.kind
      name: Kind
      type: string
    - jsonPath: .spec.job.name
      name: Job
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          LogRequest lets its creator read the logs of one job's pods from the hub, once. Whoever may create
          LogRequests in a namespace may read the logs of all its jobs, and those that the history has kept. The
          hub deletes the request when it is used, or a minute after answering it.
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
            description: RequestSpec says what a request is about, and who may use
              it.
            properties:
              job:
                description: Job is in the request's namespace. A StatusRequest without
                  one is about all the namespace's jobs.
                properties:
                  group:
                    description: Group tells apart the kinds that share a name. Job
                      and JobSet need none.
                    type: string
                  kind:
                    description: Kind is Job, JobSet, or that of a JobKind.
                    type: string
                  name:
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
              tokenHash:
                description: |-
                  TokenHash is the SHA-256, in hexadecimal, of a random token that only the creator knows. The hub
                  serves whoever presents the token, so reading the request is not enough to use it.
                maxLength: 64
                pattern: ^[0-9a-f]{64}$
                type: string
            required:
            - tokenHash
            type: object
            x-kubernetes-validations:
            - message: job is required
              rule: has(self.job)
            - message: the spec cannot change; create another request
              rule: self == oldSelf
          status:
            description: RequestStatus is the hub's answer. It has either a URL or
              a refusal.
            properties:
              caBundle:
                description: CABundle holds, as PEM, the authorities to trust there.
                format: byte
                type: string
              refusal:
                description: Refusal says why the hub does not take the request.
                type: string
              url:
                description: URL is where to present the token.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
