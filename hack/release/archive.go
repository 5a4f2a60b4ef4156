package main

import (
	"archive/tar"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
)

func releaseArchive(version, platform string) error {
	name := fmt.Sprintf("jobferry_%s_%s", version, strings.ReplaceAll(platform, "/", "_"))
	return withPrograms(version, platform, programs, func(dir string) error {
		members := []member{{name: path.Join(name, "LICENSE"), source: "LICENSE", mode: 0o644}}
		for _, program := range programs {
			members = append(members, member{name: path.Join(name, "bin", program), source: filepath.Join(dir, program), mode: 0o755})
		}
		file := filepath.Join(distDir, name+".tar.gz")
		if err := writeArchive(file, members); err != nil {
			return err
		}
		fmt.Println(file)
		return nil
	})
}

// member is a file in an archive.
type member struct {
	name, source string
	mode         int64
}

// writeArchive writes a .tar.gz that depends on nothing but the members' names, modes and contents.
func writeArchive(file string, members []member) error {
	out, err := os.Create(file)
	if err != nil {
		return err
	}
	compressed := gzip.NewWriter(out)
	archive := tar.NewWriter(compressed)
	for _, m := range members {
		err = errors.Join(err, m.addTo(archive))
	}
	return errors.Join(err, archive.Close(), compressed.Close(), out.Close())
}

func (m member) addTo(archive *tar.Writer) error {
	data, err := os.ReadFile(m.source)
	if err != nil {
		return err
	}
	// GNU tar warns of a time of 0.
	modified := time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)
	if err := archive.WriteHeader(&tar.Header{Name: m.name, Mode: m.mode, Size: int64(len(data)), ModTime: modified}); err != nil {
		return err
	}
	_, err = archive.Write(data)
	return err
}

// writeChecksums lists one version's files in the format of sha256sum.
func writeChecksums(dir, version string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	list := "jobferry_" + version + "_checksums.txt"
	var sums []byte
	for _, entry := range entries {
		name := entry.Name()
		isChart := name == "jobferry-hub-"+strings.TrimPrefix(version, "v")+".tgz"
		if name == list || !isChart && !strings.Contains(name, "_"+version+"_") {
			continue
		}
		file, err := os.Open(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		hash := sha256.New()
		_, err = io.Copy(hash, file)
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", hash.Sum(nil), name)
	}
	fmt.Println(filepath.Join(dir, list))
	return os.WriteFile(filepath.Join(dir, list), sums, 0o644)
}
