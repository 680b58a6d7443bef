package store

import "encoding/json"

// orNull writes a zero value as NULL.
func orNull[T interface{ IsZero() bool }](value T) *T {
	if value.IsZero() {
		return nil
	}
	return &value
}

// orZero scans a JSON column into a struct, which NULL leaves as it is.
func orZero[T any](into *T) nullableJSON[T] { return nullableJSON[T]{into} }

type nullableJSON[T any] struct{ into *T }

func (n nullableJSON[T]) ScanBytes(text []byte) error {
	if text == nil {
		return nil
	}
	return json.Unmarshal(text, n.into)
}
