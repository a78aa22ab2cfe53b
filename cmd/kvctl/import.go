package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
)

// importer is the import command's flags and progress.
type importer struct {
	*app
	flags    writeFlags
	backfill bool
	source   string // the value of --format
	leaseTTL lifeFlag

	unit     string // what the input is counted in
	count    int    // the versions written
	lastLine int    // every line up to this one is written
	result   client.WriteResult
}

func (a *app) importCommand() *cobra.Command {
	im := &importer{app: a}
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Write the keys in a JSON Lines file; - is standard input",
		Long: `Write the keys in a JSON Lines file, such as export prints; - is standard input.

  {"key": "colour", "value": "red"}
  {"key_base64": "/w==", "value_base64": "AAE=", "ts": "2027-01-02T15:04:05.123Z/7"}
  {"key": "old", "deleted": true}

Lines are written in order, in batches. At a bad line the import stops, with everything
before it written. Running it again is safe.`,
		Example: `  kvctl import users.jsonl
  kvctl export '' --prefix --history | kvctl -e 127.0.0.1:8420 import - --backfill
  etcdctl get '' --prefix -w json | kvctl import - --format etcd`,
		Args: operands(1, 1),
		RunE: a.connected(im.run),
	}
	im.flags.register(cmd)
	cmd.Flags().BoolVar(&im.backfill, "backfill", false, `write each line at its "ts", which changes history`)
	cmd.Flags().StringVar(&im.source, "format", "jsonl", "jsonl, or etcd for the output of 'etcdctl get --prefix -w json'")
	cmd.Flags().Var(&im.leaseTTL, "lease-ttl", "have the keys that had a lease in etcd expire after this long")
	return cmd
}

func (im *importer) run(ctx context.Context, args []string) error {
	in, size := im.in, int64(unknownSize)
	if args[0] != "-" {
		file, err := os.Open(args[0])
		if err != nil {
			return usageError{err}
		}
		defer func() { _ = file.Close() }() // it was only read
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			size = info.Size()
		}
		in = file
	}
	var add func(*batch) error
	etcd := newEtcdReader(in, time.Duration(im.leaseTTL))
	switch {
	case im.source == "jsonl" && im.leaseTTL == 0:
		im.unit, add = "line", newBatchReader(in, im.backfill).readLine
	case im.source == "etcd" && !im.backfill:
		im.unit, add = "key", etcd.readKey
	default:
		return usage("--format is jsonl, which takes --backfill, or etcd, which takes --lease-ttl")
	}
	if err := im.writeAll(ctx, add, size); err != nil {
		return err
	}
	if etcd.leased > 0 && im.leaseTTL == 0 {
		im.diagnose(struct {
			Leased int `json:"leased"`
		}{etcd.leased}, plural(etcd.leased, "key")+" had a lease, whose TTL is not in the file, and will not expire. To have them expire, import again with --lease-ttl.")
	}
	line := "imported " + plural(0, im.unit)
	if im.count > 0 {
		line = fmt.Sprintf("imported %s, readable at %v", plural(im.count, im.unit), im.result.Timestamp)
	}
	return im.print(struct {
		Imported  int           `json:"imported"`
		Timestamp hlc.Timestamp `json:"ts,omitempty"`
		Token     string        `json:"token,omitempty"`
	}{im.count, im.result.Timestamp, im.result.Token}, line)
}

// writeAll writes one batch at a time, which keeps the file's order, while the
// next is being read.
func (im *importer) writeAll(ctx context.Context, add func(*batch) error, size int64) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	bar := im.progress("importing", size, true)
	defer bar.close()
	batches := make(chan batch)
	go readBatches(ctx, add, batches)
	for {
		select {
		case <-ctx.Done():
			return im.stopped(context.Cause(ctx), 0)
		case b := <-batches:
			if err := im.writeBatch(ctx, b.versions, b.lines); err != nil {
				return err
			}
			bar.add(b.bytes)
			if b.end == io.EOF {
				return nil
			} else if b.end != nil {
				return im.stopped(b.end, 0)
			}
		}
	}
}

// writeBatch writes versions, or else all those before the one that is refused.
func (im *importer) writeBatch(ctx context.Context, versions []client.Version, lines []int) error {
	if len(versions) == 0 {
		return nil
	}
	flags, last := im.flags, lines[len(lines)-1]
	if flags.requestID != "" {
		flags.requestID = im.batchID(versions)
	}
	result, err := im.write(ctx, flags, 0, func(ctx context.Context) (client.WriteResult, error) {
		return im.client.Import(ctx, versions, addIf(flags.options(), im.backfill, client.Backfill())...)
	})
	// The write can land and the session file still fail.
	if result.Timestamp != 0 {
		im.count, im.lastLine, im.result = im.count+len(versions), last, result
	}
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Item > 0 && refusal.Item <= len(versions) {
		bad := refusal.Item - 1
		if err := im.writeBatch(ctx, versions[:bad], lines[:bad]); err != nil {
			return err
		}
		err = fmt.Errorf("%s %d: %w", im.unit, lines[bad], err)
	}
	switch {
	case errors.Is(err, client.ErrUnknownOutcome):
		return im.stopped(err, last)
	case err != nil:
		return im.stopped(err, 0)
	}
	return nil
}

// batchID derives a batch's request ID from its place and its content, so that a
// corrected file is not mistaken for a repeat.
func (im *importer) batchID(versions []client.Version) string {
	hash := sha256.New()
	hash.Write(fmt.Appendf(nil, "%q %t %d", im.flags.requestID, im.backfill, im.count))
	for _, v := range versions {
		hash.Write(fmt.Appendf(nil, " %d %d %d %t %d %d %s%s", uint64(v.Timestamp), uint64(v.Expires), v.TTL, v.Deleted, len(v.Key), len(v.Value), v.Key, v.Value))
	}
	return fmt.Sprintf("import-%x", hash.Sum(nil))
}

// stopped adds to err which lines were written. Those after them, up to the line
// unsure, may have been.
func (im *importer) stopped(err error, unsure int) error {
	var account string
	if im.lastLine > 0 {
		account = im.stretch(1, im.lastLine) + " written. "
	}
	if unsure > 0 {
		account += im.stretch(im.lastLine+1, unsure) + " possibly written. "
	}
	return withHint(err, "%sNothing from %s %d on was written. It is safe to run the import again.", account, im.unit, max(im.lastLine, unsure)+1)
}

func (im *importer) stretch(first, last int) string {
	unit := strings.ToUpper(im.unit[:1]) + im.unit[1:]
	if first == last {
		return fmt.Sprintf("%s %d was", unit, first)
	}
	return fmt.Sprintf("%ss %d-%d were", unit, first, last)
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
