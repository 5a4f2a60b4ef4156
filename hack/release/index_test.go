package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

const indexTag = "registry.example.com/jobferry:v1.2.3"

// writeTestIndex returns the index's file, and the digest of each platform's own image.
func writeTestIndex(t *testing.T) (string, map[string]v1.Hash) {
	t.Helper()
	tag, err := name.NewTag(indexTag)
	must(t, err)
	var files []string
	digests := map[string]v1.Hash{}
	for _, arch := range []string{"amd64", "arm64"} {
		dir := filesIn(t, "hub", "syncer", "importer", "LICENSE")
		must(t, os.WriteFile(filepath.Join(dir, "hub"), []byte("a hub for "+arch), 0o600))
		image, err := newImage(dir, filepath.Join(dir, "LICENSE"), "v1.2.3", arch)
		must(t, err)
		digests["linux/"+arch], err = image.Digest()
		must(t, err)
		file := filepath.Join(dir, "image.tar")
		must(t, tarball.WriteToFile(file, tag, image))
		files = append(files, file)
	}
	file := filepath.Join(t.TempDir(), "index.tar")
	must(t, writeIndex(file, tag, files))
	return file, digests
}

func TestIndexLeadsEachPlatformToItsImage(t *testing.T) {
	file, want := writeTestIndex(t)
	dir := t.TempDir()
	must(t, exec.Command("tar", "-xf", file, "-C", dir).Run())
	root, err := layout.ImageIndexFromPath(dir)
	must(t, err)
	entries, err := root.IndexManifest()
	must(t, err)
	if len(entries.Manifests) != 1 {
		t.Fatalf("the layout has %d entries, and tools push it under one tag only if it has one", len(entries.Manifests))
	}
	entry := entries.Manifests[0]
	names := map[string]string{"org.opencontainers.image.ref.name": "v1.2.3", "io.containerd.image.name": indexTag}
	if diff := cmp.Diff(names, entry.Annotations); diff != "" {
		t.Error(diff)
	}

	index, err := root.ImageIndex(entry.Digest)
	must(t, err)
	must(t, validate.Index(index))
	manifest, err := index.IndexManifest()
	must(t, err)
	got := map[string]v1.Hash{}
	for _, image := range manifest.Manifests {
		got[image.Platform.String()] = image.Digest
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestIndexIsReproducible(t *testing.T) {
	var contents [2][]byte
	for i := range contents {
		file, _ := writeTestIndex(t)
		data, err := os.ReadFile(file)
		must(t, err)
		contents[i] = data
	}
	if !bytes.Equal(contents[0], contents[1]) {
		t.Error("the same images gave two different files")
	}
}
