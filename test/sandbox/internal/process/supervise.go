package process

import (
	"context"
	"log"
	"time"
)

const superviseInterval = time.Second

// Supervise runs again each process with Restart set that ended without a Stop or a Kill. A
// controller that loses its Lease exits, and counts on that.
func (t Table) Supervise(ctx context.Context) {
	seenDead := map[string]bool{}
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(superviseInterval):
		}
		all, err := t.List()
		if err != nil {
			log.Print(err)
		}
		for _, p := range all {
			r, err := p.load()
			switch {
			case err != nil || !r.needsRestart():
				delete(seenDead, p.name)
			case !seenDead[p.name]:
				// It stays down for one round, so that whoever waits for it sees that it exited.
				seenDead[p.name] = true
			default:
				delete(seenDead, p.name)
				p.restart()
			}
		}
	}
}

func (r record) needsRestart() bool { return r.Command.Restart && r.Wanted && r.state() == Stopped }

func (p *Process) restart() {
	err := p.locked(func(r record) error {
		if !r.needsRestart() {
			return nil
		}
		log.Printf("%s exited by itself, starting it again", p.name)
		return p.spawn(r)
	})
	if err != nil {
		log.Print(err)
	}
}
