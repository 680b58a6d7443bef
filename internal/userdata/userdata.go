// Package userdata hides the user data of Karpenter's node classes wherever text holds it.
//
// It goes by the field's name and needs no copy of the value, so it also covers past values, hand
// edits of the cluster, and the messages that earlier releases stored.
package userdata

import (
	"encoding/base64"
	"strings"
)

const (
	// Field is the key of user data in an EC2NodeClass.
	Field = "userData"
	// Mask stands for user data. No JSON or YAML writer escapes any of it, so it is recognised when it comes back.
	Mask = "(hidden from viewers)"

	member     = `"` + Field + `":`
	quotedMask = `"` + Mask + `"`
)

// MaskJSON masks every user data string of compact JSON, and leaves other values as they are.
func MaskJSON(document string) string {
	var out strings.Builder
	for {
		before, value, found := strings.Cut(document, member+`"`)
		if !found {
			if out.Len() == 0 {
				return document
			}
			return out.String() + document
		}
		out.WriteString(before + member + quotedMask)
		document = afterString(value)
	}
}

// afterString skips the rest of a JSON string. It is empty if the string was cut short: a quote that
// does not end a member belongs to whatever a message says next.
func afterString(text string) string {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			if rest := text[i+1:]; strings.HasPrefix(rest, ",") || strings.HasPrefix(rest, "}") {
				return rest
			}
			return ""
		}
	}
	return ""
}

// MaskField masks one side of a difference, which is JSON text or a word such as "absent".
func MaskField(path, value string) string {
	if strings.HasSuffix(path, "."+Field) && strings.HasPrefix(value, `"`) {
		return quotedMask
	}
	return MaskJSON(value)
}

// MaskText masks a message. Messages shorten what they quote, so the end of a quoted value cannot be
// found: a message that names the field and then opens a quote ends there.
func MaskText(message string) string {
	message = MaskJSON(message)
	for rest := message; ; {
		var found bool
		if _, rest, found = strings.Cut(rest, Field); !found {
			return message
		}
		if strings.HasPrefix(rest, `":`+quotedMask) {
			continue
		}
		if quote := strings.IndexByte(rest, '"'); quote >= 0 {
			return message[:len(message)-len(rest)+quote] + quotedMask
		}
	}
}

// HoldsMask reports whether a typed value, which may be in base64, came from a masked one.
func HoldsMask(typed string) bool {
	decoded, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(spaces.Replace(typed), "=")) // as far as it goes
	return strings.Contains(typed, Mask) || strings.Contains(string(decoded), Mask)
}

var spaces = strings.NewReplacer(" ", "", "\t", "", "\r", "", "\n", "")
