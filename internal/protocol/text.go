package protocol

import "strings"

// maxMessage is the most that Kubernetes allows in an event's note.
const maxMessage = 1024

// Shorten cuts a message from elsewhere to the size of an event's, at a character's boundary.
func Shorten(message string) string {
	if len(message) <= maxMessage {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessage-len("…")], "") + "…"
}

// ReservedNameAdvice is for a kcp, such as v0.32, that reserves a CRD's name and does not free it when the CRD is deleted.
// Its message on the naming conflict shows such a name as NAME:{ true}. Without the annotation, kcp works the reservations out afresh.
func ReservedNameAdvice(conflict string) string {
	if !strings.Contains(conflict, ":{ true}") {
		return ""
	}
	return "\nThis kcp keeps a deleted CRD's name reserved. Use a new workspace, or have a member of system:masters run in this one:\n" +
		"kubectl annotate logicalcluster cluster internal.apis.kcp.io/resource-bindings-"
}
