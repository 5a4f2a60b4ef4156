package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// paging is the flags that choose one page of a long list.
type paging struct {
	// limit is 0 for no limit.
	limit, page int32
}

func (p *paging) addFlags(flags *pflag.FlagSet, limit int32, usage string) {
	flags.Int32Var(&p.limit, "limit", limit, usage)
	flags.Int32Var(&p.page, "page", 1, "Which page of --limit jobs to show")
}

func (p paging) validate() error {
	switch {
	case p.limit < 0 || p.page < 1:
		return errors.New("--limit and --page must be positive")
	case p.limit == 0 && p.page > 1:
		return errors.New("--page needs a --limit, which says how long a page is")
	}
	return nil
}

func (p paging) offset() int { return int(p.limit) * int(p.page-1) }

// pageOf also reports whether another page follows.
func pageOf[T any](p paging, items []T) (page []T, hasMore bool) {
	items = items[min(p.offset(), len(items)):]
	if p.limit == 0 || len(items) <= int(p.limit) {
		return items, false
	}
	return items[:p.limit], true
}

// parseState takes any case.
func parseState(text string, states []string) (string, error) {
	i := slices.IndexFunc(states, func(state string) bool { return strings.EqualFold(state, strings.TrimSpace(text)) })
	if i < 0 {
		return "", fmt.Errorf("--state is %q; choose from %s", text, strings.Join(states, ", "))
	}
	return states[i], nil
}
