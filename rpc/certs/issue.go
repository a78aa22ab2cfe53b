package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

const (
	caLifetime = 10 * 365 * 24 * time.Hour
	// backdating lets a machine whose clock is slow accept a new certificate.
	backdating = 24 * time.Hour
)

var hostName = regexp.MustCompile(`^(\*\.)?[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$`)

// ErrBadHost marks a host that a certificate cannot name.
var ErrBadHost = errors.New("not a host name or an IP address (give it without a port)")

// Issue writes a new certificate and key for each role into a directory, signed
// by the authority there, which it makes if there is none. The node's is valid
// for the hosts and for loopback. It reports whether it made the authority.
func Issue(dir string, hosts []string, lifetime time.Duration) (newCA bool, err error) {
	node := template(Node.String(), lifetime)
	for _, host := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(hosts, []string{"localhost", "127.0.0.1", "::1"})))) {
		if ip := net.ParseIP(host); ip != nil {
			node.IPAddresses = append(node.IPAddresses, ip)
		} else if hostName.MatchString(host) {
			node.DNSNames = append(node.DNSNames, host)
		} else {
			return false, fmt.Errorf("%q is %w", host, ErrBadHost)
		}
	}
	ca, newCA, err := authority(dir)
	if err != nil {
		return false, err
	}
	for role := ReadOnly; role <= Node; role++ {
		cert := template(role.String(), lifetime)
		if role == Node { // no other may pose as a server
			cert = node
			cert.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
		}
		cert.ExtKeyUsage = append(cert.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
		if err := write(dir, role.String(), cert, &ca); err != nil {
			return newCA, err
		}
	}
	return newCA, nil
}

func template(name string, lifetime time.Duration) *x509.Certificate {
	now := time.Now()
	return &x509.Certificate{
		Subject:   pkix.Name{CommonName: "Tidemark " + name, OrganizationalUnit: []string{name}},
		NotBefore: now.Add(-backdating), NotAfter: now.Add(lifetime),
		KeyUsage: x509.KeyUsageDigitalSignature, BasicConstraintsValid: true,
	}
}

// authority loads a directory's authority, after making it if neither of its
// files is there. Replacing one would lock out every certificate in use.
func authority(dir string) (ca tls.Certificate, made bool, err error) {
	_, certErr := os.Stat(certPath(dir, caName))
	_, keyErr := os.Stat(keyPath(dir, caName))
	if made = errors.Is(certErr, os.ErrNotExist) && errors.Is(keyErr, os.ErrNotExist); made {
		cert := template(caName, caLifetime)
		cert.IsCA, cert.MaxPathLenZero, cert.KeyUsage = true, true, x509.KeyUsageCertSign
		if err := errors.Join(os.MkdirAll(dir, 0o700), write(dir, caName, cert, nil)); err != nil {
			return ca, false, err
		}
	}
	if ca, err = loadPair(dir, caName); err != nil {
		err = fmt.Errorf("the authority in %s cannot sign: %w", dir, err)
	}
	return ca, made, err
}

// write makes a key and its certificate, signed by ca or, if that is nil, by itself.
func write(dir, name string, cert *x509.Certificate, ca *tls.Certificate) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	if ca == nil {
		ca = &tls.Certificate{Leaf: cert, PrivateKey: key}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, cert, ca.Leaf, key.Public(), ca.PrivateKey)
	if err != nil {
		return err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	if err := replace(keyPath(dir, name), 0o600, &pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}); err != nil {
		return err
	}
	return replace(certPath(dir, name), 0o644, &pem.Block{Type: "CERTIFICATE", Bytes: certDER})
}

// replace swaps a file in whole. The new one is private until it has its mode.
func replace(path string, mode os.FileMode, block *pem.Block) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	if err = errors.Join(pem.Encode(file, block), file.Chmod(mode), file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}
