// Package jsondiff compares the values of JSON parameters, path by path. The order of keys makes no difference.
package jsondiff

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/wording"
)

// Change is one place before and after, as JSON text. Empty is absent.
type Change struct{ Path, Old, New string }

// Same reports whether two values are the same text, or the same document.
func Same(a, b string) bool {
	if a == b {
		return true
	}
	changes, documents := Between(&a, &b)
	return documents && len(changes) == 0
}

// Between lists what differs, by path. Nil is unset. It is false unless each value that is set is a JSON object or list.
func Between(before, after *string) (changes []Change, documents bool) {
	old, wasDocument := read(before)
	next, isDocument := read(after)
	if !wasDocument || !isDocument || before == nil && after == nil {
		return nil, false
	}
	return compare(nil, "", old, next), true
}

// absent stands where a key or an entry is missing, which differs from null.
type absent struct{}

func read(text *string) (document any, ok bool) {
	if text == nil {
		return absent{}, true
	}
	if strings.IndexAny(*text, "{[") != 0 {
		return nil, false
	}
	decoder := json.NewDecoder(strings.NewReader(*text))
	decoder.UseNumber()
	return document, decoder.Decode(&document) == nil && decoder.InputOffset() == int64(len(*text))
}

func compare(changes []Change, path string, old, next any) []Change {
	if reflect.DeepEqual(old, next) {
		return changes
	}
	if a, b, ok := both[map[string]any](old, next); ok && len(a)+len(b) > 0 {
		keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			changes = compare(changes, path+wording.PathStep(key), member(a, key), member(b, key))
		}
		return changes
	}
	// A list of plain values reads best whole.
	if a, b, ok := both[[]any](old, next); ok && slices.ContainsFunc(slices.Concat(a, b), isObject) {
		// Without the entries that the two end with, an insertion does not show as a change of all that follows it.
		for len(a) != len(b) && len(a) > 0 && len(b) > 0 && reflect.DeepEqual(a[len(a)-1], b[len(b)-1]) {
			a, b = a[:len(a)-1], b[:len(b)-1]
		}
		for i := range max(len(a), len(b)) {
			changes = compare(changes, fmt.Sprintf("%s[%d]", path, i), entry(a, i), entry(b, i))
		}
		return changes
	}
	return append(changes, Change{Path: strings.TrimPrefix(path, "."), Old: text(old), New: text(next)})
}

// both takes an absent side as empty.
func both[T any](old, next any) (a, b T, ok bool) {
	a, oldIs := old.(T)
	b, nextIs := next.(T)
	return a, b, (oldIs || old == absent{}) && (nextIs || next == absent{})
}

func isObject(value any) bool {
	_, is := value.(map[string]any)
	return is
}

func member(object map[string]any, key string) any {
	if value, found := object[key]; found {
		return value
	}
	return absent{}
}

func entry(list []any, i int) any {
	if i < len(list) {
		return list[i]
	}
	return absent{}
}

func text(value any) string {
	if _, missing := value.(absent); missing {
		return ""
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // it was decoded from JSON
	return strings.TrimSpace(out.String())
}
