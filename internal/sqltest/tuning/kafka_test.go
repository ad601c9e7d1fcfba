//go:build integration

package tuning

import (
	"crypto/rand"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/store/kafka"
	"github.com/headwater-stream/headwater/internal/store/storetest"
)

func onKafka(t *testing.T) store.Store {
	brokers := os.Getenv("TEST_KAFKA_BROKERS")
	if brokers == "" {
		t.Fatal("TEST_KAFKA_BROKERS is not set: run the tests with .ci/services")
	}
	name := "t" + rand.Text()[:10]
	s, err := kafka.Open(t.Context(), kafka.Options{Brokers: strings.Split(brokers, ","), ServiceID: name, Dir: t.TempDir()})
	must(t, err)
	return storetest.Private(s, name+"-")
}

// TestKafka compares runs on Kafka, whole and split, with one on the embedded store.
// Each takes many topics and transactions, so it has one scenario of each kind.
func TestKafka(t *testing.T) {
	scenarios := slices.DeleteFunc(slices.Clone(spreadScenarios), func(s scenario) bool {
		return !slices.Contains([]string{"another key", "combined", "hopping windows", "joins on one key", "an outer join of streams", "totals of joined tables"}, s.name)
	})
	for i := range scenarios {
		scenarios[i].waves = 2
	}
	checkWith(t, scenarios, 1, []tuning{
		tunings[0],
		{open: onKafka, batch: 40, cacheBytes: 3000, commitBytes: 5000, crashOneIn: 4},
		{open: onKafka, spread: true, batch: 40, cacheBytes: 9000, commitBytes: 3000, crashOneIn: 4},
	})
}
