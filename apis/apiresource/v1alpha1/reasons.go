package v1alpha1

// Reasons of the conditions in this API.
const (
	// ReasonMerged means that the negotiated schema is, or takes part in, a union of imports.
	ReasonMerged = "Merged"
	// ReasonCompared means that the import has no conflict, but may not change the negotiated schema.
	ReasonCompared = "Compared"
	// ReasonPinned means that the provider has set spec.pinned.
	ReasonPinned = "Pinned"
	// ReasonPublished means that the APIExport offers the resource.
	ReasonPublished = "Published"

	// ReasonNotNegotiated means that no import may create the negotiated resource.
	ReasonNotNegotiated = "NotNegotiated"
	// ReasonPublishDisabled means that spec.publish is false.
	ReasonPublishDisabled = "PublishDisabled"
	// ReasonOtherVersion means that another version of the resource is the published one.
	ReasonOtherVersion = "OtherVersionPublished"
	// ReasonNotBound means that the APIExport lists the schema, but kcp does not serve it yet.
	ReasonNotBound = "NotBound"

	// ReasonConflict means that the import contradicts the negotiated resource.
	ReasonConflict = "Conflict"
	// ReasonInvalid means that the schema cannot be read, or is past a limit.
	ReasonInvalid = "InvalidSchema"
	// ReasonRefused means that kcp refused the schema. The message has kcp's words.
	ReasonRefused = "SchemaRefused"
	// ReasonReserved means that kcp or jobferry provides the resource itself.
	ReasonReserved = "Reserved"
)
