package main

import (
	"archive/tar"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// filesIn returns a directory of files that hold their own names.
func filesIn(t *testing.T, names ...string) string {
	t.Helper()
	dir := t.TempDir()
	for _, file := range names {
		must(t, os.WriteFile(filepath.Join(dir, file), []byte(file), 0o600))
	}
	return dir
}

func TestImage(t *testing.T) {
	dir := filesIn(t, "hub", "syncer", "importer", "LICENSE")
	image, err := newImage(dir, filepath.Join(dir, "LICENSE"), "v1.2.3", "arm64")
	must(t, err)
	file := filepath.Join(dir, "image.tar")
	must(t, tarball.WriteToFile(file, name.MustParseReference("jobferry:v1.2.3"), image))
	image, err = tarball.ImageFromPath(file, nil)
	must(t, err)
	must(t, validate.Image(image))
	config, err := image.ConfigFile()
	must(t, err)
	if config.Config.User != "65532:65532" || config.Platform().String() != "linux/arm64" {
		t.Errorf("the image runs as %q on %s", config.Config.User, config.Platform())
	}

	modes := map[string]int64{}
	for files := tar.NewReader(mutate.Extract(image)); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		must(t, err)
		modes[header.Name] = header.Mode
	}
	if diff := cmp.Diff(map[string]int64{"hub": 0o755, "syncer": 0o755, "importer": 0o755, "LICENSE": 0o644}, modes); diff != "" {
		t.Error(diff)
	}
}

func TestChecksumsCoverOneVersion(t *testing.T) {
	ours := []string{
		"jobferry-hub-1.2.3.tgz", "jobferry-image_v1.2.3_linux_amd64.tar", "jobferry-image_v1.2.3_oci.tar", "jobferry_v1.2.3_darwin_arm64.tar.gz",
	}
	dir := filesIn(t, append(ours, "jobferry_v1.2.3_checksums.txt", "jobferry_v1.2.3-rc.1_linux_amd64.tar.gz", "jobferry-hub-1.2.30.tgz")...)
	must(t, os.WriteFile(filepath.Join(dir, ours[0]), nil, 0o600))
	must(t, writeChecksums(dir, "v1.2.3"))
	sums, err := os.ReadFile(filepath.Join(dir, "jobferry_v1.2.3_checksums.txt"))
	must(t, err)

	var listed []string
	for line := range strings.Lines(string(sums)) {
		listed = append(listed, strings.Fields(line)[1])
	}
	const ofNothing = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855  "
	if !slices.Equal(listed, ours) || !strings.HasPrefix(string(sums), ofNothing+ours[0]) {
		t.Errorf("the checksums are:\n%s", sums)
	}
}

func TestEveryProgramIsReleased(t *testing.T) {
	commands, err := os.ReadDir("../../cmd")
	must(t, err)
	for _, command := range commands {
		if command.Name() != "internal" && !slices.Contains(programs, command.Name()) {
			t.Errorf("the archives lack %s", command.Name())
		}
	}
}

func TestBadArgumentsAreRefusedBeforeBuilding(t *testing.T) {
	t.Chdir(t.TempDir())
	for args, want := range map[string]string{
		"image v1.2.3":                   "usage",
		"archives 1.2 linux/amd64":       "like v1.2.3",
		"archives v1.2.3 linux":          "not OS/ARCH",
		"image v1.2.3 jf arm64 arm64":    "arm64 twice",
		"image v1.2.3 Job:fer:ry! amd64": "IMAGE is",
	} {
		if err := run(strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
