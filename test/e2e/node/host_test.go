package node

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

// host holds what a kubelet, containerd and kube-proxy would change on a machine of their own.
type host map[string]string

func readHost(t *testing.T) host {
	t.Helper()
	found := host{}
	for _, pattern := range []string{
		"/proc/sys/kernel/hostname", "/proc/sys/kernel/panic*", "/proc/sys/kernel/keys/root_*",
		"/proc/sys/vm/overcommit_memory", "/proc/sys/vm/panic_on_oom",
		"/proc/sys/net/ipv4/ip_forward", "/proc/sys/net/ipv4/conf/all/route_localnet", "/proc/sys/net/netfilter/nf_conntrack_max",
		"/sys/fs/cgroup/k*", "/sys/fs/cgroup/*/kubepods*", "/sys/fs/cgroup/*/k8s.io",
		"/var/lib/kubelet", "/var/lib/cni", "/var/lib/containerd", "/var/log/pods", "/opt/containerd", "/etc/cni",
	} {
		paths, err := filepath.Glob(pattern)
		harness.Must(t, err)
		for _, path := range paths {
			// A directory cannot be read this way, and counts by being there.
			content, _ := os.ReadFile(path)
			found[path] = string(content)
		}
	}
	interfaces, err := net.Interfaces()
	harness.Must(t, err)
	for _, device := range interfaces {
		found["interface "+device.Name] = device.Flags.String()
	}
	return found
}

func (before host) check(t *testing.T) {
	if diff := cmp.Diff(before, readHost(t)); diff != "" {
		t.Error(diff)
	}
}

// killNode ends the node as make down does, with no chance to clean up.
func (in *installation) killNode(t *testing.T) {
	family := descendants(in.east.Node.PID())
	// The four daemons, and a shim, a sandbox and a container for each of the hub and the syncer.
	if len(family) < 10 {
		t.Fatalf("the node has only the processes %v", family)
	}
	harness.Must(t, in.east.Node.Kill())
	harness.Eventually(t, "the node's processes to end", func() error {
		for _, pid := range family {
			// A process that has ended, and that nobody has reaped yet, has no program.
			if program, err := os.Readlink(fmt.Sprintf("/proc/%v/exe", pid)); err == nil {
				return fmt.Errorf("%v still runs %s", pid, program)
			}
		}
		return nil
	})
}

func descendants(pid any) (found []string) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%v/task/*/children", pid))
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			found = append(found, child)
			found = append(found, descendants(child)...)
		}
	}
	return found
}
