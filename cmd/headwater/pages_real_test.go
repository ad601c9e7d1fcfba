//go:build integration

package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/headwater-stream/headwater"
)

func TestRealBucketPages(t *testing.T) {
	onRealBuckets(t, func(b *realBucket) {
		b.put("part 1.json", `[{"id":"a"},{"id":"b"}]`)
		b.ok(b.upload("part 2", "id\nc\n", "text/csv", ""))
		properties := maps.Clone(b.settings)
		if _, isS3 := properties["access_key"]; isS3 {
			properties["region"] = "us-east-1"
		}
		var got []string
		for record, err := range headwater.NewPagedSource[struct{ ID string }](headwater.Pages{
			URI: b.uri + "part 1.json", Properties: properties, Connectors: []headwater.Connector{b.connector},
			HasNext: func(p headwater.Page) bool { return p.Total < 3 },
			NextURI: func(p headwater.Page) (string, error) { return fmt.Sprint(b.uri, "part ", p.Number+1), nil },
		}).All(context.Background()) {
			b.ok(err)
			got = append(got, record.ID)
		}
		if !slices.Equal(got, []string{"a", "b", "c"}) {
			b.Errorf("got %q", got)
		}
	})
}
