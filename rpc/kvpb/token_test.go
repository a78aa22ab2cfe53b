package kvpb

import (
	"net/url"
	"testing"
)

var sample = Token{Timestamp: 1<<63 + 7, Cluster: 9, Key: 3, Signature: [16]byte{0xff, 0xfe}}

func TestATokenSurvivesAURLAndNoChangedCharacterPasses(t *testing.T) {
	text := sample.String()
	if got, err := ParseToken(url.QueryEscape(text)); got != sample || err != nil {
		t.Fatalf("%s came back as %+v, %v", text, got, err)
	}
	for i := range text {
		for c := range 256 {
			changed := []byte(text)
			changed[i] = byte(c)
			if _, err := ParseToken(string(changed)); string(changed) != text && AsError(err).GetCode() != Error_BAD_TOKEN {
				t.Fatalf("%q gave %v", changed, err)
			}
		}
	}
}

func FuzzParseToken(f *testing.F) {
	f.Add(sample.String())
	f.Fuzz(func(t *testing.T, text string) {
		if token, err := ParseToken(text); err == nil && token.String() != text {
			t.Errorf("%q was accepted, but prints as %q", text, token)
		}
	})
}
