// Package certs makes and loads the certificates for mutual TLS. A directory holds
//
//	ca.crt                the authorities to trust; there may be several
//	ca.key                only where certificates are made
//	ROLE.crt, ROLE.key    for any of node, admin, read-write and read-only
//
// A certificate's role is its subject's organizational unit. The files are read
// again for each new connection, so replacing them needs no restart.
package certs

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"google.golang.org/grpc/credentials"
)

// Role is what a certificate allows. Each includes those before it.
type Role int

const (
	// None is the role of a caller with no certificate, or no known role in it.
	None Role = iota
	ReadOnly
	ReadWrite
	Admin
	Node
)

var roleNames = []string{"none", "read-only", "read-write", "admin", "node"}

func (r Role) String() string { return roleNames[r] }

// ParseRole returns the role with a name, or None.
func ParseRole(name string) Role { return Role(max(0, slices.Index(roleNames, name))) }

// RoleOf returns the role of a connection's other end.
func RoleOf(state *tls.ConnectionState) Role {
	if state == nil || len(state.VerifiedChains) == 0 {
		return None
	}
	return roleIn(state.VerifiedChains[0][0])
}

func roleIn(cert *x509.Certificate) Role {
	if units := cert.Subject.OrganizationalUnit; len(units) == 1 {
		return ParseRole(units[0])
	}
	return None
}

const caName = "ca"

func certPath(dir, name string) string { return filepath.Join(dir, name+".crt") }
func keyPath(dir, name string) string  { return filepath.Join(dir, name+".key") }

// readPEM drops the byte order mark of some editors, which would hide the first block.
func readPEM(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	return bytes.ReplaceAll(data, []byte("\ufeff"), nil), err
}

func loadPair(dir, name string) (tls.Certificate, error) {
	cert, certErr := readPEM(certPath(dir, name))
	key, keyErr := readPEM(keyPath(dir, name))
	if err := cmp.Or(certErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(cert, key)
}

// Identity is one role's certificate in a directory.
type Identity struct {
	dir  string
	role Role
	last atomic.Pointer[tls.Config] // from the last time that the files were whole
}

// Load checks that a directory holds a valid certificate for a role. With None
// it takes the first that is there of admin, read-write, read-only and node.
func Load(dir string, role Role) (*Identity, error) {
	if role == None {
		choices := []Role{Admin, ReadWrite, ReadOnly, Node}
		i := slices.IndexFunc(choices, func(r Role) bool {
			_, err := os.Stat(certPath(dir, r.String()))
			return !errors.Is(err, os.ErrNotExist)
		})
		if i < 0 {
			return nil, fmt.Errorf("%s holds no certificate: `kvnode certs` makes them", dir)
		}
		role = choices[i]
	}
	id := &Identity{dir: dir, role: role}
	if err := id.reload(); err != nil {
		return nil, err
	}
	return id, nil
}

func (id *Identity) reload() error {
	path := certPath(id.dir, id.role.String())
	pair, err := loadPair(id.dir, id.role.String())
	if err != nil {
		return fmt.Errorf("loading %s and its key: %w", path, err)
	}
	authorities, err := readPEM(certPath(id.dir, caName))
	if err != nil {
		return err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(authorities) {
		return fmt.Errorf("%s holds no PEM certificate", certPath(id.dir, caName))
	}
	if role := roleIn(pair.Leaf); role != id.role {
		return fmt.Errorf("%s has the role %v, not %v", path, role, id.role)
	}
	if _, err := pair.Leaf.Verify(x509.VerifyOptions{Roots: pool, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}); err != nil {
		return fmt.Errorf("checking %s against %s: %w", path, certPath(id.dir, caName), err)
	}
	id.last.Store(&tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{pair}, RootCAs: pool, ClientCAs: pool})
	return nil
}

// config returns a copy of the current files. While they are being replaced, and
// so may not match, the last good ones stand.
func (id *Identity) config() *tls.Config {
	if err := id.reload(); err != nil {
		slog.Warn("keeping the last good certificate", "error", err)
	}
	return id.last.Load().Clone()
}

// Covers checks that others will accept the certificate for a host.
func (id *Identity) Covers(host string) error {
	return id.last.Load().Certificates[0].Leaf.VerifyHostname(host)
}

// ClientConfig returns the settings for one connection to a node.
func (id *Identity) ClientConfig() *tls.Config {
	config := id.config()
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if role := RoleOf(&state); role != Node {
			return fmt.Errorf("the server's certificate has the role %v, not node", role)
		}
		return nil
	}
	return config
}

// ServerConfig returns a listener's settings.
func (id *Identity) ServerConfig(clients tls.ClientAuthType) *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS13, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		config := id.config()
		// A resumed session would skip the check against the current authorities.
		config.ClientAuth, config.SessionTicketsDisabled = clients, true
		return config, nil
	}}
}

// Credentials returns gRPC's settings, for either end of a connection.
func (id *Identity) Credentials() credentials.TransportCredentials {
	return reloading{credentials.NewTLS(id.ServerConfig(tls.RequireAndVerifyClientCert)), id}
}

// reloading exists because a client's tls.Config has no hook for its authorities.
type reloading struct {
	credentials.TransportCredentials
	id *Identity
}

func (r reloading) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return credentials.NewTLS(r.id.ClientConfig()).ClientHandshake(ctx, authority, conn)
}

func (r reloading) Clone() credentials.TransportCredentials { return r }
