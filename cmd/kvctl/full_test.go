package main

import (
	"strings"
	"testing"

	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
)

func TestAFullDiskShowsInStatusAndRefusesAPutWithAdvice(t *testing.T) {
	c, quotas := nodetest.StartWithQuotas(t, 64<<20)
	sh := shell{t: t, endpoints: c.Addresses()[0]}
	sh.ok("put", "k", "v")
	quotas[0].Leave(8 << 20)
	nodetest.Eventually(t, "status shows it", func() bool { return strings.Contains(sh.ok("status"), "the disk is full") })
	if node := sh.json("status")[0]; node["disk_full"] != true {
		t.Errorf("the status is %v", node)
	}
	wantParts(t, sh.fails(5, "put", "k", "new"), "no space", "wrote nothing", "kvctl gc")
	_, stderr := sh.exits(5, "incr", "count", "-w", "json")
	wantParts(t, stderr, `"code":"no_space"`)
	sh.prints("v", "get", "k")
	sh.ok("del", "k")
	sh.ok("gc", "--before", "now", "--yes")
}
