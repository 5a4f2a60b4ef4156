package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// commands are keyed by the program's name and the words after it, such as "importer diff".
type commands map[string]command

type command struct {
	aliases []string
	// flags include the inherited ones, by long name.
	flags map[string]flag
}

type flag struct {
	shorthand string
	// valueType is empty for a boolean.
	valueType string
}

func findCommandBreaks(released, current string) ([]string, error) {
	before, err := readCommands(released)
	if err != nil {
		return nil, err
	}
	after, err := readCommands(current)
	if err != nil {
		return nil, err
	}
	return compareCommands(before, after), nil
}

func compareCommands(released, current commands) (breaks []string) {
	for _, name := range slices.Sorted(maps.Keys(released)) {
		now, exists := current[name]
		if !exists {
			breaks = append(breaks, name+": the command was removed")
			continue
		}
		breaks = append(breaks, prefixed(name, compareCommand(released[name], now))...)
	}
	return breaks
}

func compareCommand(released, current command) []string {
	breaks := removed("alias", released.aliases, current.aliases)
	for _, name := range slices.Sorted(maps.Keys(released.flags)) {
		was := released.flags[name]
		now, exists := current.flags[name]
		if !exists {
			breaks = append(breaks, fmt.Sprintf("the flag --%s was removed", name))
			continue
		}
		if was.valueType != now.valueType {
			breaks = append(breaks, fmt.Sprintf("the type of --%s changed from %s to %s", name, cmp.Or(was.valueType, "bool"), cmp.Or(now.valueType, "bool")))
		}
		if was.shorthand != "" && was.shorthand != now.shorthand {
			breaks = append(breaks, fmt.Sprintf("-%s no longer stands for --%s", was.shorthand, name))
		}
	}
	return breaks
}
