package input

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/formats"
	"github.com/rackd/rackd/internal/wording"
)

// The keys of a rack's file.
const (
	rackKey   = "rack"
	paramsKey = "params"
)

// RackFile is a file that holds all the values of one rack.
type RackFile struct {
	Params
	Rack  string
	File  string // its name
	Place string // where it names the rack
}

// Racks are the files of one plan.
type Racks struct {
	Files []RackFile // in the order of their racks' names
	Notes []string   // what was skipped, or taken to unset a parameter
}

// ReadRacks reads racks' files, and those directly inside directories. Its error joins every problem.
func ReadRacks(catalogue []client.ParamInfo, paths []string) (read Racks, _ error) {
	var problems []error
	places := map[string]string{}
	for _, path := range paths {
		files, skipped, err := rackFilesAt(path)
		if read.Notes = append(read.Notes, skipped...); err != nil {
			problems = append(problems, err)
		}
		for _, file := range files {
			g := newGatherer(catalogue)
			r := g.fromRackFile(file)
			if first, twice := places[r.Rack]; twice && r.Rack != "" {
				g.refuse(fmt.Errorf("%s: rack %s is also in %s; a rack has one file", r.Place, wording.Quote(r.Rack), first))
			}
			places[r.Rack] = r.Place
			read.Files, read.Notes, problems = append(read.Files, r), append(read.Notes, g.Notes...), append(problems, g.problems...)
		}
	}
	slices.SortFunc(read.Files, func(a, b RackFile) int { return strings.Compare(a.Rack, b.Rack) })
	return read, errors.Join(problems...)
}

// rackFilesAt skips hidden files silently, since editors and git leave them about.
func rackFilesAt(path string) (files, notes []string, _ error) {
	if info, err := os.Stat(path); path == Stdin || err != nil || !info.IsDir() {
		return []string{path}, nil, nil //nolint:nilerr // reading it gives the same error
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, nil, unreadable(path, err)
	}
	for _, entry := range entries {
		switch name := filepath.Join(path, entry.Name()); {
		case strings.HasPrefix(entry.Name(), "."):
		case entry.IsDir():
			notes = append(notes, "skipped the directory "+name+"; give it its own -f if it holds racks")
		case isDocumentPath(name):
			files = append(files, name)
		default:
			notes = append(notes, "skipped "+name+", whose name does not end in .yaml, .yml or .json")
		}
	}
	if files == nil {
		err = fmt.Errorf("%s: it holds no .yaml, .yml or .json file", path)
	}
	return files, notes, err
}

func (g *gatherer) fromRackFile(path string) (r RackFile) {
	const form = "a rack's file has `rack: NAME`, and its values indented under `params:`"
	f, err := ReadFile(path)
	if err != nil {
		g.refuse(err)
		return r
	}
	root, err := f.document()
	if err != nil {
		g.refuse(err)
		return r
	}
	top := map[string]formats.Value{}
	for _, item := range root.Items {
		key := client.FoldName(item.Key)
		if first, twice := top[key]; twice && root.Kind == formats.Map {
			g.refuse(f.errorAt(item.Line, "%s is also on line %d", wording.Quote(key), first.Line))
		}
		top[key] = item
	}
	name, named := top[rackKey]
	params, hasParams := top[paramsKey]
	switch {
	case !named || !hasParams:
		g.refuse(f.errorAt(root.Line, "%s; rackctl export -o yaml writes one", form))
		return r
	case name.Kind != formats.String && name.Kind != formats.Literal || strings.Trim(name.Text, ". ") == "":
		g.refuse(f.errorAt(name.Line, "rack takes the name of one rack"))
	case params.Kind != formats.Map && params.Kind != formats.Null:
		g.refuse(f.errorAt(params.Line, "params takes a map, with one `name: value` on each line"))
		return r
	}
	for _, item := range root.Items {
		if key := client.FoldName(item.Key); key != rackKey && key != paramsKey {
			g.refuse(f.errorAt(item.Line, "%s is outside `params`; %s", wording.Quote(item.Key), form))
		}
	}
	g.merge(g.entriesOf(f, params), filepath.Dir(path))
	return RackFile{Params: g.Params, Rack: strings.TrimSpace(name.Text), File: f.Name, Place: f.place(name.Line)}
}
