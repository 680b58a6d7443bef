package input

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/formats"
	"github.com/rackd/rackd/internal/wording"
)

// Params are the parameters of one change.
type Params struct {
	Values client.TypedValues // each is a string, and an empty one unsets
	Places map[string]string  // for those that came from a file: where
	Notes  []string           // what was skipped, overridden or taken to unset a parameter

	trees map[string]tree // for the documents that came from a file
}

// tree is a document as a file has it.
type tree struct {
	file File
	root formats.Value
}

// PlaceOf is where a file has a path of a parameter, as the server's refusals give it, or else the nearest thing that holds it.
// It is empty for an argument.
func (p Params) PlaceOf(param, path string) string {
	param = client.FoldName(param)
	t := p.trees[param]
	if t.file.Name == "" || path == "" {
		return p.Places[param]
	}
	if path[0] != '[' {
		path = "." + path
	}
	for at := t.root; ; {
		var rest string
		position := -1
		next := slices.IndexFunc(at.Items, func(item formats.Value) (found bool) {
			step := wording.PathStep(item.Key)
			if position++; at.Kind == formats.List {
				step = fmt.Sprintf("[%d]", position)
			}
			rest, found = strings.CutPrefix(path, step)
			return found && (rest == "" || rest[0] == '.' || rest[0] == '[')
		})
		if next < 0 {
			return t.file.place(at.Line)
		}
		at, path = at.Items[next], rest
	}
}

// entry is one parameter as one source gives it.
type entry struct {
	name, value string
	place       string // empty for an argument
	tree        tree
}

// gatherer collects every problem, so that one run shows them all.
type gatherer struct {
	Params
	catalogue map[string]client.ParamInfo
	problems  []error
}

func newGatherer(catalogue []client.ParamInfo) *gatherer {
	g := &gatherer{
		Params:    Params{Values: client.TypedValues{}, Places: map[string]string{}, trees: map[string]tree{}},
		catalogue: map[string]client.ParamInfo{},
	}
	for _, info := range catalogue {
		g.catalogue[info.Name] = info
	}
	return g
}

// ReadParams merges files of parameters and KEY=VALUE arguments. Of two sources the later wins,
// and the arguments come last. Its error joins every problem.
func ReadParams(catalogue []client.ParamInfo, paths, args []string) (Params, error) {
	g := newGatherer(catalogue)
	for _, path := range paths {
		g.merge(g.fromFile(path), filepath.Dir(path))
	}
	g.merge(g.fromArgs(args), "")
	return g.Params, errors.Join(g.problems...)
}

func (g *gatherer) refuse(err error) { g.problems = append(g.problems, err) }

func (g *gatherer) note(format string, args ...any) {
	g.Notes = append(g.Notes, fmt.Sprintf(format, args...))
}

func (g *gatherer) takesJSON(name string) bool {
	return g.catalogue[client.FoldName(name)].Type == "json"
}

func (g *gatherer) fromArgs(args []string) (entries []entry) {
	for _, arg := range args {
		name, value, ok := strings.Cut(arg, "=")
		switch {
		case !ok && isDocumentPath(arg):
			g.refuse(fmt.Errorf("%q is not KEY=VALUE; to read parameters from that file, put -f before it", arg))
		case !ok || client.FoldName(name) == "":
			g.refuse(fmt.Errorf("%q is not KEY=VALUE; put no spaces around the =, and quote a value that has any", arg))
		default:
			entries = append(entries, entry{name: name, value: value})
		}
	}
	return entries
}

func (g *gatherer) fromFile(path string) []entry {
	f, err := ReadFile(path)
	if err != nil {
		g.refuse(err)
		return nil
	}
	read, known := g.fromMap, len(g.problems)
	if isListing(f) {
		read = g.fromListing
	}
	entries := read(f)
	if len(entries) == 0 && len(g.problems) == known {
		g.refuse(fmt.Errorf("%s: it holds no parameter that rackd manages", f.Name))
	}
	return entries
}

func (g *gatherer) fromMap(f File) []entry {
	root, err := f.document()
	if err == nil && root.Kind != formats.Map {
		err = f.errorAt(root.Line, "expected a map of parameters, such as `node_disk: 50`; give one parameter's document as KEY=%s", f.Name)
	}
	if err != nil {
		g.refuse(err)
		return nil
	}
	return g.entriesOf(f, g.unwrap(f, root))
}

func (g *gatherer) entriesOf(f File, params formats.Value) (entries []entry) {
	for _, item := range params.Items {
		text, err := g.textOf(f, item)
		if err != nil {
			g.refuse(err)
			continue
		}
		if strings.TrimSpace(text) == "" {
			g.note("%s: %s has no value, which asks to unset it", f.place(item.Line), item.Key)
		}
		entries = append(entries, entry{item.Key, text, f.place(item.Line), tree{f, item}})
	}
	return entries
}

// unwrap finds the parameters in a rack's file, or in saved output of `rackctl params -o json` or `rackctl convert -o json`.
func (g *gatherer) unwrap(f File, root formats.Value) formats.Value {
	at := slices.IndexFunc(root.Items, func(item formats.Value) bool { return item.Key == "params" && item.Kind == formats.Map })
	if at < 0 {
		return root
	}
	for _, item := range root.Items {
		switch item.Key {
		case "params":
		case "rack", "revision", "version", "unmanaged", "source", "notes":
			g.note("%s: skipped %s, which is not a parameter", f.place(item.Line), item.Key)
		default:
			g.refuse(f.errorAt(item.Line, "%s is outside `params`; move it inside, or remove it", item.Key))
		}
	}
	return root.Items[at]
}

// textOf is a map's entry as it would be typed after KEY=.
func (g *gatherer) textOf(f File, v formats.Value) (string, error) {
	_, known := g.catalogue[client.FoldName(v.Key)]
	switch {
	case v.Kind == formats.Null:
		return "", nil
	case v.Kind == formats.String, v.Kind == formats.Literal:
		return v.Text, nil
	case g.takesJSON(v.Key), !known: // the server refuses an unknown name, and gives the nearest
		return f.asJSON(v)
	}
	items := make([]string, len(v.Items))
	for i, item := range v.Items {
		if v.Kind == formats.Map || item.Kind != formats.String && item.Kind != formats.Literal {
			return "", f.errorAt(item.Line, "%s takes text or a list of texts, such as a=b or [m5, c5]", v.Key)
		}
		items[i] = item.Text
	}
	if v.Kind == formats.Map || g.catalogue[client.FoldName(v.Key)].Type != "list" {
		return "", f.errorAt(v.Line, "%s takes text, not a list or a map", v.Key)
	}
	return strings.Join(items, ","), nil
}

// asJSON refuses a YAML key with nothing after it, which is more often an indentation mistake than a null.
func (f File) asJSON(v formats.Value) (string, error) {
	if missing, found := v.Find(func(v formats.Value) bool { return v.Kind == formats.Null && v.Text == "" }); found {
		return "", f.errorAt(missing.Line, `a value is missing; check the indentation, or write null or ""`)
	}
	return string(appendJSON(nil, v)), nil
}

// merge lays one source's entries over what has been gathered. Paths among them start from dir.
func (g *gatherer) merge(entries []entry, dir string) {
	seen := map[string]entry{}
	for _, e := range entries {
		name := client.FoldName(e.name)
		if first, twice := seen[name]; twice {
			if first.value != e.value {
				g.refuse(e.errorf("%s is given twice, as %.60q and as %.60q", name, first.value, e.value))
			}
			continue
		}
		seen[name] = e
		if path := strings.TrimSpace(e.value); g.takesJSON(name) && isDocumentPath(path) {
			var err error
			if e.value, e.tree, err = readDocument(locate(dir, path)); err != nil && e.place != "" && errors.Is(err, fs.ErrNotExist) {
				g.refuse(e.errorf("%v", err))
			} else if err != nil {
				g.refuse(err)
			}
			e.place = e.tree.file.Name
		}
		if earlier, set := g.Values[name]; set && earlier != e.value {
			g.note("%s: skipped %s, which is given again later", g.Places[name], name)
		}
		g.Values[name], g.Places[name], g.trees[name] = e.value, e.place, e.tree
	}
}

func (e entry) errorf(format string, args ...any) error {
	if e.place == "" {
		return fmt.Errorf(format, args...)
	}
	return fmt.Errorf("%s: %s", e.place, fmt.Sprintf(format, args...))
}

// locate expands ~, which not every shell does after KEY=.
func locate(dir, path string) string {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path, "~/") {
		return filepath.Join(home, path[2:])
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// readDocument reads the value of a JSON parameter from a JSON or YAML file.
func readDocument(path string) (text string, _ tree, err error) {
	f, err := ReadFile(path)
	if err != nil {
		return "", tree{}, err
	}
	root, err := f.document()
	if err != nil {
		return "", tree{}, err
	}
	if root.Kind != formats.Map && root.Kind != formats.List {
		return "", tree{}, f.errorAt(root.Line, "expected a map or a list")
	}
	text, err = f.asJSON(root)
	return text, tree{f, root}, err
}
