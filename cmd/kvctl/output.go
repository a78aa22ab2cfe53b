package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/spf13/pflag"
)

// format is the value of --output.
type format string

const (
	textFormat format = "text"
	jsonFormat format = "json"
)

func (f *format) register(flags *pflag.FlagSet) {
	*f = textFormat
	flags.VarP(f, "output", "w", "print `text|json`")
}

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(s string) error {
	if format(s) != textFormat && format(s) != jsonFormat {
		return errors.New("use text or json")
	}
	*f = format(s)
	return nil
}

// print writes one result, as the object or the line.
func (a *app) print(object any, line string) error {
	if a.format == jsonFormat {
		return a.printJSON(object)
	}
	return a.printLine(line)
}

func (a *app) printLine(fields ...string) error {
	_, err := a.stdout.WriteString(strings.Join(fields, "\t") + "\n")
	return err
}

func (a *app) printJSON(object any) error { return writeJSON(a.stdout, a.outTerminal, object) }

// diagnose writes the object or the text to standard error.
func (a *app) diagnose(object any, text string) {
	// There is nowhere left to report a failure to.
	if a.format == jsonFormat {
		_ = writeJSON(a.err, a.errTerminal, object)
	} else {
		_, _ = fmt.Fprintln(a.err, text)
	}
}

// row is one result of a listing, in both formats.
type row struct {
	object any
	cells  []string
}

// printTable writes the rows' objects, or their cells in columns under a header.
func (a *app) printTable(header []string, rows []row) error {
	if a.format == jsonFormat {
		for _, r := range rows {
			if err := a.printJSON(r.object); err != nil {
				return err
			}
		}
		return nil
	}
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	for _, r := range append([]row{{cells: header}}, rows...) {
		if _, err := fmt.Fprintln(table, strings.Join(r.cells, "\t")); err != nil {
			return err
		}
	}
	return table.Flush()
}

func writeJSON(w io.Writer, terminal bool, object any) error {
	if terminal {
		w = jsonEscaper{w}
	}
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(object)
}

// jsonEscaper escapes the control characters that JSON allows but a terminal may
// obey. Each write is a whole line.
type jsonEscaper struct{ io.Writer }

func (e jsonEscaper) Write(line []byte) (int, error) {
	var escaped []byte
	for _, r := range bytes.Runes(line) {
		if r == '\n' || strconv.IsPrint(r) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	_, err := e.Writer.Write(escaped)
	return len(line), err
}

// textOrBase64 returns s for one of a pair of JSON fields, such as key and
// key_base64, and nil for the other.
func textOrBase64(s string) (*string, []byte) {
	if utf8.ValidString(s) {
		return &s, nil
	}
	return nil, []byte(s)
}

// pairJSON is a key, with its value unless that is left out.
type pairJSON struct {
	Key         *string `json:"key,omitempty"`
	KeyBase64   []byte  `json:"key_base64,omitempty"`
	Value       *string `json:"value,omitempty"`
	ValueBase64 []byte  `json:"value_base64,omitempty"`
}

func newPairJSON(key string, value []byte, withValue bool) (p pairJSON) {
	p.Key, p.KeyBase64 = textOrBase64(key)
	if withValue {
		p.Value, p.ValueBase64 = textOrBase64(string(value))
	}
	return p
}
