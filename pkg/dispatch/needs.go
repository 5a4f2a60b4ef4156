package dispatch

import (
	corev1 "k8s.io/api/core/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// needs is what an object's pods must find on their cluster.
type needs struct {
	// accounts holds the ServiceAccounts that the pods run as, where the workspace has them.
	accounts map[string]*corev1.ServiceAccount
	// dependencies include the pull secrets that the pods inherit from those accounts.
	dependencies []workload.Dependency
	claims       []string
}

func (d *dispatcher) needsOf(object kcp.Key, templates []*corev1.PodTemplateSpec) needs {
	accounts := map[string]*corev1.ServiceAccount{}
	var pods []*corev1.PodSpec
	for _, template := range templates {
		pod := template.Spec
		name, account := kinds.ServiceAccount(&pod), &corev1.ServiceAccount{}
		if d.tenants.GetInto(serviceAccountResource, object.Sibling(name), account) {
			accounts[name] = account
			if len(pod.ImagePullSecrets) == 0 {
				pod.ImagePullSecrets = account.ImagePullSecrets
			}
		}
		pods = append(pods, &pod)
	}
	return needs{accounts: accounts, dependencies: kinds.Dependencies(pods...), claims: kinds.Claims(pods...)}
}
