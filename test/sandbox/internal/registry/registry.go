// Package registry serves and fills the image registry of a real node.
package registry

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// Serve runs a registry that keeps its images in memory, until the context ends.
func Serve(ctx context.Context, listener net.Listener) error {
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	log.Print("The registry is at ", listener.Addr())
	err := http.Serve(listener, registry.New(registry.Logger(log.Default())))
	select {
	case <-ctx.Done():
		return nil
	default:
		return err
	}
}

// Push uploads an image to the registry at an address. A pod can then use any of the names, with
// or without a registry's host in front.
func Push(ctx context.Context, address string, image v1.Image, names ...string) error {
	for _, imageName := range names {
		// A runtime asks for a name that has no host under library/.
		for _, path := range []string{imageName, "library/" + imageName} {
			tag, err := name.NewTag(address+"/"+path, name.Insecure)
			if err != nil {
				return err
			}
			if err := remote.Write(tag, image, remote.WithContext(ctx)); err != nil {
				return fmt.Errorf("pushing %s: %w", tag, err)
			}
		}
	}
	return nil
}
