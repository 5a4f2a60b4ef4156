package main

import (
	"context"
	"fmt"
	"strconv"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/internal/protocol"
)

// settleKeepLogs gives --keep-logs its default. The tenants of an installation from before there were kept logs were
// promised that none is stored, so only a new one has it on. It must run before the hub creates its export.
func (o *historyOptions) settleKeepLogs(ctx context.Context, c client.Client) error {
	record := &corev1.ConfigMap{}
	key := client.ObjectKey{Namespace: protocol.HubNamespace, Name: protocol.KeepLogsConfigMap}
	err := c.Get(ctx, key, record)
	if apierrors.IsNotFound(err) {
		// Whichever replica is first decides, since no export can have come of it yet.
		if err = client.IgnoreAlreadyExists(recordDefault(ctx, c, key)); err == nil {
			err = c.Get(ctx, key, record)
		}
	}
	if err != nil {
		return fmt.Errorf("reading from ConfigMap %s whether to keep logs: %w", key, err)
	}
	if !o.keepLogsFlag.Changed {
		o.KeepLogs = record.Data[protocol.KeepLogsKey] == "true"
	}
	return nil
}

func recordDefault(ctx context.Context, c client.Client, key client.ObjectKey) error {
	err := c.Get(ctx, client.ObjectKey{Name: protocol.Export}, &apisv1alpha1.APIExport{})
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	isNew := apierrors.IsNotFound(err)
	record := &corev1.ConfigMap{Data: map[string]string{protocol.KeepLogsKey: strconv.FormatBool(isNew)}}
	record.Namespace, record.Name = key.Namespace, key.Name
	return c.Create(ctx, record)
}
