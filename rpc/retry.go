package rpc

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

const (
	firstPause = time.Millisecond
	// longestPause is what a retry can add to an outage.
	longestPause = 40 * time.Millisecond
	// answerTime is kept free before a write's deadline. An attempt that the
	// deadline cuts off would turn a plain "not done" into "unknown".
	answerTime = 200 * time.Millisecond
)

// Retry calls attempt at least once, and again while it fails with UNAVAILABLE
// or OUTCOME_UNKNOWN, until ctx ends or, unless it is 0, patience has passed
// since the first failure. A write must carry the same ticket each time.
//
// It returns nil or a *kvpb.Error. Once an attempt at a write may have landed,
// only a recorded result can say that none did: any other failure is then
// OUTCOME_UNKNOWN. A read's failure never is.
func Retry(ctx context.Context, write bool, patience time.Duration, attempt func() error) error {
	var (
		uncertain bool
		giveUp    time.Time
		reason    *kvpb.Error
	)
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := attempt()
		if err == nil {
			return nil
		}
		failure := kvpb.AsError(err)
		if failure.Recorded {
			return failure
		}
		uncertain = uncertain || write && failure.Code == kvpb.Error_OUTCOME_UNKNOWN
		if !failure.Retryable() {
			reason = failure
			break
		}
		// An attempt that ctx cut off says less than the one before it.
		if reason == nil || ctx.Err() == nil {
			reason = failure
		}
		if pause == firstPause {
			giveUp = lastAttempt(ctx, write, patience)
		}
		wait := pause/2 + rand.N(pause/2)
		if !giveUp.IsZero() && time.Until(giveUp) < wait || Sleep(ctx, wait) != nil {
			break
		}
	}
	switch {
	case uncertain:
		return kvpb.Errorf(kvpb.Error_OUTCOME_UNKNOWN, "%s", reason.Message)
	case reason.Retryable():
		return kvpb.Unavailable("%s", reason.Message)
	}
	return reason
}

// lastAttempt returns when to stop trying, or the zero time for when ctx ends.
func lastAttempt(ctx context.Context, write bool, patience time.Duration) (last time.Time) {
	if patience > 0 {
		last = time.Now().Add(patience)
	}
	if deadline, ok := ctx.Deadline(); ok && write {
		if deadline = deadline.Add(-min(answerTime, time.Until(deadline)/4)); last.IsZero() || deadline.Before(last) {
			return deadline
		}
	}
	return last
}

// Rest is [Sleep] between rounds of periodic work: see [hlc.OnTick].
func Rest(ctx context.Context, d time.Duration) error { return Sleep(ctx, hlc.OnTick(d)) }

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
