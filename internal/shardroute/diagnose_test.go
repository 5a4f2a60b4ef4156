package shardroute

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/url"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestDiagnose(t *testing.T) {
	const endpoint = "https://beta:6443/services/apiexport/compute/kubernetes"
	const detour = "--shard-url https://beta:6443=https://HOST:PORT"
	failed := func(err error) error { return &url.Error{Op: "Get", URL: endpoint, Err: err} }
	unverified := func(err error) error { return failed(&tls.CertificateVerificationError{Err: err}) }
	forbidden := func(user string) error {
		return apierrors.NewForbidden(schema.GroupResource{Resource: "apibindings"}, "", errors.New(user+" cannot list them"))
	}
	for _, test := range []struct {
		err  error
		want Diagnosis
	}{
		{failed(errors.New("no such host")), Diagnosis{Unreachable, "no such host", detour}},
		{unverified(x509.UnknownAuthorityError{}), Diagnosis{UntrustedCertificate, "unknown authority", "--shard-ca-file"}},
		{unverified(x509.HostnameError{Host: "beta", Certificate: &x509.Certificate{DNSNames: []string{"kcp"}}}), Diagnosis{UntrustedCertificate, "valid for kcp, not beta", detour}},
		{apierrors.NewUnauthorized("Unauthorized"), Diagnosis{CredentialRefused, "Unauthorized", "--service-account-key-file"}},
		{forbidden("system:anonymous"), Diagnosis{CredentialRefused, "system:anonymous", "--hub-certificate"}},
		{forbidden("hub"), Diagnosis{NotServing, "hub cannot list", "run init again"}},
		{apierrors.NewServiceUnavailable("starting"), Diagnosis{NotServing, "starting", "cache server"}},
	} {
		got := Diagnose(endpoint, test.err)
		if got.Reason != test.want.Reason || !strings.Contains(got.Cause, test.want.Cause) || !strings.Contains(got.Remedy, test.want.Remedy) {
			t.Errorf("%v: got %+v, want it to hold %+v", test.err, got, test.want)
		}
		if strings.Contains(got.Cause+got.Remedy, "/services/") {
			t.Errorf("%+v repeats the request", got)
		}
	}
}
