package service

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"time"

	"github.com/rackd/rackd/internal/formats"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

// The sizes of a page.
const (
	DefaultPageSize = 100
	MaxPageSize     = 1000
)

// Paging asks for one page of a list.
type Paging struct {
	Limit  int    // 0: DefaultPageSize
	Cursor string // the NextCursor of the page before; empty for the first
}

// Page is one page of a list.
type Page[T any] struct {
	Items      []T
	NextCursor string // empty on the last page
}

// cursor is the last item of a page, by whichever fields order its list.
type cursor struct {
	List   string    `json:"l"`
	Key    string    `json:"k,omitempty"`
	Number int64     `json:"n,omitempty"`
	Time   time.Time `json:"t,omitzero"`
}

func (c cursor) position() store.Position { return store.Position{Time: c.Time, ID: c.Number} }

// listing is how one list is paged.
type listing[T any] struct {
	name string
	read func(after cursor, limit int) (store.Page[T], error)
	mark func(T) cursor
	mask func(T) T    // nil if the items hold no user data
	keep func(T) bool // a filter that the database cannot apply; it sees what the caller may, and nil keeps all
}

// page reads one page, which ends at its limit or at store.PageBytes.
func (l listing[T]) page(ctx context.Context, s *Service, c Caller, paging Paging) (Page[T], error) {
	limit := cmp.Or(paging.Limit, DefaultPageSize)
	if limit < 1 || limit > MaxPageSize {
		return Page[T]{}, rack.Errorf(rack.CodeBadRequest, "limit must be from 1 to %d, not %d", MaxPageSize, limit)
	}
	after, err := l.decode(paging.Cursor)
	if err != nil {
		return Page[T]{}, err
	}
	release, err := s.capacity.pages.acquire(ctx, c.ID, 1)
	if err != nil {
		return Page[T]{}, err
	}
	defer release()
	items, more, err := l.collect(c, after, limit)
	page := Page[T]{Items: items}
	if more {
		page.NextCursor, err = l.encode(l.mark(items[len(items)-1]))
	}
	return page, err
}

func (l listing[T]) collect(c Caller, after cursor, limit int) (items []T, more bool, err error) {
	batch := limit
	if l.keep != nil {
		batch = max(limit+1, MaxPageSize/4) // one more shows whether another page follows
	}
	items = []T{}
	for size := 0; ; {
		read, err := l.read(after, batch)
		if err != nil {
			return nil, false, err
		}
		for i, item := range read.Items {
			if l.mask != nil {
				item = masked(c, item, l.mask)
			}
			if l.keep != nil && !l.keep(item) {
				continue
			}
			if len(items) == limit || size >= store.PageBytes {
				return items, true, nil
			}
			items, size = append(items, item), size+read.Sizes[i]
		}
		if !read.More || l.keep == nil {
			return items, read.More, nil
		}
		after = l.mark(read.Items[len(read.Items)-1])
	}
}

func (l listing[T]) encode(c cursor) (string, error) {
	c.List = l.name
	text, err := json.Marshal(c)
	return base64.RawURLEncoding.EncodeToString(text), err
}

func (l listing[T]) decode(text string) (c cursor, err error) {
	if text == "" {
		return c, nil
	}
	raw, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || json.Unmarshal(raw, &c) != nil || c.List != l.name || !formats.IsText(c.Key) {
		return c, rack.Errorf(rack.CodeBadRequest, "cursor is not a next_cursor of this list: send one unchanged, or omit it to start again")
	}
	return c, nil
}
