//go:build compose

package e2e

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

var composeNodes = []string{"n1", "n2", "n3"}

// composeProject is the repository's Compose file, under a name and ports of its own.
type composeProject struct {
	ctx       context.Context
	name      string
	tool      []string
	env       []string
	endpoints []string
}

func TestCompose(t *testing.T) {
	p := composeNew(t)
	p.makeBuilder(t)
	p.up(t)

	bin, certs := t.TempDir(), filepath.Join(t.TempDir(), "certs")
	p.run(t, "go", "build", "-o", bin, "./cmd/kvctl")
	p.run(t, "docker", "cp", p.container(t, "init")+":/certs", certs)
	kvctl := func(endpoint string, args ...string) []string {
		return append([]string{filepath.Join(bin, "kvctl"), "--certs", certs, "-e", endpoint}, args...)
	}
	p.run(t, kvctl(p.endpoints[0], "put", "kept", "yes")...)
	readEverywhere := func(t *testing.T) {
		for _, endpoint := range p.endpoints {
			composeEqual(t, "the value through "+endpoint, p.run(t, kvctl(endpoint, "get", "kept")...), "yes")
		}
	}

	t.Run("nodes are confined", func(t *testing.T) {
		for i, node := range composeNodes {
			id := p.container(t, node)
			image := p.inspect(t, id, "{{.Image}}")
			composeEqual(t, node+"'s image's user", p.inspect(t, image, "{{.Config.User}}"), "65532:65532")
			composeEqual(t, node+"'s ports", p.run(t, "docker", "port", id), "7420/tcp -> "+p.endpoints[i])
			composeEqual(t, node+"'s /certs", p.list(t, id, "/certs"), "ca.crt node.crt node.key")
		}
		composeEqual(t, "the clients' /certs", p.list(t, p.container(t, "init"), "/certs"),
			"admin.crt admin.key ca.crt read-only.crt read-only.key read-write.crt read-write.key")
	})

	t.Run("no certificate is refused", func(t *testing.T) {
		ca, err := os.ReadFile(filepath.Join(certs, "ca.crt"))
		composeMust(t, err)
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(ca)
		conn, err := tls.Dial("tcp", p.endpoints[0], &tls.Config{RootCAs: roots, NextProtos: []string{"h2"}})
		composeMust(t, err)
		defer func() { _ = conn.Close() }()
		composeMust(t, conn.SetDeadline(time.Now().Add(10*time.Second)))
		// In TLS 1.3 the server's verdict comes after the client's handshake.
		if _, err := conn.Read(make([]byte, 1)); err == nil || !strings.Contains(err.Error(), "certificate required") {
			t.Errorf("reading gave %v, want the alert that a certificate is required", err)
		}
	})

	demos, err := filepath.Glob("../../demos/*.sh")
	composeMust(t, err)
	demos = slices.DeleteFunc(demos, func(path string) bool { return filepath.Base(path) == "lib.sh" })
	if len(demos) == 0 {
		t.Fatal("found no demos")
	}
	for _, path := range demos {
		name := filepath.Base(path)
		t.Run(name, func(t *testing.T) {
			t.Log(p.run(t, "demos/"+name))
			readEverywhere(t)
		})
	}

	t.Run("down keeps the data and the authority", func(t *testing.T) {
		p.compose(t, "down")
		p.up(t)
		readEverywhere(t)
	})
}

func composeNew(t *testing.T) *composeProject {
	// An interrupt or the test's timeout would otherwise skip the cleanup.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	t.Cleanup(stop)
	if deadline, ok := t.Deadline(); ok {
		ctx, stop = context.WithDeadline(ctx, deadline.Add(-time.Minute))
		t.Cleanup(stop)
	}
	p := &composeProject{ctx: ctx, name: "tidemark-test-" + strings.ToLower(rand.Text()[:8]), tool: strings.Fields(os.Getenv("COMPOSE"))}
	if len(p.tool) == 0 {
		p.tool = []string{"docker", "compose"}
		if _, err := p.try("docker", "compose", "version"); err != nil {
			p.tool = []string{"docker-compose"}
		}
	}
	p.env = []string{
		"COMPOSE=" + strings.Join(p.tool, " "), "COMPOSE_FILE=docker-compose.yml", "COMPOSE_PROJECT_NAME=" + p.name, "BUILDER=" + p.builder(),
		"DOCKER_BUILDKIT=0", // BuildKit's cache cannot be pruned by label, so ours would stay behind
	}
	for _, node := range composeNodes {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		composeMust(t, err)
		defer func() { _ = listener.Close() }() // held until all are chosen, so that they differ
		p.endpoints = append(p.endpoints, listener.Addr().String())
		p.env = append(p.env, fmt.Sprintf("TIDEMARK_%s_PORT=%d", strings.ToUpper(node), listener.Addr().(*net.TCPAddr).Port))
	}
	t.Log(p.compose(t, "version"))
	t.Cleanup(func() { p.remove(t) })
	return p
}

func (p *composeProject) builder() string { return p.name + "-builder" }

// label marks the builder image. The build stage's images and containers inherit it.
func (p *composeProject) label() string { return "tidemark.test=" + p.name }

// makeBuilder makes a stand-in for the golang image, with no registry, from the
// local toolchain and the modules that the build needs.
func (p *composeProject) makeBuilder(t *testing.T) {
	goroot, cache := p.run(t, "go", "env", "GOROOT"), p.run(t, "go", "env", "GOMODCACHE")
	modules := p.run(t, "env", "CGO_ENABLED=0", "go", "list", "-deps", "-f",
		"{{with .Module}}{{if not .Main}}{{.Dir}}\n{{.GoMod}}{{end}}{{end}}", "./cmd/...", "./demos/...")
	archive, extra := filepath.Join(t.TempDir(), "builder.tar"), t.TempDir()
	composeMust(t, os.Mkdir(filepath.Join(extra, "tmp"), 0o777))
	paths := []string{goroot}
	for path := range strings.Lines(modules) {
		path = strings.TrimSpace(path)
		paths = append(paths, path)
		if version, ok := strings.CutSuffix(path, ".mod"); ok {
			paths = append(paths, version+".ziphash") // without it, Go takes the module for half downloaded
		}
	}
	slices.Sort(paths)
	p.run(t, slices.Concat([]string{"tar", "-chf", archive, "--exclude=testdata", "--exclude=*_test.go", "-C", extra, "tmp"}, slices.Compact(paths))...)
	p.run(t, "docker", "import", "-c", "LABEL "+p.label(),
		"-c", fmt.Sprintf("ENV PATH=%q GOROOT=%q GOMODCACHE=%q GOCACHE=/tmp/cache GOPROXY=off", goroot+"/bin", goroot, cache), archive, p.builder())
}

// up starts the cluster as a user would, and waits for init and the health checks.
func (p *composeProject) up(t *testing.T) {
	p.compose(t, "up", "-d")
	composeEqual(t, "init's exit code", p.run(t, "docker", "wait", p.container(t, "init")), "0")
	for _, node := range composeNodes {
		id := p.container(t, node)
		health := func() string { return p.inspect(t, id, "{{.State.Health.Status}}") }
		for health() == "starting" { // Docker ends this state, one way or the other
			time.Sleep(200 * time.Millisecond)
		}
		composeEqual(t, node+"'s health", health(), "healthy")
	}
}

// remove takes every step even if one fails.
func (p *composeProject) remove(t *testing.T) {
	p.ctx = context.Background()
	step := func(args ...string) string {
		out, err := p.try(args...)
		if err != nil {
			t.Error(err)
		}
		return out
	}
	if t.Failed() {
		t.Log(step(slices.Concat(p.tool, []string{"logs", "--no-color", "--tail=50"})...))
	}
	step(slices.Concat(p.tool, []string{"down", "--volumes"})...)
	filter := "--filter=label=" + p.label()
	for id := range strings.FieldsSeq(step("docker", "ps", "-aq", filter)) { // left by a build that failed
		step("docker", "rm", "-f", id)
	}
	// Not with down --rmi, which in Compose v2 leaves the images' parents behind.
	for image := range strings.FieldsSeq(step("docker", "images", "--format={{.Repository}}", p.name+"*")) {
		step("docker", "rmi", image)
	}
	step("docker", "image", "prune", "--all", "--force", filter)
}

func (p *composeProject) container(t *testing.T, service string) string {
	return p.compose(t, "ps", "-aq", service)
}

func (p *composeProject) inspect(t *testing.T, object, format string) string {
	return p.run(t, "docker", "inspect", "-f", format, object)
}

// list returns the names in a container's directory. The image has no ls.
func (p *composeProject) list(t *testing.T, container, dir string) string {
	copied := t.TempDir()
	p.run(t, "docker", "cp", container+":"+dir+"/.", copied)
	return strings.Join(strings.Fields(p.run(t, "env", "LC_ALL=C", "ls", "-A", copied)), " ")
}

func (p *composeProject) compose(t *testing.T, args ...string) string {
	t.Helper()
	return p.run(t, slices.Concat(p.tool, args)...)
}

func (p *composeProject) run(t *testing.T, args ...string) string {
	t.Helper()
	out, err := p.try(args...)
	composeMust(t, err)
	return out
}

// try runs a command at the repository's root, and returns its standard output.
func (p *composeProject) try(args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(p.ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = "../..", append(os.Environ(), p.env...), &stderr
	cmd.WaitDelay = 5 * time.Second // a killed demo's children may hold its output open
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", strings.Join(args, " "), err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

func composeMust(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func composeEqual(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %q, want %q", what, got, want)
	}
}
