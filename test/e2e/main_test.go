package e2e

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
)

const moduleRoot = "../.."

var (
	duration = flag.Duration("duration", 0, "repeat each schedule of faults for at least this long")
	seed     = flag.Uint64("seed", rand.Uint64(), "the seed of the faults and the traffic")

	// binDir holds kvnode and kvctl.
	binDir string
)

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) (err error) {
	// Parallel tests mostly wait, so their default number need not follow the cores.
	if err := flag.Set("test.parallel", "4"); err != nil {
		return err
	}
	if binDir, err = os.MkdirTemp("", "tidemark-e2e-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(binDir)) }()
	build := exec.Command("go", "build", fmt.Sprint("-race=", raceEnabled()), "-o", binDir, "./cmd/kvnode", "./cmd/kvctl")
	build.Dir = moduleRoot
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", build, err, out)
	}
	lifeline, err := startReaper()
	if err != nil {
		return err
	}
	m.Run()
	return lifeline.Close()
}

func raceEnabled() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// listSources makes go test's cache notice changes to the binaries' code, which
// this package does not import. The cache sees only what is read during a test.
var listSources = sync.OnceValue(func() error {
	return filepath.WalkDir(moduleRoot, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != moduleRoot && entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		return err
	})
})

// dice returns one of the seed's independent streams.
func dice(stream int) *rand.Rand { return rand.New(rand.NewPCG(*seed, uint64(stream))) }

func pick[T any](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }
