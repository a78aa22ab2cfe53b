// Package mvcc keeps every version of every key in Pebble, and reads them as
// of any timestamp.
//
// A write never replaces anything: it adds a [Version]. A deletion adds a
// tombstone, drawn here as x.
//
//	time
//	 50 |            b5
//	 40 |   a4
//	 30 |            x
//	 20 |   a2                (c2)    a backfill, written at 45
//	 10 |            b1        c1
//	    +-----------------------------
//	        a        b         c      key
//
// A read takes, for each key, the newest version that its [View] can see.
//
//	View{Timestamp: 35}                   a2 c2    b is deleted
//	View{Timestamp: 35, Current: true}    a2 c1    c2 was not written yet
//	Latest                                a4 b5 c2
//
// A current read at 35 whose Limit is 42 cannot tell whether a4 was written
// before it began, by a node with a faster clock. It fails with
// [ReadWithinUncertaintyInterval], unless it has already observed this store's
// clock below the moment at which a4 was written.
//
// # Format
//
//	unversioned key   space | key | 00
//	version key       space | key | 00 | ^timestamp (8, big-endian) | 09
//	version value     flags | local timestamp and expiry (8 each, if flagged) | value
//
// The last byte of an engine key is the length of its suffix. Keys are
// therefore stored unescaped, and a scan hands them out without decoding. In
// exchange the order is not bytewise: open the database with [Options], which
// installs [Comparer].
package mvcc
