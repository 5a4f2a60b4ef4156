package node

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

// docsTag is the image's tag in the docs.
const docsTag = "v1.2.3"

var shellBlock = regexp.MustCompile("(?ms)^```sh\n(.*?)^```$")

// shellBlocks returns the commands of a page in docs/, block by block.
func shellBlocks(t *testing.T, page string) (blocks []string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(harness.Sandbox().Checkout, "docs", page))
	harness.Must(t, err)
	for _, match := range shellBlock.FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// followInstall runs the blocks that install the hub with Helm. The page's others are alternatives, or need Docker.
func (in *installation) followInstall(t *testing.T) {
	_, err := in.east.PushImage(t.Context(), docsTag)
	harness.Must(t, err)
	harness.Must(t, os.Symlink(filepath.Join(harness.Sandbox().Checkout, "charts"), filepath.Join(in.home, "charts")))
	in.giveKubeconfig(t, "root", in.kcp.Root.Admin, sandbox.NodeProxyURL)
	in.giveKubeconfig(t, "HOST", in.east.Admin, "")

	script := []string{
		`export KUBECONFIG=$PWD/root.kubeconfig`,
		// The page leaves the hub's addresses to the reader.
		`helm() { command helm "$@" ` + strings.Join(in.east.ChartFlags(), " ") + `; }`,
	}
	blocks := shellBlocks(t, "install.md")
	for _, mark := range []string{"kind: Workspace", "kubectl kcp workload init", "helm install"} {
		i := slices.IndexFunc(blocks, func(block string) bool { return strings.Contains(block, mark) })
		if i < 0 {
			t.Fatalf("docs/install.md has no block with %q", mark)
		}
		script = append(script, blocks[i])
	}
	requireAll(t, in.runShell(t, script), "STATUS: deployed")
}

func (in *installation) followGettingStarted(t *testing.T) {
	team, err := in.kcp.Root.CreateWorkspace(t.Context(), "team-a")
	harness.Must(t, err)
	alice, err := team.AddAdmin(t.Context(), "alice")
	harness.Must(t, err)
	in.giveKubeconfig(t, "team-a", alice, "")
	in.giveKubeconfig(t, "east", in.east.Admin, "")

	output := in.runShell(t, shellBlocks(t, "getting-started.md"))
	if count := strings.Count(output, "\nhello\n"); count != 2 {
		t.Errorf("the provider's job and the team's should each print hello, and %d did:\n%s", count, output)
	}
}

// giveKubeconfig writes NAME.kubeconfig. init and sync hand its proxy on to the hub and the syncer,
// whose pods could not otherwise reach a kcp on loopback.
func (in *installation) giveKubeconfig(t *testing.T, name string, access sandbox.Access, proxy string) {
	t.Helper()
	config, err := clientcmd.LoadFromFile(access.Kubeconfig)
	harness.Must(t, err)
	for _, cluster := range config.Clusters {
		cluster.ProxyURL = proxy
	}
	harness.Must(t, clientcmd.WriteToFile(*config, filepath.Join(in.home, name+".kubeconfig")))
}

// runShell runs commands in the node's network, stops at the first that fails, and returns all that they print.
func (in *installation) runShell(t *testing.T, commands []string) string {
	t.Helper()
	shell := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", strings.Join(commands, "\n"))
	shell.Dir, shell.Env = in.home, in.east.Helm(t.Context()).Env
	harness.Must(t, in.east.OnNode(shell))
	output, err := shell.CombinedOutput()
	if err != nil {
		t.Fatalf("%v, after:\n%s", err, output)
	}
	return string(output)
}
