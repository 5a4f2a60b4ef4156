// Package node runs a real Kubernetes node: containerd, the kubelet, kube-proxy and CoreDNS.
//
// The node has its own network, mount, process, IPC and host name namespaces. No interface joins
// its network to the host's. Chosen ports are carried across by the process that calls Run.
package node

import (
	"embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
)

// The node's network. The files in files/ have the same addresses.
const (
	// IP is the node's own address, which its pods can reach.
	IP = "10.77.0.1"
	// RegistryPort is where containerd pulls every image from.
	RegistryPort = 5000
	// HealthAddress is where the kubelet serves /healthz.
	HealthAddress = "127.0.0.1:10248"
	// ProxyURL is an HTTP proxy, through which pods reach what listens on the node's loopback.
	ProxyURL = "http://" + IP + proxyPort

	proxyPort = ":3128"
)

//go:embed files
var files embed.FS

// Config describes a node.
type Config struct {
	Name string
	// Dir gets the node's configuration. What the node itself writes stays in memory.
	Dir string
	// LogDir is the node's /var/log.
	LogDir string
	// Tools is the directory that hack/install-tools.sh node fills.
	Tools string
	// PKI holds ca.crt, and the kubelet's tls.crt and tls.key.
	PKI string
	// Kubeconfig has a server on loopback, whose port is among the Imports.
	Kubeconfig  string
	KubeletPort int
	// Imports listen in the node and lead to the host. Exports listen on the host and lead into the node.
	Imports, Exports []Forward
}

// Forward carries connections from one network to the other.
type Forward struct{ From, To string }

// Supported returns why this program cannot run a node, or nil.
func Supported() error {
	if runtime.GOOS != "linux" {
		return errors.New("a real node needs Linux: use a virtual machine, or the simulated nodes")
	}
	if os.Geteuid() != 0 {
		return errors.New("a real node needs root, to make its namespaces: run this as root, or use the simulated nodes")
	}
	return nil
}

// PIDFile holds the id, on the host, of a process in the namespaces of the node with this Dir.
func PIDFile(dir string) string { return filepath.Join(dir, "pid") }

// writeFiles puts the script and the daemons' configuration in Dir.
func (c Config) writeFiles() error {
	own, err := fs.Sub(files, "files")
	if err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(c.Dir), os.MkdirAll(c.Dir, 0o700), os.MkdirAll(c.LogDir, 0o700)); err != nil {
		return err
	}
	return os.CopyFS(c.Dir, own)
}

// environment is all that the node inherits, so that no proxy or kubeconfig of the user's reaches it.
func (c Config) environment() []string {
	return []string{
		"PATH=/usr/sbin:/usr/bin:/sbin:/bin",
		"NODE_NAME=" + c.Name,
		"NODE_IP=" + IP,
		"NODE_DIR=" + c.Dir,
		"NODE_LOGS=" + c.LogDir,
		"NODE_TOOLS=" + c.Tools,
		"NODE_PKI=" + c.PKI,
		"NODE_KUBECONFIG=" + c.Kubeconfig,
		"KUBELET_PORT=" + strconv.Itoa(c.KubeletPort),
	}
}
