package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/yaml"

	"github.com/jobferry/jobferry/test/sandbox/internal/pki"
)

// The shards of a ShardedKCP.
const (
	RootShard   = "root"
	SecondShard = "second"
)

// ShardedKCP is kcp as its Helm chart and its operator deploy it. Users reach it through a front-proxy, whose
// certificate authority is not the shards'. No shard looks up a token's ServiceAccount.
type ShardedKCP struct {
	// Proxy has the root workspace, and creates workspaces on either shard.
	Proxy *KCP
	// Shards holds RootShard and SecondShard. They accept only certificates from their own authority.
	Shards map[string]*KCP

	sandbox *Sandbox
	name    string
	// binDir holds kcp, kcp-front-proxy and cache-server.
	binDir string
	// public signs for the front-proxy and its users, internal for the shards and their clients, and
	// forwarder for the front-proxy when it tells a shard who a user is.
	public, internal, forwarder *pki.Authority
}

// StartShardedKCP starts a cache server, two shards and a front-proxy, whose process names start with this one.
// It takes the other programs from the directory of the one that StartKCP would run.
func (s *Sandbox) StartShardedKCP(ctx context.Context, name string) (*ShardedKCP, error) {
	path, err := s.kcpProgram()
	if err != nil {
		return nil, err
	}
	k := &ShardedKCP{sandbox: s, name: name, binDir: filepath.Dir(path)}
	if err := k.openAuthorities(); err != nil {
		return nil, err
	}
	cache, err := k.startCache(ctx)
	if err != nil {
		return nil, err
	}
	root, second := &KCP{sandbox: s, authority: k.internal}, &KCP{sandbox: s, authority: k.internal}
	k.Shards = map[string]*KCP{RootShard: root, SecondShard: second}
	flags, err := k.shardFlags(cache)
	if err != nil {
		return nil, err
	}
	if err := root.start(ctx, k.processName(RootShard), path, flags...); err != nil {
		return nil, err
	}
	peer, err := k.accessTo(RootShard, "shard", "system:masters")
	if err != nil {
		return nil, err
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		own := []string{"--shard-name=" + SecondShard, "--root-shard-kubeconfig-file=" + peer.Kubeconfig}
		return second.start(ctx, k.processName(SecondShard), path, slices.Concat(flags, own)...)
	})
	group.Go(func() (err error) {
		k.Proxy, err = k.StartProxy(ctx, "proxy", "--service-account-key-file="+k.internal.ServiceAccountKeyFile(), "--service-account-lookup=false")
		return err
	})
	return k, group.Wait()
}

func (k *ShardedKCP) openAuthorities() error {
	var errs [3]error
	k.public, errs[0] = pki.Open(k.file("public"))
	k.internal, errs[1] = pki.Open(k.file("internal"))
	k.forwarder, errs[2] = pki.Open(k.file("forwarder"))
	return errors.Join(errs[:]...)
}

// startCache returns the shards' way into the cache server.
func (k *ShardedKCP) startCache(ctx context.Context) (Access, error) {
	path, err := findProgram(filepath.Join(k.binDir, "cache-server"))
	if err != nil {
		return Access{}, err
	}
	var addresses [3]Address
	for i, part := range []string{"cache", "cache-etcd", "cache-etcd-peers"} {
		if addresses[i], err = k.sandbox.Address(k.processName(part)); err != nil {
			return Access{}, err
		}
	}
	args := append(tlsFlags(addresses[0], k.internal),
		"--root-directory="+k.file("cache"),
		fmt.Sprint("--embedded-etcd-client-port=", addresses[1].Port),
		fmt.Sprint("--embedded-etcd-peer-port=", addresses[2].Port),
	)
	// Newer versions require this flag, and older ones refuse it.
	if help, _ := Output(exec.CommandContext(ctx, path, "--root-directory="+k.file("cache"), "--help")); strings.Contains(help, "--client-ca-file") {
		args = append(args, "--client-ca-file="+k.internal.CAFile())
	}
	_, err = k.sandbox.startServer(ctx, Command{
		Name: k.processName("cache"), Path: path, Args: args,
		ReadyURL: addresses[0].HTTPS() + "/readyz", CAFile: k.internal.CAFile(),
	})
	if err != nil {
		return Access{}, err
	}
	return k.accessTo("cache", "cache-client", "system:masters")
}

// shardFlags returns the flags that both shards have.
func (k *ShardedKCP) shardFlags(cache Access) ([]string, error) {
	proxy, err := k.sandbox.Address(k.processName("proxy"))
	if err != nil {
		return nil, err
	}
	admin, err := k.accessTo(RootShard, "logical-cluster-admin", "system:kcp:logical-cluster-admin")
	if err != nil {
		return nil, err
	}
	outside := endpoint{name: "proxy", url: proxy.HTTPS(), authority: k.public}
	externalAdmin, err := outside.certificateAccess(k.file("external-admin.kubeconfig"), "external-logical-cluster-admin", "system:kcp:external-logical-cluster-admin")
	if err != nil {
		return nil, err
	}
	certFile, keyFile, err := k.certificateFiles(k.internal, "shard", "system:masters")
	return []string{
		"--cache-kubeconfig=" + cache.Kubeconfig,
		"--shard-external-url=" + proxy.HTTPS(),
		"--logical-cluster-admin-kubeconfig=" + admin.Kubeconfig,
		"--external-logical-cluster-admin-kubeconfig=" + externalAdmin.Kubeconfig,
		"--shard-client-cert-file=" + certFile,
		"--shard-client-key-file=" + keyFile,
		"--shard-virtual-workspace-ca-file=" + k.internal.CAFile(),
		"--requestheader-client-ca-file=" + k.forwarder.CAFile(),
		"--requestheader-username-headers=X-Remote-User",
		"--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
		"--service-account-lookup=false",
	}, err
}

// StartProxy starts a front-proxy that accepts the certificates of users and of the shards' clients. The flags
// say what else it accepts.
func (k *ShardedKCP) StartProxy(ctx context.Context, name string, flags ...string) (*KCP, error) {
	path, err := findProgram(filepath.Join(k.binDir, "kcp-front-proxy"))
	if err != nil {
		return nil, err
	}
	proxy := &KCP{sandbox: k.sandbox, authority: k.public}
	if proxy.Address, err = k.sandbox.Address(k.processName(name)); err != nil {
		return nil, err
	}
	shards, err := k.accessTo(RootShard, "front-proxy", "system:masters")
	if err != nil {
		return nil, err
	}
	mapping, clientCAs := k.file("mapping.yaml"), k.file("client-cas.crt")
	if err := errors.Join(k.writeMapping(mapping), writeFile(clientCAs, slices.Concat(k.public.PEM, k.internal.PEM))); err != nil {
		return nil, err
	}
	proxy.Process, err = k.sandbox.startServer(ctx, Command{
		Name: k.processName(name),
		Path: path,
		Args: slices.Concat(tlsFlags(proxy.Address, k.public), []string{
			"--root-directory=" + k.file(name),
			"--mapping-file=" + mapping,
			"--root-kubeconfig=" + shards.Kubeconfig,
			"--shards-kubeconfig=" + shards.Kubeconfig,
			"--client-ca-file=" + clientCAs,
		}, flags),
		ReadyURL: proxy.Address.HTTPS() + "/readyz",
		CAFile:   k.public.CAFile(),
	})
	if err != nil {
		return nil, err
	}
	proxy.Root, err = proxy.usableWorkspace(ctx, "root", "root")
	return proxy, err
}

func (k *ShardedKCP) writeMapping(file string) error {
	certFile, keyFile, err := k.certificateFiles(k.forwarder, "forwarder")
	if err != nil {
		return err
	}
	data, err := yaml.Marshal([]map[string]string{{
		"path": "/clusters/",
		// The front-proxy requires one, and then goes by the Shard objects.
		"backend":           k.Shards[RootShard].Address.HTTPS(),
		"backend_server_ca": k.internal.CAFile(),
		"proxy_client_cert": certFile,
		"proxy_client_key":  keyFile,
	}})
	if err != nil {
		return err
	}
	return writeFile(file, data)
}

// UserCertificate writes a client certificate that the front-proxy accepts, and the shards do not.
func (k *ShardedKCP) UserCertificate(user string) (certFile, keyFile string, err error) {
	return k.certificateFiles(k.public, user)
}

// InternalCertificate writes a client certificate that the front-proxy and the shards accept.
func (k *ShardedKCP) InternalCertificate(user string) (certFile, keyFile string, err error) {
	return k.certificateFiles(k.internal, user)
}

func (k *ShardedKCP) certificateFiles(authority *pki.Authority, user string, groups ...string) (certFile, keyFile string, err error) {
	cert, key, err := authority.Client(user, groups...)
	if err != nil {
		return "", "", err
	}
	certFile, keyFile = filepath.Join(authority.Dir, user+".crt"), filepath.Join(authority.Dir, user+".key")
	return certFile, keyFile, errors.Join(writeFile(certFile, cert), writeFile(keyFile, key))
}

// accessTo returns a credential for a server behind the front-proxy, which need not run yet.
func (k *ShardedKCP) accessTo(part, user string, groups ...string) (Access, error) {
	address, err := k.sandbox.Address(k.processName(part))
	if err != nil {
		return Access{}, err
	}
	server := endpoint{name: rootShardContext, url: address.HTTPS(), authority: k.internal}
	return server.certificateAccess(k.file(user+".kubeconfig"), user, groups...)
}

// Stop ends all of its processes.
func (k *ShardedKCP) Stop() error {
	all, err := k.sandbox.Processes()
	if err != nil {
		return err
	}
	return kill(slices.DeleteFunc(all, func(p *Process) bool { return !strings.HasPrefix(p.Name(), k.processName("")) }))
}

func (k *ShardedKCP) processName(part string) string { return k.name + "-" + part }

func (k *ShardedKCP) file(name string) string { return k.sandbox.state(k.name, name) }

func tlsFlags(address Address, authority *pki.Authority) []string {
	return []string{
		"--bind-address=" + loopback,
		fmt.Sprint("--secure-port=", address.Port),
		"--tls-cert-file=" + authority.CertFile(),
		"--tls-private-key-file=" + authority.KeyFile(),
	}
}
