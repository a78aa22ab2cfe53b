// Planted checks that the tests can fail. It switches off one guard of the product at a
// time, in a build overlay, and runs the tests that must notice:
//
//	go run ./test/planted [REGEXP]        # each bug's own test
//	go run ./test/planted -sim [REGEXP]   # the simulation, which knows of no bug
//
// It exits 1 if a bug goes unnoticed. Run it from the module's root.
package main

import (
	"flag"
	"fmt"
	"log"
	"regexp"
	"slices"
	"strings"
	"time"
)

var (
	simulate  = flag.Bool("sim", false, "run the simulation instead, on the bugs that it must catch")
	seeds     = flag.Int("seeds", 100, "how many seeds the simulation gets for each bug")
	firstSeed = flag.Int("seed", 1, "the first of those")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	chosen, err := regexp.Compile(strings.Join(flag.Args(), "|"))
	if err != nil {
		log.Fatal(err)
	}
	catch, candidates := bug.catchByItsTest, slices.Concat(basicBugs, bugs)
	if *simulate {
		catch, candidates = bug.catchBySimulation, basicBugs
	}
	tried, missed := 0, 0
	for _, b := range candidates {
		if !chosen.MatchString(b.name) {
			continue
		}
		began := time.Now()
		verdict, err := catch(b)
		if tried++; err != nil {
			verdict, missed = "MISSED: "+err.Error(), missed+1
		}
		fmt.Printf("%s (%v): %s\n", b.name, time.Since(began).Round(time.Second), verdict)
	}
	if missed > 0 || tried == 0 {
		log.Fatalf("%d of %d bugs went unnoticed", missed, tried)
	}
}
