package sandbox

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/test/sandbox/internal/pki"
)

// Operator is a real operator that the sandbox can run.
type Operator struct {
	// Name is also that of its directory in hack/tools, and of its program in bin/.
	Name   string
	Module string
	// Kinds are the names of the shipped JobKinds that it serves.
	Kinds []string

	// crds are files in the module.
	crds  []string
	start func(c *Cluster, ctx context.Context, program, source string) error
}

// The operators. The Training Operator's own MPIJob is left out, since its CRD has the name of the MPI Operator's.
var (
	KubeRay = Operator{
		Name: "kuberay", Module: "github.com/ray-project/kuberay/ray-operator",
		Kinds: []string{"rayjobs.ray.io", "rayclusters.ray.io"},
		crds:  crdFiles("config/crd/bases/ray.io", "rayjobs", "rayclusters", "rayservices"),
		start: (*Cluster).startKubeRay,
	}
	TrainingOperator = Operator{
		Name: "training-operator", Module: "github.com/kubeflow/training-operator",
		Kinds: []string{"pytorchjobs.kubeflow.org", "tfjobs.kubeflow.org", "xgboostjobs.kubeflow.org", "jaxjobs.kubeflow.org", "paddlejobs.kubeflow.org"},
		crds:  crdFiles("manifests/base/crds/kubeflow.org", "pytorchjobs", "tfjobs", "xgboostjobs", "jaxjobs", "paddlejobs"),
		start: (*Cluster).startTrainingOperator,
	}
	MPIOperator = Operator{
		Name: "mpi-operator", Module: "github.com/kubeflow/mpi-operator",
		Kinds: []string{"mpijobs.kubeflow.org"},
		crds:  crdFiles("manifests/base/kubeflow.org", "mpijobs"),
		start: (*Cluster).startMPIOperator,
	}
)

func crdFiles(prefix string, plurals ...string) (files []string) {
	for _, plural := range plurals {
		files = append(files, prefix+"_"+plural+".yaml")
	}
	return files
}

// Operators returns them all.
func Operators() []Operator { return []Operator{KubeRay, TrainingOperator, MPIOperator} }

// FindOperator returns the one with a name.
func FindOperator(name string) (Operator, error) {
	var names []string
	for _, operator := range Operators() {
		if names = append(names, operator.Name); operator.Name == name {
			return operator, nil
		}
	}
	return Operator{}, fmt.Errorf("no operator is called %q. Choose from: %s", name, strings.Join(names, ", "))
}

// InstallOperator installs an operator's CRDs, and starts its program from bin/.
func (c *Cluster) InstallOperator(ctx context.Context, operator Operator) error {
	program, err := findProgram(c.sandbox.Bin(operator.Name))
	if err != nil {
		return fmt.Errorf("%s is not built: run hack/install-tools.sh %[1]s", operator.Name)
	}
	source, err := c.installOperatorCRDs(ctx, operator)
	if err != nil {
		return fmt.Errorf("installing the CRDs of %s on %s: %w", operator.Name, c.Name, err)
	}
	return operator.start(c, ctx, program, source)
}

// installOperatorCRDs returns the directory of the operator's module.
func (c *Cluster) installOperatorCRDs(ctx context.Context, operator Operator) (source string, err error) {
	if source, err = c.sandbox.ModuleDir(ctx, operator.Name, operator.Module); err != nil {
		return "", err
	}
	for _, file := range operator.crds {
		data, err := os.ReadFile(filepath.Join(source, file))
		if err != nil {
			return "", err
		}
		crds, err := DecodeManifests(data)
		if err != nil {
			return "", err
		}
		if err := c.Admin.Client.Create(ctx, crds[0]); client.IgnoreAlreadyExists(err) != nil {
			return "", err
		}
	}
	return source, c.Admin.WaitForCRDs(ctx)
}

// EnableKinds runs kinds enable for each name, as the compute workspace's provider.
func (s *Sandbox) EnableKinds(ctx context.Context, provider Access, names ...string) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, name := range names {
		group.Go(func() error { return s.plugin(ctx, provider, "kinds", "enable", name) })
	}
	return group.Wait()
}

// Install builds an operator, runs it on each cluster of the fleet that is up, and returns once the teams can
// submit its kinds. Beside a real node that is KubeRay, with real Ray.
func (s *Sandbox) Install(ctx context.Context, operator Operator, progress io.Writer) error {
	tools, clusters := []string{operator.Name}, []string{"east", "west"}
	install := func(c *Cluster, ctx context.Context) error { return c.InstallOperator(ctx, operator) }
	if s.hasStarted(realClusterName + "-registry") {
		if operator.Name != KubeRay.Name {
			return fmt.Errorf("this sandbox has a real node, which has no images for the jobs of %s. Use simulated nodes: make down up", operator.Name)
		}
		tools, clusters, install = append(tools, "ray"), []string{realClusterName}, (*Cluster).installRealRay
	}
	build := exec.CommandContext(ctx, filepath.Join(s.Checkout, "hack", "install-tools.sh"), tools...)
	build.Stdout, build.Stderr = progress, progress
	if err := build.Run(); err != nil {
		return fmt.Errorf("building %s: %w", operator.Name, err)
	}
	for _, name := range clusters {
		cluster, err := s.runningCluster(name)
		if err == nil {
			err = install(cluster, ctx)
		}
		if err != nil {
			return err
		}
		fmt.Fprintf(progress, "%s runs on %s.\n", operator.Name, name)
	}
	provider, err := LoadAccess(s.Kubeconfig("compute"))
	if err != nil {
		return err
	}
	if err := s.EnableKinds(ctx, provider, operator.Kinds...); err != nil {
		return err
	}
	for _, team := range []string{"team-a", "team-b"} {
		if err := s.awaitKinds(ctx, team, operator.Kinds); err != nil {
			return err
		}
	}
	fmt.Fprintf(progress, "team-a and team-b can submit %s.\n", strings.Join(operator.Kinds, ", "))
	return nil
}

// runningCluster returns a handle on a cluster of the fleet, and starts nothing that its user has stopped.
func (s *Sandbox) runningCluster(name string) (*Cluster, error) {
	admin, err := LoadAccess(s.Kubeconfig(name))
	if err != nil {
		return nil, err
	}
	authority, err := pki.Open(s.state(name, "pki"))
	if err != nil {
		return nil, err
	}
	reach := endpoint{name: name, url: admin.Config.Host, authority: authority}
	return &Cluster{Name: name, Admin: admin, APIServer: s.Process(name + "-apiserver"), sandbox: s, endpoint: reach}, nil
}

// awaitKinds asks through kubectl, which also renews its cache of the workspace's APIs.
func (s *Sandbox) awaitKinds(ctx context.Context, team string, names []string) error {
	access, err := LoadAccess(s.Kubeconfig(team))
	if err != nil {
		return err
	}
	return s.Process("hub").WaitFor(ctx, "publish the kinds in "+team, func(ctx context.Context) error {
		served, err := Output(s.Kubectl(ctx, access, "api-resources", "--output=name"))
		if i := slices.IndexFunc(names, func(name string) bool { return !strings.Contains(served, name) }); i >= 0 && err == nil {
			return fmt.Errorf("it lacks %s", names[i])
		}
		return err
	})
}
