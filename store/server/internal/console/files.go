package console

import (
	"cmp"
	"embed"
	"fmt"
	"net/http"
	"path"

	"github.com/rangestore/rangestore/kv"
)

//go:embed assets
var assets embed.FS

// policy lets the page load and ask only its own origin. Trusted types with no
// policy make the browser refuse every call that would parse a string as HTML.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// contentTypes are not left to package mime, which believes the host's files.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// ServeFile serves the asset that the path value "file" names, or else the page.
func ServeFile(w http.ResponseWriter, r *http.Request) error {
	name := cmp.Or(r.PathValue("file"), "index.html")
	content, err := assets.ReadFile("assets/" + name)
	if err != nil {
		return fmt.Errorf("%w: the console has no file %.64q", kv.ErrNotFound, name)
	}
	w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
	_, err = w.Write(content)
	return err
}
