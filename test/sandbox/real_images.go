package sandbox

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/jobferry/jobferry/test/sandbox/internal/registry"
)

const (
	// imageVersion is the VERSION with which make node-tools builds the image.
	imageVersion    = "v0.0.0-sandbox"
	imageRepository = "jobferry"
)

func (s *Sandbox) imageFile() string {
	return filepath.Join(s.Checkout, "dist", fmt.Sprintf("jobferry-image_%s_linux_%s.tar", imageVersion, runtime.GOARCH))
}

// startRegistry starts a registry that has the image of a pod's sandbox, and busybox.
func (s *Sandbox) startRegistry(ctx context.Context, address Address) error {
	path, err := findProgram(s.Bin("sandbox"))
	if err != nil {
		return err
	}
	_, err = s.Start(ctx, Command{
		Name:     realClusterName + "-registry",
		Path:     path,
		Args:     []string{"registry", address.String()},
		ReadyURL: address.HTTP() + "/v2/",
	})
	if err != nil {
		return err
	}
	pushBusybox := func(command []string, names ...string) error {
		image, err := registry.Busybox(filepath.Join(s.Bin("node-tools"), "bin", "busybox"), command...)
		if err != nil {
			return err
		}
		return registry.Push(ctx, address.String(), image, names...)
	}
	if err := pushBusybox([]string{"sleep", "infinity"}, "pause:sandbox"); err != nil {
		return err
	}
	return pushBusybox([]string{"sh"}, "busybox:latest")
}

// PushImage pushes jobferry's image, as make node-tools built it, to the node's registry as
// jobferry:TAG, and returns its digest. A pod may put any registry's host before that name.
func (c *RealCluster) PushImage(ctx context.Context, tag string) (v1.Hash, error) {
	image, err := tarball.ImageFromPath(c.sandbox.imageFile(), nil)
	if err != nil {
		return v1.Hash{}, fmt.Errorf("reading %s, which make node-tools builds: %w", c.sandbox.imageFile(), err)
	}
	if err := registry.Push(ctx, c.ports.registry.String(), image, imageRepository+":"+tag); err != nil {
		return v1.Hash{}, err
	}
	return image.Digest()
}
