package replica

import (
	"context"
	"fmt"
	"log/slog"
)

// libraryLog sends Pebble's and Raft's logs to slog. Their routine messages
// count as debugging.
type libraryLog struct{ log *slog.Logger }

func (l libraryLog) printf(level slog.Level, format string, args []any) {
	if l.log.Enabled(context.Background(), level) {
		l.log.Log(context.Background(), level, fmt.Sprintf(format, args...))
	}
}

func (l libraryLog) Debugf(format string, args ...any)   { l.printf(slog.LevelDebug-1, format, args) }
func (l libraryLog) Infof(format string, args ...any)    { l.printf(slog.LevelDebug, format, args) }
func (l libraryLog) Warningf(format string, args ...any) { l.printf(slog.LevelDebug, format, args) }
func (l libraryLog) Errorf(format string, args ...any)   { l.printf(slog.LevelError, format, args) }
func (l libraryLog) Panicf(format string, args ...any)   { l.Fatalf(format, args...) }

// Fatalf must not return: the library's state can no longer be trusted.
func (l libraryLog) Fatalf(format string, args ...any) {
	l.printf(slog.LevelError, format, args)
	panic(fmt.Sprintf(format, args...))
}

func (l libraryLog) Debug(args ...any)   { l.Debugf("%s", fmt.Sprint(args...)) }
func (l libraryLog) Info(args ...any)    { l.Infof("%s", fmt.Sprint(args...)) }
func (l libraryLog) Warning(args ...any) { l.Warningf("%s", fmt.Sprint(args...)) }
func (l libraryLog) Error(args ...any)   { l.Errorf("%s", fmt.Sprint(args...)) }
func (l libraryLog) Panic(args ...any)   { l.Fatalf("%s", fmt.Sprint(args...)) }
func (l libraryLog) Fatal(args ...any)   { l.Fatalf("%s", fmt.Sprint(args...)) }
