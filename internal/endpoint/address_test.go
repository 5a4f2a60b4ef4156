package endpoint

import (
	"net"
	"testing"
)

func TestParseURL(t *testing.T) {
	for text, want := range map[string]string{
		"https://hub.example:9443":   "https://hub.example:9443",
		"https://hub.example/":       "https://hub.example",
		"https://[::1]:9443":         "https://[::1]:9443",
		"http://hub.example":         "",
		"hub.example:9443":           "",
		"https://:9443":              "",
		"https://hub.example/hooks":  "",
		"https://hub.example?a=b":    "",
		"https://user@hub.example:1": "",
	} {
		if got, err := parseURL(text); (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("parseURL(%q) = %v, %v; want %q", text, got, err, want)
		}
	}
}

func TestURLOf(t *testing.T) {
	for ip, want := range map[string]string{
		"192.0.2.1": "https://192.0.2.1:9443",
		"::1":       "https://[::1]:9443",
		"0.0.0.0":   "https://127.0.0.1:9443",
		"::":        "https://127.0.0.1:9443",
	} {
		if got := urlOf(&net.TCPAddr{IP: net.ParseIP(ip), Port: 9443}).String(); got != want {
			t.Errorf("%s: got %s, want %s", ip, got, want)
		}
	}
}
