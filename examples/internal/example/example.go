// Package example connects the examples to a cluster.
package example

import (
	"context"
	"errors"
	"flag"
	"log"
	"strings"
	"time"

	"github.com/tidemark-kv/tidemark/client"
)

// Main calls run with a client of the nodes on the command line, and exits 1 if it fails.
func Main(run func(context.Context, *client.Client) error) {
	endpoints := flag.String("e", "127.0.0.1:7420", "the nodes, nearest first, with commas")
	flag.Parse()
	c, err := client.New(client.Config{Endpoints: strings.Split(*endpoints, ",")})
	if err == nil {
		ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
		err = errors.Join(run(ctx, c), c.Close())
		cancel()
	}
	if err != nil {
		log.Fatal(err)
	}
}
