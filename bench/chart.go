package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"math"
	"os"
	"strings"
)

const chartVerb = "chart"

// The chart's measures, in pixels.
const (
	chartWidth = 900
	peerX      = 200 // Where the peers' names start.
	plotLeft   = 520
	plotRight  = 850
	plotTop    = 50
	rowHeight  = 22
)

// chartStyle has a background of its own, since a page's theme need not be the system's.
const chartStyle = `text { font: 13px system-ui, sans-serif; fill: #1f2328 } .page { fill: #fff }
line { stroke: #d1d9e0 } .ahead { fill: #0969da } .behind { fill: #bc4c00 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .page { fill: #0d1117 } line { stroke: #3d444d } .ahead { fill: #4493f8 } .behind { fill: #f0883e }
}`

type bar struct {
	job, peer string // Only a job's first bar has its name.
	lead      float64
}

// chart draws our lead over each peer on the shape rising, from files that -json wrote.
func chart(paths []string, out io.Writer) error {
	var bars []bar
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		var all results
		if err := json.Unmarshal(text, &all); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if all.Version != resultsVersion {
			return fmt.Errorf("%s has results of version %d, not %d", path, all.Version, resultsVersion)
		}
		for _, r := range all.Results {
			if r.Peerless || r.Shape != shapeRising {
				continue
			}
			job := strings.Replace(r.Title, ", "+shapeRising, "", 1)
			for i := 1; i < len(r.Programs); i++ {
				bars, job = append(bars, bar{job, r.Programs[i].Name, r.lead(r.Programs[i])}), ""
			}
		}
	}
	if len(bars) == 0 {
		return errors.New("chart needs files from -json that compare us with a peer on the shape rising")
	}
	_, err := io.WriteString(out, draw(bars))
	return err
}

// draw starts each bar at 1× on a logarithmic axis, so that being twice as slow looks as
// large as being twice as fast.
func draw(bars []bar) string {
	low, high := 0.0, 1.0
	for _, b := range bars {
		low, high = min(low, math.Floor(math.Log2(b.lead))), max(high, math.Ceil(math.Log2(b.lead)))
	}
	x := func(power float64) float64 { return plotLeft + (power-low)/(high-low)*(plotRight-plotLeft) }
	bottom := plotTop + len(bars)*rowHeight
	const title = "Headwater's lead: the peer's time divided by ours"
	var svg strings.Builder
	add := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	add(`<svg xmlns="http://www.w3.org/2000/svg" role="img" viewBox="0 0 %d %d">`, chartWidth, bottom+10)
	add(`<title>%s</title><style>%s</style>`, title, chartStyle)
	add(`<rect class="page" width="100%%" height="100%%" rx="6"/><text x="10" y="22" style="font-weight: 600">%s</text>`, title)
	for power := high; power >= low; power -= math.Ceil((high - low) / 8) {
		label := fmt.Sprintf("%g×", math.Exp2(power))
		if power < 0 {
			label = fmt.Sprintf("1/%g", math.Exp2(-power))
		}
		add(`<line x1="%.1f" x2="%.1[1]f" y1="%d" y2="%d"/>`, x(power), plotTop, bottom)
		add(`<text x="%.1f" y="%d" text-anchor="middle">%s</text>`, x(power), plotTop-6, label)
	}
	for i, b := range bars {
		y, end, class := plotTop+i*rowHeight, x(math.Log2(b.lead)), "ahead"
		if b.lead < 1 {
			class = "behind"
		}
		add(`<text x="10" y="%d">%s</text><text x="%d" y="%[1]d">%[4]s</text>`, y+15, html.EscapeString(b.job), peerX, html.EscapeString(b.peer))
		add(`<rect class="%s" x="%.1f" y="%d" width="%.1f" height="14"/>`, class, min(x(0), end), y+4, math.Abs(end-x(0)))
		add(`<text x="%.1f" y="%d">%.3g×</text>`, max(x(0), end)+5, y+15, math.Round(b.lead*100)/100)
	}
	add(`</svg>`)
	return svg.String()
}
