// Package text prepares messages from elsewhere for a status or an event.
package text

import "strings"

// maxMessage is the most that Kubernetes allows in an event's note.
const maxMessage = 1024

// Shorten cuts a message to the size of an event's, at a character's boundary.
func Shorten(message string) string {
	if len(message) <= maxMessage {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessage-len("…")], "") + "…"
}
