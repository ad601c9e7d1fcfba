package headwater

import "github.com/headwater-stream/headwater/internal/consume"

// Feed lets a consumer read the streams of an outside service in place of topics. It
// comes from a package of its own, such as kinesis, and goes in a consumer's From.
type Feed = consume.Feed
