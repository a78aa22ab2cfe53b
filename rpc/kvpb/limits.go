// Package kvpb is the public gRPC API: the generated code of kv.proto and
// cluster.proto, its limits and its errors.
package kvpb

import (
	"bytes"
	"cmp"
	"time"
	"unicode/utf8"
)

// The limits of a request. Clients and nodes check them with the same code.
const (
	MaxKeyBytes       = 8 << 10
	MaxValueBytes     = 3 << 20
	MaxRequestBytes   = 16 << 20 // the keys and values of one atomic write
	MaxRequestKeys    = 100_000
	MaxRequestIDBytes = 256
	// MaxAhead is how far ahead of now a write may be timed.
	MaxAhead = time.Minute
	// ResultLifetime is how long a request ID's result is kept, and the furthest
	// deadline of a ticket.
	ResultLifetime = 10 * time.Minute
	// MaxTTL bounds the life of a value, and the retention.
	MaxTTL = 100 * 365 * 24 * time.Hour
	// A lock's name and its owner have at most MaxLockNameBytes each.
	MaxLockNameBytes = 256
	MinLockTTL       = time.Second
	MaxLockTTL       = 24 * time.Hour
	// MaxLockQueue counts a lock's holder and all who wait.
	MaxLockQueue = 1024
	// MaxTransactionTime is how long after its snapshot a transaction may commit.
	MaxTransactionTime = 5 * time.Minute
	// MaxReservation is how long a transaction may make others wait for it.
	MaxReservation = 10 * time.Second
	// ClientIDBytes and Lanes give the shape of a Ticket.
	ClientIDBytes = 16
	Lanes         = 32
)

// Validate checks what can be checked without a clock or the data. Its error is
// an *Error.
func (r *Request) Validate() error {
	var problems [4]*Error
	switch {
	case r.Method() == "":
		return Invalid("a request must be of exactly one kind that this version knows")
	case r.Get != nil:
		problems = [4]*Error{CheckKey(r.Get.Key), r.Get.Options.check()}
	case r.GetMany != nil:
		problems = [4]*Error{checkKeys(r.GetMany.Keys), r.GetMany.Options.check(), r.GetMany.Transaction.check()}
	case r.Commit != nil:
		problems = [4]*Error{r.Commit.check(), r.Commit.Options.check(), r.Commit.Transaction.check()}
	case r.Scan != nil:
		problems = [4]*Error{r.Scan.Span.check(), r.Scan.Options.check(), r.Scan.Transaction.check()}
	case r.History != nil || r.Diff != nil:
		h := cmp.Or(r.History, r.Diff)
		problems = [4]*Error{h.Span.check(), h.Options.check(), refuse(h.To != 0 && h.From > h.To, "the window's start is after its end"),
			refuse(r.Diff != nil && h.From == 0, "a diff needs a timestamp to compare with")}
	case r.Revert != nil:
		problems = [4]*Error{r.Revert.Span.check(), r.Revert.Options.check(), refuse(r.Revert.To == 0, "a revert needs a timestamp to go back to")}
	case r.Lock != nil:
		problems = [4]*Error{checkLockName(r.Lock.Name), checkClaimant(r.Lock.Id), checkText("lock's owner", r.Lock.Owner, MaxLockNameBytes),
			refuse(r.Lock.TtlMs < uint64(MinLockTTL.Milliseconds()) || r.Lock.TtlMs > uint64(MaxLockTTL.Milliseconds()), "a lock's TTL must be from 1s to 24h")}
	case r.Unlock != nil:
		problems = [4]*Error{checkLockName(r.Unlock.Name), r.Unlock.Options.check(), refuse(r.Unlock.Options.GetFence() != nil, "a release takes no fence")}
		if !r.Unlock.Force {
			problems[3] = checkClaimant(r.Unlock.Id)
		}
	case r.Locks != nil:
		problems[0] = tooLarge("lock's name", len(r.Locks.After), MaxLockNameBytes)
	case r.Put != nil:
		problems = [4]*Error{cmp.Or(checkPair(r.Put.Key, r.Put.Value), checkTTL(r.Put.TtlMs)), r.Put.Options.check(),
			refuse(r.Put.IfAbsent && r.Put.IfVersion != 0, "a put cannot require both that the key is absent and that it has a version"),
			refuse(r.Put.Backfill && r.Put.At == 0, "a backfill needs a timestamp to write at")}
	case r.Delete != nil && r.Delete.Span == nil:
		problems = [4]*Error{CheckKey(r.Delete.Key), r.Delete.Options.check()}
	case r.Delete != nil:
		problems = [4]*Error{r.Delete.Span.check(), r.Delete.Options.check(),
			refuse(len(r.Delete.Key) > 0, "a delete takes a key or a span, not both"),
			refuse(r.Delete.IfVersion != 0, "a version condition needs a single key, not a span")}
	case r.Increment != nil:
		problems = [4]*Error{CheckKey(r.Increment.Key), r.Increment.Options.check()}
	case r.Import != nil:
		problems = [4]*Error{r.Import.check(), r.Import.Options.check()}
	}
	for _, problem := range problems {
		if problem != nil {
			return problem
		}
	}
	return nil
}

// Validate checks one version of an import. Its error is an *Error.
func (v *Version) Validate(backfill bool) error {
	switch {
	case backfill && v.GetTimestamp() == 0:
		return Invalid("a backfill needs a timestamp for each version")
	case v.GetDeleted() && len(v.Value) > 0:
		return Invalid("a deletion cannot have a value")
	case v.GetDeleted() && v.Expires|v.TtlMs != 0:
		return Invalid("a deletion cannot expire")
	case v.GetExpires() != 0 && v.TtlMs != 0:
		return Invalid("a version takes an expiry or a TTL, not both")
	case backfill && v.Expires != 0 && v.Expires <= v.Timestamp:
		return Invalid("a version must expire after its timestamp")
	}
	return cmp.Or(checkPair(v.GetKey(), v.GetValue()), checkTTL(v.GetTtlMs())).Err()
}

// Validate is as for a [Request].
func (r *WatchRequest) Validate() error {
	return cmp.Or(r.Span.check(), tooLarge("key", len(r.AfterKey), MaxKeyBytes), refuse(len(r.AfterKey) > 0 && (!r.Initial || r.From == 0 || !r.Span.Holds(r.AfterKey)),
		"after_key must be in the span, and needs initial and from")).Err()
}

func checkTTL(ms uint64) *Error {
	return refuse(ms > uint64(MaxTTL.Milliseconds()), "the TTL is over the limit of 100 years")
}

func checkText(what, text string, limit int) *Error {
	if !utf8.ValidString(text) {
		return Invalid("the %s is not UTF-8", what)
	}
	return tooLarge(what, len(text), limit)
}

func checkLockName(name string) *Error {
	return cmp.Or(refuse(name == "", "the lock's name is empty"), checkText("lock's name", name, MaxLockNameBytes))
}

func checkClaimant(id []byte) *Error {
	return refuse(len(id) != ClientIDBytes, "a lock needs an ID of 16 bytes")
}

func refuse(wrong bool, message string) *Error {
	if wrong {
		return &Error{Code: Error_INVALID, Message: message}
	}
	return nil
}

func tooLarge(what string, size, limit int) *Error {
	if size > limit {
		return Invalid("the %s is %d bytes; the limit is %d", what, size, limit)
	}
	return nil
}

// CheckKey refuses a key that is empty or too long.
func CheckKey(key []byte) *Error {
	if len(key) == 0 {
		return Invalid("the key is empty")
	}
	return tooLarge("key", len(key), MaxKeyBytes)
}

func checkPair(key, value []byte) *Error {
	if err := CheckKey(key); err != nil {
		return err
	}
	return tooLarge("value", len(value), MaxValueBytes)
}

func (s *Span) check() *Error {
	if len(s.GetEnd()) > 0 && bytes.Compare(s.Start, s.End) > 0 {
		return Invalid("the span's start is after its end")
	}
	// The span of the longest key alone ends one byte further.
	return tooLarge("span's bound", max(len(s.GetStart()), len(s.GetEnd())-1), MaxKeyBytes)
}

func (o *ReadOptions) check() *Error {
	switch {
	case o.GetAt() != 0 && o.MaxStalenessMs != 0:
		return Invalid("a read takes a timestamp or a staleness bound, not both")
	case o.GetStrict() && (o.At != 0 || o.MaxStalenessMs != 0):
		return Invalid("a strict read is a current read: it takes no timestamp or staleness bound")
	}
	return nil
}

func (o *WriteOptions) check() *Error {
	if t := o.GetTicket(); t != nil && (len(t.Client) != ClientIDBytes || t.Lane >= Lanes || t.Sequence == 0 || t.Deadline == 0) {
		return Invalid("a ticket needs a client of %d bytes, a lane below %d, a sequence number and a deadline", ClientIDBytes, Lanes)
	}
	if f := o.GetFence(); f != nil {
		if err := cmp.Or(checkLockName(f.Lock), refuse(f.Token == 0, "a fence needs a token")); err != nil {
			return err
		}
	}
	return checkText("request ID", o.GetRequestId(), MaxRequestIDBytes)
}

func (r *ImportRequest) check() *Error {
	if len(r.Versions) == 0 || len(r.Versions) > MaxRequestKeys {
		return Invalid("the import has %d keys; one request takes from 1 to %d", len(r.Versions), MaxRequestKeys)
	}
	size, err := checkVersions(r.Versions, r.Backfill)
	return cmp.Or(err, tooLarge("import request", size, MaxRequestBytes))
}

func checkVersions(versions []*Version, backfill bool) (size int, _ *Error) {
	for i, v := range versions {
		if err := AsError(v.Validate(backfill)); err != nil {
			err.Item = uint32(i + 1)
			return 0, err
		}
		size += len(v.Key) + len(v.Value)
	}
	return size, nil
}

func checkKeys(keys [][]byte) *Error {
	size := 0
	for _, key := range keys {
		if err := CheckKey(key); err != nil {
			return err
		}
		size += len(key)
	}
	return CheckTransactionSize(len(keys), size)
}

// CheckTransactionSize refuses a transaction that is past a limit. The keys that
// it reads are counted apart from those that it writes or sets conditions on.
func CheckTransactionSize(keys, bytes int) *Error {
	if keys > MaxRequestKeys {
		return Invalid("the transaction has %d keys; the limit is %d", keys, MaxRequestKeys)
	}
	return tooLarge("transaction", bytes, MaxRequestBytes)
}

func (t *Transaction) check() *Error {
	for _, spans := range [][]*Span{t.GetReads(), t.GetReserve()} {
		size := 0
		for _, s := range spans {
			if err := s.check(); err != nil {
				return err
			}
			size += len(s.GetStart()) + len(s.GetEnd())
		}
		if err := CheckTransactionSize(len(spans), size); err != nil {
			return err
		}
	}
	return refuse(len(t.GetReads()) > 0 && t.Timestamp == 0, "the transaction has reads but no snapshot")
}

func (r *CommitRequest) check() *Error {
	size, err := checkVersions(r.Writes, false)
	for _, c := range r.Conditions {
		given := 0
		for _, set := range []bool{c.GetAbsent(), c.GetVersion() != 0, c.GetValue() != nil} {
			if set {
				given++
			}
		}
		err = cmp.Or(err, checkPair(c.GetKey(), c.GetValue()), refuse(given != 1, "a condition takes exactly one of absent, version and value"))
		size += len(c.GetKey()) + len(c.GetValue())
	}
	// All of it may have to fit in one log entry.
	for _, s := range r.Transaction.GetReads() {
		size += len(s.GetStart()) + len(s.GetEnd())
	}
	return cmp.Or(err, CheckTransactionSize(len(r.Writes)+len(r.Conditions), size),
		refuse(r.Transaction.GetAbridged(), "a commit needs all of the transaction's reads"))
}
