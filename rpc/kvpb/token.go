package kvpb

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"

	"github.com/tidemark-kv/tidemark/hlc"
)

// Token is a session token taken apart. Its text is 48 characters of base64url,
// which hold, big-endian: the timestamp (8 bytes), the cluster (4), the key (4),
// the signature (16) and a CRC-32 of the rest (4). The checksum lets a client,
// which has no key, tell a damaged token from a whole one.
type Token struct {
	Timestamp hlc.Timestamp
	// Cluster is a hash of the issuing cluster's ID.
	Cluster   uint32
	Key       uint32
	Signature [16]byte
}

const (
	claimBytes = 16
	tokenBytes = claimBytes + 16 + 4
	tokenChars = tokenBytes / 3 * 4
)

// AppendClaim appends the part that is signed.
func (t Token) AppendClaim(b []byte) []byte {
	b = binary.BigEndian.AppendUint64(b, uint64(t.Timestamp))
	b = binary.BigEndian.AppendUint32(b, t.Cluster)
	return binary.BigEndian.AppendUint32(b, t.Key)
}

func (t Token) String() string {
	b := append(t.AppendClaim(make([]byte, 0, tokenBytes)), t.Signature[:]...)
	var text [tokenChars]byte
	base64.RawURLEncoding.Encode(text[:], binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b)))
	return string(text[:])
}

// ParseToken checks a token's form, but not its signature. Its error is an *Error.
func ParseToken(text string) (Token, error) {
	if len(text) != tokenChars {
		return Token{}, Errorf(Error_BAD_TOKEN, "the token has %d characters instead of %d: it was truncated, or is not a token", len(text), tokenChars)
	}
	b, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(b) != tokenBytes || binary.BigEndian.Uint32(b[tokenBytes-4:]) != crc32.ChecksumIEEE(b[:tokenBytes-4]) {
		return Token{}, Errorf(Error_BAD_TOKEN, "the token was altered: its checksum does not match")
	}
	return Token{
		Timestamp: hlc.Timestamp(binary.BigEndian.Uint64(b)),
		Cluster:   binary.BigEndian.Uint32(b[8:]),
		Key:       binary.BigEndian.Uint32(b[12:]),
		Signature: [16]byte(b[claimBytes:]),
	}, nil
}
