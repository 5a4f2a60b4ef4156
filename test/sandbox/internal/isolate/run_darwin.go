package isolate

import (
	"context"
	"errors"
)

// Run fails, as namespaces need Linux.
func Run(context.Context, Config) error {
	return errors.New("this operator listens on every interface, so the sandbox runs it only on Linux, in a network of its own")
}
