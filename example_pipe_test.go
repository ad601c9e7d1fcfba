package headwater_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/headwater-stream/headwater"
)

type Person struct {
	ID   int    `json:"id"`
	Name string `json:"name"`
}

// servePeople answers each request with 100 people that it never gives again.
func servePeople() http.HandlerFunc {
	var last atomic.Int64
	return func(w http.ResponseWriter, _ *http.Request) {
		people := make([]Person, 100)
		for i := range people {
			id := int(last.Add(1))
			people[i] = Person{id, "person " + strconv.Itoa(id)}
		}
		_ = json.NewEncoder(w).Encode(people) // The client reports a broken reply.
	}
}

// loadPeople makes five calls to an API, however often it is killed and run again.
func loadPeople(ctx context.Context, bus *headwater.Bus, url string) error {
	type Progress struct{ CallsLeft int }
	people := headwater.NewSource(Progress{CallsLeft: 5}, func(ctx context.Context, p *Progress) (page []Person, err error) {
		if p.CallsLeft == 0 {
			return nil, headwater.Done
		}
		p.CallsLeft-- // Undone if the call fails.
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return nil, headwater.Permanent(err)
		}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return nil, err
		}
		defer resp.Body.Close()
		err = json.NewDecoder(resp.Body).Decode(&page)
		return page, err
	})
	return headwater.Load(ctx, bus, "load-people", people, "people", headwater.Batch{Records: 25, Wait: 5 * time.Second})
}

func ExampleLoad() {
	ctx := context.Background()
	bus, done := openTemporary()
	defer done()
	api := httptest.NewServer(servePeople())
	defer api.Close()

	check(loadPeople(ctx, bus, api.URL))
	check(loadPeople(ctx, bus, api.URL)) // The source is done, so this adds nothing.

	check(bus.Exec(ctx, "CREATE STREAM people (id INT, name STRING) WITH (kafka_topic = 'people', value_format = 'JSON')"))
	for row, err := range bus.Query(ctx, "SELECT COUNT(*) AS n FROM people") {
		check(err)
		fmt.Println(row)
	}
	// Output: {"N":500}
}

// upTo is the source of the numbers from 1, some at a time.
func upTo(last, atATime int) headwater.Source[int] {
	return headwater.NewSource(0, func(_ context.Context, n *int) (numbers []int, err error) {
		for ; *n < last && len(numbers) < atATime; *n++ {
			numbers = append(numbers, *n+1)
		}
		if *n == last {
			return numbers, headwater.Done
		}
		return numbers, nil
	})
}

func printRecords(bus *headwater.Bus, topic string) {
	for r, err := range bus.Read(context.Background(), topic, headwater.ReadOptions{}) {
		check(err)
		fmt.Println(strings.TrimSpace(string(r.Key) + " " + string(r.Value)))
	}
}

func ExampleNewSource() {
	type Pair struct{ A, B int }
	fibonacci := headwater.NewSource(Pair{0, 1}, func(_ context.Context, p *Pair) ([]int, error) {
		p.A, p.B = p.B, p.A+p.B
		return []int{p.A}, nil
	})
	bus, done := openTemporary()
	defer done()
	for range 2 { // The second load goes on where the first stopped.
		check(headwater.Load(context.Background(), bus, "fibonacci", fibonacci, "numbers", headwater.Limit{Records: 3}))
	}
	printRecords(bus, "numbers")
	// Output:
	// 1
	// 1
	// 2
	// 3
	// 5
	// 8
}

func ExampleSource_All() {
	for n, err := range upTo(3, 2).All(context.Background()) {
		check(err)
		fmt.Println(n)
	}
	// Output:
	// 1
	// 2
	// 3
}

func ExampleFilter() {
	even := headwater.Filter(upTo(5, 2), func(n int) bool { return n%2 == 0 })
	for n, err := range even.All(context.Background()) {
		check(err)
		fmt.Println(n)
	}
	// Output:
	// 2
	// 4
}

func ExampleMap() {
	people := headwater.Map(upTo(3, 2), func(_ context.Context, n int) (Person, error) {
		return Person{ID: n, Name: []string{"odd", "even"}[1-n%2]}, nil
	})
	people = people.
		WithKey(func(p Person) string { return p.Name }).
		WithID(func(p Person) string { return strconv.Itoa(p.ID) }).
		WithTime(func(p Person) time.Time { return time.Date(2027, 1, p.ID, 0, 0, 0, 0, time.UTC) })

	bus, done := openTemporary()
	defer done()
	check(headwater.Load(context.Background(), bus, "load-people", people, "people"))
	printRecords(bus, "people")
	// Output:
	// odd {"id":1,"name":"odd"}
	// even {"id":2,"name":"even"}
	// odd {"id":3,"name":"odd"}
}

func ExampleNewPagedSource() {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		skip, _ := strconv.Atoi(r.FormValue("skip"))
		fmt.Fprintf(w, `{"total": 4, "people": [{"id": %d}, {"id": %d}]}`, skip+1, skip+2)
	}))
	defer api.Close()

	people := headwater.NewPagedSource[Person](headwater.Pages{
		URI:    api.URL + "/people",
		Client: api.Client(),
		HasNext: func(p headwater.Page) bool {
			var reply struct{ Total int64 }
			return json.Unmarshal(p.Body, &reply) == nil && p.Total < reply.Total
		},
		NextURI: func(p headwater.Page) (string, error) { return fmt.Sprintf("?skip=%d", p.Total), nil },
	})
	for p, err := range people.All(context.Background()) {
		check(err)
		fmt.Println(p.ID)
	}
	// Output:
	// 1
	// 2
	// 3
	// 4
}

type Sale struct {
	Shop  string `json:"shop"`
	Cents int    `json:"cents"`
}

func appendThreeSales(bus *headwater.Bus) {
	_, err := bus.AppendJSON(context.Background(), "sales", strings.NewReader(`
		{"shop": "north", "cents": 1250}
		{"shop": "south", "cents": -1}
		{"shop": "north", "cents": 725}`), headwater.JSONOptions{Key: "$.shop"})
	check(err)
}

func ExampleEnrich() {
	ctx := context.Background()
	bus, done := openTemporary()
	defer done()
	appendThreeSales(bus)

	type Taxed struct {
		Sale
		Tax int `json:"tax"`
	}
	addTax := func(_ context.Context, s Sale) ([]Taxed, error) {
		if s.Cents < 0 {
			return nil, headwater.Reject(errors.New("the price is negative"))
		}
		return []Taxed{{s, s.Cents / 5}}, nil
	}
	check(headwater.Enrich(ctx, bus, "add-tax", "sales", "taxed", addTax, headwater.Once))

	printRecords(bus, "taxed")
	for row, err := range bus.Query(ctx, "SELECT task, reason, position FROM rejects") {
		check(err)
		fmt.Println(row)
	}
	// Output:
	// north {"shop":"north","cents":1250,"tax":250}
	// north {"shop":"north","cents":725,"tax":145}
	// {"TASK":"add-tax","REASON":"the price is negative","POSITION":"topic sales, partition 0, offset 1"}
}

func ExampleFold() {
	ctx := context.Background()
	bus, done := openTemporary()
	defer done()
	appendThreeSales(bus)

	type Totals struct{ Sales, Cents int }
	totals := headwater.Fold[Sale, Totals]{
		Name: "totals", From: "sales", To: "totals",
		Apply: func(_ context.Context, t *Totals, s Sale) error {
			t.Sales, t.Cents = t.Sales+1, t.Cents+s.Cents
			return nil
		},
	}
	check(totals.Run(ctx, bus, headwater.Once))

	north, _, err := totals.State(ctx, bus, "north")
	check(err)
	fmt.Println(north)
	for shop, err := range totals.States(ctx, bus) {
		check(err)
		fmt.Println(shop.Key, shop.State)
	}
	check(bus.Exec(ctx, "CREATE TABLE shops (shop STRING PRIMARY KEY, sales INT, cents INT) WITH (kafka_topic = 'totals', value_format = 'JSON')"))
	for row, err := range bus.Query(ctx, "SELECT * FROM shops WHERE sales > 1") {
		check(err)
		fmt.Println(row)
	}
	// Output:
	// {2 1975}
	// north {2 1975}
	// south {1 -1}
	// {"SHOP":"north","SALES":2,"CENTS":1975}
}
