package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
)

func TestBindEnv(t *testing.T) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	offset := flags.Duration("max-offset", time.Second, "")
	name := flags.String("name", "", "")
	data := flags.String("data", "default", "")
	t.Setenv("APP_MAX_OFFSET", "250ms")
	t.Setenv("APP_NAME", "from-env")
	t.Setenv("APP_DATA", "")
	if err := flags.Parse([]string{"--name", "from-flag"}); err != nil {
		t.Fatal(err)
	}
	if err := BindEnv(flags, "APP"); err != nil {
		t.Fatal(err)
	}
	if *offset != 250*time.Millisecond || !flags.Changed("max-offset") {
		t.Errorf("max-offset = %v, changed %v; want the variable's value, changed", *offset, flags.Changed("max-offset"))
	}
	if *name != "from-flag" {
		t.Errorf("name = %q; the flag should win", *name)
	}
	if *data != "default" || flags.Changed("data") {
		t.Errorf("data = %q; an empty variable should count as unset", *data)
	}
}

func TestBindEnvNamesABadVariable(t *testing.T) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.Duration("max-offset", 0, "")
	t.Setenv("APP_MAX_OFFSET", "soon")
	if err := BindEnv(flags, "APP"); err == nil || !strings.Contains(err.Error(), "APP_MAX_OFFSET") {
		t.Errorf("error = %v; want one that names the variable", err)
	}
}
