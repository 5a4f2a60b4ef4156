package sandbox

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/internal/program"
	"github.com/jobferry/jobferry/test/sandbox/internal/pki"
)

// Access is one identity's way into one workspace or cluster.
type Access struct {
	// Kubeconfig is the path of a self-contained file.
	Kubeconfig string
	// Config has no client-side rate limit. Copy it before changing it.
	Config *rest.Config
	// Client reads live, and knows the types of Kubernetes, kcp, Kueue and jobferry.
	Client client.WithWatch
}

// LoadAccess reads a kubeconfig file.
func LoadAccess(kubeconfig string) (Access, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return Access{}, err
	}
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	c, err := client.NewWithWatch(config, client.Options{Scheme: program.NewScheme()})
	return Access{Kubeconfig: kubeconfig, Config: config, Client: c}, err
}

// WaitForCRDs waits until every CRD is served. kubectl wait fails on one that has no conditions yet.
func (a Access) WaitForCRDs(ctx context.Context) error {
	var waitingFor string
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		var crds apiextensionsv1.CustomResourceDefinitionList
		if err := a.Client.List(ctx, &crds); err != nil {
			return false, err
		}
		for _, crd := range crds.Items {
			if !apihelpers.IsCRDConditionTrue(&crd, apiextensionsv1.Established) {
				waitingFor = crd.Name
				return false, nil
			}
		}
		return true, nil
	})
	if err != nil {
		return fmt.Errorf("waiting for the CRD %s: %w", waitingFor, err)
	}
	return nil
}

// endpoint is a workspace or a cluster, for which credentials can be made.
type endpoint struct {
	name      string
	url       string
	authority *pki.Authority
}

func (e endpoint) certificateAccess(file, user string, groups ...string) (Access, error) {
	cert, key, err := e.authority.Client(user, groups...)
	if err != nil {
		return Access{}, err
	}
	return e.access(file, user, &clientcmdapi.AuthInfo{ClientCertificateData: cert, ClientKeyData: key})
}

func (e endpoint) access(file, user string, credential *clientcmdapi.AuthInfo) (Access, error) {
	data, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{e.name: {Server: e.url, CertificateAuthorityData: e.authority.PEM}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{user: credential},
		Contexts:       map[string]*clientcmdapi.Context{e.name: {Cluster: e.name, AuthInfo: user}},
		CurrentContext: e.name,
	})
	if err != nil {
		return Access{}, err
	}
	if err := writeFile(file, data); err != nil {
		return Access{}, err
	}
	return LoadAccess(file)
}
