package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

// run executes the plugin with a kubeconfig that names no workspace, so it can make no request.
func run(t *testing.T, stdin string, args ...string) (stdout string, err error) {
	t.Helper()
	t.Chdir(t.TempDir())
	const kubeconfig = `{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "https://kcp.invalid"}}]}`
	if err := os.WriteFile("kubeconfig", []byte(kubeconfig), 0o600); err != nil {
		t.Fatal(err)
	}
	streams, in, out, _ := genericiooptions.NewTestIOStreams()
	in.WriteString(stdin)
	command := NewCommand(streams)
	command.SetArgs(append(args, "--kubeconfig=kubeconfig"))
	err = command.Execute()
	if left, _ := os.ReadDir("."); len(left) != 1 {
		t.Errorf("%q left files behind: %v", args, left)
	}
	return out.String(), err
}

func TestBadInputIsRefusedBeforeAnyRequest(t *testing.T) {
	sync := func(more ...string) []string {
		return slices.Concat([]string{"sync", "east", "--syncer-image=syncer", "-o", "east.yaml"}, more)
	}
	initialize := func(more ...string) []string {
		return slices.Concat([]string{"init", "-o", "hub.kubeconfig"}, more)
	}
	for _, test := range []struct {
		args []string
		want string
	}{
		{sync(), "is not a kcp workspace"},
		{[]string{"sync"}, "missing NAME"},
		{[]string{"sync", "East"}, "cannot name a SyncTarget"},
		{[]string{"sync", "us.east"}, "cannot name a SyncTarget"},
		{[]string{"sync", strings.Repeat("a", 44)}, "at most 43"},
		{[]string{"sync", "east"}, "--syncer-image is required"},
		{[]string{"sync", "east", "--syncer-image=syncer"}, "--output-file is required"},
		{sync("jobs"), `unexpected argument "jobs"`},
		{sync("--syncer-image=a\nb: c"), "not an image reference"},
		{sync("--replicas=-1"), "--replicas"},
		{sync("--qps=NaN"), "--qps"},
		{sync("--burst=0"), "--burst"},
		{sync("--api-import-poll-interval=0"), "must be positive"},
		{sync("-n", "a/b"), "cannot name a namespace"},
		{sync("--labels=region"), "not key=value"},
		{sync("--labels=region=a b"), "not a label"},
		{sync("--labels=a=1,a=2"), "keep one"},
		{sync("--resources=rayjobs"), "plural.group"},
		{sync("--kcp-url=kcp.example.com"), "https://kcp.example.com:6443"},
		{sync("--kcp-url=http://kcp.example.com"), "https://kcp.example.com:6443"},
		{sync("--kcp-proxy-url=proxy.example.com:3128"), "use http, https or socks5"},
		{sync("--kcp-proxy-url=ftp://proxy.example.com"), "use http, https or socks5"},
		{sync("--token-lifetime=1m"), "use from 10m0s"},
		{sync("--tolerations=gpu:Never"), "the effect must be one of"},
		{sync("--tolerations=:NoSchedule"), "is not like key=value:NoSchedule"},
		{sync("--node-selector=pool"), `--node-selector: "pool" is not key=value`},
		{sync("--priority-class=High"), "cannot name a PriorityClass"},
		{sync("--image-pull-secrets=a,other/b"), `"other/b" cannot name a Secret`},
		{sync("--timeout=0"), "--timeout must be positive"},
		{sync("-o", "missing/east.yaml"), `"missing/east.yaml": no such file`},
		{sync("-o", "."), "is a directory"},
		{[]string{"init", "-o", "./kubeconfig"}, "the kubeconfig that you are using"},
		{initialize("--token-lifetime=24h", "--kcp-proxy-url=none", "--shard-url=https://a=https://b"), "is not a kcp workspace"},
		{initialize("--token-lifetime=-1h"), "use from 10m0s"},
		{initialize("--token-lifetime=9000h"), "to 8760h"},
		{initialize("--hub-certificate=tls.crt"), "give both"},
		{initialize("--hub-key=tls.key"), "give both"},
		{initialize("--hub-certificate=tls.crt", "--hub-key=tls.key", "--token-lifetime=1h"), "leave out --token-lifetime"},
		{initialize("--hub-certificate=tls.crt", "--hub-key=kubeconfig"), "--hub-certificate: open tls.crt"},
		{initialize("--hub-certificate=kubeconfig", "--hub-key=tls.key"), "--hub-key: open tls.key"},
		{initialize("--hub-certificate=kubeconfig", "--hub-key=kubeconfig"), "a certificate and its key, as PEM"},
		{initialize("--kcp-proxy-url=3128"), "use http, https or socks5"},
		{initialize("--shard-url=https://kcp:6443"), "give two addresses"},
		{[]string{"doctor", "--shard-url=https://a=https://b", "--shard-url=https://a=https://c"}, "keep one"},
		{[]string{"retire-shard"}, "missing NAME"},
		{[]string{"retire-shard", "a", "b"}, `unexpected argument "b"`},
		{[]string{"revoke-credential"}, "or --hub"},
		{[]string{"revoke-credential", "east", "--hub"}, `unexpected argument "east"`},
		{[]string{"revoke-credential", "east", "west"}, `unexpected argument "west"`},
		{[]string{"share"}, "--user or --group"},
		{[]string{"share", "--user="}, "needs a name"},
		{[]string{"grant", "q"}, "missing WORKSPACE"},
		{[]string{"grant", "q", "team-a"}, "did you mean root:team-a?"},
		{[]string{"grant", "q", "*"}, "is not a workspace"},
		{[]string{"grant", "q", "root:a,root:b"}, "is not a workspace"},
		{[]string{"revoke", "q", "root:a", "--all"}, "unexpected argument"},
		{[]string{"bind", "root:a/../b"}, "is not a workspace"},
		{[]string{"bind", "root:compute", "--queue="}, "cannot name a ClusterQueue"},
		{[]string{"bind", "compute"}, "missing COMPUTE"},
		{[]string{"bind", "compute", "root:compute", "--name=old", "--apiexports=a,b"}, "is not a kcp workspace"},
		{[]string{"status", "-o", "name"}, "choose from json, yaml, wide"},
		{[]string{"doctor", "east"}, `unexpected argument "east"`},
		{[]string{"queueing", "true"}, "on or off"},
		{[]string{"convert", "missing.yaml"}, "no such file"},
		{[]string{"snyc"}, "sync"},
	} {
		if out, err := run(t, "", test.args...); err == nil || !strings.Contains(err.Error(), test.want) || out != "" {
			t.Errorf("%q: got %v and output %q, want only an error with %q", test.args, err, out, test.want)
		}
	}
}

func TestSyncFlags(t *testing.T) {
	var flags syncFlags
	set := pflag.NewFlagSet("sync", pflag.ContinueOnError)
	flags.register(set)
	if err := set.Parse([]string{
		"--syncer-image=syncer", "--labels=region=east, tier = gpu", "--labels=empty=", "--qps=2.5", "--api-import-poll-interval=90s",
		"--kcp-url=https://example.com/kcp/clusters/root:compute/", "--resources=rayjob.ray.io",
		"--apiexports=root:compute:kubernetes", "--kcp-namespace=default", "--feature-gates=KCPSyncerTunnel=true",
	}); err != nil {
		t.Fatal(err)
	}
	streams, _, stdout, stderr := genericiooptions.NewTestIOStreams()
	request, err := flags.request("east", set, terminal{IOStreams: streams})
	if err != nil || stdout.Len() > 0 {
		t.Fatal(err, stdout)
	}
	if diff := cmp.Diff(map[string]string{"region": "east", "tier": "gpu", "empty": ""}, request.labels); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]string{"--api-import-poll-interval=1m30s", "--qps=2.5"}, request.syncer.ExtraArgs); diff != "" {
		t.Error(diff)
	}
	if request.route.server != "https://example.com/kcp" {
		t.Errorf("the server is %s", request.route.server)
	}
	for _, want := range []string{"--apiexports is ignored", "--kcp-namespace is ignored", "--feature-gates is ignored", "does not look plural"} {
		if !strings.Contains(stderr.String(), want) {
			t.Errorf("no warning %q in %s", want, stderr)
		}
	}
}

func TestIsLocalAddress(t *testing.T) {
	for host, want := range map[string]bool{
		"127.0.0.1:6443": true, "[::1]:6443": true, "0.0.0.0": true, "LocalHost:1": true, "kcp.localhost": true,
		"192.0.2.1:6443": false, "kcp.example.com": false, "localhost.example.com": false,
	} {
		if got := isLocalAddress("https://" + host); got != want {
			t.Errorf("%s: got %t", host, got)
		}
	}
}

func TestSecretOutputReplacesTheFileBehindALink(t *testing.T) {
	file, link := filepath.Join(t.TempDir(), "east.yaml"), filepath.Join(t.TempDir(), "link")
	if err := os.WriteFile(file, []byte("old, and longer"), 0o644); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(file, link); err != nil {
		t.Fatal(err)
	}
	if err := (secretOutput{path: link}).write([]byte("new")); err != nil {
		t.Fatal(err)
	}
	data, _ := os.ReadFile(file)
	if info, err := os.Stat(file); err != nil || info.Mode() != 0o600 || string(data) != "new" {
		t.Errorf("the file holds %q: %+v, %v", data, info, err)
	}
}

func TestConvertPrintsAllOrNothing(t *testing.T) {
	const cohort = "apiVersion: kueue.x-k8s.io/v1beta1\nkind: Cohort\n"
	if out, err := run(t, cohort, "convert"); err != nil || out != strings.Replace(cohort, "v1beta1", "v1beta2", 1) {
		t.Errorf("got %q, %v", out, err)
	}
	if out, err := run(t, cohort, "convert", "-f", "-", "missing.yaml"); err == nil || out != "" {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestTextStaysText(t *testing.T) {
	streams, _, _, stderr := genericiooptions.NewTestIOStreams()
	terminal{IOStreams: streams}.note("%s", "\x1b[2J"+shellWord("it's $HOME"))
	if got, want := stderr.String(), `^[[2J'it'\''s $HOME'`+"\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
