package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strconv"
)

const (
	loopback = "127.0.0.1"

	// The range is below the ports that Linux and macOS give to outgoing connections, one of which
	// could otherwise take a server's port while it restarts.
	firstPort = 10300
	lastPort  = 32700
)

// Address is a port on loopback.
type Address struct{ Port int }

// String returns host:port.
func (a Address) String() string { return net.JoinHostPort(loopback, strconv.Itoa(a.Port)) }

// HTTP returns the address as a URL without a path.
func (a Address) HTTP() string { return "http://" + a.String() }

// HTTPS returns the address as a URL without a path.
func (a Address) HTTPS() string { return "https://" + a.String() }

// Address picks a free port. Until Down, the same name gets the same port.
func (s *Sandbox) Address(name string) (Address, error) {
	s.portMutex.Lock()
	defer s.portMutex.Unlock()

	file, ports := s.state("ports.json"), map[string]int{}
	data, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(data, &ports)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Address{}, fmt.Errorf("reading %s: %w", file, err)
	}
	if port, ok := ports[name]; ok {
		return Address{port}, nil
	}
	address, err := freeAddress(slices.Collect(maps.Values(ports)))
	if err != nil {
		return Address{}, err
	}
	ports[name] = address.Port
	if data, err = json.MarshalIndent(ports, "", "  "); err != nil {
		return Address{}, err
	}
	return address, writeFile(file, data)
}

func freeAddress(reserved []int) (Address, error) {
	var lastErr error
	for range 100 {
		address := Address{firstPort + rand.IntN(lastPort-firstPort+1)}
		if slices.Contains(reserved, address.Port) {
			continue
		}
		listener, err := net.Listen("tcp", address.String())
		if err == nil {
			return address, listener.Close()
		}
		lastErr = err
	}
	return Address{}, fmt.Errorf("found no free port between %d and %d: %w", firstPort, lastPort, lastErr)
}
