package main

import (
	"encoding/xml"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestChartDrawsTheLeadsOverPeers(t *testing.T) {
	b := &bench{settings: settings{json: filepath.Join(t.TempDir(), "results.json")}, out: io.Discard, results: results{Version: resultsVersion}}
	programs := []program{{Name: "headwater", Seconds: 2}, {Name: "slow <&>", Seconds: 8}, {Name: "fast", Seconds: 1}}
	for _, r := range []result{
		{Title: "count, rising", Shape: shapeRising, Programs: programs},
		{Title: "count, uuid", Shape: shapeUUID, Programs: programs},
		{Title: "small, rising", Shape: shapeRising, Programs: programs, Peerless: true},
	} {
		if err := b.report(r); err != nil {
			t.Fatal(err)
		}
	}
	var out strings.Builder
	if err := run(t.Context(), []string{chartVerb, b.json}, &out); err != nil {
		t.Fatal(err)
	}
	var svg struct {
		Texts []string `xml:"text"`
		Rects []struct {
			X     string `xml:"x,attr"`
			Width string `xml:"width,attr"`
		} `xml:"rect"`
	}
	if err := xml.Unmarshal([]byte(out.String()), &svg); err != nil || len(svg.Rects) != 3 {
		t.Fatalf("want a page and two bars: %v\n%s", err, &out)
	}
	if want := []string{"count", "slow <&>", "4×", "", "fast", "0.5×"}; !slices.Equal(svg.Texts[len(svg.Texts)-len(want):], want) {
		t.Errorf("the labels are %q", svg.Texts)
	}
	number := func(s string) float64 {
		n, err := strconv.ParseFloat(s, 64)
		if err != nil {
			t.Fatal(err)
		}
		return n
	}
	ahead, behind := svg.Rects[1], svg.Rects[2]
	if math.Abs(number(ahead.Width)-2*number(behind.Width)) > 0.2 || math.Abs(number(behind.X)+number(behind.Width)-number(ahead.X)) > 0.2 {
		t.Errorf("4× is %+v and 0.5× is %+v: want them back to back, and one twice as long", ahead, behind)
	}
	if err := run(t.Context(), []string{chartVerb}, io.Discard); err == nil {
		t.Error("it drew a chart of nothing")
	}
}
