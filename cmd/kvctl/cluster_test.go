package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
)

func TestOperatingACluster(t *testing.T) {
	sh := start(t, 3)
	nodes := sh.json("status")
	leader, name := nodes[0].text(t, "name"), nodes[2].text(t, "name")
	follower := sh.via(nodes[2].text(t, "address"))
	wantParts(t, sh.ok("init"), "already")
	wantParts(t, sh.ok("transfer", "k", leader), leader+" leads")
	wantParts(t, sh.ok("ranges"), "LEADER", leader, name)
	wantParts(t, sh.ok("clocks"), "OFFSET", name, "max offset")
	sh.json("clocks")[0].wantFields(t, "id name offset_ms error_ms fresh")

	wrote := sh.json("put", "k", "v")[0]
	sh.json("rotate-token-key")[0].wantFields(t, "key_id")
	stale := []string{"get", "k", "--max-staleness", "1h", "--token", wrote.text(t, "token")}
	nodetest.Eventually(t, "the follower serves", func() bool { return follower.json(stale...)[0]["role"] == "follower" })
	stdout, story := follower.exits(0, "get", "k", "--explain")
	if wantParts(t, story, "uncertainty interval (", leader+" (leader)"); stdout != "v" {
		t.Errorf("with --explain, standard output is %q", stdout)
	}

	follower.ok("debug", "network", "--isolate")
	follower.prints("v", "get", "k", "--at", wrote.text(t, "ts"), "--local-only")
	follower.fails(5, "get", "k", "--local-only")
	follower.ok("debug", "network")
	follower.prints("v", "get", "k", "--strict")

	follower.ok("debug", "clock", "--skew", "-1h")
	var reason string
	nodetest.Eventually(t, "the node leaves service", func() bool {
		return slices.ContainsFunc(follower.json("status"), func(n object) bool {
			reason, _ = n["reason"].(string)
			return n["name"] == name && n["state"] == "clock-violation"
		})
	})
	wantParts(t, follower.ok("status"), "REASON", strings.Fields(reason)[0])
}

func TestDecommission(t *testing.T) {
	sh := start(t, 2)
	sh.ok("put", "k", "v")
	stdout, progress := sh.exits(0, "decommission", "n2")
	wantParts(t, stdout, "node 2 has left")
	if progress != "" { // it may be done before it is first asked
		wantParts(t, progress, "replicas left to move")
	}
	sh.json("decommission", "2")[0].wantFields(t, "id")
	sh.fails(4, "decommission", "n1")
	sh.fails(2, "decommission", "n7")
	sh.prints("v", "get", "k")
}
