package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/jobferry/jobferry/internal/credential"
	"github.com/jobferry/jobferry/internal/protocol"
)

// tokenOptions say where the hub saves the successors of a token that expires.
type tokenOptions struct {
	File string
	// Secret is NAMESPACE/NAME, on the cluster that the hub runs in.
	Secret string
}

// Validate checks the flags' values.
func (o tokenOptions) Validate() error {
	if o.File != "" && o.Secret != "" {
		return errors.New("--token-file and --token-secret are two places for one token; keep one")
	}
	if name := o.secretName(); o.Secret != "" && (name.Namespace == "" || name.Name == "") {
		return fmt.Errorf("--token-secret is %q; use NAMESPACE/NAME", o.Secret)
	}
	return nil
}

func (o tokenOptions) secretName() types.NamespacedName {
	namespace, name, _ := strings.Cut(o.Secret, "/")
	return types.NamespacedName{Namespace: namespace, Name: name}
}

// keepToken makes the config use the latest token. It returns nil if there is nothing to renew, or nowhere to save it.
func keepToken(ctx context.Context, config *rest.Config, options tokenOptions) (*credential.Keeper, error) {
	if !credential.Renewable(config, protocol.HubNamespace) {
		return nil, nil
	}
	var store credential.Store
	switch {
	case options.File != "":
		store = credential.File(options.File)
	case options.Secret != "":
		cluster, err := rest.InClusterConfig()
		if err != nil {
			return nil, fmt.Errorf("--token-secret needs a pod's own credential; outside a pod, use --token-file: %w", err)
		}
		store = credential.Secret{Cluster: cluster, Name: options.secretName()}
	default:
		ctrl.Log.Error(nil, "The hub's token expires, and is not renewed. Give the hub a --token-file or a --token-secret to save its successors in")
		return nil, nil
	}
	keeper, err := credential.Keep(config, credential.Options{
		Namespace: protocol.HubNamespace,
		Store:     store,
		Remedy:    "run `kubectl kcp workload init` again and give the hub its kubeconfig",
	})
	if err == nil {
		// The kubeconfig's own token may have expired long ago, so this comes before any other request.
		keeper.Check(ctx)
	}
	return keeper, err
}
