package shardroute

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/internal/protocol"
)

const readTimeout = 5 * time.Second

// PublishedIn returns a value for Options.PublishedCA. kcp puts its --root-ca-file, which signs the shards'
// certificates, in a ConfigMap in every namespace. The reader reaches the compute workspace.
func PublishedIn(compute client.Reader) func() []byte {
	return func() []byte {
		ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
		defer cancel()
		var published corev1.ConfigMap
		// Without it the shard may be trusted all the same. If not, the next connection asks again.
		_ = compute.Get(ctx, client.ObjectKey{Namespace: protocol.HubNamespace, Name: "kube-root-ca.crt"}, &published)
		return []byte(published.Data[corev1.ServiceAccountRootCAKey])
	}
}
