package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// imageUser is numeric, because that is all that a kubelet can check against runAsNonRoot.
const imageUser = "65532:65532"

// releaseImages writes an image for each architecture and, if there are several, their index.
func releaseImages(version, tagName string, architectures []string) error {
	tag, err := name.NewTag(tagName)
	if err != nil {
		return fmt.Errorf("IMAGE is %q: use one like registry.example.com/jobferry:%s: %w", tagName, version, err)
	}
	for i, arch := range architectures {
		if slices.Contains(architectures[:i], arch) {
			return fmt.Errorf("ARCH has %s twice: name each architecture once", arch)
		}
	}
	var files []string
	for _, arch := range architectures {
		file := filepath.Join(distDir, fmt.Sprintf("jobferry-image_%s_linux_%s.tar", version, arch))
		if err := releaseImage(file, version, tag, arch); err != nil {
			return err
		}
		fmt.Printf("%s holds %s\n", file, tag)
		files = append(files, file)
	}
	if len(files) == 1 {
		return nil
	}
	file := filepath.Join(distDir, fmt.Sprintf("jobferry-image_%s_oci.tar", version))
	if err := writeIndex(file, tag, files); err != nil {
		return err
	}
	fmt.Printf("%s holds %s for %s\n", file, tag, strings.Join(architectures, " and "))
	return nil
}

func releaseImage(file, version string, tag name.Tag, arch string) error {
	return withPrograms(version, "linux/"+arch, servers, func(dir string) error {
		image, err := newImage(dir, "LICENSE", version, arch)
		if err != nil {
			return err
		}
		return tarball.WriteToFile(file, tag, image)
	})
}

// newImage has no base: the programs are static, and carry their certificate authorities. It keeps
// its layer in dir.
func newImage(dir, license, version, arch string) (v1.Image, error) {
	members := []member{{name: "LICENSE", source: license, mode: 0o644}}
	for _, program := range servers {
		members = append(members, member{name: program, source: filepath.Join(dir, program), mode: 0o755})
	}
	layerFile := filepath.Join(dir, "layer.tar.gz")
	if err := writeArchive(layerFile, members); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromFile(layerFile)
	if err != nil {
		return nil, err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User: imageUser,
			Cmd:  []string{"/hub", "--help"},
			Labels: map[string]string{
				"org.opencontainers.image.title":    "jobferry",
				"org.opencontainers.image.version":  version,
				"org.opencontainers.image.licenses": "Apache-2.0",
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}
