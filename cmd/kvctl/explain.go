package main

import (
	"fmt"
	"strings"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
)

// readJSON says how a read was served.
type readJSON struct {
	Timestamp   hlc.Timestamp `json:"read_ts"`
	Node        string        `json:"node"`
	Role        string        `json:"role"`
	StalenessMs int64         `json:"staleness_ms"`
	Retries     int           `json:"uncertainty_retries"`
	Token       string        `json:"token"`
}

func newReadJSON(info client.ReadInfo) readJSON {
	return readJSON{info.Timestamp, info.Node, role(info), info.Staleness.Milliseconds(), len(info.Retries), info.Token}
}

func role(info client.ReadInfo) string {
	if info.Follower {
		return "follower"
	}
	return "leader"
}

// explainRead tells the story of a read on standard error.
func (a *app) explainRead(info client.ReadInfo) {
	steps := []string{"no uncertainty interval: the read's timestamp was fixed before it began"}
	if info.Limit != 0 {
		steps[0] = fmt.Sprintf("began at %v, with the uncertainty interval (%[1]v, %v]", info.Began, info.Limit)
	}
	for i, retry := range info.Retries {
		steps = append(steps, fmt.Sprintf("retry %d: %s has a version at %v, within the interval, which may have been written before the read began; moved to %v",
			i+1, quote(retry.Key), retry.Version, retry.MovedTo))
	}
	steps = append(steps, fmt.Sprintf("read at %v, served by %s (%s), staleness at most %v", info.Timestamp, quote(info.Node), role(info), info.Staleness))
	a.diagnose(struct {
		Steps []string `json:"explain"`
	}{steps}, strings.Join(steps, "\n"))
}
