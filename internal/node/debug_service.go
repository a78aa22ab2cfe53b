package node

import (
	"context"
	"time"

	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

const (
	maxSkew  = 100 * 365 * 24 * time.Hour
	maxDelay = 10 * time.Second
)

type debugService struct {
	kvpb.UnsafeDebugServer
	n *Node
}

func (s debugService) allowed() error {
	if !s.n.cfg.AllowFaults {
		return kvpb.Errorf(kvpb.Error_PERMISSION_DENIED, "%s was not started with --allow-faults", s.n.Address())
	}
	return nil
}

func (s debugService) SetClockSkew(_ context.Context, req *kvpb.SetClockSkewRequest) (*kvpb.DebugResponse, error) {
	if err := s.allowed(); err != nil {
		return nil, err
	}
	if limit := maxSkew.Milliseconds(); req.SkewMs < -limit || req.SkewMs > limit {
		return nil, kvpb.Invalid("the skew is %d ms; the limit is 100 years", req.SkewMs)
	}
	skew := time.Duration(req.SkewMs) * time.Millisecond
	s.n.cfg.Logger.Warn("setting the clock's skew, as asked", "skew", skew)
	s.n.source.SetSkew(skew)
	return &kvpb.DebugResponse{}, nil
}

func (s debugService) SetNetwork(_ context.Context, req *kvpb.SetNetworkRequest) (*kvpb.DebugResponse, error) {
	if err := s.allowed(); err != nil {
		return nil, err
	}
	delay := time.Duration(req.DelayMs) * time.Millisecond
	if delay > maxDelay {
		return nil, kvpb.Invalid("the delay is %v; the limit is %v", delay, maxDelay)
	}
	s.n.cfg.Logger.Warn("disturbing the network, as asked", "isolate", req.Isolate, "delay", delay)
	s.n.faults.Set(req.Isolate, delay)
	return &kvpb.DebugResponse{}, nil
}
