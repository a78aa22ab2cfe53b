package mvcc

import "bytes"

// Span selects the keys in [Start, End). An empty End means the end of the
// space.
type Span struct {
	Start, End []byte
	// Reverse goes from the last key to the first.
	Reverse bool
	// MaxKeys bounds the work of one call: it counts keys examined, whether or
	// not they turn out to be live. Zero means no bound.
	MaxKeys int
}

// spent reports whether examining n keys has used up MaxKeys.
func (s *Span) spent(n int) bool {
	return s.MaxKeys > 0 && n >= s.MaxKeys
}

// Scan visits, in order, the live keys of the span as the view sees them.
// visit returns false to decline a key and stop.
//
// resume is nil if the span is exhausted. Otherwise it is a copy of the first
// key that was not consumed: continue with Start = resume or, in reverse, with
// End = resume + "\x00".
func (r *Reader) Scan(s Space, span Span, v View, visit func(Version) bool) (resume []byte, err error) {
	if !r.confine(s, span) {
		return nil, nil
	}
	if span.Reverse {
		r.it.Last()
	} else {
		r.it.First()
	}
	var ver Version
	for examined := 0; r.it.Valid(); examined++ {
		if err := r.enterKey(); err != nil {
			return nil, err
		}
		if span.spent(examined) {
			return r.ownedKey(), nil
		}
		var live bool
		if span.Reverse {
			live, err = r.resolveBackward(v, &ver)
		} else {
			r.skipAbove(v.ceiling())
			live, err = r.resolve(v, &ver)
		}
		if err != nil {
			return nil, err
		}
		if live && !visit(ver) {
			return r.ownedKey(), nil
		}
		if !span.Reverse {
			r.leaveKey()
		}
	}
	return nil, r.it.Error()
}

// eachKey calls visit on the newest version of each key of a span, in order, until
// that returns false. visit may move within the key, or just past it.
func (r *Reader) eachKey(s Space, span Span, visit func() (more bool, err error)) error {
	if !r.confine(s, span) {
		return nil
	}
	for r.it.First(); r.it.Valid(); r.leaveKey() {
		if err := r.enterKey(); err != nil {
			return err
		}
		if more, err := visit(); !more || err != nil {
			return err
		}
	}
	return r.it.Error()
}

// confine bounds the iterator to the span, and reports false if that is empty.
func (r *Reader) confine(s Space, span Span) bool {
	if len(span.End) > 0 && bytes.Compare(span.Start, span.End) >= 0 {
		return false
	}
	r.prefix = AppendKey(r.prefix[:0], s, span.Start)
	r.scratch = appendUpperBound(r.scratch[:0], s, span.End)
	r.it.SetBounds(r.prefix, r.scratch)
	return true
}

// resolveBackward is resolve for an iterator that is on the oldest version of
// the current key. It ends up on the oldest version of the key before.
func (r *Reader) resolveBackward(v View, ver *Version) (live bool, err error) {
	decision := hidden
	for steps := 0; r.onKey; steps++ {
		if steps == maxSteps {
			return r.resolveBySeeking(v, ver)
		}
		if r.timestamp() <= v.ceiling() {
			var newer Version
			if err := r.load(&newer); err != nil {
				return false, err
			}
			if vis := v.judge(&newer); vis != hidden {
				*ver, decision = newer, vis
				r.keepValue(ver)
			}
		}
		r.moved(r.it.Prev())
	}
	if err := r.it.Error(); err != nil {
		return false, err
	}
	return v.result(ver, decision)
}

// resolveBySeeking is resolveBackward for a key with many versions.
func (r *Reader) resolveBySeeking(v View, ver *Version) (live bool, err error) {
	r.moved(r.it.SeekGE(r.versionKey(v.ceiling())))
	if live, err = r.resolve(v, ver); err != nil {
		return false, err
	}
	if live {
		r.keepValue(ver)
	}
	r.moved(r.it.SeekLT(r.prefix))
	return live, nil
}

// keepValue lets ver outlast the iterator's next move.
func (r *Reader) keepValue(ver *Version) {
	r.scratch = append(r.scratch[:0], ver.Value...)
	ver.Value = r.scratch
}
