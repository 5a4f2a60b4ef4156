package endpoint

import (
	"fmt"
	"net"
	"net/url"
)

const defaultBindAddress = "127.0.0.1:0"

// parseURL returns nil for an empty URL.
func parseURL(text string) (*url.URL, error) {
	if text == "" {
		return nil, nil
	}
	parsed, err := url.Parse(text)
	if err != nil || parsed.Hostname() == "" || text != "https://"+parsed.Host && text != "https://"+parsed.Host+"/" {
		return nil, fmt.Errorf("%q must have the form https://HOST:PORT", text)
	}
	return &url.URL{Scheme: "https", Host: parsed.Host}, nil
}

// urlOf returns the URL of a listener, as seen from the same machine.
func urlOf(bound *net.TCPAddr) *url.URL {
	address := *bound
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return &url.URL{Scheme: "https", Host: address.String()}
}
