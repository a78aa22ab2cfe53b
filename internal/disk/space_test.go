package disk_test

import (
	"errors"
	"log/slog"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tidemark-kv/tidemark/internal/disk"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestASparingFileLeavesRoomForTheLog(t *testing.T) {
	const total = 4 << 20
	quota := nodetest.NewQuota(total)
	space := disk.NewSpace(quota.Wrap(vfs.NewMem()), "/", slog.New(slog.DiscardHandler))
	reserve := must(space.Reserve(0))
	if reserve != total/4 || space.Full() {
		t.Fatalf("the reserve is %d, and full is %v", reserve, space.Full())
	}
	quota.Leave(reserve - 1)
	must(space.Reserve(0))
	file := space.Sparing(must(space.FS().Create("/table", vfs.WriteCategoryUnspecified)), disk.Flush)
	for refusals := 0; refusals < 2; { // the first costs the ballast
		if _, err := file.Write(make([]byte, 4096)); errors.Is(err, disk.ErrNoRoom) {
			refusals++
		} else if err != nil {
			t.Fatal(err)
		}
	}
	if free := must(space.FS().GetDiskUsage("/")).AvailBytes; free < uint64(reserve/32) || free > uint64(reserve/16) {
		t.Errorf("it stopped with %d bytes free, of a reserve of %d", free, reserve)
	}
}
