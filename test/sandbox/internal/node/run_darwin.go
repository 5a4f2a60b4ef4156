package node

import "context"

// Run fails, as a node needs Linux.
func Run(context.Context, Config) error { return Supported() }
