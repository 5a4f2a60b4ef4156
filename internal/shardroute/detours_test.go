package shardroute

import (
	"maps"
	"strings"
	"testing"
)

func TestDetours(t *testing.T) {
	for text, want := range map[string]Detours{
		"https://kcp:6443=https://kcp.kcp.svc:6443": {"kcp:6443": "kcp.kcp.svc:6443"},
		" https://KCP/ = https://[::1]:8443/ ":      {"kcp:443": "[::1]:8443"},
		"":                                          nil,
		"https://a":                                 nil,
		"https://a=":                                nil,
		"a:6443=b:6443":                             nil,
		"https://a=http://b":                        nil,
		"https://a/services/apiexport=https://b":    nil,
		"https://a=https://b?c":                     nil,
		"https://a=https://user@b":                  nil,
		"https://a=https://b:port":                  nil,
		"https://a=https://b,https://c=https://d":   nil,
	} {
		var got Detours
		if err := got.Set(text); (err != nil) != (want == nil) || !maps.Equal(got, want) {
			t.Errorf("%q: got %v and %v, want %v", text, got, err, want)
		}
	}
}

func TestAnAddressHasOneDetour(t *testing.T) {
	var detours Detours
	for _, text := range []string{"https://c=https://d", "https://a=https://b", "https://A:443=https://b:443"} {
		if err := detours.Set(text); err != nil {
			t.Fatal(err)
		}
	}
	if err := detours.Set("https://a=https://e"); err == nil || !strings.Contains(err.Error(), "already leads to https://b:443") {
		t.Errorf("got %v", err)
	}
	if got, want := detours.String(), "https://a:443=https://b:443,https://c:443=https://d:443"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzDetours(f *testing.F) {
	f.Add("https://kcp:6443=https://kcp.kcp.svc:6443")
	f.Add("https://[::1]=https://KCP:/")
	f.Fuzz(func(t *testing.T, text string) {
		var first, second Detours
		if first.Set(text) != nil {
			return
		}
		if err := second.Set(first.String()); err != nil || !maps.Equal(first, second) {
			t.Errorf("%q gave %v, and that %v: %v", text, first, second, err)
		}
	})
}
