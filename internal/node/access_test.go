package node_test

import (
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/internal/node"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
	"github.com/tidemark-kv/tidemark/rpc/certs"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// leastRole is written apart from the product's table, so that a new or changed
// rule has to be stated twice.
var leastRole = map[certs.Role]string{
	certs.ReadOnly:  "KV/Get KV/GetMany KV/Diff KV/Watch KV/Locks KV/Scan KV/History KV/Now KV/Batch Cluster/Status Cluster/Clocks Cluster/Ranges Health/Check Health/List Health/Watch ServerReflection/ServerReflectionInfo",
	certs.ReadWrite: "KV/Put KV/Commit KV/Revert KV/Lock KV/Unlock KV/Delete KV/Increment KV/Import",
	certs.Admin:     "Cluster/Init Cluster/Transfer Cluster/Split Cluster/Collect Cluster/Verify Cluster/Configure Cluster/Decommission Cluster/RotateTokenKey Debug/SetClockSkew Debug/SetNetwork",
	certs.Node:      "Peer/Raft Peer/Forward Peer/Snapshot Peer/Probe Bootstrap/Hello Bootstrap/Pledge Bootstrap/Found Bootstrap/Join",
}

func issue(t *testing.T) string {
	dir := t.TempDir()
	must(certs.Issue(dir, nil, time.Hour))
	return dir
}

func copyFiles(from, to string, names ...string) {
	for _, name := range names {
		check(os.WriteFile(filepath.Join(to, name), must(os.ReadFile(filepath.Join(from, name))), 0o600))
	}
}

// secured starts nodes that have only what a node needs, and returns that directory.
func secured(t *testing.T, size int, issued string) (*nodetest.Cluster, string) {
	dir := t.TempDir()
	copyFiles(issued, dir, "ca.crt", "node.crt", "node.key")
	return nodetest.Start(t, size, func(_ int, cfg *node.Config) { cfg.Certs = dir }), dir
}

func as(t *testing.T, c *nodetest.Cluster, dir string, role certs.Role) *client.Client {
	kv := must(client.New(client.Config{Endpoints: c.Addresses(), Credentials: must(certs.Load(dir, role)).Credentials()}))
	t.Cleanup(func() { check(kv.Close()) })
	return kv
}

// call sends any method an empty message on a new connection, and returns the
// code of its first answer.
func call(t *testing.T, address string, creds credentials.TransportCredentials, method string) codes.Code {
	conn := must(grpc.NewClient(address, grpc.WithTransportCredentials(creds)))
	defer func() { check(conn.Close()) }()
	stream, err := conn.NewStream(deadline(t), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	if err != nil {
		return status.Code(err)
	}
	if err := errors.Join(stream.SendMsg(&emptypb.Empty{}), stream.CloseSend()); err != nil && !errors.Is(err, io.EOF) {
		return status.Code(err)
	}
	err = stream.RecvMsg(&emptypb.Empty{})
	if _, fromNode := kvpb.FromStatus(err); fromNode && status.Code(err) == codes.Unavailable {
		return codes.OK // the node itself answered
	}
	return status.Code(err)
}

func withoutCertificate(dir string) *tls.Config {
	config := must(certs.Load(dir, certs.Admin)).ClientConfig()
	config.Certificates = nil
	return config
}

func TestEveryCallWithEveryRole(t *testing.T) {
	t.Parallel()
	dir := issue(t)
	c, _ := secured(t, 1, dir)
	address := c.Addresses()[0]
	stranger := must(certs.Load(dir, certs.Node)).ClientConfig()
	stranger.Certificates = must(certs.Load(issue(t), certs.Node)).ClientConfig().Certificates
	stranger.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &stranger.Certificates[0], nil }

	for service, info := range c.Node(0).Services() {
		for _, m := range info.Methods {
			method, short := "/"+service+"/"+m.Name, service[strings.LastIndex(service, ".")+1:]+"/"+m.Name
			least := certs.None
			for role, methods := range leastRole {
				if slices.Contains(strings.Fields(methods), short) {
					least = role
				}
			}
			if least == certs.None {
				t.Errorf("%s has no rule", method)
				continue
			}
			for role := certs.ReadOnly; role <= certs.Node; role++ {
				code := call(t, address, must(certs.Load(dir, role)).Credentials(), method)
				if denied := code == codes.PermissionDenied; denied != (role < least) || code == codes.Unavailable {
					t.Errorf("%s as %v: %v, and it needs %v", method, role, code, least)
				}
			}
			for name, creds := range map[string]credentials.TransportCredentials{
				"plain TCP": insecure.NewCredentials(), "no certificate": credentials.NewTLS(withoutCertificate(dir)), "another authority": credentials.NewTLS(stranger),
			} {
				if code := call(t, address, creds, method); code != codes.Unavailable {
					t.Errorf("%s with %s: %v, want no connection", method, name, code)
				}
			}
		}
	}
}

func TestRolesHoldInsideTheBatchStream(t *testing.T) {
	t.Parallel()
	ctx, dir := deadline(t), issue(t)
	c, _ := secured(t, 3, dir)
	reader, writer := as(t, c, dir, certs.ReadOnly), as(t, c, dir, certs.ReadWrite)
	must(writer.Put(ctx, "k", []byte("1")))
	for _, err := range []error{
		second(reader.Put(ctx, "k", nil)), second(reader.Delete(ctx, "k")), second(reader.DeleteSpan(ctx, client.Span{})),
		second(reader.Increment(ctx, "k", 1)), second(reader.Import(ctx, []client.Version{{Key: "k"}})),
	} {
		wantError(t, err, client.ErrPermissionDenied, "read-write")
	}

	// A write cannot ride along with a call that is allowed.
	conn := must(grpc.NewClient(c.Addresses()[0], grpc.WithTransportCredentials(must(certs.Load(dir, certs.ReadOnly)).Credentials())))
	defer func() { check(conn.Close()) }()
	stream := must(kvpb.NewKVClient(conn).Batch(ctx))
	body := must((&kvpb.Request{Now: &kvpb.NowRequest{}, Put: &kvpb.PutRequest{Key: []byte("k")}}).MarshalVT())
	check(stream.Send(&kvpb.Frame{Ids: []uint64{1}, Bodies: [][]byte{body}}))
	frame := must(stream.Recv())
	for len(frame.Ids) == 0 {
		frame = must(stream.Recv())
	}
	var resp kvpb.Response
	check(resp.UnmarshalVT(frame.Bodies[0]))
	wantCode(t, resp.Error.Err(), kvpb.Error_INVALID, "exactly one")
	wantValue(t, reader, "k", "1")
}

func TestOnlyTheHealthPathsAreOpenOverHTTP(t *testing.T) {
	t.Parallel()
	dir := issue(t)
	c, _ := secured(t, 1, dir)
	for _, tc := range []struct {
		path   string
		config *tls.Config
		want   int
	}{
		{"/healthz", withoutCertificate(dir), http.StatusOK},
		{"/readyz", withoutCertificate(dir), http.StatusOK},
		{"/debug/pprof/", withoutCertificate(dir), http.StatusForbidden},
		{"/debug/pprof/heap", must(certs.Load(dir, certs.ReadWrite)).ClientConfig(), http.StatusForbidden},
		{"/debug/pprof/", must(certs.Load(dir, certs.Admin)).ClientConfig(), http.StatusOK},
	} {
		web := http.Client{Transport: &http.Transport{TLSClientConfig: tc.config, DisableKeepAlives: true}}
		resp, err := web.Get("https://" + c.Node(0).HTTPAddress() + tc.path)
		check(err)
		if check(resp.Body.Close()); resp.StatusCode != tc.want {
			t.Errorf("%s: %d, want %d", tc.path, resp.StatusCode, tc.want)
		}
	}
}

func TestCertificatesAndTheAuthorityChangeWithoutARestart(t *testing.T) {
	t.Parallel()
	ctx, old, fresh := deadline(t), issue(t), issue(t)
	c, nodeDir := secured(t, 1, old)

	// Halfway through, the files do not match, and the old ones stand.
	copyFiles(fresh, nodeDir, "node.key")
	must(as(t, c, old, certs.Admin).Put(ctx, "k", []byte("v")))

	copyFiles(fresh, nodeDir, "node.crt", "ca.crt")
	wantValue(t, as(t, c, fresh, certs.ReadOnly), "k", "v")
	revoked := withoutCertificate(fresh)
	revoked.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return new(must(tls.LoadX509KeyPair(filepath.Join(old, "admin.crt"), filepath.Join(old, "admin.key")))), nil
	}
	if code := call(t, c.Addresses()[0], credentials.NewTLS(revoked), kvpb.KV_Now_FullMethodName); code != codes.Unavailable {
		t.Errorf("a certificate of the old authority got %v", code)
	}
}

func TestANodeRefusesSettingsThatWouldNotBeSafeOrWork(t *testing.T) {
	t.Parallel()
	for words, cfg := range map[string]node.Config{
		"not a loopback":     {Listen: "0.0.0.0:0"},
		"trusted with every": {Listen: "127.0.0.1:0", HTTPListen: ":0"},
		"exclude each other": {Listen: "127.0.0.1:0", Certs: issue(t), Insecure: true},
		"kvnode certs":       {Listen: "127.0.0.1:0", Certs: issue(t), Advertise: "127.0.0.9:1"},
		"node.crt":           {Listen: "127.0.0.1:0", Certs: t.TempDir()},
		"--name":             {Listen: "127.0.0.1:0", Name: "a\nb"},
		"--max-offset":       {Listen: "127.0.0.1:0", MaxOffset: time.Hour},
		"HOST:PORT":          {Listen: "localhost"},
	} {
		cfg.Dir = t.TempDir()
		wantCode(t, second(node.New(cfg)), kvpb.Error_INVALID, words)
	}
}

func TestFaultsNeedTheirFlag(t *testing.T) {
	t.Parallel()
	kv := through(t, nodetest.Start(t, 1, func(_ int, cfg *node.Config) { cfg.AllowFaults = false }))
	ctx := deadline(t)
	wantError(t, kv.SetClockSkew(ctx, time.Hour), client.ErrPermissionDenied, "--allow-faults")
	wantError(t, kv.SetNetwork(ctx, true, 0), client.ErrPermissionDenied, "--allow-faults")
}
