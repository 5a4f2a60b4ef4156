package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// apidiff is the path of that program. It leaves out the packages under internal/.
type apidiff string

func (a apidiff) findBreaks(released, current string) ([]string, error) {
	scratch, err := os.MkdirTemp("", "compat")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch) //nolint:errcheck // What is left does no harm.

	before, after := filepath.Join(scratch, "released"), filepath.Join(scratch, "current")
	if err := a.export(released, before); err != nil {
		return nil, err
	}
	if err := a.export(current, after); err != nil {
		return nil, err
	}
	// It exits with 0 whatever it finds.
	report, err := output(exec.Command(string(a), "-m", "-incompatible", before, after))
	if err != nil {
		return nil, err
	}
	var breaks []string
	for line := range strings.Lines(report) {
		breaks = append(breaks, strings.TrimSpace(strings.TrimPrefix(line, "- ")))
	}
	slices.Sort(breaks)
	return breaks, nil
}

// export writes the API of the module in a tree to a file.
func (a apidiff) export(tree, file string) error {
	module, err := output(exec.Command("go", "-C", tree, "list", "-m"))
	if err != nil {
		return err
	}
	cmd := exec.Command(string(a), "-m", "-w", file, strings.TrimSpace(module))
	cmd.Dir = tree
	_, err = output(cmd)
	return err
}
