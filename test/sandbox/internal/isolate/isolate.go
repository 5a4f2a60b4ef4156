// Package isolate runs a program that insists on listening on every interface, or on a fixed port, in a network of
// its own. Chosen ports on loopback are carried in and out. It needs Linux with user namespaces, and no root.
package isolate

// Config describes a program and its ways to the host.
type Config struct {
	Path string
	Args []string
	// Dir is its working directory.
	Dir string
	// Import is an address on the host's loopback that the program reaches as it is.
	Import string
	// Exports leads from addresses on the host to addresses in the program's network.
	Exports []Forward
	// Mounts shows the program, at each key, the directory that is its value.
	Mounts map[string]string

	// IsInside is set by Run, for the process that it starts in the new namespaces.
	IsInside bool
}

// Forward carries connections from one network to the other.
type Forward struct{ From, To string }
