package main

import (
	"encoding/json"
	"fmt"
	"os"
	"text/tabwriter"
)

// resultsVersion is that of the file that -json writes.
const resultsVersion = 1

// results is all that one command has measured.
type results struct {
	Version int      `json:"version"`
	Machine string   `json:"machine"`
	Scale   float64  `json:"scale"`
	Results []result `json:"results"`
}

// result is one comparison. Its first program is Headwater, and the others are peers unless
// it is peerless.
type result struct {
	Title    string    `json:"title"`
	Shape    string    `json:"shape"`
	Runs     int       `json:"runs"`
	Peerless bool      `json:"peerless"`
	Programs []program `json:"programs"`
}

// program has the median times of an entrant's runs, and their highest peak of memory.
type program struct {
	Name       string  `json:"name"`
	Records    int     `json:"records"`
	Bytes      int64   `json:"bytes"`
	Seconds    float64 `json:"seconds"`
	Fastest    float64 `json:"fastest_seconds"`
	Slowest    float64 `json:"slowest_seconds"`
	CPUSeconds float64 `json:"cpu_seconds"`
	PeakBytes  int64   `json:"peak_bytes"`
}

// lead is how many times as long a program took as the first.
func (r result) lead(p program) float64 { return p.Seconds / r.Programs[0].Seconds }

func (b *bench) report(r result) error {
	ratio := "our lead"
	if r.Peerless {
		ratio = "time over the first"
	}
	fmt.Fprintf(b.out, "\n%s: median of %d, answers checked\n", r.Title, r.Runs)
	table := tabwriter.NewWriter(b.out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\tprogram\trecords\tseconds\trange\trecords/s\tMB/s\tCPU seconds\tpeak MiB\t"+ratio)
	for i, p := range r.Programs {
		lead, rate := "", "-"
		if i > 0 {
			lead = fmt.Sprintf("%.2fx", r.lead(p))
		}
		if p.Bytes > 0 {
			rate = fmt.Sprintf("%.0f", float64(p.Bytes)/1e6/p.Seconds)
		}
		fmt.Fprintf(table, "\t%s\t%d\t%.3f\t%.3f-%.3f\t%.0f\t%s\t%.2f\t%d\t%s\n", p.Name, p.Records, p.Seconds, p.Fastest, p.Slowest,
			float64(p.Records)/p.Seconds, rate, p.CPUSeconds, p.PeakBytes>>20, lead)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	return b.record(r)
}

// record writes all the results so far, so that a later failure loses none.
func (b *bench) record(r result) error {
	b.results.Results = append(b.results.Results, r)
	if b.json == "" {
		return nil
	}
	text, err := json.MarshalIndent(b.results, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(b.json, append(text, '\n'), 0o666)
}
