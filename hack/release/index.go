package main

import (
	"archive/tar"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// writeIndex writes a tar of an OCI layout, whose only entry is the index of the images in these files.
func writeIndex(file string, tag name.Tag, imageFiles []string) (err error) {
	index, err := newIndex(imageFiles)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "jobferry-index-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	path, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	err = path.AppendIndex(index, layout.WithAnnotations(map[string]string{
		"org.opencontainers.image.ref.name": tag.TagStr(),
		// containerd and Docker name what they load after this one.
		"io.containerd.image.name": tag.String(),
	}))
	if err != nil {
		return err
	}
	return writeDirectory(file, dir)
}

// newIndex uses Docker's media type, as the images do: some registries refuse a mixture.
func newIndex(imageFiles []string) (v1.ImageIndex, error) {
	index := mutate.IndexMediaType(empty.Index, types.DockerManifestList)
	for _, file := range imageFiles {
		image, err := tarball.ImageFromPath(file, nil)
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", file, err)
		}
		config, err := image.ConfigFile()
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", file, err)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: config.Platform()}})
	}
	return index, nil
}

// writeDirectory writes a tar that depends on nothing but the names and contents of the directory's files.
func writeDirectory(file, dir string) error {
	out, err := os.Create(file)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(out)
	err = fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return member{name: path, source: filepath.Join(dir, path), mode: 0o644}.addTo(archive)
	})
	return errors.Join(err, archive.Close(), out.Close())
}
