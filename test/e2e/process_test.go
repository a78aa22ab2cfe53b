package e2e

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// shownLogLines is how much of each process's output a failed test prints.
const shownLogLines = 150

var (
	crashReport = regexp.MustCompile(`(?m)^(panic: |fatal error: |WARNING: DATA RACE)|panic serving`)

	// childGroup is the reaper's process group, which every child joins.
	childGroup int
	// forking is held while a child is being started.
	forking sync.Mutex
)

// startReaper starts a shell that kills all children when lifeline closes, which
// it does however the test binary ends. Unlike Pdeathsig, that works on macOS.
func startReaper() (lifeline io.Closer, err error) {
	// An orphaned group that has a paused member is sent SIGHUP.
	reaper := exec.Command("sh", "-c", `trap '' HUP; read -r line; kill -KILL 0`)
	reaper.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if lifeline, err = reaper.StdinPipe(); err != nil {
		return nil, err
	}
	if err := reaper.Start(); err != nil {
		return nil, err
	}
	childGroup = reaper.Process.Pid
	return lifeline, nil
}

// binary prepares a run of kvnode or kvctl.
func binary(name string, args ...string) *exec.Cmd {
	return command(filepath.Join(binDir, name), args...)
}

// command prepares a child that the developer's own settings do not reach.
func command(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: childGroup}
	cmd.Env = slices.DeleteFunc(os.Environ(), func(setting string) bool {
		return strings.HasPrefix(setting, "KVNODE_") || strings.HasPrefix(setting, "KVCTL_")
	})
	// By default the race detector holds up every exit for a second.
	cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// process is a child that ends with its test. It fails the test if it reports a
// crash or a race, or exits while that is not expected.
type process struct {
	t       *testing.T
	name    string
	cmd     *exec.Cmd
	logPath string
	mayExit atomic.Bool
	exited  chan struct{}
}

// startServer starts a process that should run until it is stopped.
func startServer(t *testing.T, name string, cmd *exec.Cmd) *process {
	t.Helper()
	return startProcess(t, name, cmd, false)
}

// runToEnd returns a command's exit code, and all that it printed.
func runToEnd(t *testing.T, cmd *exec.Cmd) (code int, output string) {
	t.Helper()
	p := startProcess(t, filepath.Base(cmd.Path)+" "+strings.Join(cmd.Args[1:], " "), cmd, true)
	return p.wait(), p.log()
}

// wantExit runs a command that must end with code, having printed phrase.
func wantExit(t *testing.T, cmd *exec.Cmd, code int, phrase string) {
	t.Helper()
	if got, output := runToEnd(t, cmd); got != code || !strings.Contains(output, phrase) {
		t.Fatalf("%v exited with %d, want %d and %q in its output:\n%s", cmd, got, code, phrase, output)
	}
}

func startProcess(t *testing.T, name string, cmd *exec.Cmd, mayExit bool) *process {
	t.Helper()
	must(t, listSources())
	p := &process{t: t, name: name, cmd: cmd, logPath: filepath.Join(t.TempDir(), "log"), exited: make(chan struct{})}
	p.mayExit.Store(mayExit)
	log, err := os.Create(p.logPath)
	must(t, err)
	defer func() { must(t, log.Close()) }()
	cmd.Stdout, cmd.Stderr = log, log
	forking.Lock()
	err = cmd.Start()
	forking.Unlock()
	must(t, err)
	go func() {
		defer close(p.exited)
		if err := cmd.Wait(); !p.mayExit.Load() {
			t.Errorf("%s exited unexpectedly: %v", name, err)
		}
	}()
	t.Cleanup(p.finish)
	return p
}

func (p *process) finish() {
	p.kill()
	log := p.log()
	if at := crashReport.FindStringIndex(log); at != nil {
		p.t.Errorf("%s crashed or raced:\n%s", p.name, log[at[0]:])
	}
	if p.t.Failed() {
		lines := strings.Split(log, "\n")
		p.t.Logf("output of %s:\n%s", p.name, strings.Join(lines[max(0, len(lines)-shownLogLines):], "\n"))
	}
}

// log returns all that the process has printed.
func (p *process) log() string {
	p.t.Helper()
	log, err := os.ReadFile(p.logPath)
	must(p.t, err)
	return string(log)
}

func (p *process) signal(sig syscall.Signal) {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(sig))
}

// kill is kill -9, and returns when the process is gone.
func (p *process) kill() {
	p.mayExit.Store(true)
	_ = p.cmd.Process.Kill() // it may be gone already
	<-p.exited
}

// stop sends a signal that must end the process cleanly.
func (p *process) stop(sig syscall.Signal) {
	p.t.Helper()
	p.mayExit.Store(true)
	p.signal(sig)
	if code := p.wait(); code != 0 {
		p.t.Fatalf("%s exited with %d on the signal %q, want 0", p.name, code, sig)
	}
}

// wait returns the exit code.
func (p *process) wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("%s is still running after %v", p.name, patience)
	}
	return p.cmd.ProcessState.ExitCode()
}
