// Command release builds what make image and make dist promise. It runs in the checkout's root.
//
//	release image VERSION TAG ARCH...   writes an image for each architecture, and the index of several
//	release archives VERSION OS/ARCH... writes an archive for each platform, and the checksums
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const distDir = "dist"

var (
	servers  = []string{"hub", "syncer", "importer"}
	programs = slices.Concat(servers, []string{"kubectl-kcp-workload", "kubectl-kcp-bind-compute", "kubectl_complete-kcp-workload"})

	// A version is also a chart's version and an image's tag.
	validVersion = regexp.MustCompile(`^v\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?$`)
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	isImage, isArchives := len(args) >= 4 && args[0] == "image", len(args) >= 3 && args[0] == "archives"
	if !isImage && !isArchives {
		return errors.New("usage: release image VERSION TAG ARCH..., or release archives VERSION OS/ARCH...")
	}
	version := args[1]
	if !validVersion.MatchString(version) {
		return fmt.Errorf("VERSION is %q: use one like v1.2.3 or v1.2.3-rc.1", version)
	}
	if err := os.MkdirAll(distDir, 0o755); err != nil {
		return err
	}
	if isImage {
		return releaseImages(version, args[2], args[3:])
	}
	for _, platform := range args[2:] {
		if err := releaseArchive(version, platform); err != nil {
			return err
		}
	}
	return writeChecksums(distDir, version)
}

// withPrograms builds programs into a directory that lasts until use returns. They are static, and
// hold no path of this machine.
func withPrograms(version, platform string, names []string, use func(dir string) error) (err error) {
	goos, goarch, found := strings.Cut(platform, "/")
	if !found {
		return fmt.Errorf("the platform %q is not OS/ARCH, such as linux/amd64", platform)
	}
	dir, err := os.MkdirTemp("", "jobferry-release-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	fmt.Fprintf(os.Stderr, "Building %s for %s. The first build for a platform takes several minutes.\n", version, platform)
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-o", dir+string(filepath.Separator),
		"-ldflags=-s -w -X github.com/jobferry/jobferry/internal/program.release="+version)
	for _, name := range names {
		build.Args = append(build.Args, "./cmd/"+name)
	}
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch)
	build.Stderr = os.Stderr
	if err := build.Run(); err != nil {
		return fmt.Errorf("building for %s: %w", platform, err)
	}
	return use(dir)
}
