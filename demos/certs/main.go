// Certs issues the Compose cluster's certificates for the hosts that it is given,
// as `kvnode certs` does, and gives nodes and clients a volume each with only
// their own keys. It is a program because the image has no shell to copy files.
package main

import (
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/tidemark-kv/tidemark/rpc/certs"
)

const (
	authorityDir = "/authority"
	lifetime     = 2 * 365 * 24 * time.Hour
)

func main() {
	log.SetFlags(0)
	if _, err := certs.Issue(authorityDir, os.Args[1:], lifetime); err != nil {
		log.Fatal(err)
	}
	share("/certs", certs.Node)
	share("/clients", certs.Admin, certs.ReadWrite, certs.ReadOnly)
	log.Print("issued the node and client certificates")
}

func share(dir string, roles ...certs.Role) {
	names := []string{"ca.crt"}
	for _, role := range roles {
		names = append(names, role.String()+".crt", role.String()+".key")
	}
	for _, name := range names {
		data, err := os.ReadFile(filepath.Join(authorityDir, name))
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), data, 0o600)
		}
		if err != nil {
			log.Fatal(err)
		}
	}
}
