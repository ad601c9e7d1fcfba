package multilang_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/headwater-stream/headwater/internal/multilang"
)

func read(t *testing.T, text string) *multilang.Properties {
	path := filepath.Join(t.TempDir(), "app.properties")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	p, err := multilang.ReadProperties(path)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return p
}

func TestPropertiesAsPeopleSaveThem(t *testing.T) {
	const plain = "executableName = python3 ${é}.py\nmaxRecords = 7\n"
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	for _, text := range []string{
		plain, "\ufeff" + plain, wide, strings.TrimSpace(plain), strings.ReplaceAll(plain, "\n", "\r"),
		"# caf\xe9 \\\n! a = b\n\n\texecutableName:python3 ${\\u00e9}.py  \nMaxRecords\t7 \n",
		"maxRecords=1\r\nexecutableName python3 \\\r\n    ${é}.py\r\nmaxRecords=7\r\n",
		strings.Replace(plain, "python3 ", `python3\ `, 1),
	} {
		p := read(t, text)
		n, err := p.Int("maxRecords")
		if name := p.Text("executableName"); name != "python3 ${é}.py" || n != 7 || err != nil || p.Unread() != nil {
			t.Errorf("%q gives %q, %d, %v and %q", text, name, n, err, p.Unread())
		}
	}
}

func TestMistakesInProperties(t *testing.T) {
	p := read(t, "maxRecords = ten\nflag = yes\nmaxRecrods = 1\nbare\n")
	if _, err := p.Int("maxRecords"); err == nil || !strings.Contains(err.Error(), `app.properties: maxRecords is "ten"`) {
		t.Error(err)
	}
	if _, err := p.Bool("flag"); err == nil || !strings.Contains(err.Error(), "true or false") {
		t.Error(err)
	}
	if !slices.Equal(p.Unread(), []string{"bare", "maxRecrods"}) {
		t.Error(p.Unread())
	}
}
