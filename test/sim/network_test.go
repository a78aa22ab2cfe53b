package sim

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
	"testing"
	"time"
)

// The simulation would pass just as well if its faults did nothing, hence these tests.

var left, right = netip.MustParseAddr("127.0.1.1"), netip.MustParseAddr("127.0.1.2")

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func connected(t *testing.T) (n *Network, rightHost *Host, l, r net.Conn) {
	n = NewNetwork(1)
	rightHost = n.Host(right)
	listener := must(rightHost.Listen("127.0.1.2:1"))
	l = must(n.Host(left).Dial(t.Context(), "127.0.1.2:1"))
	return n, rightHost, l, must(listener.Accept())
}

// wantRead reads for a second, or until the stream ends.
func wantRead(t *testing.T, c net.Conn, want string, wantErr error) {
	t.Helper()
	if err := c.SetDeadline(time.Now().Add(time.Second)); err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(c); string(got) != want || !errors.Is(err, wantErr) {
		t.Fatalf("read %q, %v; want %q, %v", got, err, want, wantErr)
	}
}

func TestACutHoldsOneDirectionAndKeepsItsOrder(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		n, _, l, r := connected(t)
		n.Change(left, right, func(l *Link) { l.Cut, l.Delay = true, 500*time.Millisecond })
		for _, b := range []byte("in order") {
			must(l.Write([]byte{b}))
		}
		must(r.Write([]byte("back")))
		wantRead(t, r, "", os.ErrDeadlineExceeded)
		wantRead(t, l, "back", os.ErrDeadlineExceeded)
		n.Change(left, right, func(l *Link) { l.Cut = false })
		must(0, l.Close())
		wantRead(t, r, "in order", nil)
	})
}

func TestAResetLosesWhatIsInFlight(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		n, _, l, r := connected(t)
		must(l.Write([]byte("lost")))
		n.Reset(left)
		wantRead(t, r, "", syscall.ECONNRESET)
		wantRead(t, l, "", syscall.ECONNRESET)
	})
}

func TestAPowerCutIsSilentUntilTheMachineIsBack(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		n, host, l, r := connected(t)
		host.Unplug(true)
		must(r.Write([]byte("from the grave")))
		wantRead(t, l, "", os.ErrDeadlineExceeded)
		n.Host(right)
		wantRead(t, l, "", syscall.ECONNRESET)
	})
}

func TestSlowLinksAndPausesHoldAStreamBack(t *testing.T) {
	for link, want := range map[Link]time.Duration{{}: 0, {Latency: time.Second}: time.Second, {Loss: 1}: resendTime, {Bursty: true}: burstPeriod / 2} {
		inBubble(t, func(t *testing.T) {
			n, _, l, r := connected(t)
			n.Change(left, right, func(l *Link) { *l = link })
			time.Sleep(time.Until(time.Now().Truncate(burstPeriod).Add(burstPeriod * 3 / 2)))
			sent := time.Now()
			must(l.Write([]byte("x")))
			must(r.Read(make([]byte, 1)))
			if took := time.Since(sent).Truncate(time.Millisecond); took != want {
				t.Errorf("over %+v it took %v, want %v", link, took, want)
			}
			n.SetPaused(right, true)
			must(l.Write([]byte("y")))
			wantRead(t, r, "", os.ErrDeadlineExceeded)
			n.SetPaused(right, false)
			wantRead(t, r, "y", os.ErrDeadlineExceeded)
		})
	}
}

func TestPacketsAreLostAndDuplicated(t *testing.T) {
	for link, want := range map[Link]int{{}: 1, {Cut: true}: 0, {Loss: 1}: 0, {Duplication: 1}: 2} {
		inBubble(t, func(t *testing.T) {
			n := NewNetwork(1)
			n.Change(left, right, func(l *Link) { *l = link })
			l, r := must(n.Host(left).ListenPacket("127.0.1.1:1")), must(n.Host(right).ListenPacket("127.0.1.2:1"))
			must(l.WriteTo([]byte("ping"), r.LocalAddr()))
			time.Sleep(time.Second)
			if got := len(r.(*packetSocket).arrived); got != want {
				t.Errorf("over %+v came %d packets, want %d", link, got, want)
			}
		})
	}
}
