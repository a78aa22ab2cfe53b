package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// ctl runs the system's command line, and returns what it printed.
func (c *cluster) ctl(ctx context.Context, args ...string) ([]byte, error) {
	var problem bytes.Buffer
	cmd := exec.CommandContext(ctx, c.system.cli.path(c.scratch), args...)
	cmd.Stderr = &problem
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", c.system.cli.name, err, &problem)
	}
	return output, nil
}

// cliGet is mostly the program's start.
func cliGet(ctx context.Context, c *caller) error {
	return c.read(ctx, func(_ store, ctx context.Context, key string) ([]byte, error) {
		output, err := c.cluster.ctl(ctx, c.cluster.system.cliGet(c.cluster.leader, key)...)
		return output[:min(len(output), c.data.valueBytes)], err // etcdctl adds a newline
	}, c.data.randomKey())
}

func (c *cluster) export(ctx context.Context) ([]byte, error) {
	output, err := c.ctl(ctx, c.system.cliExport(c.leader)...)
	if keys := bytes.Count(output, []byte(`"key":`)); err == nil && keys != int(c.data.keys) {
		return nil, fmt.Errorf("an export has %d keys, not %d", keys, c.data.keys)
	}
	return output, err
}

func cliExport(ctx context.Context, c *caller) error {
	_, err := c.cluster.export(ctx)
	return err
}

func (c *cluster) exportFile() string { return filepath.Join(c.dataDir(), "export.jsonl") }

func exportToFile(ctx context.Context, c *cluster) error {
	output, err := c.export(ctx)
	if err != nil {
		return err
	}
	return os.WriteFile(c.exportFile(), output, 0o600)
}

func cliImport(ctx context.Context, c *caller) error {
	_, err := c.cluster.ctl(ctx, "-e", c.cluster.leader.address(clientPort), "import", c.cluster.exportFile())
	return err
}
