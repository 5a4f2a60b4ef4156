package sandbox

import "context"

// startEtcd starts the store of one API server and returns its URL.
func (s *Sandbox) startEtcd(ctx context.Context, owner string) (string, error) {
	name := owner + "-etcd"
	path, err := findProgram(s.Bin("etcd"))
	if err != nil {
		return "", err
	}
	clients, err := s.Address(name)
	if err != nil {
		return "", err
	}
	peers, err := s.Address(name + "-peers")
	if err != nil {
		return "", err
	}
	_, err = s.Start(ctx, Command{
		Name: name,
		Path: path,
		Args: []string{
			"--data-dir=" + s.state(owner, "etcd"),
			"--listen-client-urls=" + clients.HTTP(),
			"--advertise-client-urls=" + clients.HTTP(),
			"--listen-peer-urls=" + peers.HTTP(),
			"--initial-advertise-peer-urls=" + peers.HTTP(),
			"--initial-cluster=default=" + peers.HTTP(),
			"--watch-progress-notify-interval=5s",
			// The data survives a killed process, and need not survive a power cut.
			"--unsafe-no-fsync",
			"--log-level=error",
		},
		ReadyURL: clients.HTTP() + "/readyz",
	})
	return clients.HTTP(), err
}
