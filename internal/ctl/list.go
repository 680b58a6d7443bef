package ctl

import (
	"github.com/rackd/rackd/internal/ctl/display"
)

// pageSize is the most that the server gives at once.
const pageSize = 1000

// list has the shape of every list in the API, so that any of them converts to it.
type list[T any] struct {
	Items      []T    `json:"items"`
	NextCursor string `json:"next_cursor"`
}

// collect reads pages until it has limit items, or to the end if limit is 0.
func collect[T any](limit int, read func(size *int, cursor *string) (list[T], error)) (list[T], error) {
	all := list[T]{Items: []T{}}
	for cursor := (*string)(nil); ; cursor = new(all.NextCursor) {
		size := pageSize
		if limit > 0 {
			size = min(size, limit-len(all.Items))
		}
		page, err := read(&size, cursor)
		if err != nil {
			return all, err
		}
		all.Items, all.NextCursor = append(all.Items, page.Items...), page.NextCursor
		if page.NextCursor == "" || limit > 0 && len(all.Items) >= limit {
			return all, nil
		}
	}
}

// columns say how to draw a list as a table.
type columns[T any] struct {
	header []string
	row    func(T) []string
	none   string // printed on stderr in place of an empty table
}

// showList answers with a list, and says so if --limit cut it short.
func showList[T any](c *cli, l list[T], cols columns[T]) error {
	err := c.answer(l, func(p *display.Printer) {
		if len(l.Items) == 0 {
			c.stderr.Line("%s", cols.none)
			return
		}
		rows := make([][]string, len(l.Items))
		for i, item := range l.Items {
			rows[i] = cols.row(item)
		}
		p.Table(cols.header, rows)
	})
	if l.NextCursor != "" {
		c.notice("these are the newest %d; --limit 0 shows all", len(l.Items))
	}
	return err
}
