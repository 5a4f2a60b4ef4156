// Package launch lets the plugin answer to other names. kubectl finds a plugin, and its completion,
// only by a file's name, and go install makes no links.
package launch

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
)

const plugin = "kubectl-kcp-workload"

// Plugin replaces this process with the plugin, and puts args before the user's arguments.
func Plugin(args ...string) {
	path, err := find()
	if err == nil {
		err = syscall.Exec(path, slices.Concat([]string{plugin}, args, os.Args[1:]), os.Environ())
	}
	fmt.Fprintf(os.Stderr, "error: %v\nInstall %s beside this program, or on PATH.\n", err, plugin)
	os.Exit(1)
}

// find prefers the plugin that was installed with this program.
func find() (string, error) {
	if self, err := os.Executable(); err == nil {
		if beside, err := exec.LookPath(filepath.Join(filepath.Dir(self), plugin)); err == nil {
			return beside, nil
		}
	}
	return exec.LookPath(plugin)
}
