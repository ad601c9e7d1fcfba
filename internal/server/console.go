package server

import (
	"cmp"
	"embed"
	"net/http"
	"path"
)

//go:embed console/*.html console/*.css console/*.js console/*.svg
var consoleFiles embed.FS

// The system's own table of types may be wrong, and a browser runs no module that has another.
var consoleTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml",
}

// consolePolicy lets the page load only from this server, and has the browser refuse
// every way of turning a string into markup or code.
const consolePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// consoleFile needs no role: the files hold no data, and tell a visitor how to sign in.
func (s *server) consoleFile(c *call) error {
	name := cmp.Or(c.PathValue("file"), "index.html")
	body, err := consoleFiles.ReadFile("console/" + name)
	if err != nil {
		return problemf(codeNotFound, "the console has no such file")
	}
	c.w.Header().Set("Content-Security-Policy", consolePolicy)
	c.w.Header().Set("X-Frame-Options", "DENY")
	c.w.Header().Set("Referrer-Policy", "same-origin")
	s.send(c, http.StatusOK, consoleTypes[path.Ext(name)], body)
	return nil
}
