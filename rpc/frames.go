package rpc

import (
	"context"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

const (
	// pulse is the longest that a node leaves a stream without a frame.
	pulse = 250 * time.Millisecond
	// queueBytes bounds what waits to be sent on one stream.
	queueBytes = 4 << 20
)

// FrameStream is either end of a batch stream. Send must not keep the frame's bodies.
type FrameStream interface {
	Send(*kvpb.Frame) error
	Recv() (*kvpb.Frame, error)
	Context() context.Context
}

// Stamps put a clock on frames. An error from either function ends the stream,
// so a frame whose clock is refused is never looked at. Each may be nil.
type Stamps struct {
	Send    func() (hlc.Timestamp, error)
	Receive func(hlc.Timestamp) error
}

// PeerStamps returns the stamps of a stream between nodes.
func PeerStamps(clock *hlc.Clock) Stamps {
	return Stamps{Send: clock.Now, Receive: func(t hlc.Timestamp) error {
		_, err := clock.Update(t)
		return err
	}}
}

// item is a call or its answer. The zero item asks only that a frame be sent.
type item struct {
	id   uint64
	body *[]byte // from buffers
}

// sendFrames empties the outbox into the stream until either fails.
func sendFrames(ctx context.Context, stream FrameStream, out *Outbox[item], stamps Stamps) (err error) {
	var batch []item
	for {
		if batch, err = out.Take(ctx, batch); err != nil {
			return err
		}
		frame := &kvpb.Frame{Ids: make([]uint64, 0, len(batch)), Bodies: make([][]byte, 0, len(batch))}
		for _, it := range batch {
			if it.body != nil {
				frame.Ids, frame.Bodies = append(frame.Ids, it.id), append(frame.Bodies, *it.body)
			}
		}
		// Read after the batch was taken, so it is above every timestamp in it.
		if stamps.Send != nil {
			now, err := stamps.Send()
			if err != nil {
				return err
			}
			frame.Clock = uint64(now)
		}
		if err := stream.Send(frame); err != nil {
			return err
		}
		for _, it := range batch {
			if it.body != nil {
				buffers.Put(it.body)
			}
		}
	}
}

func receiveFrame(stream FrameStream, stamps Stamps) (*kvpb.Frame, error) {
	frame, err := stream.Recv()
	if err != nil {
		return nil, err
	}
	if len(frame.Ids) != len(frame.Bodies) {
		return nil, kvpb.Invalid("a frame has %d IDs but %d bodies", len(frame.Ids), len(frame.Bodies))
	}
	if stamps.Receive != nil {
		err = stamps.Receive(hlc.Timestamp(frame.Clock))
	}
	return frame, err
}
