package node

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/pprof"
	"slices"
	"time"

	"github.com/tidemark-kv/tidemark/internal/replica"
	"github.com/tidemark-kv/tidemark/rpc/certs"
)

func (n *Node) newWebServer() *http.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { report(w, nil) })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) { report(w, n.ready()) })
	mux.HandleFunc("GET /debug/pprof/", n.forAdmins(pprof.Index))
	mux.HandleFunc("GET /debug/pprof/profile", n.forAdmins(pprof.Profile))
	mux.HandleFunc("GET /debug/pprof/trace", n.forAdmins(pprof.Trace))
	return &http.Server{
		Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute,
		ErrorLog: slog.NewLogLogger(n.cfg.Logger.Handler(), slog.LevelDebug),
	}
}

func (n *Node) forAdmins(handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if n.identity != nil && certs.RoleOf(r.TLS) < certs.Admin {
			http.Error(w, "this needs a certificate with the role admin", http.StatusForbidden)
			return
		}
		handler(w, r)
	}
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
