package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

func (t trial) profilePath(n *node, leader bool) string {
	role := "follower"
	if leader {
		role = "leader"
	}
	return filepath.Join(t.options.profileDir, fmt.Sprintf("%s.%d.%s.%s.prof", t.workload.name, t.number, role, n.name))
}

// saveProfile records a Tidemark node's CPU for the whole seconds of the window.
func saveProfile(ctx context.Context, n *node, w window, path string) (err error) {
	ctx, cancel := context.WithDeadline(ctx, w.end.Add(grace))
	defer cancel()
	url := fmt.Sprintf("%s/debug/pprof/profile?seconds=%d", n.url(httpPort), max(1, int(w.end.Sub(w.start)/time.Second)))
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, resp.Body.Close()) }()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return err
	}
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("profiling %s: %s: %s", n.name, resp.Status, body)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, body, 0o644)
}
