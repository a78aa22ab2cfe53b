package main

import (
	"github.com/spf13/pflag"
	"google.golang.org/grpc/credentials"

	"github.com/tidemark-kv/tidemark/rpc/certs"
)

// certFlags choose the certificate to connect with.
type certFlags struct{ dir, role string }

func (c *certFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&c.dir, "certs", "", "connect with mutual TLS, using ca.crt and a certificate in `DIR`")
	flags.StringVar(&c.role, "role", "", "use this `ROLE`'s certificate (default: the first there of admin, read-write, read-only and node)")
}

// load returns nil for plain TCP.
func (c *certFlags) load() (credentials.TransportCredentials, error) {
	role := certs.ParseRole(c.role)
	switch {
	case c.role != "" && role == certs.None:
		return nil, usage("--role is %q, but must be admin, read-write, read-only or node", c.role)
	case c.role != "" && c.dir == "":
		return nil, usage("--role needs --certs")
	case c.dir == "":
		return nil, nil
	}
	identity, err := certs.Load(c.dir, role)
	if err != nil {
		return nil, usage("--certs: %v", err)
	}
	return identity.Credentials(), nil
}
