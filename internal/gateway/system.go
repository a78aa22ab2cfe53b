package gateway

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/tidemark-kv/tidemark/internal/cluster"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// UpdateRecord reads the cluster's record from the system range, lets change
// edit it, and writes it back if it differs. This node adopts the result. change
// may be nil, and runs again if another node came first.
func (g *Gateway) UpdateRecord(ctx context.Context, change func(*peerpb.ClusterRecord) error) (*peerpb.ClusterRecord, error) {
	if err := g.CheckService(); err != nil {
		return nil, err
	}
	for {
		c := g.patient(ctx, state.SystemSpace)
		stored, err := c.get(&kvpb.GetRequest{Key: cluster.RecordKey})
		if err != nil {
			return nil, err
		}
		old := new(peerpb.ClusterRecord)
		if err := old.UnmarshalVT(stored.Value); err != nil {
			return nil, fmt.Errorf("the cluster's record is malformed: %w", err)
		}
		record := proto.CloneOf(old)
		if change != nil {
			if err := change(record); err != nil {
				return nil, err
			}
		}
		if !proto.Equal(record, old) {
			record.Version++
			value, err := record.MarshalVT()
			if err != nil {
				return nil, err
			}
			_, err = c.write(&peerpb.Command{Key: cluster.RecordKey, Value: value, IfVersion: stored.Timestamp}, nil)
			if kvpb.AsError(err).GetCode() == kvpb.Error_CONDITION_FAILED {
				continue
			} else if err != nil {
				return nil, err
			}
		}
		return record, g.peers.Adopt(record)
	}
}
