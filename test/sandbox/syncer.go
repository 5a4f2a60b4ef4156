package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// SyncerOptions say how a cluster joins a compute workspace.
type SyncerOptions struct {
	// Target is the SyncTarget's name. It defaults to the cluster's.
	Target string
	// ProcessName defaults to syncer-WORKSPACE-TARGET.
	ProcessName string
	// SyncFlags are passed to workload sync, such as --resources or --labels.
	SyncFlags []string
	// Flags come after the Deployment's arguments, and so override them.
	Flags []string
	// NoLink connects the syncer straight to kcp, so that a measurement does not include the Link's proxy.
	NoLink bool
}

// Syncer is a running syncer.
type Syncer struct {
	*Process
	Link    Link
	Target  string
	Cluster *Cluster
	// Manifest is the file that workload sync wrote.
	Manifest string
	// Namespace is the syncer's own, on the cluster.
	Namespace string
	// OnKCP and OnCluster are the syncer's two credentials.
	OnKCP, OnCluster Access
	Metrics          Address

	compute *Workspace
	// sync is the command that wrote the Manifest. A slice here would keep Syncers from being compared.
	sync *syncCommand
}

type syncCommand struct{ args []string }

// StartSyncer runs workload sync, applies its manifest to the cluster, and runs what the Deployment
// describes as a local process. Several compute workspaces can share a cluster.
func (w *Workspace) StartSyncer(ctx context.Context, cluster *Cluster, options SyncerOptions) (*Syncer, error) {
	s, target := w.kcp.sandbox, cmp.Or(options.Target, cluster.Name)
	name := cmp.Or(options.ProcessName, "syncer-"+w.Name+"-"+target)
	syncer := &Syncer{Link: s.Link(name), Target: target, Cluster: cluster, Manifest: w.file(name + ".yaml"), compute: w}

	path, err := findProgram(s.Bin("syncer"))
	if err != nil {
		return nil, err
	}
	kcp := w.kcp.Address
	if !options.NoLink {
		if kcp, err = syncer.Link.start(ctx, kcp); err != nil {
			return nil, err
		}
	}
	command := []string{"sync", target, "--syncer-image", "jobferry:sandbox", "--kcp-url", kcp.HTTPS(), "--output-file", syncer.Manifest}
	syncer.sync = &syncCommand{append(command, options.SyncFlags...)}
	deployment, err := syncer.install(ctx)
	if err != nil {
		return nil, err
	}
	pod := deployment.Spec.Template.Spec
	syncer.Namespace = deployment.Namespace
	if syncer.OnCluster, err = cluster.ServiceAccount(ctx, deployment.Namespace, pod.ServiceAccountName); err != nil {
		return nil, err
	}
	args, err := cluster.mountSecrets(ctx, deployment, w.file(name))
	if err != nil {
		return nil, err
	}
	if syncer.OnKCP, err = LoadAccess(flagValue(args, "--from-kubeconfig")); err != nil {
		return nil, fmt.Errorf("reading the --from-kubeconfig of %s: %w", syncer.Manifest, err)
	}
	health, err := s.Address(name)
	if err != nil {
		return nil, err
	}
	if syncer.Metrics, err = s.Address(name + "-metrics"); err != nil {
		return nil, err
	}
	syncer.Process, err = s.Start(ctx, Command{
		Name: name,
		Path: path,
		Args: slices.Concat(args, []string{
			"--to-kubeconfig=" + syncer.OnCluster.Kubeconfig,
			"--health-probe-bind-address=" + health.String(),
			"--metrics-bind-address=" + syncer.Metrics.String(),
		}, options.Flags),
		// Not /readyz: a syncer can be started behind a link that is cut.
		ReadyURL: health.HTTP() + "/healthz",
		Restart:  true,
	})
	return syncer, err
}

// SyncAgain runs sync and applies its manifest, and leaves the process running.
func (s *Syncer) SyncAgain(ctx context.Context) error {
	_, err := s.install(ctx)
	return err
}

func (s *Syncer) install(ctx context.Context) (*appsv1.Deployment, error) {
	if err := s.compute.kcp.sandbox.plugin(ctx, s.compute.Admin, s.sync.args...); err != nil {
		return nil, err
	}
	return s.Cluster.applySyncerManifest(ctx, s.Manifest)
}

// applySyncerManifest applies the file, and returns its Deployment. That is applied with no replicas:
// the local process is the replica, and a simulated pod would only take room on a node.
func (c *Cluster) applySyncerManifest(ctx context.Context, file string) (*appsv1.Deployment, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	objects, err := DecodeManifests(data)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", file, err)
	}
	deployment := &appsv1.Deployment{}
	var manifest []byte
	for _, object := range objects {
		if object.GetKind() == "Deployment" {
			err := errors.Join(
				runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, deployment),
				unstructured.SetNestedField(object.Object, int64(0), "spec", "replicas"),
			)
			if err != nil {
				return nil, fmt.Errorf("reading %s: %w", file, err)
			}
		}
		document, err := object.MarshalJSON()
		if err != nil {
			return nil, err
		}
		manifest = append(manifest, document...)
	}
	if len(deployment.Spec.Template.Spec.Containers) != 1 {
		return nil, fmt.Errorf("%s has no Deployment with one container", file)
	}
	apply := c.sandbox.Kubectl(ctx, c.Admin, "apply", "--filename=-")
	apply.Stdin = bytes.NewReader(manifest)
	_, err = Output(apply)
	return deployment, err
}

// mountSecrets writes the container's Secret volumes under root, and returns the container's
// arguments with those paths in place of the mount paths.
func (c *Cluster) mountSecrets(ctx context.Context, deployment *appsv1.Deployment, root string) ([]string, error) {
	pod := deployment.Spec.Template.Spec
	args := slices.Clone(pod.Containers[0].Args)
	for _, mount := range pod.Containers[0].VolumeMounts {
		i := slices.IndexFunc(pod.Volumes, func(volume corev1.Volume) bool { return volume.Name == mount.Name })
		if i < 0 || pod.Volumes[i].Secret == nil {
			continue
		}
		var secret corev1.Secret
		key := client.ObjectKey{Namespace: deployment.Namespace, Name: pod.Volumes[i].Secret.SecretName}
		if err := c.Admin.Client.Get(ctx, key, &secret); err != nil {
			return nil, fmt.Errorf("mounting the syncer's Secret: %w", err)
		}
		dir := filepath.Join(root, mount.MountPath)
		for name, content := range secret.Data {
			if err := writeFile(filepath.Join(dir, name), content); err != nil {
				return nil, err
			}
		}
		for i, arg := range args {
			args[i] = strings.Replace(arg, "="+mount.MountPath+"/", "="+dir+"/", 1)
		}
	}
	return args, nil
}

func flagValue(args []string, flag string) string {
	for _, arg := range args {
		if value, ok := strings.CutPrefix(arg, flag+"="); ok {
			return value
		}
	}
	return ""
}

// WaitUsable waits until the target is ready, has reported its capacity, and accepts Jobs, and
// JobSets if the cluster has them. It needs a running hub.
func (s *Syncer) WaitUsable(ctx context.Context) error {
	wanted := []string{"jobs"}
	if s.Cluster.servesJobSets(ctx) == nil {
		wanted = append(wanted, "jobsets")
	}
	return s.WaitFor(ctx, "make the SyncTarget "+s.Target+" usable", func(ctx context.Context) error {
		var target workload.SyncTarget
		if err := s.compute.Admin.Client.Get(ctx, client.ObjectKey{Name: s.Target}, &target); err != nil {
			return err
		}
		status := target.Status
		if !meta.IsStatusConditionTrue(status.Conditions, workload.SyncTargetReady) {
			return fmt.Errorf("the hub has not marked it Ready: %v", status.Conditions)
		}
		if status.Capacity == nil {
			return errors.New("it reports no capacity")
		}
		// The syncer of an earlier release does not ask for CronJobs.
		i := slices.IndexFunc(status.SyncedResources, func(r workload.SyncedResource) bool { return r.Resource == "cronjobs" })
		if i >= 0 && status.SyncedResources[i].State != workload.ResourceAccepted {
			return fmt.Errorf("it does not accept cronjobs: %+v", status.SyncedResources[i])
		}
		for _, resource := range wanted {
			if !slices.ContainsFunc(status.SyncedResources, func(r workload.SyncedResource) bool {
				return r.Resource == resource && r.State == workload.ResourceAccepted
			}) {
				return fmt.Errorf("it does not accept %s: %+v", resource, status.SyncedResources)
			}
		}
		return nil
	})
}
