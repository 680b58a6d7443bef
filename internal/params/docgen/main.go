// Command docgen writes the parameter reference from the catalogue, to the file that its argument names.
package main

import (
	_ "embed" // for the page's template
	"fmt"
	"log"
	"math"
	"os"
	"slices"
	"strings"
	"text/template"

	"github.com/rackd/rackd/internal/params"
)

//go:embed parameters.md.tmpl
var layout string

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: docgen FILE")
	}
	text, err := page()
	if err == nil {
		err = os.WriteFile(os.Args[1], []byte(text), 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func page() (string, error) {
	functions := template.FuncMap{"join": strings.Join, "takes": takes, "byDefault": byDefault, "section": section}
	parsed, err := template.New("page").Funcs(functions).Parse(layout)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	err = parsed.Execute(&out, nil)
	return out.String(), err
}

// section lists the parameters of one table. Each has one table, whatever its groups.
func section(name string) (infos []params.Info) {
	for _, info := range params.Catalogue() {
		home := "nodes"
		switch {
		case slices.Contains(info.Groups, "build"):
			home = "build"
		case slices.Contains(info.Groups, "karpenter") && info.Name != params.SystemNodesPerZone.Name:
			home = "karpenter"
		}
		if home == name {
			infos = append(infos, info)
		}
	}
	return infos
}

func takes(info params.Info) string {
	text := info.Type
	switch {
	case info.Choices != nil && info.Type == params.TypeList:
		text = "list of `" + strings.Join(info.Choices, "`, `") + "`"
	case info.Choices != nil:
		text = "one of `" + strings.Join(info.Choices, "`, `") + "`"
	case info.Max != nil && *info.Max == math.MaxInt32:
		text = fmt.Sprintf("%d or more", *info.Min)
	case info.Max != nil:
		text = fmt.Sprintf("%d to %d", *info.Min, *info.Max)
	}
	if info.Clearable {
		text += "; clearable"
	}
	if info.Fixed {
		text += "; fixed"
	}
	if info.OneWay {
		text += "; one way"
	}
	if info.MinVersion != nil {
		text += "; since " + info.MinVersion.String()
	}
	return text
}

func byDefault(info params.Info) string {
	switch {
	case info.DefaultFrom != "":
		return "from `" + info.DefaultFrom + "`"
	case info.Default == "":
		return "none"
	default:
		return "`" + info.Default + "`"
	}
}
