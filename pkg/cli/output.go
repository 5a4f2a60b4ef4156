package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

const standardStream = "-"

// secretOutput is where a command writes something that holds a token.
type secretOutput struct {
	// path is what the user gave for the flag.
	flag, path string
	stdout     io.Writer
}

// openSecretOutput fails now, before anything has been created in kcp, if it can tell that writing
// will fail or would replace a kubeconfig in use.
func (e *environment) openSecretOutput(flag, path string) (secretOutput, error) {
	output := secretOutput{flag: flag, path: path, stdout: e.Out}
	switch path {
	case "":
		return output, fmt.Errorf("%s is required: give a file, or - for standard output", flag)
	case standardStream:
		return output, nil
	}
	if info, err := os.Stat(path); err == nil {
		for _, kubeconfig := range e.connection.ToRawKubeConfigLoader().ConfigAccess().GetLoadingPrecedence() {
			if inUse, err := os.Stat(kubeconfig); err == nil && os.SameFile(info, inUse) {
				return output, fmt.Errorf("%s %q is the kubeconfig that you are using: choose another file", flag, path)
			}
		}
		if info.IsDir() {
			return output, fmt.Errorf("%s %q is a directory: give a file's name", flag, path)
		}
		if !info.Mode().IsRegular() {
			return output, nil
		}
	}
	probe, err := output.createTemp()
	if err != nil {
		return output, output.failure(err)
	}
	return output, errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// write replaces a file in one step, so a failure leaves the old one whole. Only its owner can
// read the new one.
func (o secretOutput) write(data []byte) error {
	if o.path == standardStream {
		_, err := o.stdout.Write(data)
		return err
	}
	if info, err := os.Stat(o.path); err == nil && !info.Mode().IsRegular() {
		return o.failure(os.WriteFile(o.path, data, 0o600)) // A pipe or a device must stay one.
	}
	temp, err := o.createTemp()
	if err != nil {
		return o.failure(err)
	}
	_, err = temp.Write(data)
	if err = errors.Join(err, temp.Sync(), temp.Close()); err == nil {
		err = os.Rename(temp.Name(), o.destination())
	}
	if err != nil {
		_ = os.Remove(temp.Name()) // The first error is the one to report.
	}
	return o.failure(err)
}

// removeIfStill takes away a file whose secret is of no more use, unless it has been written again since.
func (o secretOutput) removeIfStill(data []byte) error {
	if info, err := os.Stat(o.path); o.path == standardStream || err != nil || !info.Mode().IsRegular() {
		return nil //nolint:nilerr // There is nothing to remove.
	}
	if present, err := os.ReadFile(o.path); err != nil || !bytes.Equal(present, data) {
		return err
	}
	return os.Remove(o.destination())
}

// destination follows symbolic links, which a rename would replace.
func (o secretOutput) destination() string {
	if resolved, err := filepath.EvalSymlinks(o.path); err == nil {
		return resolved
	}
	return o.path
}

func (o secretOutput) createTemp() (*os.File, error) {
	return os.CreateTemp(filepath.Dir(o.destination()), ".kubectl-kcp-workload-*")
}

// failure names the user's file rather than the temporary one.
func (o secretOutput) failure(err error) error {
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot write %s %q: %w", o.flag, o.path, err)
}

// String names the file in advice.
func (o secretOutput) String() string {
	if o.path == standardStream {
		return "FILE"
	}
	return shellWord(o.path)
}
