package cloud

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/k8s"
)

var (
	// groupLabel finds a node group's name where user data labels a node with it: in a kubelet flag, YAML or TOML.
	groupLabel = regexp.MustCompile(`(` + regexp.QuoteMeta(k8s.LabelNodeGroup) + `["']?[ \t]*[=:][ \t]*["']?)[0-9A-Za-z][\w-]*`)
	// base64Block finds what may be base64, on one line or several. It can take in the first word of the next line.
	base64Block = regexp.MustCompile(`[A-Za-z0-9+/]{32,}(?:\r?\n[ \t]*[A-Za-z0-9+/]+)*`)
)

const (
	maxUnzipped    = 256 << 10
	mimeLineLength = 76
)

// renameGroup makes user data label its nodes with that group's name. It looks inside gzip and inside
// base64 MIME parts, and keeps the bytes of whatever has no such label.
func renameGroup(userData []byte, name string) []byte {
	inText := func(text []byte) []byte { return groupLabel.ReplaceAll(text, []byte("${1}"+name)) }
	return editUnzipped(userData, func(text []byte) []byte {
		for _, body := range base64Parts(text) {
			part, err := base64.StdEncoding.AppendDecode(nil, body)
			if renamed := editUnzipped(part, inText); err == nil && !bytes.Equal(renamed, part) {
				lines := slices.Collect(slices.Chunk(base64.StdEncoding.AppendEncode(nil, renamed), mimeLineLength))
				text = bytes.Replace(text, body, bytes.Join(lines, []byte("\n")), 1)
			}
		}
		return inText(text)
	})
}

// hidesGroupName reports whether user data names a group where renameGroup cannot change it, such as in a
// script's own base64.
func hidesGroupName(encoded string) bool {
	userData, _ := base64.StdEncoding.DecodeString(encoded) // EC2 stores nothing else
	const name = "renamed"
	text, _ := unzip(renameGroup(userData, name))
	texts := [][]byte{text}
	for _, block := range base64Block.FindAll(text, -1) {
		// A block that ends badly still gives its beginning.
		decoded, _ := base64.RawStdEncoding.AppendDecode(nil, bytes.Join(bytes.Fields(block), nil))
		decoded, _ = unzip(decoded)
		texts = append(texts, decoded)
	}
	return slices.ContainsFunc(texts, func(text []byte) bool {
		return slices.ContainsFunc(groupLabel.FindAll(text, -1), func(label []byte) bool { return !bytes.HasSuffix(label, []byte(name)) })
	})
}

// base64Parts are the bodies, as they are written, of the MIME parts that declare that encoding.
func base64Parts(userData []byte) (bodies [][]byte) {
	parts := mimeParts(userData)
	if parts == nil {
		return nil
	}
	for part, err := parts.NextRawPart(); err == nil; part, err = parts.NextRawPart() {
		if body, err := io.ReadAll(part); err == nil && strings.EqualFold(part.Header.Get("Content-Transfer-Encoding"), "base64") {
			bodies = append(bodies, bytes.TrimSpace(body))
		}
	}
	return bodies
}

// unzip returns data that is not gzip as it is. Of gzip that is damaged or too long, it returns the beginning.
func unzip(data []byte) (plain []byte, wholeGzip bool) {
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return data, false
	}
	plain, err = io.ReadAll(io.LimitReader(reader, maxUnzipped))
	return plain, err == nil && len(plain) < maxUnzipped
}

// editUnzipped edits data or, if that is gzip, its contents.
func editUnzipped(data []byte, edit func([]byte) []byte) []byte {
	plain, zipped := unzip(data)
	if !zipped {
		return edit(data)
	}
	edited := edit(plain)
	if bytes.Equal(edited, plain) {
		return data
	}
	// Neither the level nor a write to a buffer can fail.
	var out bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&out, gzip.BestCompression)
	_, _ = writer.Write(edited)
	_ = writer.Close()
	return out.Bytes()
}
