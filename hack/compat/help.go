package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// readCommands asks each program under a tree's cmd/ for its commands.
func readCommands(tree string) (commands, error) {
	programs, err := os.ReadDir(filepath.Join(tree, "cmd"))
	if err != nil {
		return nil, err
	}
	found := commands{}
	for _, program := range programs {
		if !program.IsDir() || program.Name() == "internal" {
			continue
		}
		if err := found.read(filepath.Join(tree, "bin", program.Name()), nil); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// read adds the command that these words select, and those below it.
func (c commands) read(program string, words []string) error {
	help, err := output(exec.Command(program, slices.Concat(words, []string{"--help"})...))
	if err != nil {
		return err
	}
	name := strings.Join(slices.Concat([]string{filepath.Base(program)}, words), " ")
	if c[name], err = parseHelp(help); err != nil {
		return fmt.Errorf("reading the help of %s: %w", name, err)
	}
	if !strings.Contains(help, " [command]\n") {
		return nil
	}
	completions, err := output(exec.Command(program, slices.Concat([]string{"__complete"}, words, []string{""})...))
	if err != nil {
		return err
	}
	for line := range strings.Lines(completions) {
		// Only a subcommand comes with a description.
		subcommand, _, described := strings.Cut(line, "\t")
		if !described {
			continue
		}
		if err := c.read(program, slices.Concat(words, []string{subcommand})); err != nil {
			return err
		}
	}
	return nil
}

// flagLine matches pflag's "  -o, --output string   Usage". One space comes before the type, and more before the usage.
var flagLine = regexp.MustCompile(`^  (?:-(\S), |    )--([^\s\[]+)(?: ([^\s\[]+))?`)

// flagStart matches a line that starts too far left to be the rest of a flag's usage.
var flagStart = regexp.MustCompile(`^ {0,6}-`)

// parseHelp reads what cobra prints for --help.
func parseHelp(help string) (command, error) {
	c := command{flags: map[string]flag{}}
	var section string
	for line := range strings.SplitSeq(help, "\n") {
		switch {
		case !strings.HasPrefix(line, " "):
			section = line
		case section == "Aliases:":
			c.aliases = strings.Fields(strings.ReplaceAll(line, ",", " "))
		case strings.HasSuffix(section, "Flags:") && flagStart.MatchString(line):
			match := flagLine.FindStringSubmatch(line)
			if match == nil {
				// To pass over it would leave that flag unguarded.
				return command{}, fmt.Errorf("%q is not a flag as pflag prints one", line)
			}
			c.flags[match[2]] = flag{shorthand: match[1], valueType: match[3]}
		}
	}
	return c, nil
}
