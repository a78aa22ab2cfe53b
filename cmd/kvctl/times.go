package main

import (
	"context"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
)

// timeFlag is the value of a flag that takes a TIME.
type timeFlag struct {
	text string
	expr hlc.Expr
}

func (t *timeFlag) given() bool    { return t.text != "" }
func (t *timeFlag) String() string { return t.text }
func (t *timeFlag) Type() string   { return "TIME" }

func (t *timeFlag) Set(s string) (err error) {
	t.text = s
	t.expr, err = hlc.ParseExpr(s)
	return err
}

// now returns the cluster's time when it was first asked for, so that all the
// relative times of a command count from one moment.
func (a *app) now(ctx context.Context) (now hlc.Timestamp, err error) {
	if a.present == 0 {
		a.present, err = timed(ctx, a, a.client.Now)
	}
	return a.present, err
}

// resolve returns the timestamp that t names.
func (a *app) resolve(ctx context.Context, t timeFlag) (hlc.Timestamp, error) {
	if t.expr.Relative() {
		if _, err := a.now(ctx); err != nil {
			return 0, err
		}
	}
	ts, err := t.expr.Resolve(a.present)
	if err != nil {
		return 0, usageError{err}
	}
	// The API keeps zero for "not given", and nothing is written as early as 1.
	return max(ts, 1), nil
}

// withTime adds to options the one that t stands for, if t was given.
func (a *app) withTime(ctx context.Context, options []client.Option, option func(hlc.Timestamp) client.Option, t timeFlag) ([]client.Option, error) {
	if !t.given() {
		return options, nil
	}
	ts, err := a.resolve(ctx, t)
	return append(options, option(ts)), err
}
