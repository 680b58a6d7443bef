package rack

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
)

// RiskDigest stands for a list of risks. It carries the list, so that it can tell a risk that has
// gone or shrunk from one that is new or larger. It is no secret and no signature: whoever may send
// one may also confirm every risk.
//
// Its form is "r1." and then, in base64url: for each risk, 8 bytes of the SHA-256 of its code and
// resource, and its size as a varint; and last a CRC-32 of all that, which catches a bad paste.
// Queued applies store digests, so every release must read this form.
type RiskDigest string

const (
	digestPrefix = "r1."
	// MaxRiskDigest is the length of the longest digest. It has room for over 2,000 risks.
	MaxRiskDigest = 32 << 10
)

// riskKey identifies a risk whatever its size and its wording.
type riskKey [8]byte

func (r Risk) key() riskKey {
	sum := sha256.Sum256([]byte(r.Code + "\x00" + r.Resource))
	return riskKey(sum[:])
}

// size is how many nodes an increase adds or a trim removes, or by how many dollars the cost rises. Other risks have none.
func (r Risk) size() uint64 { return uint64(max(r.From-r.To, r.To-r.From)) }

// DigestOf is the digest that covers these risks and no others, whatever their order. Of a list
// too long for MaxRiskDigest it covers only a part.
func DigestOf(risks []Risk) RiskDigest {
	const room = (MaxRiskDigest-len(digestPrefix))/4*3 - crc32.Size - len(riskKey{}) - binary.MaxVarintLen64
	sizes := map[riskKey]uint64{}
	for _, risk := range risks {
		sizes[risk.key()] = max(sizes[risk.key()], risk.size())
	}
	var data []byte
	for _, key := range slices.SortedFunc(maps.Keys(sizes), func(a, b riskKey) int { return bytes.Compare(a[:], b[:]) }) {
		if len(data) <= room {
			data = binary.AppendUvarint(append(data, key[:]...), sizes[key])
		}
	}
	data = binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
	return RiskDigest(digestPrefix + base64.RawURLEncoding.EncodeToString(data))
}

// Uncovered lists the risks that are new to the digest, or larger than it has them. A digest that
// fails Check covers none.
func (d RiskDigest) Uncovered(risks []Risk) []Risk {
	sizes, _ := d.sizes()
	return slices.DeleteFunc(slices.Clone(risks), func(risk Risk) bool {
		size, known := sizes[risk.key()]
		return known && risk.size() <= size
	})
}

// Check refuses text that DigestOf did not make.
func (d RiskDigest) Check() error {
	if _, ok := d.sizes(); !ok {
		return errors.New("is not one that this release of rackd gives: send the whole risk_digest of a plan or of a 409, unchanged")
	}
	return nil
}

func (d RiskDigest) sizes() (map[riskKey]uint64, bool) {
	text, versioned := strings.CutPrefix(string(d), digestPrefix)
	if !versioned || len(d) > MaxRiskDigest {
		return nil, false
	}
	data, err := base64.RawURLEncoding.Strict().DecodeString(text)
	end := len(data) - crc32.Size
	if err != nil || end < 0 || binary.BigEndian.Uint32(data[end:]) != crc32.ChecksumIEEE(data[:end]) {
		return nil, false
	}
	sizes := map[riskKey]uint64{}
	for data = data[:end]; len(data) > len(riskKey{}); {
		key := riskKey(data)
		size, length := binary.Uvarint(data[len(key):])
		if length <= 0 {
			return nil, false
		}
		sizes[key], data = size, data[len(key)+length:]
	}
	if len(data) > 0 {
		return nil, false
	}
	return sizes, true
}
