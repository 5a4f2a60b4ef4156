package dispatch

// Inspector lets the rest of the hub read what the controllers know.
type Inspector struct {
	dispatcher *dispatcher
}
