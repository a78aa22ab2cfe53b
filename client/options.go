package client

import (
	"math"
	"math/bits"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
)

// Option adjusts one call. A call fails with [ErrInvalid] if it is given an
// option that does not apply to it, or one with a zero or negative argument.
type Option struct {
	kind    kinds
	number  uint64
	text    string
	session *Session
	info    *ReadInfo
}

type (
	// ReadOption is an option of Get, Scan, Count or History.
	ReadOption = Option
	// WriteOption is an option of Put, Delete, DeleteSpan, Increment or Import.
	WriteOption = Option
)

// kinds is a set of options.
type kinds uint32

const (
	optAt kinds = 1 << iota
	optStrict
	optSession
	optMaxStaleness
	optLocalOnly
	optLimit
	optReverse
	optKeysOnly
	optFrom
	optTo
	optPageTimeout
	optInfo
	optBackfill
	optIfAbsent
	optIfVersion
	optRequestID
	optTTL
	optFence
	optInitial
	optProgress
	optUnchangedSince
	optOwner
	optMaxWait

	anyRead  = optAt | optStrict | optSession | optMaxStaleness | optLocalOnly | optInfo
	anyWrite = optStrict | optSession | optRequestID | optFence
)

// optionNames is in the order of the bits.
var optionNames = [...]string{
	"At", "Strict", "WithSession", "MaxStaleness", "LocalOnly", "Limit", "Reverse", "KeysOnly",
	"From", "To", "PageTimeout", "Info", "Backfill", "IfAbsent", "IfVersion", "RequestID",
	"TTL", "Fenced", "Initial", "Progress", "IfUnchangedSince", "Owner", "MaxWait",
}

func (k kinds) index() int { return bits.TrailingZeros32(uint32(k)) }

func (k kinds) name() string { return optionNames[k.index()] }

func flag(kind kinds) Option { return Option{kind: kind, number: 1} }

// At makes a read see the data as of ts, which any replica may answer. It makes
// Put write at exactly ts or not at all: up to a minute ahead, which the call
// waits for, or in the past with [Backfill].
func At(ts hlc.Timestamp) Option { return Option{kind: optAt, number: uint64(ts)} }

// Strict makes a read confirm the leader's lease with a majority, and a write
// wait out the max clock offset before it returns.
func Strict() Option { return flag(optStrict) }

// WithSession puts a call in s instead of the client's own session.
func WithSession(s *Session) Option { return Option{kind: optSession, session: s} }

// MaxStaleness lets the nearest replica answer a read with data that is at most
// d old, and no older than the session. It counts whole milliseconds, so d must
// be at least one.
func MaxStaleness(d time.Duration) ReadOption {
	return Option{kind: optMaxStaleness, number: uint64(max(d.Milliseconds(), 0))}
}

// LocalOnly forbids an endpoint to ask another node for the data. The read fails
// with [ErrUnavailable] as soon as every endpoint has refused it.
func LocalOnly() ReadOption { return flag(optLocalOnly) }

// Limit ends Scan, Count or History after n results.
func Limit(n int) ReadOption { return Option{kind: optLimit, number: uint64(max(n, 0))} }

// Reverse makes Scan go from the last key to the first.
func Reverse() ReadOption { return flag(optReverse) }

// KeysOnly makes Scan leave out the values.
func KeysOnly() ReadOption { return flag(optKeysOnly) }

// From makes History and Watch leave out what happened at or before ts.
func From(ts hlc.Timestamp) ReadOption { return Option{kind: optFrom, number: uint64(ts)} }

// To makes History and Diff leave out the versions after ts.
func To(ts hlc.Timestamp) ReadOption { return Option{kind: optTo, number: uint64(ts)} }

// PageTimeout bounds the wait for each page of Scan or History, for a loop that
// may take any time as a whole.
func PageTimeout(d time.Duration) ReadOption {
	return Option{kind: optPageTimeout, number: uint64(max(d, 0))}
}

// Info makes a read store in *into how it was served, even if it finds nothing.
// Scan and History store how their first page was.
func Info(into *ReadInfo) ReadOption { return Option{kind: optInfo, info: into} }

// Backfill lets Put write [At] a past timestamp, and makes Import write each
// version at its own. That changes what reads of the past return.
func Backfill() WriteOption { return flag(optBackfill) }

// IfAbsent makes Put write only if the key has no value.
func IfAbsent() WriteOption { return flag(optIfAbsent) }

// IfVersion makes Put or Delete write only if the key's value has the timestamp ts.
func IfVersion(ts hlc.Timestamp) WriteOption { return Option{kind: optIfVersion, number: uint64(ts)} }

// RequestID names a write. Repeating it with the same ID within ten minutes, from
// any client, returns the first result: the remedy for [ErrUnknownOutcome].
func RequestID(id string) WriteOption { return Option{kind: optRequestID, text: id} }

// TTL makes a put's value expire d after its timestamp, and sets how long a lock outlives
// its last renewal. It counts whole milliseconds.
func TTL(d time.Duration) Option {
	return Option{kind: optTTL, number: uint64(max(d.Milliseconds(), 0))}
}

// Fenced makes a write fail with [ErrFenced] unless a grant of a lock is still held,
// checked in the same atomic step.
func Fenced(f Fence) WriteOption { return Option{kind: optFence, text: f.Lock, number: f.Token} }

// IfUnchangedSince makes Revert fail with [ErrConditionFailed] if its span has changed after ts.
func IfUnchangedSince(ts hlc.Timestamp) WriteOption {
	return Option{kind: optUnchangedSince, number: uint64(ts)}
}

// Initial makes Watch begin with the keys as they are at its start.
func Initial() Option { return flag(optInitial) }

// Progress makes Watch yield a mark once it is established, and then every d, or at least
// every 25 s, while nothing changes.
func Progress(d time.Duration) Option {
	return Option{kind: optProgress, number: uint64(min(max(d.Milliseconds(), 0), math.MaxUint32))}
}

// MaxWait bounds the time that Lock waits for others. With 0 it only takes a free lock.
func MaxWait(d time.Duration) Option { return Option{kind: optMaxWait, number: uint64(max(d+1, 0))} }

// Owner says who holds a lock, for people to read. It is the host and process by default.
func Owner(name string) Option { return Option{kind: optOwner, text: name} }

// settings are one call's options, gathered. Of a repeated option the last counts.
type settings struct {
	given     kinds
	numbers   [len(optionNames)]uint64
	requestID string
	lock      string // of the fence
	owner     string
	session   *Session
	info      *ReadInfo
	view      *View // the call is one of its
}

func (s *settings) has(oneOf kinds) bool { return s.given&oneOf != 0 }

func (s *settings) number(kind kinds) uint64 { return s.numbers[kind.index()] }

// gather checks the options of a method, and returns them.
func (c *Client) gather(method string, allowed kinds, options []Option) (settings, error) {
	return settings{session: &c.session}.with(method, allowed, options)
}

func (s settings) with(method string, allowed kinds, options []Option) (settings, error) {
	for _, o := range options {
		switch {
		case o.kind == 0:
			return s, invalid("%s was given the zero Option", method)
		case o.kind&allowed == 0:
			return s, invalid("the option %s does not apply to %s", o.kind.name(), method)
		case o == Option{kind: o.kind}:
			// On the wire, zero means "not given".
			return s, invalid("the argument of %s is zero, negative or empty", o.kind.name())
		}
		s.given |= o.kind
		switch o.kind {
		case optRequestID:
			s.requestID = o.text
		case optOwner:
			s.owner = o.text
		case optFence:
			s.lock, s.numbers[o.kind.index()] = o.text, o.number
		case optSession:
			s.session = o.session
		case optInfo:
			s.info = o.info
		default:
			s.numbers[o.kind.index()] = o.number
		}
	}
	return s, nil
}
