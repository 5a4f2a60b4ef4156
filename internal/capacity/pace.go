package capacity

import "time"

// These bound the writes of busy clusters, and what etcd has to keep of them: it holds up to ten minutes of
// versions. The hub accounts for its own jobs in between.
const (
	minReportInterval     = time.Second
	clusterBytesPerSecond = 128 << 10
	fleetBytesPerSecond   = 512 << 10
)

// Share returns the bytes a second that each of some clusters may report, or 0 while each may have the most.
// It halves in steps, so that a cluster which joins seldom changes the others' SyncTargets.
func Share(clusters int) int32 {
	share := clusterBytesPerSecond
	for share > 1 && share*clusters > fleetBytesPerSecond {
		share /= 2
	}
	return int32(share % clusterBytesPerSecond)
}

// Pause returns how long a syncer with a Share waits after a report of some bytes.
func Pause(size int, share int32) time.Duration {
	if share <= 0 || share > clusterBytesPerSecond {
		share = clusterBytesPerSecond
	}
	return max(minReportInterval, time.Duration(size)*time.Second/time.Duration(share))
}
