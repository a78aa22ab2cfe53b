package placement

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-kv/tidemark/internal/replica"
)

const want3 = 3

// parse reads nodes 1 and on, of which 1 leads. Each is its standing (Serving, Away,
// Dead or Leaving), then its replica: Voter or Learner, in lower case if it lags.
func parse(text string) (followers []replica.Follower, nodes Nodes) {
	nodes = Nodes{}
	for i, word := range strings.Fields(text) {
		node := uint64(i + 1)
		nodes[node] = Standing(strings.IndexByte("ASDL", word[0]))
		if role := word[1:]; role != "" && node != 1 {
			followers = append(followers, replica.Follower{Node: node, Voter: strings.EqualFold(role, "v"), CaughtUp: role == strings.ToUpper(role)})
		}
	}
	return followers, nodes
}

func (s Step) String() string {
	switch {
	case s.Node == 0:
		return "wait"
	case s.HandOver:
		return fmt.Sprint("hand over ", s.Node)
	}
	return fmt.Sprint(map[replica.Change]string{replica.AddLearner: "add ", replica.Promote: "promote ", replica.Remove: "remove "}[s.Change], s.Node)
}

func TestNext(t *testing.T) {
	for cluster, want := range map[string]string{
		"SV":          "wait",
		"SV S S":      "add 2",
		"SV Sl S":     "add 3",
		"SV SV Sl S":  "wait",
		"SV Sl SL":    "promote 3",
		"SV SV Al S":  "add 4",
		"SV SV Al SV": "remove 3",
		"SV SV SV S":  "wait",
		"SV SV Av S":  "wait",
		"SV SV Dv":    "wait",
		"SV SV Dv S":  "add 4",
		"SV SV Dv Sl": "wait",
		"SV SV Dv SV": "remove 3",
		"SV SV SV SV": "remove 2",
		"SV SV Av SV": "remove 3",
		"SV SV LV":    "remove 3",
		"SV SV LV A":  "wait",
		"SV Av LV":    "wait",
		"LV SV SV S":  "add 4",
		"LV SV SV SV": "hand over 2",
		"LV LV":       "wait",
	} {
		followers, nodes := parse(cluster)
		if got := Next(Range{Leader: 1, Followers: followers, Want: want3}, nodes).String(); got != want {
			t.Errorf("%s: %s, want %s", cluster, got, want)
		}
	}
}

func TestStepsKeepAQuorumAndComeToRest(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	for range 3000 {
		nodes, leader := Nodes{1: []Standing{Serving, Leaving}[random.IntN(2)]}, uint64(1)
		replicas := []replica.Follower{{Node: 1, Voter: true, CaughtUp: true}}
		for node, last := uint64(2), 1+random.Uint64N(6); node <= last; node++ {
			if nodes[node] = Standing(random.IntN(4)); node <= want3 {
				replicas = append(replicas, replica.Follower{Node: node, Voter: true, CaughtUp: nodes[node] == Serving || nodes[node] == Leaving})
			}
		}
		quorum := func() bool {
			return count(replicas, func(r replica.Follower) bool { return r.Voter && r.CaughtUp }) > count(replicas, func(r replica.Follower) bool { return r.Voter })/2
		}
		if !quorum() {
			continue
		}
		var steps []Step
		for {
			step := Next(Range{Leader: leader, Followers: slices.DeleteFunc(slices.Clone(replicas), func(r replica.Follower) bool { return r.Node == leader }), Want: want3}, nodes)
			if step.Node == 0 {
				break
			}
			switch i := slices.IndexFunc(replicas, func(r replica.Follower) bool { return r.Node == step.Node }); {
			case step.HandOver:
				leader = step.Node
			case step.Change == replica.AddLearner:
				replicas = append(replicas, replica.Follower{Node: step.Node, CaughtUp: true})
			case step.Change == replica.Promote:
				replicas[i].Voter = true
			default:
				replicas = slices.Delete(replicas, i, i+1)
			}
			if steps = append(steps, step); !quorum() || len(steps) > 12 {
				t.Fatalf("%v: the steps %v led to %v", nodes, steps, replicas)
			}
		}
		serving := 0
		for _, standing := range nodes {
			if standing == Serving {
				serving++
			}
		}
		if kept := count(replicas, func(r replica.Follower) bool { return r.Voter && nodes.stays(r.Node) }); serving >= want3 && (kept != want3 || len(replicas) != want3) {
			t.Fatalf("%v: the steps %v ended with %v", nodes, steps, replicas)
		}
	}
}
