package upgrade

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

// The programs that an upgrade replaces.
const (
	plugin = "kubectl-kcp-workload"
	hub    = "hub"
	syncer = "syncer"
)

// build is a set of those programs.
type build struct {
	// version is what they log as they start.
	version string
	bin     string
}

// prepare starts the servers and builds both sets of programs. The release's are then installed.
func prepare(t *testing.T) (released, current build) {
	s := harness.Sandbox()
	var tree string
	group, ctx := errgroup.WithContext(t.Context())
	group.Go(func() (err error) {
		tree, err = sandbox.Output(exec.CommandContext(ctx, filepath.Join(s.Checkout, "hack", "released.sh")))
		return err
	})
	// The harness would start them one after the other.
	group.Go(func() error { _, err := s.StartKCP(ctx); return err })
	group.Go(func() error { _, err := s.StartEast(ctx); return err })
	harness.Must(t, group.Wait())
	skipIfTheReleaseCannotBind(t)

	// The harness does these once, and must do them in the real checkout.
	harness.East(t)
	for _, name := range []string{"sandbox", plugin, hub, syncer} {
		harness.Program(t, name)
	}
	released = build{version: "released", bin: filepath.Join(strings.TrimSpace(tree), "bin")}
	current = build{version: "devel", bin: s.Bin("")}
	shadowCheckout(t)
	released.install(t, plugin, hub, syncer)
	return released, current
}

// skipIfTheReleaseCannotBind never skips on the pinned kcp, so that a newer pin cannot turn these tests off.
func skipIfTheReleaseCannotBind(t *testing.T) {
	mapper := harness.KCP(t).Root.Admin.Client.RESTMapper()
	_, err := mapper.RESTMapping(schema.GroupKind{Group: "apis.kcp.io", Kind: "APIBinding"}, "v1alpha2")
	if meta.IsNoMatchError(err) {
		return
	}
	harness.Must(t, err)
	if path := os.Getenv("KCP"); path != "" {
		t.Skipf("The last release cannot bind on %s, which stores APIBindings as v1alpha2 as kcp does from v0.28. Unset KCP to run this test", path)
	}
}

// shadowCheckout gives the sandbox a checkout made of links until the test ends, so that install
// leaves the real bin/ alone.
func shadowCheckout(t *testing.T) {
	s := harness.Sandbox()
	checkout, shadow := s.Checkout, t.TempDir()
	harness.Must(t, os.Mkdir(filepath.Join(shadow, "bin"), 0o700))
	for _, dir := range []string{".", "bin"} {
		entries, err := os.ReadDir(filepath.Join(checkout, dir))
		harness.Must(t, err)
		for _, entry := range entries {
			if path := filepath.Join(dir, entry.Name()); path != "bin" {
				harness.Must(t, os.Symlink(filepath.Join(checkout, path), filepath.Join(shadow, path)))
			}
		}
	}
	s.Checkout = shadow
	t.Cleanup(func() { s.Checkout = checkout })
}

// install makes the sandbox use this build of some programs. Those that run already go on running.
func (b build) install(t *testing.T, programs ...string) {
	t.Helper()
	for _, name := range programs {
		link := harness.Sandbox().Bin(name)
		harness.Must(t, os.Remove(link))
		harness.Must(t, os.Symlink(filepath.Join(b.bin, name), link))
	}
}

var startLine = regexp.MustCompile(`"Starting" version="([^"]*)"`)

// requireRuns checks which builds a hub or a syncer has been, in order. A crash would add one.
func requireRuns(t *testing.T, process *sandbox.Process, builds ...build) {
	t.Helper()
	var want, got []string
	for _, b := range builds {
		want = append(want, b.version)
	}
	log, err := os.ReadFile(process.LogFile())
	harness.Must(t, err)
	for _, match := range startLine.FindAllSubmatch(log, -1) {
		got = append(got, string(match[1]))
	}
	requireSame(t, "the versions that "+process.Name()+" has started as", want, got)
}
