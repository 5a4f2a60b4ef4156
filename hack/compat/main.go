// Command compat reports how a checkout breaks what an earlier release offered. hack/compat.sh runs it.
//
// Usage: compat APIDIFF RELEASED CURRENT
//
// APIDIFF is the program of that name. The others are source trees, with their programs built in bin/.
package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
)

// check is one kind of promise to users.
type check struct {
	subject string
	// findBreaks takes the two trees, and describes each break in a line.
	findBreaks func(released, current string) ([]string, error)
	remedy     string
}

func main() {
	if len(os.Args) != 4 {
		fmt.Fprintln(os.Stderr, "usage: compat APIDIFF RELEASED CURRENT")
		os.Exit(2)
	}
	checks := []check{
		{"CRDs", findCRDBreaks,
			"Stored objects and users' manifests must stay valid. Undo this under apis/, add an optional field in its place, and run make generate."},
		{"Commands and flags", findCommandBreaks,
			"Users' scripts and Deployments must keep working. Keep the old form, listed in --help, and add the new one beside it."},
		{"Go API", apidiff(os.Args[1]).findBreaks,
			"Programs that import these packages must still compile. Keep the old declaration, mark it Deprecated, and add the new one under another name."},
	}
	if !runChecks(os.Stdout, checks, os.Args[2], os.Args[3]) {
		os.Exit(1)
	}
}

// runChecks goes on after a failure, so that one run shows everything to mend.
func runChecks(out io.Writer, checks []check, released, current string) (passed bool) {
	passed = true
	for _, c := range checks {
		breaks, err := c.findBreaks(released, current)
		switch {
		case err != nil:
			passed = false
			fmt.Fprintf(out, "%s: could not be compared: %v\n", c.subject, err)
		case len(breaks) > 0:
			passed = false
			fmt.Fprintf(out, "%s: NOT compatible with the last release:\n", c.subject)
			for _, line := range breaks {
				fmt.Fprintf(out, "  - %s\n", line)
			}
			fmt.Fprintf(out, "  %s\n", c.remedy)
		default:
			fmt.Fprintf(out, "%s: compatible with the last release\n", c.subject)
		}
	}
	return passed
}

// output returns a command's standard output. An error quotes its standard error.
func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(stdout), nil
}
