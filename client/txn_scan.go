package client

import (
	"cmp"
	"context"
	"iter"
	"slices"
)

// Scan yields the keys of span, with the transaction's own writes as they were when
// the scan began. It takes the options of [View.Scan]. A key that another transaction
// adds to the part that was read is a conflict too.
func (tx *Tx) Scan(ctx context.Context, span Span, options ...ReadOption) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		s, err := tx.settings.with("Scan", optLimit|optReverse|optKeysOnly|optPageTimeout|optInfo, options)
		if s.view = tx.View; err == nil {
			err = tx.scan(ctx, &s, span, func(item Item) bool { return yield(item, nil) })
		}
		if err != nil {
			yield(Item{}, err)
		}
	}
}

func (tx *Tx) scan(ctx context.Context, s *settings, span Span, visit func(Item) bool) error {
	order := func(a, b string) int {
		if s.has(optReverse) {
			a, b = b, a
		}
		return cmp.Compare(a, b)
	}
	var own []Version
	left := s.number(optLimit)
	for key, w := range tx.writes {
		if key >= span.Start && (span.End == "" || key < span.End) {
			if own = append(own, w); w.Deleted && left != 0 {
				s.numbers[optLimit.index()]++ // it may hide one of the stored keys
			}
		}
	}
	slices.SortFunc(own, func(a, b Version) int { return order(a.Key, b.Key) })

	more := true
	emit := func(item Item) {
		if s.has(optKeysOnly) {
			item.Value = nil
		}
		left--
		more = visit(item) && left != 0
	}
	emitOwn := func(due func(key string) bool) {
		for ; more && len(own) > 0 && due(own[0].Key); own = own[1:] {
			if !own[0].Deleted {
				emit(own[0].item())
			}
		}
	}
	err := tx.client.scan(ctx, s, span, func(stored Item) bool {
		emitOwn(func(key string) bool { return order(key, stored.Key) < 0 })
		if len(own) > 0 && own[0].Key == stored.Key {
			emitOwn(func(key string) bool { return key == stored.Key })
		} else if more {
			emit(stored)
		}
		return more
	})
	if err == nil {
		emitOwn(func(string) bool { return true })
	}
	return err
}
