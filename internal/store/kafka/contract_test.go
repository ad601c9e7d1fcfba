//go:build integration

package kafka_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/zeebo/xxh3"

	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/store/kafka"
	"github.com/headwater-stream/headwater/internal/store/storetest"
)

func env(t testing.TB, name string) string {
	t.Helper()
	value := os.Getenv(name)
	if value == "" {
		t.Fatalf("%s is not set: run the tests with .ci/services", name)
	}
	return value
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// unique returns a name that no other test on the broker has.
func unique() string { return "t" + rand.Text()[:10] }

// The bucket makes up for the broker's limit on records, which is below the contract's.
func TestContract(t *testing.T) {
	t.Parallel()
	run, bucket := unique(), &memoryBucket{}
	storetest.Run(t, func(t *testing.T, dir string) store.Store {
		name := fmt.Sprintf("%s%x", run, uint32(xxh3.HashString(dir)))
		s, err := kafka.Open(t.Context(), kafka.Options{Brokers: []string{env(t, "TEST_KAFKA_BROKERS")}, ServiceID: name, Dir: dir, Bucket: bucket})
		ok(t, err)
		return storetest.Private(s, name+"-")
	})
}

type memoryBucket struct{ objects sync.Map }

func (b *memoryBucket) Put(_ context.Context, name string, value []byte) error {
	b.objects.Store(name, slices.Clone(value))
	return nil
}

func (b *memoryBucket) Get(_ context.Context, name string) ([]byte, error) {
	value, found := b.objects.Load(name)
	if !found {
		return nil, os.ErrNotExist
	}
	return value.([]byte), nil
}

func (*memoryBucket) Close() {}
