package sandbox

import (
	"cmp"
	"context"
)

// HubOptions configure a workspace's hub.
type HubOptions struct {
	// ProcessName defaults to hub-WORKSPACE.
	ProcessName string
	// InitFlags are passed to workload init, such as --token-lifetime.
	InitFlags []string
	// Flags come after the sandbox's own, and so override them.
	Flags []string
}

// Hub is a running hub.
type Hub struct {
	*Process
	// Access is the credential that workload init wrote for it.
	Access  Access
	Metrics Address
	Logs    Address
}

// StartHub makes this a compute workspace: it runs workload init, and the hub with that credential.
func (w *Workspace) StartHub(ctx context.Context, options HubOptions) (*Hub, error) {
	s, name := w.kcp.sandbox, cmp.Or(options.ProcessName, "hub-"+w.Name)
	path, err := findProgram(s.Bin("hub"))
	if err != nil {
		return nil, err
	}
	kubeconfig := w.file(name + ".kubeconfig")
	if err := s.plugin(ctx, w.Admin, append([]string{"init", "--output-file", kubeconfig}, options.InitFlags...)...); err != nil {
		return nil, err
	}
	hub := &Hub{}
	if hub.Access, err = LoadAccess(kubeconfig); err != nil {
		return nil, err
	}
	webhook, err := s.Address(name + "-webhook")
	if err != nil {
		return nil, err
	}
	health, err := s.Address(name)
	if err != nil {
		return nil, err
	}
	if hub.Metrics, err = s.Address(name + "-metrics"); err != nil {
		return nil, err
	}
	if hub.Logs, err = s.Address(name + "-logs"); err != nil {
		return nil, err
	}
	hub.Process, err = s.Start(ctx, Command{
		Name: name,
		Path: path,
		Args: append([]string{
			"--kubeconfig=" + kubeconfig,
			"--webhook-bind-address=" + webhook.String(),
			"--webhook-url=" + webhook.HTTPS(),
			"--logs-bind-address=" + hub.Logs.String(),
			"--logs-url=" + hub.Logs.HTTPS(),
			"--health-probe-bind-address=" + health.String(),
			"--metrics-bind-address=" + hub.Metrics.String(),
		}, options.Flags...),
		// The history goes with the sandbox. A flag would stop the hub of an earlier release.
		Env:      []string{"XDG_STATE_HOME=" + w.file("hub-state")},
		ReadyURL: health.HTTP() + "/readyz",
		Restart:  true,
	})
	return hub, err
}

// plugin runs kubectl kcp workload.
func (s *Sandbox) plugin(ctx context.Context, as Access, args ...string) error {
	if _, err := findProgram(s.Bin("kubectl-kcp-workload")); err != nil {
		return err
	}
	_, err := Output(s.Kubectl(ctx, as, append([]string{"kcp", "workload"}, args...)...))
	return err
}
