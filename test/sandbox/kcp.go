package sandbox

import (
	"context"
	"fmt"

	"k8s.io/client-go/rest"

	"github.com/jobferry/jobferry/test/sandbox/internal/pki"
)

// KCP is a running shard of kcp, or a front-proxy.
type KCP struct {
	*Process
	Address Address
	// Root is the root workspace, or nil on a shard that does not have it.
	Root *Workspace

	sandbox   *Sandbox
	authority *pki.Authority
}

// StartKCP starts the pinned kcp, or the binary that the variable KCP names.
func (s *Sandbox) StartKCP(ctx context.Context) (*KCP, error) {
	path, err := s.kcpProgram()
	if err != nil {
		return nil, err
	}
	k := &KCP{sandbox: s}
	if k.authority, err = pki.Open(s.state("kcp", "pki")); err != nil {
		return nil, err
	}
	if err := k.start(ctx, "kcp", path); err != nil {
		return nil, err
	}
	k.Root, err = k.workspace("root", "root")
	return k, err
}

// Anonymous returns a config that trusts this server, and has no credential.
func (k *KCP) Anonymous() *rest.Config {
	return &rest.Config{Host: k.Address.HTTPS(), TLSClientConfig: rest.TLSClientConfig{CAData: k.authority.PEM}}
}

// Database returns the path of the file in which this shard's etcd keeps its data.
func (k *KCP) Database() string { return k.sandbox.state(k.Name(), "etcd", "member", "snap", "db") }

func (s *Sandbox) kcpProgram() (string, error) {
	return findProgram(s.fromEnvironment("KCP", s.Bin("kcp")))
}

func (k *KCP) start(ctx context.Context, name, path string, flags ...string) (err error) {
	s := k.sandbox
	if k.Address, err = s.Address(name); err != nil {
		return err
	}
	// An etcd of its own, not the embedded one, so that killing kcp is like losing a real shard's pod.
	etcd, err := s.startEtcd(ctx, name)
	if err != nil {
		return err
	}
	k.Process, err = s.startServer(ctx, Command{
		Name: name,
		Path: path,
		Args: append([]string{
			"start",
			"--root-directory=" + s.state(name),
			"--etcd-servers=" + etcd,
			"--bind-address=" + loopback,
			fmt.Sprint("--secure-port=", k.Address.Port),
			"--external-hostname=" + loopback,
			"--shard-base-url=" + k.Address.HTTPS(),
			"--shard-external-url=" + k.Address.HTTPS(),
			"--tls-cert-file=" + k.authority.CertFile(),
			"--tls-private-key-file=" + k.authority.KeyFile(),
			"--client-ca-file=" + k.authority.CAFile(),
			"--service-account-private-key-file=" + k.authority.ServiceAccountKeyFile(),
			"--shutdown-send-retry-after",
			// Its default logs every reconciliation.
			"--v=1",
		}, flags...),
		ReadyURL: k.Address.HTTPS() + "/readyz",
		CAFile:   k.authority.CAFile(),
	})
	return err
}
