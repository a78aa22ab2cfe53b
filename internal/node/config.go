package node

import (
	"cmp"
	"fmt"
	"log/slog"
	"net"
	"os"
	"regexp"
	"strconv"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/network"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

const (
	// DefaultCacheBytes is the size of the caches.
	DefaultCacheBytes = 128 << 20
	// DefaultReplaceAfter outlasts a reboot, which should not cost a copy of the data.
	DefaultReplaceAfter = 5 * time.Minute
	// DefaultRangeBytes keeps a range quick to copy. Smaller ones spread load sooner,
	// and make more transactions cross ranges.
	DefaultRangeBytes = 256 << 20
	// DefaultSnapshotRate is about half of a gigabit link.
	DefaultSnapshotRate = 64 << 20
	defaultLogBytes     = 256 << 20
	// minMaxOffset leaves room for a round trip and a busy scheduler. A crashed node
	// waits out the max offset before it serves, hence the upper limit.
	minMaxOffset, maxMaxOffset = 10 * time.Millisecond, 30 * time.Second
)

// Config describes a node. Dir and Listen are required.
type Config struct {
	Dir  string
	Name string
	// Listen is gRPC's HOST:PORT. Gossip and HTTP default to the next two ports,
	// or to free ones if the port is 0.
	Listen, GossipListen, HTTPListen string
	// Advertise is where others reach Listen.
	Advertise string
	Join      []string
	// MaxOffset is 0 for the cluster's.
	MaxOffset time.Duration
	// ReplaceAfter is how long a node may be away before its replicas go elsewhere.
	ReplaceAfter time.Duration
	// ExitOnViolation stops the node when its clock is out of bounds.
	ExitOnViolation bool
	// Certs is the directory of certificates, if there are any.
	Certs string
	// Insecure allows addresses other than loopback without them.
	Insecure   bool
	CacheBytes int64
	LogBytes   int64
	// ReserveBytes is the free space below which the disk counts as full.
	ReserveBytes int64
	// RangeBytes is the size at which a range that this node leads is split.
	RangeBytes int64
	// SnapshotRate is the most bytes per second that it sends as copies of ranges.
	SnapshotRate int64
	ClockSkew    time.Duration
	AllowFaults  bool
	Version      string

	// These default to the machine's.
	FS      vfs.FS
	Network network.Network
	Source  hlc.Source
	Logger  *slog.Logger
}

// Names appear in logs and tables, and must not be mistaken for IDs.
var validName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9._-]{0,62}$`)

// complete fills in the defaults. Its error is INVALID.
func (c *Config) complete() error {
	c.FS, c.Source, c.Logger = cmp.Or(c.FS, vfs.Default), cmp.Or(c.Source, hlc.System()), cmp.Or(c.Logger, slog.Default())
	c.CacheBytes, c.LogBytes = cmp.Or(c.CacheBytes, DefaultCacheBytes), cmp.Or(c.LogBytes, defaultLogBytes)
	c.RangeBytes, c.SnapshotRate = cmp.Or(c.RangeBytes, DefaultRangeBytes), cmp.Or(c.SnapshotRate, DefaultSnapshotRate)
	c.ReplaceAfter, c.Network = cmp.Or(c.ReplaceAfter, DefaultReplaceAfter), cmp.Or(c.Network, network.System())
	switch {
	case c.Dir == "":
		return kvpb.Invalid("--data is empty")
	case c.Certs != "" && c.Insecure:
		return kvpb.Invalid("--certs and --insecure exclude each other")
	case c.Name != "" && !validName.MatchString(c.Name):
		return kvpb.Invalid("--name %q must be a letter and then at most 62 letters, digits, dots, dashes or underscores", c.Name)
	case c.MaxOffset != 0 && (c.MaxOffset < minMaxOffset || c.MaxOffset > maxMaxOffset):
		return kvpb.Invalid("--max-offset is %v, but must be from %v to %v", c.MaxOffset, minMaxOffset, maxMaxOffset)
	}
	for i, address := range []*string{&c.Listen, &c.GossipListen, &c.HTTPListen} {
		byDefault, err := ShiftPort(c.Listen, i)
		if err != nil {
			return err
		}
		*address = cmp.Or(*address, byDefault)
		resolved, err := net.ResolveTCPAddr("tcp", *address)
		if err != nil {
			return kvpb.Invalid("cannot listen on %q: %v", *address, err)
		}
		if !resolved.IP.IsLoopback() && !c.Insecure && c.Certs == "" {
			return kvpb.Invalid("%s is not a loopback address, and anyone who can connect to it would be trusted with everything: pass --certs, or --insecure to accept that", *address)
		}
	}
	return nil
}

// ShiftPort adds to an address's port, unless that is 0.
func ShiftPort(address string, by int) (string, error) {
	host, text, err := net.SplitHostPort(address)
	port, portErr := strconv.ParseUint(text, 10, 16)
	if err != nil || portErr != nil {
		return "", kvpb.Invalid("address %q is not HOST:PORT", address)
	}
	if port != 0 {
		port += uint64(by)
	}
	return net.JoinHostPort(host, fmt.Sprint(port)), nil
}

// advertised returns where others reach gRPC, which is bound to bound, and gossip.
// Gossip keeps its distance from the gRPC port, as under a mapping of ports.
func (c *Config) advertised(bound *net.TCPAddr) (grpc, gossip string, err error) {
	if grpc = c.Advertise; grpc == "" {
		host, _, _ := net.SplitHostPort(c.Listen) // checked by complete
		if bound.IP.IsUnspecified() {
			if host, err = os.Hostname(); err != nil {
				return "", "", err
			}
		}
		grpc = net.JoinHostPort(host, fmt.Sprint(bound.Port))
	}
	host, port, err := net.SplitHostPort(grpc)
	if err != nil || host == "" || port == "0" || net.ParseIP(host).IsUnspecified() {
		return "", "", kvpb.Invalid("--advertise %q is not a HOST:PORT that others can connect to", grpc)
	}
	listen, err := net.ResolveTCPAddr("tcp", c.GossipListen)
	if err != nil || listen.Port == 0 {
		return grpc, net.JoinHostPort(host, "0"), err
	}
	gossip, err = ShiftPort(grpc, listen.Port-bound.Port)
	return grpc, gossip, err
}
