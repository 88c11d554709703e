package httpapi_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.yaml.in/yaml/v2"

	"github.com/rangestore/rangestore/store/server/internal/httpapi"
)

// The parts of OpenAPI that the description uses. Every exchange of every test in
// this package is held to them.
type (
	document struct {
		Paths      map[string]struct{ Get, Put, Post, Delete *operation }
		Components struct {
			Parameters map[string]parameter
			Responses  map[string]body
			Schemas    map[string]*schema
		}
	}
	operation struct {
		Parameters  []parameter
		RequestBody body `yaml:"requestBody"`
		Responses   map[string]body
	}
	parameter struct {
		Ref      string `yaml:"$ref"`
		Name, In string
	}
	body struct {
		Ref     string `yaml:"$ref"`
		Content map[string]struct{ Schema *schema }
	}
	schema struct {
		Ref            string `yaml:"$ref"`
		Type           string
		Enum, Required []string
		Properties     map[string]*schema
		Items          *schema
		AllOf          []*schema `yaml:"allOf"`
	}
)

var described = sync.OnceValue(func() (d document) {
	if err := yaml.Unmarshal(httpapi.Description, &d); err != nil {
		panic(err)
	}
	return d
})

func nameIn(ref string) string { return ref[strings.LastIndexByte(ref, '/')+1:] }

// operations returns them by their patterns in the notation of net/http.
func operations() map[string]*operation {
	all := map[string]*operation{}
	for path, item := range described().Paths {
		for method, op := range map[string]*operation{"GET": item.Get, "PUT": item.Put, "POST": item.Post, "DELETE": item.Delete} {
			if op != nil {
				all[method+" "+strings.Replace(path, "{key}", "{key...}", 1)] = op
			}
		}
	}
	return all
}

// operationOf returns nil if none is described for r.
func operationOf(r *http.Request) *operation {
	mux, all := http.NewServeMux(), operations()
	for pattern := range all {
		mux.Handle(pattern, http.NotFoundHandler())
	}
	if r = r.Clone(r.Context()); strings.HasPrefix(r.URL.Path, "/v1/keys/") {
		r.URL.Path, r.URL.RawPath = "/v1/keys/k", ""
	}
	_, pattern := mux.Handler(r)
	return all[pattern]
}

// flat follows references and merges parts.
func (s *schema) flat() schema {
	if s.Ref != "" {
		return described().Components.Schemas[nameIn(s.Ref)].flat()
	}
	whole := *s
	for _, part := range s.AllOf {
		part, properties := part.flat(), map[string]*schema{}
		maps.Copy(properties, whole.Properties)
		maps.Copy(properties, part.Properties)
		whole = schema{Type: part.Type, Required: slices.Concat(whole.Required, part.Required), Properties: properties}
	}
	return whole
}

// mistakes is stricter than OpenAPI: it also wants every field to be described.
func (s *schema) mistakes(path string, text json.RawMessage) (found []string) {
	var (
		want     = s.flat()
		fields   map[string]json.RawMessage
		elements []json.RawMessage
		word     string
	)
	into := map[string]any{"object": &fields, "array": &elements, "string": &word, "integer": new(int64), "boolean": new(bool)}
	if json.Unmarshal(text, into[want.Type]) != nil || string(text) == "null" || want.Enum != nil && !slices.Contains(want.Enum, word) {
		return []string{fmt.Sprintf("%s is %.64s, want %s %v", path, text, want.Type, want.Enum)}
	}
	for _, name := range want.Required {
		if fields[name] == nil {
			found = append(found, path+"."+name+" is missing")
		}
	}
	for name, field := range fields {
		if property := want.Properties[name]; property == nil {
			found = append(found, path+"."+name+" is not described")
		} else {
			found = append(found, property.mistakes(path+"."+name, field)...)
		}
	}
	for _, element := range elements {
		found = append(found, want.Items.mistakes(path+"[]", element)...)
	}
	return found
}

func (b body) mistakes(contentType, text string) (found []string) {
	if b.Ref != "" {
		b = described().Components.Responses[nameIn(b.Ref)]
	}
	content, ok := b.Content[contentType]
	switch {
	case !ok && text != "":
		return []string{"a body of type " + contentType + " is not described"}
	case ok && contentType != "application/octet-stream":
		for line := range strings.Lines(text) {
			found = append(found, content.Schema.mistakes("body", []byte(line))...)
		}
	}
	return found
}

// conform checks an answer and, if it succeeded, the request's JSON.
func conform(t *testing.T, resp *http.Response, sent, received string) {
	t.Helper()
	op, answer := operationOf(resp.Request), body{Ref: "Error"}
	var found []string
	if resp.StatusCode < http.StatusBadRequest {
		var ok bool
		if answer, ok = op.Responses[fmt.Sprint(resp.StatusCode)]; !ok {
			found = append(found, "the status is not described")
		}
		if _, isJSON := op.RequestBody.Content["application/json"]; isJSON {
			found = append(found, op.RequestBody.mistakes("application/json", strings.ReplaceAll(sent, "\n", ""))...)
		}
	}
	if found = append(found, answer.mistakes(resp.Header.Get("Content-Type"), received)...); len(found) > 0 {
		t.Errorf("%s %.64s answered %d, against the description: %q", resp.Request.Method, resp.Request.URL.Path, resp.StatusCode, found)
	}
}

func TestTheDescriptionHasEveryRouteAndParameter(t *testing.T) {
	inFile := map[string][]string{}
	for pattern, op := range operations() {
		for _, p := range op.Parameters {
			if p.Ref != "" {
				p = described().Components.Parameters[nameIn(p.Ref)]
			}
			if p.In != "header" {
				inFile[pattern] = append(inFile[pattern], p.Name)
			}
		}
	}
	if diff := cmp.Diff(httpapi.Parameters(), inFile, cmpopts.SortSlices(strings.Compare)); diff != "" {
		t.Errorf("-routes +openapi.yaml:\n%s", diff)
	}
	if _, text := solo(t).exchange("GET /v1/openapi.yaml", ""); text != string(httpapi.Description) {
		t.Errorf("the description is served as %.64q", text)
	}
}
