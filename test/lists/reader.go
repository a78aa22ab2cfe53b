package lists

import (
	"context"
	"iter"
	"slices"

	"github.com/tidemark-kv/tidemark/client"
)

// reader is a transaction or a view.
type reader interface {
	Get(context.Context, string) (client.Item, error)
	Scan(context.Context, client.Span, ...client.ReadOption) iter.Seq2[client.Item, error]
}

// getting reads the keys one at a time.
func getting(ctx context.Context, r reader, keys []string) iter.Seq2[Op, error] {
	return func(yield func(Op, error) bool) {
		for _, key := range keys {
			if item, err := r.Get(ctx, key); !yield(newOp(key, item, item.Read, err)) {
				return
			}
		}
	}
}

// scanning reads the keys in one scan. One that it does not find counts as an empty list, though the
// store was never told its name, so a phantom shows as a cycle.
func scanning(ctx context.Context, r reader, keys []string) iter.Seq2[Op, error] {
	return func(yield func(Op, error) bool) {
		var info client.ReadInfo
		items, err := byKey(r.Scan(ctx, spanOf(keys), client.Info(&info)))
		if err != nil {
			yield(Op{}, err)
			return
		}
		for _, key := range keys {
			if !yield(opAmong(items, key, info)) {
				return
			}
		}
	}
}

func spanOf(keys []string) client.Span {
	return client.Span{Start: slices.Min(keys), End: client.Key(slices.Max(keys)).End}
}

func byKey(scan iter.Seq2[client.Item, error]) (map[string]client.Item, error) {
	items := map[string]client.Item{}
	for item, err := range scan {
		if err != nil {
			return nil, err
		}
		items[item.Key] = item
	}
	return items, nil
}

// opAmong returns the read of one key, from the answer to a read of several.
func opAmong(items map[string]client.Item, key string, info client.ReadInfo) (Op, error) {
	if items[key].Timestamp == 0 {
		return newOp(key, client.Item{}, info, client.ErrNotFound)
	}
	return newOp(key, items[key], info, nil)
}

func newOp(key string, item client.Item, info client.ReadInfo, err error) (Op, error) {
	list, err := decode(item.Value, err)
	return Op{Key: key, Read: list, Node: info.Node, At: info.Timestamp, Staleness: info.Staleness, Version: item.Timestamp}, err
}
