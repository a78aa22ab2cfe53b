package mvcc

import (
	"errors"

	"github.com/tidemark-kv/tidemark/hlc"
)

// Window selects the versions with timestamps in (From, To].
type Window struct {
	From, To hlc.Timestamp
	// AsOf, unless zero, hides backfills that were written after it.
	AsOf hlc.Timestamp
	// Resume, unless nil, continues an earlier call.
	Resume *Position
}

// Position is a place in the order of [Reader.History].
type Position struct {
	Key       []byte
	Timestamp hlc.Timestamp
}

func (w *Window) hides(ver *Version) bool {
	return ver.Backfill && w.AsOf != 0 && ver.Local > w.AsOf
}

// History visits the span's versions within the window, tombstones included,
// by ascending key and then newest first. visit returns false to decline a
// version and stop. MaxKeys counts each version within the window, and each
// key that has none. The span cannot be reversed.
//
// resume is nil if the span is exhausted. Otherwise it is the position of the
// first version that was not consumed, to be passed as Window.Resume.
func (r *Reader) History(s Space, span Span, w Window, visit func(Version) bool) (resume *Position, err error) {
	if span.Reverse {
		return nil, errors.New("mvcc: history cannot be read in reverse")
	}
	if w.From >= w.To || !r.confine(s, span) {
		return nil, nil
	}
	if w.Resume == nil {
		r.it.First()
	} else {
		r.prefix = AppendKey(r.prefix[:0], s, w.Resume.Key)
		r.it.SeekGE(r.versionKey(w.Resume.Timestamp))
	}
	inWindow := func() bool { return r.onKey && r.timestamp() > w.From }
	var ver Version
	for examined := 0; r.it.Valid(); r.leaveKey() {
		if err := r.enterKey(); err != nil {
			return nil, err
		}
		if r.skipAbove(w.To); !inWindow() {
			if span.spent(examined) {
				return &Position{r.ownedKey(), w.To}, nil
			}
			examined++
		}
		for ; inWindow(); r.moved(r.it.Next()) {
			if err := r.load(&ver); err != nil {
				return nil, err
			}
			if span.spent(examined) || (!w.hides(&ver) && !visit(ver)) {
				return &Position{r.ownedKey(), ver.Timestamp}, nil
			}
			examined++
		}
	}
	return nil, r.it.Error()
}
