package shardroute

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"
)

// Detours maps the HOST:PORT that a shard publishes to the one to connect to. It is the value of a flag.
type Detours map[string]string

// Set implements pflag.Value.
func (d *Detours) Set(text string) error {
	first, second, _ := strings.Cut(text, "=")
	published, validFirst := parseAddress(first)
	dialed, validSecond := parseAddress(second)
	if !validFirst || !validSecond {
		return errors.New("give two addresses without paths, like https://kcp:6443=https://kcp.kcp.svc:6443")
	}
	if earlier := (*d)[published]; earlier != "" && earlier != dialed {
		return fmt.Errorf("https://%s already leads to https://%s: keep one", published, earlier)
	}
	if *d == nil {
		*d = Detours{}
	}
	(*d)[published] = dialed
	return nil
}

// Type implements pflag.Value.
func (*Detours) Type() string { return "PUBLISHED=URL" }

// String implements pflag.Value.
func (d *Detours) String() string {
	var pairs []string
	for _, published := range slices.Sorted(maps.Keys(*d)) {
		pairs = append(pairs, "https://"+published+"=https://"+(*d)[published])
	}
	return strings.Join(pairs, ",")
}

func parseAddress(text string) (address string, valid bool) {
	u, err := url.Parse(strings.TrimSuffix(strings.TrimSpace(text), "/"))
	if err != nil || u.Hostname() == "" {
		return "", false
	}
	return hostPort(u), u.String() == "https://"+u.Host
}

func hostPort(u *url.URL) string {
	return net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), "443"))
}
