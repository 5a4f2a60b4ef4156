package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

func TestExampleOperatorOwnsAndWatchesJobSets(t *testing.T) {
	t.Parallel()
	const example = "../../examples/operator/"
	tenant := harness.Fleet(t).NewTenant(t, "cpu=1")
	tenant.Kubectl(t, "apply", "-f", example+"install.yaml")
	harness.Must(t, tenant.WaitForCRDs(t.Context()))

	// It runs with the example's own RBAC.
	config, err := clientcmd.LoadFromFile(tenant.Kubeconfig)
	harness.Must(t, err)
	config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo] = &clientcmdapi.AuthInfo{Token: strings.TrimSpace(tenant.Kubectl(t, "create", "token", "training-operator"))}
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	harness.Must(t, clientcmd.WriteToFile(*config, kubeconfig))
	harness.Start(t, sandbox.Command{Path: harness.Program(t, "operator"), Args: []string{"--kubeconfig=" + kubeconfig}})

	harness.Eventually(t, "the workspace to serve Trainings", func() error { return tenant.TryKubectl(t, "", "apply", "-f", example+"training.yaml").Err })
	set := harness.JobSet("model")
	tenant.WaitForRunningPods(t, set, 3)
	tenant.Kubectl(t, "wait", "training/model", "--for=jsonpath={.status.phase}=Running", "--timeout="+harness.Timeout.String())

	tenant.Kubectl(t, "delete", "training/model")
	tenant.WaitUntilGone(t, set)
	tenant.WaitForNoPods(t, set)
}
