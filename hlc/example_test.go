package hlc_test

import (
	"fmt"
	"log"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
)

// A message orders its receiver after its sender, though the receiver's clock is
// slow. A real program would pass a function that returns hlc.FromTime(time.Now()).
func Example() {
	noon := hlc.FromTime(time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC))
	fast := hlc.NewClock(func() hlc.Timestamp { return noon.Add(3 * time.Millisecond) }, 500*time.Millisecond)
	slow := hlc.NewClock(func() hlc.Timestamp { return noon }, 500*time.Millisecond)

	sent, err := fast.Now()
	if err != nil {
		log.Fatal(err)
	}
	received, err := slow.Update(sent)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("sent    ", sent)
	fmt.Println("received", received)

	_, err = slow.Update(noon.Add(time.Hour))
	fmt.Println(err)
	// Output:
	// sent     2027-01-02T12:00:00.003Z/0
	// received 2027-01-02T12:00:00.003Z/1
	// timestamp is more than the max offset ahead of this node's clock
}

func ExampleParseExpr() {
	now, err := hlc.Parse("2027-01-02T15:04:05.123Z/7")
	if err != nil {
		log.Fatal(err)
	}
	expr, err := hlc.ParseExpr("-1d2h")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(expr.Resolve(now))
	// Output: 2027-01-01T13:04:05.123Z/7 <nil>
}
