package kvpb

import (
	"bytes"
	"strconv"

	"github.com/tidemark-kv/tidemark/hlc"
)

// Check returns nil if the condition holds for a key's value, whose timestamp is
// version, or 0 if there is none.
func (c *Condition) Check(version hlc.Timestamp, value []byte) *Error {
	switch want := hlc.Timestamp(c.Version); {
	case c.Absent && version != 0:
		return Errorf(Error_CONDITION_FAILED, "the key %q exists, with version %v", c.Key, version)
	case (want != 0 || c.Value != nil) && version == 0:
		return Errorf(Error_CONDITION_FAILED, "the key %q has no value", c.Key)
	case want != 0 && version != want:
		return Errorf(Error_CONDITION_FAILED, "the key %q: its version is %v, not %v", c.Key, version, want)
	case c.Value != nil && !bytes.Equal(c.Value, value):
		return Errorf(Error_CONDITION_FAILED, "the key %q has another value", c.Key)
	}
	return nil
}

// Add adds delta to a decimal value. Its error is an *Error.
func Add(value []byte, delta int64) (int64, error) {
	old, err := strconv.ParseInt(string(value), 10, 64)
	if err != nil {
		return 0, Invalid("the key's value is not a decimal 64-bit integer")
	}
	sum := old + delta
	if (sum > old) != (delta > 0) {
		return 0, Invalid("adding %d to %d would overflow 64 bits", delta, old)
	}
	return sum, nil
}
