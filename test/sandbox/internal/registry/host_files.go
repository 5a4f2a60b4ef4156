package registry

import (
	"compress/gzip"
	"context"
	"fmt"
	"os/exec"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// WithHostFiles adds a layer that has files of this machine, at their own paths. The arguments are those of
// tar --create, and the archive must last until the image has been pushed.
func WithHostFiles(ctx context.Context, image v1.Image, archive string, arguments ...string) (v1.Image, error) {
	if output, err := exec.CommandContext(ctx, "tar", append([]string{"--create", "--file", archive}, arguments...)...).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("tar: %w: %s", err, output)
	}
	// The layer only crosses loopback.
	layer, err := tarball.LayerFromFile(archive, tarball.WithCompressionLevel(gzip.NoCompression))
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}
