package node

import (
	"errors"
	"io"
	"net/http"
	"net/http/pprof"
	"slices"

	"github.com/tidemark-kv/tidemark/internal/replica"
)

func (n *Node) webHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { report(w, nil) })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) { report(w, n.ready()) })
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	return mux
}

func report(w http.ResponseWriter, problem error) {
	if problem != nil {
		http.Error(w, problem.Error(), http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ok\n") // the caller has gone
}

// ready returns the reason why a client should try another node first, if any.
func (n *Node) ready() error {
	m, err := n.inService()
	if err != nil {
		return err
	}
	if slices.ContainsFunc(m.store.Replicas(), func(r *replica.Replica) bool { return r.Leader() == 0 }) {
		return errors.New("one of its ranges has no leader")
	}
	return nil
}
