package main

import (
	"context"
	"time"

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
		a.present, err = a.timed(ctx, a.client.Now)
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

// lifeFlag is the value of a flag that takes how long something lasts, or 0 if it was not given.
type lifeFlag time.Duration

func (l *lifeFlag) Type() string { return "DURATION" }

func (l *lifeFlag) String() string {
	if *l == 0 {
		return ""
	}
	return time.Duration(*l).String()
}

func (l *lifeFlag) Set(s string) error {
	d, err := hlc.ParseDuration(s)
	if *l = lifeFlag(d); err != nil || d < time.Millisecond {
		return usage("%s is not a duration of at least 1ms, such as 30s, 5m, 12h or 7d", quote(s))
	}
	return nil
}

func (l lifeFlag) addTo(options []client.Option) []client.Option {
	return addIf(options, l != 0, client.TTL(time.Duration(l)))
}

// required returns the timestamp of a flag that must be given.
func (a *app) required(ctx context.Context, name string, t timeFlag) (hlc.Timestamp, error) {
	if !t.given() {
		return 0, withHint(usage("--%s TIME is missing", name), "For example:\n%s", a.cmd.Example)
	}
	return a.resolve(ctx, t)
}
