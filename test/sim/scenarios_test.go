package sim

import (
	"context"
	"iter"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
)

// These pin down moments that the seeds meet only now and then.

func threeNodes(t *testing.T) *Cluster {
	c := NewCluster(t, 1)
	for range 3 {
		c.Add()
	}
	c.AwaitFormed()
	return c
}

func through(c *Cluster, nodes ...int) *client.Client {
	cfg := client.Config{OnlyEndpoints: true}
	for _, i := range nodes {
		cfg.Endpoints = append(cfg.Endpoints, c.Addresses()[i])
	}
	kv, _ := c.Client(cfg)
	return kv
}

func aMinute(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func TestANodeThatHasJustWokenTakesNoSnapshotOfThePast(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		c, ctx := threeNodes(t), aMinute(t)
		leader, sleeper := through(c, 0), through(c, 2)
		must(leader.Transfer(ctx, "k", "n1"))
		// The node notices within 25 ms, so it wakes at several points of that.
		for phase := range 5 {
			resume := c.Pause(2, true)
			time.Sleep(2*maxOffset + time.Duration(phase)*5*time.Millisecond)
			write := must(leader.Put(ctx, "k", nil))
			time.AfterFunc(10*time.Millisecond, resume)
			if got := must(sleeper.GetMany(ctx, []string{"k"}, alone()))["k"]; got.Timestamp != write.Timestamp {
				t.Fatalf("got %+v after a write at %v", got, write.Timestamp)
			}
			time.Sleep(time.Second)
		}
	})
}

func TestAWatchOutlastsANodeWhoseClockIsBehindIt(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		c, ctx := threeNodes(t), aMinute(t)
		writer := through(c, 1)
		next, stop := iter.Pull2(through(c, 0, 2, 1).Watch(ctx, client.Key("k"), client.From(1)))
		defer stop()
		wantEvent := func() {
			write := must(writer.Put(ctx, "k", nil))
			if e, err, _ := next(); err != nil || e.Timestamp != write.Timestamp {
				t.Fatalf("got %+v, %v after a write at %v", e, err, write.Timestamp)
			}
		}
		// Cut off, the third node cannot learn that it is slow, and stays in service.
		slow := c.Machines[2]
		for _, m := range c.Machines[:2] {
			c.Network.Change(m.IP, slow.IP, func(l *Link) { l.Cut = true })
		}
		slow.Clock.SetDrift(Drift{-0.9, -0.9})
		time.Sleep(4 * maxOffset)
		wantEvent()
		c.Restart(0)
		wantEvent()
	})
}

func TestANewcomerDoesNotBlameItsClockForOneMembersBadOne(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		c, ctx := threeNodes(t), aMinute(t)
		// With no member to let it in, it goes on comparing clocks.
		c.Stop(0)
		c.Machines[2].Clock.SetOffset(time.Hour)
		time.Sleep(time.Second)
		newcomer := through(c, c.Add())
		for range 30 {
			time.Sleep(500 * time.Millisecond)
			if own := must(newcomer.Status(ctx)).Nodes[0]; own.State != hlc.Starting.String() {
				t.Fatalf("got {%v}, want it to be starting", own)
			}
		}
	})
}

func TestASilentConnectionDoesNotKeepANodeFromStopping(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		c := threeNodes(t)
		silent := must(c.Network.Host(left.Prev()).Dial(t.Context(), c.Addresses()[0]))
		must(silent.Read(make([]byte, 1))) // the node has begun its side of the handshake
		began := time.Now()
		if c.Stop(0); time.Since(began) > 10*time.Second {
			t.Errorf("it took %v to stop", time.Since(began))
		}
	})
}
