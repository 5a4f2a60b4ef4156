package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/jobferry/jobferry/test/sandbox/internal/registry"
)

// kubeRayManifest has more rights than KubeRay's own, which only Kustomize or Helm can render.
const kubeRayManifest = `
apiVersion: v1
kind: ServiceAccount
metadata: {name: kuberay, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kuberay}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: kuberay, namespace: kube-system}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: kuberay, namespace: kube-system}
spec:
  selector: {matchLabels: {app: kuberay}}
  template:
    metadata: {labels: {app: kuberay}}
    spec:
      serviceAccountName: kuberay
      containers: [{name: operator, image: "kuberay:sandbox", args: [--enable-leader-election=false]}]
`

// systemFiles are what conda-forge's programs, and KubeRay's commands, expect of an image.
var systemFiles = []string{
	"/bin/bash", "/lib*/ld-linux*", libraries + "c.so.*", libraries + "m.so.*", libraries + "dl.so.*", libraries + "pthread.so.*",
	libraries + "resolv.so.*", libraries + "rt.so.*", libraries + "tinfo.so.*", libraries + "util.so.*",
}

const libraries = "/lib/*-linux-gnu/lib"

// installRealRay runs KubeRay as a pod of the real node, and gives its registry the image ray:sandbox.
func (c *Cluster) installRealRay(ctx context.Context) error {
	if _, err := c.installOperatorCRDs(ctx, KubeRay); err != nil {
		return err
	}
	if err := c.sandbox.pushRayImages(ctx); err != nil {
		return fmt.Errorf("making the images of Ray and KubeRay: %w", err)
	}
	apply := c.sandbox.Kubectl(ctx, c.Admin, "apply", "--filename=-")
	apply.Stdin = strings.NewReader(kubeRayManifest)
	if _, err := Output(apply); err != nil {
		return err
	}
	_, err := Output(c.sandbox.Kubectl(ctx, c.Admin, "rollout", "status", "deployment/kuberay", "--namespace=kube-system", rolloutTimeout))
	return err
}

func (s *Sandbox) pushRayImages(ctx context.Context) error {
	address, addressErr := s.Address(realClusterName + "-registry")
	operator, operatorErr := filepath.EvalSymlinks(s.Bin(KubeRay.Name))
	ray, rayErr := filepath.EvalSymlinks(s.Bin("ray"))
	archives, archivesErr := os.MkdirTemp(s.Dir, "layers")
	if err := errors.Join(addressErr, operatorErr, rayErr, archivesErr); err != nil {
		return err
	}
	defer os.RemoveAll(archives) //nolint:errcheck // make down removes what is left.
	base, err := s.baseImage(ctx, filepath.Join(archives, "system"))
	if err != nil {
		return err
	}
	push := func(name, path string, config v1.Config) error {
		image, err := registry.WithHostFiles(ctx, base, filepath.Join(archives, name), path)
		if err == nil {
			image, err = mutate.Config(image, config)
		}
		if err != nil {
			return err
		}
		return registry.Push(ctx, address.String(), image, name+":sandbox")
	}
	return errors.Join(
		push("kuberay", operator, v1.Config{Entrypoint: []string{operator}}),
		push("ray", ray, v1.Config{Env: []string{"PATH=" + filepath.Join(ray, "bin") + ":/bin", "HOME=/tmp", "USER=ray"}}))
}

// baseImage is busybox with this machine's C library and Bash.
func (s *Sandbox) baseImage(ctx context.Context, archive string) (v1.Image, error) {
	busybox, err := registry.Busybox(filepath.Join(s.Bin("node-tools"), "bin", "busybox"))
	if err != nil {
		return nil, err
	}
	arguments := []string{"--dereference"}
	for _, pattern := range systemFiles {
		// The patterns are well formed.
		files, _ := filepath.Glob(pattern)
		arguments = append(arguments, files...)
	}
	return registry.WithHostFiles(ctx, busybox, archive, arguments...)
}
