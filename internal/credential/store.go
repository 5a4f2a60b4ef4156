package credential

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Store holds the latest token, for a program's other replicas and later starts.
type Store interface {
	// load returns "" if there is no token yet.
	load(ctx context.Context) (string, error)
	save(ctx context.Context, token string) error
}

// Secret is a Store on the cluster that the program runs in.
type Secret struct {
	Cluster *rest.Config
	Name    types.NamespacedName
	// Labels go on the Secret, if it has to be created.
	Labels map[string]string
}

// read returns the Secret, which has no UID if it does not exist, and a client to write it with.
func (s Secret) read(ctx context.Context) (*corev1.Secret, corev1client.SecretInterface, error) {
	core, err := corev1client.NewForConfig(s.Cluster)
	if err != nil {
		return nil, nil, err
	}
	secrets := core.Secrets(s.Name.Namespace)
	secret, err := secrets.Get(ctx, s.Name.Name, metav1.GetOptions{})
	if client.IgnoreNotFound(err) != nil {
		return nil, nil, fmt.Errorf("reading Secret %s on the cluster: %w", s.Name, err)
	}
	if err != nil {
		secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: s.Name.Name, Labels: s.Labels}}
	}
	return secret, secrets, nil
}

func (s Secret) load(ctx context.Context) (string, error) {
	secret, _, err := s.read(ctx)
	if err != nil {
		return "", err
	}
	return string(secret.Data[corev1.ServiceAccountTokenKey]), nil
}

func (s Secret) save(ctx context.Context, token string) error {
	secret, secrets, err := s.read(ctx)
	if err != nil {
		return err
	}
	secret.Data = map[string][]byte{corev1.ServiceAccountTokenKey: []byte(token)}
	if secret.UID == "" {
		_, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
	} else {
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	// Another replica may have stored its own, which is as good.
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("writing Secret %s on the cluster: %w", s.Name, err)
	}
	return nil
}

// File is a Store at a path.
type File string

func (f File) load(context.Context) (string, error) {
	data, err := os.ReadFile(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return strings.TrimSpace(string(data)), err
}

// save replaces the file in one step, so that a crash leaves the earlier token. Only its owner can read it.
func (f File) save(_ context.Context, token string) error {
	next, err := os.CreateTemp(filepath.Dir(string(f)), ".token-*")
	if err != nil {
		return fmt.Errorf("writing %s: %w", f, err)
	}
	_, err = next.WriteString(token)
	if err = errors.Join(err, next.Sync(), next.Close()); err == nil {
		err = os.Rename(next.Name(), string(f))
	}
	if err != nil {
		return errors.Join(fmt.Errorf("writing %s: %w", f, err), os.Remove(next.Name()))
	}
	return nil
}
