package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// FindCheckout returns the root of the repository that holds this program or the working directory.
func FindCheckout() (string, error) {
	for _, locate := range []func() (string, error){os.Executable, os.Getwd} {
		dir, err := locate()
		for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if _, err := os.Stat(filepath.Join(dir, "hack", "tools", "kcp", "go.mod")); err == nil {
				return dir, nil
			}
		}
	}
	return "", errors.New("the sandbox needs jobferry's source: run it inside a checkout")
}

// Bin returns a path in the checkout's bin/, such as Bin("hub") or Bin("kubernetes-1.24").
func (s *Sandbox) Bin(name string) string { return filepath.Join(s.Checkout, "bin", name) }

// findProgram returns the absolute path of a program that must exist.
func findProgram(path string) (string, error) {
	found, err := exec.LookPath(path)
	if err != nil {
		return "", fmt.Errorf("%w. make tools build installs the programs that the sandbox uses by default", err)
	}
	return filepath.Abs(found)
}

// fromEnvironment returns the path in a variable. Tests run in their package's directory, so a
// relative path is taken from the checkout's root, where make runs.
func (s *Sandbox) fromEnvironment(variable, fallback string) string {
	path := os.Getenv(variable)
	switch {
	case path == "":
		return fallback
	case filepath.IsAbs(path):
		return path
	}
	return filepath.Join(s.Checkout, path)
}

// ModuleDir returns the source of a module, at the version that hack/tools/TOOL pins.
func (s *Sandbox) ModuleDir(ctx context.Context, tool, module string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", "mod", "download", "-json", module)
	cmd.Dir = filepath.Join(s.Checkout, "hack", "tools", tool)
	output, err := Output(cmd)
	if err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	var download struct{ Dir string }
	err = json.Unmarshal([]byte(output), &download)
	return download.Dir, err
}

// Kubectl prepares a kubectl command that can find jobferry's plugin.
func (s *Sandbox) Kubectl(ctx context.Context, as Access, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, s.Bin("kubectl"), args...)
	cmd.Env = append(os.Environ(),
		"KUBECONFIG="+as.Kubeconfig,
		"KUBECACHEDIR="+s.state("kubectl-cache"),
		"KUBERC=off",
		"PATH="+s.Bin("")+string(os.PathListSeparator)+os.Getenv("PATH"),
	)
	return cmd
}

// Output runs a command and returns its standard output. An error quotes its standard error.
func Output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s %s: %w\n%s",
			filepath.Base(cmd.Path), strings.Join(cmd.Args[1:], " "), err, strings.TrimSpace(stderr.String()))
	}
	return stdout.String(), nil
}
