// Package pki issues the certificates and keys of one loopback server.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/util/keyutil"

	"github.com/jobferry/jobferry/test/sandbox/internal/node"
)

// macOS refuses server certificates that last much longer.
const lifetime = 365 * 24 * time.Hour

// servingAddresses are loopback, and the two at which the pods of a real node find the same
// servers: the node's own, and that of the Service kubernetes.
var servingAddresses = []net.IP{net.IPv4(127, 0, 0, 1), net.ParseIP(node.IP), net.IPv4(10, 96, 0, 1)}

// Authority signs a server's certificate and those of its clients. Each server has its own, so
// that a credential for one means nothing to another.
type Authority struct {
	// Dir holds tls.crt and tls.key, as controller-runtime expects of a certificate directory.
	Dir string
	// PEM is the authority's own certificate.
	PEM []byte

	signer tls.Certificate
}

// Open loads the authority in dir, creating it and the server's keys on first use.
func Open(dir string) (*Authority, error) {
	a := &Authority{Dir: dir}
	if _, err := os.Stat(a.ServiceAccountKeyFile()); err != nil {
		return a, a.create()
	}
	return a, a.load()
}

// CAFile returns the path of the authority's certificate.
func (a *Authority) CAFile() string { return filepath.Join(a.Dir, "ca.crt") }

// CertFile returns the path of a serving certificate for 127.0.0.1 and localhost.
func (a *Authority) CertFile() string { return filepath.Join(a.Dir, "tls.crt") }

// KeyFile returns the path of the serving certificate's key.
func (a *Authority) KeyFile() string { return filepath.Join(a.Dir, "tls.key") }

// ServiceAccountKeyFile returns the path of a key for signing tokens.
func (a *Authority) ServiceAccountKeyFile() string { return filepath.Join(a.Dir, "sa.key") }

func (a *Authority) caKeyFile() string { return filepath.Join(a.Dir, "ca.key") }

// Client issues a certificate that Kubernetes reads as this user and these groups.
func (a *Authority) Client(user string, groups ...string) (cert, key []byte, err error) {
	return a.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: groups},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

func (a *Authority) load() (err error) {
	if a.signer, err = tls.LoadX509KeyPair(a.CAFile(), a.caKeyFile()); err != nil {
		return err
	}
	a.PEM, err = os.ReadFile(a.CAFile())
	return err
}

func (a *Authority) create() error {
	cert, key, err := a.issue(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "sandbox"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	})
	if err != nil {
		return err
	}
	if err := errors.Join(os.MkdirAll(a.Dir, 0o700), write(a.CAFile(), cert), write(a.caKeyFile(), key), a.load()); err != nil {
		return err
	}
	cert, key, err = a.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "localhost"},
		DNSNames:    []string{"localhost"},
		IPAddresses: servingAddresses,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
	if err != nil {
		return err
	}
	// kcp hands out its serving file as the trust root, so the file includes the authority.
	if err := errors.Join(write(a.CertFile(), append(cert, a.PEM...)), write(a.KeyFile(), key)); err != nil {
		return err
	}
	if key, err = keyutil.MakeEllipticPrivateKeyPEM(); err != nil {
		return err
	}
	// Written last, as the sign that the rest is there.
	return write(a.ServiceAccountKeyFile(), key)
}

func (a *Authority) issue(template *x509.Certificate) (cert, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(lifetime)
	template.KeyUsage |= x509.KeyUsageDigitalSignature
	parent, signingKey := a.signer.Leaf, a.signer.PrivateKey
	if template.IsCA {
		parent, signingKey = template, private
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, private.Public(), signingKey)
	if err != nil {
		return nil, nil, err
	}
	key, err = keyutil.MarshalPrivateKeyToPEM(private)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), key, err
}

func write(path string, data []byte) error { return os.WriteFile(path, data, 0o600) }
