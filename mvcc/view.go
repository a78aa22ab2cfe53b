package mvcc

import (
	"bytes"
	"fmt"

	"github.com/tidemark-kv/tidemark/hlc"
)

// View says which versions a read can see.
type View struct {
	// Timestamp is the time of the read.
	Timestamp hlc.Timestamp
	// Limit ends the uncertainty interval of a current read: a version that
	// came into being in (Timestamp, Limit] may precede the read in real time.
	// A Limit at or below Timestamp means no uncertainty.
	Limit hlc.Timestamp
	// Observed is a reading of the writer's clock, taken after the read began.
	// A version whose Local is above it was certainly written later, so is not
	// uncertain, unless it is a backfill, whose Local may come from another clock.
	// Zero means no observation, which rules out nothing.
	Observed hlc.Timestamp
	// Current marks a read of the present, for which a backfill exists only
	// from its Local stamp on. Otherwise the read is of a given time: it sees
	// backfills whenever they were written, and has no uncertainty.
	Current bool
}

// Latest sees the newest version of every key, as if none ever expired.
var Latest = View{Timestamp: hlc.Max}

// ReadWithinUncertaintyInterval is the error of a current read that met a
// version it can neither return nor ignore. Retry at the higher of Version and
// Observed, with the same Limit.
type ReadWithinUncertaintyInterval struct {
	Key []byte
	// Read, Limit and Observed repeat the view. Version is the time at which
	// the version came into being.
	Read, Version, Limit, Observed hlc.Timestamp
}

func (e *ReadWithinUncertaintyInterval) Error() string {
	return fmt.Sprintf("read of %q at %v met a version at %v, within its uncertainty interval (limit %v, observed %v)",
		e.Key, e.Read, e.Version, e.Limit, e.Observed)
}

// visibility is what one version means to a view. The newest version of a key
// that is not hidden decides the read.
type visibility uint8

const (
	hidden visibility = iota
	visible
	uncertain
)

// ceiling is the timestamp above which every version is hidden.
func (v View) ceiling() hlc.Timestamp {
	if v.Current {
		return max(v.Timestamp, v.Limit)
	}
	return v.Timestamp
}

// birth is the time at which ver comes into being for this view.
func (v View) birth(ver *Version) hlc.Timestamp {
	if v.Current {
		return ver.Birth()
	}
	return ver.Timestamp
}

func (v View) judge(ver *Version) visibility {
	switch birth := v.birth(ver); {
	case birth <= v.Timestamp:
		return visible
	case birth <= v.ceiling() && (v.Observed == 0 || ver.Local <= v.Observed || ver.Backfill):
		return uncertain
	default:
		return hidden
	}
}

// result turns the version that decides a read into its outcome.
func (v View) result(ver *Version, vis visibility) (live bool, err error) {
	at := v.birth(ver)
	if vis == visible {
		// An expiry is a deletion whose local timestamp is its own.
		expiry := Version{Timestamp: ver.Expires, Local: ver.Expires}
		if ver.Expires == 0 || v.Timestamp == hlc.Max {
			return !ver.Deleted, nil
		}
		if vis, at = v.judge(&expiry), ver.Expires; vis == hidden {
			return true, nil
		}
	}
	if vis == uncertain {
		return false, &ReadWithinUncertaintyInterval{Key: bytes.Clone(ver.Key), Read: v.Timestamp, Version: at, Limit: v.Limit, Observed: v.Observed}
	}
	return false, nil
}
