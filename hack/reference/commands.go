package main

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
)

// command is a program or one of its subcommands.
type command struct {
	// title is how a user types it.
	title   string
	program string
	// path is the words after the program.
	path    []string
	summary string
}

func commandReference(page *strings.Builder) error {
	var commands []command
	for _, program := range []command{
		{"kubectl kcp workload", "bin/kubectl-kcp-workload", nil, "The plugin, and the flags that all its commands take"},
		{"hub", "bin/hub", nil, "Runs beside kcp"},
		{"syncer", "bin/syncer", nil, "Runs in each cluster"},
		{"importer", "bin/importer", nil, "Imports, prints and compares schemas"},
	} {
		all, err := program.withSubcommands()
		if err != nil {
			return err
		}
		commands = append(commands, all...)
	}

	page.WriteString("# Command reference\n\n| Command | Purpose |\n|---|---|\n")
	for _, c := range commands {
		fmt.Fprintf(page, "| %s | %s |\n", link("`"+c.title+"`", c.title), cell(c.summary))
	}
	for _, c := range commands {
		help, err := c.help()
		if err != nil {
			return err
		}
		help, _, _ = strings.Cut(help, "\nGlobal Flags:")
		fmt.Fprintf(page, "\n## %s\n\n```text\n%s\n```\n", c.title, strings.TrimSpace(help))
	}
	return nil
}

// withSubcommands asks as a shell's completion would. Only a subcommand comes with a description.
func (c command) withSubcommands() ([]command, error) {
	help, err := c.help()
	if err != nil || !strings.Contains(help, "[command]") {
		return []command{c}, err
	}
	completions, err := output(c.program, slices.Concat([]string{"__complete"}, c.path, []string{""}))
	if err != nil {
		return nil, err
	}
	commands := []command{c}
	for line := range strings.Lines(completions) {
		name, summary, described := strings.Cut(strings.TrimSpace(line), "\t")
		if !described || name == "help" || name == "completion" {
			continue
		}
		below, err := command{c.title + " " + name, c.program, slices.Concat(c.path, []string{name}), summary}.withSubcommands()
		if err != nil {
			return nil, err
		}
		commands = append(commands, below...)
	}
	return commands, nil
}

func (c command) help() (string, error) {
	return output(c.program, slices.Concat(c.path, []string{"--help"}))
}

func output(program string, args []string) (string, error) {
	cmd := exec.Command(program, args...)
	// The help shows defaults that come from the environment.
	cmd.Env = []string{"HOME=$HOME"}
	text, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", cmd, err)
	}
	return string(text), nil
}
